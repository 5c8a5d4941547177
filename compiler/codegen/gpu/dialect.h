/* How CUDA and OpenCL C spell the same kernel. */
#ifndef KT_COMPILER_CODEGEN_GPU_DIALECT_H
#define KT_COMPILER_CODEGEN_GPU_DIALECT_H

#include "base/device.h"
#include "ir/loop.h"

/* Helpers that a source file gets only if one of its kernels calls them. */
typedef enum kt_helpers {
  KT_HALF_HELPERS, /* from_half and to_half, between a float and the bits of a float16 */
  KT_DOT_HELPERS,  /* dot_u8_i8, dot_i8 and dot_u8 */
  KT_HELPER_KINDS,
} kt_helpers;

typedef struct kt_dialect {
  /* Defines the types i64, u64 and flag (a bool in a routine with barriers), the qualifiers GLOBAL,
   * HELPER and INPUT (of a pointer to what an earlier kernel wrote), AWAIT_INPUTS, float_of_bits,
   * exp_nonpositive, fma1, and with vector arithmetic fma2 and fma4. After it, no other operations
   * may be fused. */
  const char *definitions;
  const char *helpers[KT_HELPER_KINDS];

  const char *kernel_before, *kernel_after; /* around the threads in a block */
  bool bounds_residents;                    /* the blocks that must fit a core follow the threads */
  const char *task, *thread, *barrier;
  const char *shared_declaration; /* aligns to 16 bytes */
  const char *shared_pointer, *restricted;
  const char *math_suffix;                  /* of the float32 functions */
  const char *high_product;                 /* the function that is KT_MULHI */
  const char *vector_before, *vector_after; /* around the type, to make a vector of its lanes */
  const char
      *dynamic_shared; /* declares `scratch`, whose size a launch gives; NULL if there is none */
  bool has_offsets;    /* a buffer is a base and a byte offset */
  bool has_vector_arithmetic;
  bool has_unaligned_vectors; /* vloadN and vstoreN */
} kt_dialect;

extern const kt_dialect kt_cuda_dialect, kt_opencl_dialect;

/* Appends what a source file needs once, before any kernels. */
void kt_print_prelude(kt_text *out, const kt_dialect *dialect);

/* What a launch must give the routine's kernels: all their shared memory, or none. */
size_t kt_dynamic_shared_bytes(const kt_dialect *dialect, const kt_routine *routine);

/* Appends the routine's kernels, named k<first_entry> and onward, as runtime/driver.h describes
 * them. Each argument must be aligned to 16 bytes, and none that is written may overlap another. */
void kt_print_kernels(kt_text *out, const kt_dialect *dialect, const kt_routine *routine,
                      int first_entry);

#endif
