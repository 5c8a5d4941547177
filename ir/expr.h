/* Expressions: the one vocabulary of graphs, workloads and loop nests.
 *
 * Expressions are immutable and interned in a pool, so within a pool equal ones are one pointer.
 * The constructors simplify: integer arithmetic is kept as a canonical sum of terms, every integer
 * knows its range, and whatever the ranges decide is folded. That is what turns a reshape's or a
 * layout's divisions back into strides, and removes bounds checks away from the edges.
 * Floating-point arithmetic is never reordered.
 *
 * An expression's type is KT_FLOAT32, KT_INT64 or KT_BOOL. Narrower elements are widened when
 * loaded, and cut or rounded when stored. Operands have one type unless stated. No operation traps.
 */
#ifndef KT_IR_EXPR_H
#define KT_IR_EXPR_H

#include "base/shape.h"
#include "base/text.h"

typedef enum kt_op {
  KT_CONSTANT, /* `number` (integers and bools) or `real` */
  KT_VARIABLE, /* an axis or loop counter, named `number`, within [least, most] */
  KT_SUM,      /* `number` + the sum of factors[i] * operands[i], on integers; wraps */
  KT_LOAD,     /* an element of tensor `number`; the operands are indices; 0 outside the tensor */

  KT_ADD, /* on integers these three become KT_SUM, as does KT_MUL by a constant */
  KT_SUB,
  KT_NEG,
  KT_MUL,
  KT_DIV, /* on integers it rounds down, and gives 0 for a divisor of 0 */
  KT_MOD, /* integers only: a - b * (a / b), and 0 for a divisor of 0 */
  KT_MIN, /* a NaN in the first operand is the result; one in the second may be ignored */
  KT_MAX,

  KT_ABS, /* from here to KT_POW: floats only */
  KT_SQRT,
  KT_FLOOR,
  KT_ROUND, /* halves go to the even neighbour */
  KT_EXP,
  KT_LOG,
  KT_TANH,
  KT_ERF,
  KT_SIN,
  KT_COS,
  KT_POW, /* as C's pow */

  KT_LESS, /* comparisons give bools, and are false for a NaN */
  KT_LESS_EQUAL,
  KT_EQUAL,  /* on bools too */
  KT_INSIDE, /* 0 <= a < b, on integers; b is a constant or a formula of sizes */
  KT_AND,
  KT_OR,
  KT_NOT,
  KT_SELECT, /* a ? b : c; both sides may be evaluated */

  KT_TO_FLOAT, /* from an integer */
  KT_TO_INT,   /* from a float: towards zero, saturating; 0 for a NaN */
  KT_WRAP32,   /* an integer cut to 32 bits and widened again */
  KT_CHECKED,  /* a if 0 <= a < b, as in KT_INSIDE; otherwise 0, and the run fails */

  /* A sum's terms are ordered by these numbers, so a new operation of workloads goes last here. */
  KT_FMOD,  /* floats only: as C's fmodf, exactly */
  KT_MULHI, /* integers only: a * b / 2^64, rounded down, of the whole product */
  /* A float to the nearest integer of [-32768, 32767], halves to the even one; a NaN to the least.
   * It is how values are quantised: its range keeps what follows in 32-bit lanes. */
  KT_ROUND16,
  KT_TO_FLOAT16,  /* a float rounded to float16, ties to even, and widened again */
  KT_SHIFT_RIGHT, /* integers only: a / 2^(b % 32), rounded down */
  KT_BIT_AND,     /* integers only, in two's complement */

  /* The size that the model's dimension `number` has in a run, within [least, most]. No stored
   * workload holds one: see ir/sizes.h. */
  KT_SIZE,

  /* Only in loop nests: see ir/loop.h. */
  KT_FMA,             /* a * b + c, fused if the target can */
  KT_EXP_NONPOSITIVE, /* exp(a), for an `a` that is at most 0, or a NaN */
  KT_LOGISTIC,        /* on the CPU: 1 / (1 + exp(-a)) */
  KT_SILU,            /* on the CPU: a times that */
  KT_LANE,            /* the position within a vector, in [0, most] */
  KT_LOCAL,           /* the present value of mutable local `number` */
  KT_READ,            /* element a of buffer `number` if b holds, else 0 */

  KT_BIT_XOR, /* on a GPU, of two integers that are not negative */

  /* In loop nests, and but for the three products of bytes on the CPU: words of 32 bits, which hold
     several integers, the first lowest. */
  KT_QUAD, /* the four bytes from the one that a, a KT_READ, reads */
  KT_PAIR, /* the two elements from that one, as 16 bits each */
  /* c + the products of the parts of words a and b, cut to 32 bits. The back end uses an
   * instruction that the routine's features allow. */
  KT_DOT_U8_I8,
  KT_DOT_I8,
  KT_DOT_U8,
  KT_DOT_I16,
  /* Of a KT_QUAD: its even bytes if b is 0, and its odd ones if b is 1, as 16 bits each. */
  KT_ALTERNATE_BYTES,

  KT_FMA_I16, /* a * b + c in each half of the words a and c, wrapping; b is a constant */

  /* On the CPU, of two whole vectors of floats laid end to end: the sums of neighbouring lanes. */
  KT_ADD_PAIRS,

  KT_OP_COUNT,
} kt_op;

/* Set on an expression if it holds for any part of it. */
enum {
  KT_VARIES = 1,     /* differs between lanes */
  KT_CHANGES = 2,    /* reads a local or memory that the kernel writes */
  KT_MAY_FAIL = 4,   /* holds a KT_CHECKED */
  KT_READS = 8,      /* holds a KT_LOAD or a KT_READ */
  KT_IS_COSTLY = 16, /* holds an operation for which kt_is_costly is true */
  KT_HAS_SIZES = 32, /* holds a KT_SIZE */
};

typedef struct kt_expr kt_expr;
struct kt_expr {
  kt_op op;
  kt_dtype type;
  int id; /* counts up from 0 within the pool */
  int flags;
  int size; /* its nodes when written out as a tree, saturating */
  int count;
  const kt_expr *const *operands;
  const int64_t *factors;
  int64_t number;
  float real;
  int64_t least, most; /* of an integer or a bool */
  uint64_t hash;       /* of the structure, so the same in every pool */
};

typedef struct kt_pool kt_pool;
kt_pool *kt_pool_create(kt_arena *arena);
kt_arena *kt_pool_arena(const kt_pool *pool);

const kt_expr *kt_int(kt_pool *pool, int64_t value);
const kt_expr *kt_float(kt_pool *pool, float value);
const kt_expr *kt_bool(kt_pool *pool, bool value);
const kt_expr *kt_zero(kt_pool *pool, kt_dtype type);

/* A variable with one possible value is that constant. */
const kt_expr *kt_variable(kt_pool *pool, int name, int64_t least, int64_t most);

/* A load of a narrow integer has the range of `dtype`, and any other that of its own type. */
const kt_expr *kt_load(kt_pool *pool, int tensor, kt_dtype dtype, int rank,
                       const kt_expr *const *indices);

/* The start of a model for kt_make: a KT_LOAD or a KT_READ with the type and range of `dtype`. */
kt_expr kt_access_of(kt_op op, kt_dtype dtype);

/* Element `at` of an array, as a literal. */
const kt_expr *kt_element_literal(kt_pool *pool, kt_dtype dtype, const void *elements, int64_t at);

const kt_expr *kt_unary(kt_pool *pool, kt_op op, const kt_expr *a);
const kt_expr *kt_binary(kt_pool *pool, kt_op op, const kt_expr *a, const kt_expr *b);
const kt_expr *kt_select(kt_pool *pool, const kt_expr *condition, const kt_expr *a,
                         const kt_expr *b);

/* Converts `a` as a store to `dtype` and a load from it would; a bool is "not zero". */
const kt_expr *kt_cast(kt_pool *pool, const kt_expr *a, kt_dtype dtype);

/* Any expression, simplified, from the op, type, number, real, range, operands and factors in
 * `model`; the operands are in `pool`. The range and flags are derived, except a read's KT_CHANGES
 * and the range of a leaf, a load or a read. A load or a read that gives no range has its type's.
 */
const kt_expr *kt_make(kt_pool *pool, const kt_expr *model);

/* Shorthands. */
const kt_expr *kt_add(kt_pool *pool, const kt_expr *a, const kt_expr *b);
const kt_expr *kt_sub(kt_pool *pool, const kt_expr *a, const kt_expr *b);
const kt_expr *kt_mul(kt_pool *pool, const kt_expr *a, const kt_expr *b);
const kt_expr *kt_and(kt_pool *pool, const kt_expr *a, const kt_expr *b);
const kt_expr *kt_offset(kt_pool *pool, const kt_expr *a, int64_t constant);
const kt_expr *kt_scale(kt_pool *pool, const kt_expr *a, int64_t factor);
const kt_expr *kt_quotient(kt_pool *pool, const kt_expr *a, int64_t divisor);
const kt_expr *kt_remainder(kt_pool *pool, const kt_expr *a, int64_t divisor);
const kt_expr *kt_inside(kt_pool *pool, const kt_expr *a, int64_t extent);

/* a / size, rounded up. */
const kt_expr *kt_parts_of(kt_pool *pool, const kt_expr *a, int64_t size);

/* a * factor + b, on integers. */
const kt_expr *kt_step(kt_pool *pool, const kt_expr *a, int64_t factor, const kt_expr *b);

/* The row-major position of `indices` in `dims`, and the reverse. */
const kt_expr *kt_flatten(kt_pool *pool, int rank, const int64_t *dims,
                          const kt_expr *const *indices);
void kt_unflatten(kt_pool *pool, const kt_expr *position, int rank, const int64_t *dims,
                  const kt_expr **indices);

/* Whether `e` is the integer or bool constant `value`. */
bool kt_is(const kt_expr *e, int64_t value);

/* Whether `op` takes a long run of instructions: a transcendental function, or KT_FMOD. */
bool kt_is_costly(kt_op op);

/* The type of the expressions that load from and store to tensors of `dtype`. */
kt_dtype kt_value_type(kt_dtype dtype);

/* What the printer, the parser and the verifier know of an operation. */
typedef struct kt_op_facts {
  const char *name; /* a function's name, or an operator's sign */
  int precedence;   /* 0 for a function; otherwise a higher one binds tighter */
  int arity;        /* -1: not fixed */
  unsigned accepts; /* bit `1 << type` for each type that the last operand may have */
  kt_dtype gives;   /* 0: the last operand's type */
} kt_op_facts;
const kt_op_facts *kt_op_facts_of(kt_op op);

#endif
