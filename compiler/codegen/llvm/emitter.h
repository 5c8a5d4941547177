/* Within the LLVM back end: the state of one kernel's translation.
 *
 * A value that does not vary between lanes is a scalar, and any other a vector of the kernel's
 * lanes. Scalar integers have 64 bits; vectors of them have 32 where their range allows. */
#ifndef KT_COMPILER_CODEGEN_LLVM_EMITTER_H
#define KT_COMPILER_CODEGEN_LLVM_EMITTER_H

#include <llvm-c/Core.h>

#include "ir/lanes.h"
#include "ir/loop.h"
#include "ir/target.h"

enum { KT_MOST_INTERLEAVED = 4 };

typedef struct kt_emitter {
  kt_arena *arena;
  const kt_target *target;
  const kt_routine *routine;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMTypeRef bit, byte, int32, int64, real, pointer;

  unsigned lanes;
  LLVMValueRef function;
  LLVMValueRef *buffers;
  bool is_double; /* that is what `real` is */
  LLVMValueRef sizes[KT_MOST_DIMENSIONS];
  LLVMValueRef **callees; /* the functions of each one's kernels */
  LLVMValueRef passed;    /* room for the arguments and the parameters of a call */
  const kt_matrix_shape *matrices;
  LLVMValueRef failed; /* the address of the kernel's result */

  /* By expression id: its value where the code now is, and the address of a local. `computed` lists
   * the ids that have a value, in order, so that leaving a scope can forget them. */
  KT_LIST(LLVMValueRef) values, slots;
  KT_LIST(int) computed, changing;
  const kt_expr *counter; /* of the innermost loop */
  unsigned interleaved; /* the vectors in each value of the function that is being emitted, or 0 */
} kt_emitter;

/* Computes ahead what the stores from `first` on gain by computing together, and returns how many
 * statements that served; at least 1. */
int kt_interleave_stores(kt_emitter *e, const kt_statement *first);

/* `a` as it is. Within such a function, no part of it runs ahead of the others from here. */
LLVMValueRef kt_keep_in_step(kt_emitter *e, LLVMValueRef a);

/* Within such a function: `function` of each register's part of `a`, and of `b` unless that is
 * NULL. */
typedef LLVMValueRef kt_register_function(kt_emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef kt_map_registers(kt_emitter *e, kt_register_function *function, LLVMValueRef a,
                              LLVMValueRef b);

/* Adds the routine's kernels to the module, as functions k<first_entry> and onward. */
void kt_emit_kernels(kt_emitter *e, int first_entry);

/* The value of `x`, computed here unless it is at hand. */
LLVMValueRef kt_emit(kt_emitter *e, const kt_expr *x);

/* The same, converted to `type`: broadcast, and for an integer widened or cut. */
LLVMValueRef kt_emit_as(kt_emitter *e, const kt_expr *x, LLVMTypeRef type);
LLVMValueRef kt_emit_conversion(kt_emitter *e, LLVMValueRef value, LLVMTypeRef type);

/* The type of the value of `x`. */
LLVMTypeRef kt_type_of(const kt_emitter *e, const kt_expr *x);

void kt_remember(kt_emitter *e, const kt_expr *x, LLVMValueRef value);

/* `element`, or a vector of it as long as `model` if that is a vector. */
LLVMTypeRef kt_shaped_like(LLVMTypeRef element, LLVMTypeRef model);
bool kt_is_vector(LLVMTypeRef type);

/* Constants of a scalar or a vector type. */
LLVMValueRef kt_integer_constant(LLVMTypeRef type, int64_t value);
LLVMValueRef kt_real_constant(LLVMTypeRef type, double value);

/* first, first + step, ..., in a vector type. */
LLVMValueRef kt_ramp(LLVMTypeRef type, int64_t first, int64_t step);

/* True in the first `active` lanes; in all if that is 0. */
LLVMValueRef kt_lane_mask(const kt_emitter *e, int active);

/* The first lanes of `vector`, and zeros after them, as a vector of `count`. */
LLVMValueRef kt_resize_vector(kt_emitter *e, LLVMValueRef vector, unsigned count);

/* Calls an intrinsic that is overloaded on `types`. */
LLVMValueRef kt_call_overloaded(kt_emitter *e, const char *name, LLVMTypeRef *types, int type_count,
                                LLVMValueRef *arguments, int count);

/* The same, for one that is overloaded on its first argument's type. */
LLVMValueRef kt_call_intrinsic(kt_emitter *e, const char *name, LLVMValueRef *arguments, int count);

/* KT_MIN or KT_MAX of floats. */
LLVMValueRef kt_emit_extreme(kt_emitter *e, kt_op op, LLVMValueRef a, LLVMValueRef b);

/* An operation from KT_ABS to KT_POW, or KT_FMOD, as inline code. */
LLVMValueRef kt_emit_function(kt_emitter *e, kt_op op, LLVMValueRef a, LLVMValueRef b);

/* KT_ROUND16, as 32-bit integers. */
LLVMValueRef kt_emit_round16(kt_emitter *e, LLVMValueRef a);

/* The nearest 32-bit integers, halves to even, to floats that are at most 2^22 in size. */
LLVMValueRef kt_emit_nearest(kt_emitter *e, LLVMValueRef a);

/* The type of one element in memory. */
LLVMTypeRef kt_memory_type(const kt_emitter *e, kt_dtype dtype);

/* From elements in memory to a float, a bit or a signed integer of some width; and the reverse. */
LLVMValueRef kt_emit_widening(kt_emitter *e, kt_dtype dtype, LLVMValueRef element);
LLVMValueRef kt_emit_narrowing(kt_emitter *e, kt_dtype dtype, LLVMValueRef x);

/* The low 32 bits of an integer in each lane, worked out in no more than that. */
LLVMValueRef kt_emit_low_words(kt_emitter *e, const kt_expr *x);

/* One of the KT_DOT operations. */
LLVMValueRef kt_emit_dot_product(kt_emitter *e, const kt_expr *x);

/* KT_ALTERNATE_BYTES or KT_FMA_I16. */
LLVMValueRef kt_emit_on_halves(kt_emitter *e, const kt_expr *x);

/* Emits the stores from `first` on that requantise, if the target does those better together, and
 * returns how many that was. */
int kt_emit_requantizing_stores(kt_emitter *e, const kt_statement *first);

/* A KT_TO_FLOAT of something that was just quantised, in fewer operations; NULL for any other. */
const kt_expr *kt_without_integers(kt_pool *pool, const kt_expr *x);

LLVMValueRef kt_emit_read(kt_emitter *e, const kt_expr *read);

/* A KT_QUAD or a KT_PAIR. */
LLVMValueRef kt_emit_word(kt_emitter *e, const kt_expr *word);

/* Stores `elements`, which have the buffer's type, where `store` says. If it is a whole vector,
 * they may be several, which lie end to end. */
void kt_store_elements(kt_emitter *e, const kt_statement *store, LLVMValueRef elements);
void kt_emit_store(kt_emitter *e, const kt_statement *store);
void kt_emit_prefetch(kt_emitter *e, const kt_statement *prefetch);

/* The address of an element, whose index does not vary. */
LLVMValueRef kt_emit_address(kt_emitter *e, int buffer, const kt_expr *index);

/* At a kernel's start and end; they do nothing if `shapes` is NULL. */
void kt_configure_matrices(kt_emitter *e, const kt_matrix_shape *shapes);
void kt_release_matrices(kt_emitter *e);

void kt_emit_matrix_statement(kt_emitter *e, const kt_statement *s);

LLVMBasicBlockRef kt_new_block(const kt_emitter *e, const char *name);
void kt_continue_at(const kt_emitter *e, LLVMBasicBlockRef block);

#endif
