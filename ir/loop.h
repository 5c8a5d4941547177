/* The loop IR: what a template builds and a back end turns into code.
 *
 * Statements hold the expressions of ir/expr.h, with memory reached by KT_READ at a flat index.
 * Vectors are implicit: an expression that holds a KT_LANE, or a local declared as varying, has a
 * value in each of the kernel's `lanes`. A lane expression whose range is shorter than that makes a
 * partial vector, whose other lanes touch no memory. A read whose index steps by one from lane to
 * lane is a vector load, one that does not vary is a broadcast, and any other a shuffle or a
 * gather. Control flow never varies between lanes. */
#ifndef KT_IR_LOOP_H
#define KT_IR_LOOP_H

#include "base/cpu_features.h"
#include "ir/packing.h"
#include "ir/tensor.h"

typedef enum kt_storage {
  KT_OPERAND,   /* a tensor of the workload */
  KT_TEMPORARY, /* passes data between the routine's kernels */
  KT_SHARED,    /* GPU: a block's shared memory. CPU: a thread's scratch */
  KT_SIZES,     /* the int64 of each dimension, from which a KT_SIZE is read */
} kt_storage;

typedef struct kt_buffer {
  kt_storage storage;
  kt_dtype dtype;
  int64_t elements;
  int tensor;         /* of an operand: its position in the workload */
  kt_packing packing; /* of a weight */
  bool is_written;    /* by the routine */
  bool is_weight;     /* so that nothing ever writes it */
} kt_buffer;

typedef enum kt_statement_kind {
  KT_FOR,      /* for variable in [index, value): body */
  KT_LET,      /* variable is value within body */
  KT_IF,       /* if value: body, else otherwise */
  KT_ASSIGN,   /* local variable = value */
  KT_FOLD,     /* local variable, which does not vary, = all the lanes of value, reduced */
  KT_STORE,    /* buffer[index] = value */
  KT_PREFETCH, /* CPU: a hint for buffer[index], which may lie outside it */
  KT_BARRIER,  /* GPU: the block's threads meet, and see each other's shared stores */
  KT_CALL,     /* tasks [index, value) of a kernel of another routine; on a GPU, just one */
  /* CPU: on the kernel's matrix registers. In memory, their rows lie `value` elements apart. */
  KT_CLEAR_MATRIX,
  KT_LOAD_MATRIX,     /* from buffer[index] */
  KT_STORE_MATRIX,    /* to buffer[index] */
  KT_MULTIPLY_MATRIX, /* adds the second times the third, whose rows each hold four of the factor's,
                         as [column][4], to the first */
  KT_INTRINSIC,       /* GPU: see ir/intrinsics.h */
} kt_statement_kind;

/* What a matrix register holds throughout a kernel. */
enum { KT_MATRIX_REGISTERS = 8, KT_MATRIX_ROWS = 16, KT_MATRIX_ROW_BYTES = 64 };
typedef struct kt_matrix_shape {
  kt_dtype dtype;
  int rows, row_bytes; /* 0 if it is not used */
} kt_matrix_shape;

typedef enum kt_prefetch { KT_TO_LEVEL_1, KT_TO_LEVEL_2, KT_FOR_WRITING } kt_prefetch;

typedef struct kt_address {
  int buffer;
  const kt_expr *index;
} kt_address;

typedef struct kt_call_site {
  const struct kt_routine *callee; /* in a pool of its own */
  int kernel;
  const kt_address *arguments; /* one for each of its arguments, and then its scratch */
  const kt_expr *const *parameters;
} kt_call_site;

typedef struct kt_intrinsic kt_intrinsic;
typedef struct kt_statement kt_statement;
typedef struct kt_block {
  kt_statement *first, *last;
} kt_block;

struct kt_statement {
  kt_statement_kind kind;
  const kt_expr *variable, *index, *value;
  int buffer;
  kt_prefetch hint;
  kt_reducer reducer;
  int unroll; /* GPU: a request to the device's compiler; 0 leaves it free */
  int matrices[3];
  const kt_call_site *call;
  const kt_intrinsic *intrinsic;
  kt_block body, otherwise;
  kt_statement *next;
};

/* The body runs once for each `task`, in any order and in parallel. On a GPU a task is a block,
 * and the body runs on each of its threads. */
typedef struct kt_kernel {
  int64_t tasks;
  int block_threads; /* 0 on the CPU */
  int lanes;
  const kt_expr *task, *thread;
  KT_LIST(const kt_expr *) locals;
  kt_block body;
  int resident_blocks; /* GPU: asks for so few registers that this many fit a core; 0 for any */
  bool awaits_inputs;  /* GPU: it has a KT_AWAIT_INPUTS of its own */
  const kt_matrix_shape *matrices; /* one for each register; NULL if it uses none */
} kt_kernel;

/* A lowered workload: kernels that run in order. The buffers that are not KT_SHARED come first,
 * and are the arguments of every kernel. */
typedef struct kt_routine {
  kt_pool *pool;
  KT_LIST(kt_buffer) buffers;
  KT_LIST(kt_kernel *) kernels;
  KT_LIST(const kt_expr *) parameters; /* variables that a caller sets */
  KT_LIST(const struct kt_routine *) callees;
  kt_cpu_features features; /* that its instructions need; those of the level may be left out */
  bool has_counters;        /* it has a KT_ARRIVE */
  bool uses_tensor_cores;   /* it or a callee has a KT_MULTIPLY_FRAGMENTS */
} kt_routine;

int kt_routine_argument_count(const kt_routine *routine);

/* Where shared buffer `buffer` starts when they are laid end to end, each aligned to 64 bytes;
 * for `buffers.count`, the size of them all. */
size_t kt_shared_offset(const kt_routine *routine, int buffer);

/* The same for routines that give the same code on the same packed weights. Never 0. */
uint64_t kt_routine_fingerprint(const kt_routine *routine);

/* Checks types, the scopes of variables, and that no control flow varies between lanes. */
kt_status kt_verify_routine(const kt_routine *routine);

/* Building. Statements go to the innermost open block of the latest kernel, whose end closes all.
 */
typedef struct kt_builder {
  kt_pool *pool;
  kt_routine *routine;
  kt_kernel *kernel;
  int next_name;
  KT_LIST(struct kt_open_block) open;
} kt_builder;

/* After the axes of stages and nests, parameters are named; and then loop variables and locals. */
enum { KT_FIRST_PARAMETER = 48, KT_FIRST_LOOP_NAME = 64 };

kt_builder *kt_builder_create(kt_pool *pool);
int kt_add_buffer(kt_builder *b, const kt_buffer *buffer);

/* A buffer that the routine writes and then reads: KT_SHARED or KT_TEMPORARY. */
int kt_add_scratch(kt_builder *b, kt_storage storage, kt_dtype dtype, int64_t elements);

kt_kernel *kt_begin_kernel(kt_builder *b, int64_t tasks, int block_threads, int lanes);

/* Appends a copy of a statement that opens no block. */
kt_statement *kt_add_statement(kt_builder *b, kt_statement model);

/* Opens a loop over [begin, end) and returns its variable, which is a constant if there is just
 * one round. Close it with kt_end. */
const kt_expr *kt_for(kt_builder *b, const kt_expr *begin, const kt_expr *end);
const kt_expr *kt_for_range(kt_builder *b, int64_t begin, int64_t end);

/* Asks that the innermost open loop be unrolled `factor` times. */
void kt_unroll(kt_builder *b, int factor);

/* Open a conditional, switch to its other side, and close it or a loop. A side that can never run
 * is dropped. */
void kt_if(kt_builder *b, const kt_expr *condition);
void kt_else(kt_builder *b);
void kt_end(kt_builder *b);

/* A variable that equals `value`, which the caller knows to lie in [least, most] here, until the
 * matching kt_end. The simplifier then treats it as a plain index with that range. */
const kt_expr *kt_let(kt_builder *b, const kt_expr *value, int64_t least, int64_t most);

/* A new mutable local, visible in the whole kernel, that is given `initial` here. */
const kt_expr *kt_local(kt_builder *b, const kt_expr *initial, bool varies);

/* A varying one whose values, if they are integers, all lie in [least, most]. */
const kt_expr *kt_bounded_local(kt_builder *b, const kt_expr *initial, int64_t least, int64_t most);

/* One with no value yet: with the type, the range and the lanes of `model`; or a float or an int32
 * that does not vary. */
const kt_expr *kt_unset_local(kt_builder *b, const kt_expr *model);
const kt_expr *kt_unset_word(kt_builder *b, kt_dtype type);

void kt_assign(kt_builder *b, const kt_expr *local, const kt_expr *value);

/* A new local that holds `vector` reduced over all of the kernel's lanes, in any order. */
const kt_expr *kt_fold_lanes(kt_builder *b, kt_reducer reducer, const kt_expr *vector);

/* The lane of a vector with `active` lanes in use; 0 if that is one. */
const kt_expr *kt_lane(kt_builder *b, int64_t active);

/* `wanted` may be NULL for always. */
const kt_expr *kt_read(kt_builder *b, int buffer, const kt_expr *index, const kt_expr *wanted);

/* If `index` does not vary and `value` does, lane 0 is stored. */
void kt_store(kt_builder *b, int buffer, const kt_expr *index, const kt_expr *value);
void kt_prefetch_at(kt_builder *b, int buffer, const kt_expr *index, kt_prefetch hint);
void kt_barrier(kt_builder *b);

/* What `site` points to must last as long as the routine. */
void kt_call_kernel(kt_builder *b, const kt_call_site *site, const kt_expr *begin,
                    const kt_expr *end);

/* Rows that start at `index` of a buffer, and lie `stride` elements apart. */
typedef struct kt_matrix_place {
  int buffer;
  const kt_expr *index;
  int64_t stride;
} kt_matrix_place;

void kt_clear_matrix(kt_builder *b, int matrix);
void kt_load_matrix(kt_builder *b, int matrix, kt_matrix_place from, bool is_streamed);
void kt_store_matrix(kt_builder *b, int matrix, kt_matrix_place to);
void kt_multiply_matrices(kt_builder *b, int total, int left, int right);

#endif
