/* An interpreter for the PTX that NVRTC makes of Kerntune's kernels. Whatever it does not know
 * fails the load, naming the instruction. */
#ifndef KT_TESTS_GPU_STANDIN_PTX_H
#define KT_TESTS_GPU_STANDIN_PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum ptx_op {
  PTX_ADD,
  PTX_SUB,
  PTX_MUL,
  PTX_MAD,
  PTX_FMA,
  PTX_DIV,
  PTX_REM,
  PTX_ABS,
  PTX_NEG,
  PTX_MIN,
  PTX_MAX,
  PTX_SQRT,
  PTX_RCP,
  PTX_EX2,
  PTX_LG2,
  PTX_COPYSIGN,
  PTX_AND,
  PTX_OR,
  PTX_XOR,
  PTX_NOT,
  PTX_SHL,
  PTX_SHR,
  PTX_SHF,
  PTX_BFE,
  PTX_BFI,
  PTX_PRMT,
  PTX_DP2A,
  PTX_DP4A,
  PTX_SETP,
  PTX_SELP,
  PTX_MOV,
  PTX_CVT,
  PTX_CVTA,
  PTX_LD,
  PTX_ST,
  PTX_BRA,
  PTX_BAR,
  PTX_RET,
  PTX_ATOM,
  PTX_CP,
  PTX_MEMBAR,
  PTX_GRIDDEPCONTROL,
  PTX_SHFL, /* from here on, a warp does them together */
  PTX_LDMATRIX,
  PTX_MMA,
} ptx_op;

/* The words after an instruction's name that are not types; bit `1 << word` of its `modifiers`. */
typedef enum ptx_modifier {
  PTX_EQ,
  PTX_NE,
  PTX_LT,
  PTX_LE,
  PTX_GT,
  PTX_GE,
  PTX_EQU,
  PTX_NEU,
  PTX_LTU,
  PTX_LEU,
  PTX_GTU,
  PTX_GEU,
  PTX_NUM,
  PTX_NAN,
  PTX_LO,
  PTX_HI,
  PTX_WIDE,
  PTX_RZ,
  PTX_RM,
  PTX_RP,
  PTX_RNI,
  PTX_RZI,
  PTX_RMI,
  PTX_RPI,
  PTX_SAT,
  PTX_LEFT,
  PTX_CLAMP,
  PTX_PARAM,
  PTX_SHARED,
  PTX_LOCAL,
  PTX_RNA,
  PTX_TRANS,
  PTX_RED,
  PTX_BFLY,
  PTX_INC,
  PTX_COMMIT_GROUP,
  PTX_WAIT_GROUP,
} ptx_modifier;

typedef struct ptx_type {
  char
      kind; /* 'u', 's', 'f', 'b', 'p' for a predicate, 't' for TF32, or 'h' for a pair of halves */
  int bits;
} ptx_type;

enum { PTX_MOST_OPERANDS = 14, PTX_WARP = 32 };

/* The first registers. A literal is a register too, one that nothing writes. */
enum { PTX_TRUE, PTX_THREAD, PTX_BLOCK };

typedef struct ptx_instruction {
  ptx_op op;
  uint64_t modifiers;
  ptx_type type, source_type; /* the first and the last that it names */
  ptx_type factor_types[2];   /* of mma: the second and the third */
  int m, n, k;                /* its shape */
  int predicate;
  bool is_negated;
  int count, operands[PTX_MOST_OPERANDS];
  int group_start;               /* of the operands in braces; -1 if there are none */
  int64_t offset, second_offset; /* of the addresses in brackets */
} ptx_instruction;

typedef struct ptx_kernel {
  char name[32];
  int parameters, most_threads;
  bool is_narrow[128]; /* of each parameter: it has 32 bits */
  size_t shared_bytes, local_bytes, allowed_dynamic_bytes;
  int instruction_count, register_count;
  ptx_instruction *instructions;
  uint64_t *registers; /* as a thread starts; a label's holds its instruction */
  struct ptx_kernel *next;
} ptx_kernel;

typedef struct ptx_module {
  ptx_kernel *kernels;
  unsigned char constants[256]; /* its global variables */
  struct {
    char name[32];
    uintptr_t address;
    size_t size;
  } symbols[8];
  int symbol_count;
} ptx_module;

/* NULL, with the reason on standard error, if `text` is not understood. */
ptx_module *ptx_parse(const char *text);
void ptx_free(ptx_module *module);

/* What an instruction that neither touches memory nor jumps gives. */
uint64_t ptx_compute(const ptx_instruction *instruction, const uint64_t *registers);

/* `bits` cut to `type`, and widened again. */
uint64_t ptx_narrow(uint64_t bits, ptx_type type);

/* A float's value, and the bits of the nearest. */
double ptx_real(uint64_t bits, ptx_type type);
uint64_t ptx_bits(double real, ptx_type type);

/* An mma or a shfl, over the registers of a warp's threads. */
void ptx_multiply_matrices(const ptx_instruction *instruction, uint64_t *const *registers);
void ptx_shuffle(const ptx_instruction *instruction, uint64_t *const *registers);

/* The rest of an ldmatrix, given the row of 8 halves that each thread has named. */
void ptx_distribute_matrices(const ptx_instruction *instruction, uint64_t *const *registers,
                             const uint16_t *const *rows);

/* The turns beyond the fewest that shared memory takes to serve a warp `size` bytes at each of
 * these addresses; a negative one stands for a thread that takes no part. */
int ptx_bank_conflicts(const int64_t addresses[PTX_WARP], size_t size);

static inline bool ptx_has(const ptx_instruction *instruction, ptx_modifier modifier) {
  return instruction->modifiers >> modifier & 1;
}

typedef struct ptx_range {
  uintptr_t start;
  size_t size;
} ptx_range;

typedef struct ptx_launch {
  const ptx_kernel *kernel;
  unsigned blocks, threads, dynamic_bytes;
  uint64_t arguments[128];
} ptx_launch;

typedef enum ptx_fault { PTX_FINE, PTX_OUTSIDE, PTX_MISALIGNED, PTX_DIVERGED } ptx_fault;

typedef struct ptx_counts {
  long shared_accesses, bank_conflicts; /* of whole warps */
  long matrix_products;
} ptx_counts;

/* Runs a launch whose global accesses must each lie within one of `ranges`. `counts` may be NULL.
 */
ptx_fault ptx_run(const ptx_launch *launch, const ptx_range *ranges, int range_count,
                  ptx_counts *counts);

#endif
