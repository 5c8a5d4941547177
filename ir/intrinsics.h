/* The statements of a GPU kernel that no expression can stand for: wide copies, and what the
 * threads of a warp or the blocks of a kernel do together.
 *
 * A word is a local of 32 bits that does not vary: a float, or an integer with int32's range. An
 * address is aligned to what is accessed there. Those marked CUDA exist only on a target that says
 * so, and all the threads of a warp must reach those marked warp. */
#ifndef KT_IR_INTRINSICS_H
#define KT_IR_INTRINSICS_H

#include "ir/loop.h"
#include "ir/rewrite.h"

enum {
  KT_WARP = 32,
  KT_CHUNK_BYTES = 16, /* of the widest access, and of a row of a fragment */
  KT_CHUNK_WORDS = 4,
};

typedef enum kt_intrinsic_kind {
  KT_LOAD_WORDS,  /* the results, 1 or 4, are the words at `from` if the operand holds, else 0 */
  KT_STORE_WORDS, /* the 4 operands, at `to` */

  /* CUDA. A chunk goes from `from` to shared memory if the operand holds, else zeros do. `number`
   * says whether it is worth keeping in the first cache. */
  KT_START_COPY,
  KT_COMMIT_COPIES, /* the thread's copies since the last commit become a group */
  KT_AWAIT_COPIES,  /* until at most its latest `number` groups are pending */

  /* CUDA, warp. Threads 8i to 8i + 7 each give the address of a chunk, which are the rows of matrix
   * i. Thread t's result i is word t % 4 of its row t / 4. If `number` is set, each matrix of 8 by
   * 8 halves is transposed first. */
  KT_LOAD_FRAGMENTS,
  /* CUDA, warp. The results are totals, to which the instruction `spelling` adds the product of the
   * first `number` operands and the rest. */
  KT_MULTIPLY_FRAGMENTS,
  KT_PACK_HALVES,   /* CUDA. Two floats, rounded to float16, the first lowest */
  KT_ROUND_TO_TF32, /* CUDA. The result is the operand with 10 bits of mantissa */

  KT_SHUFFLE, /* CUDA, warp. The result is the operand of thread t ^ `number`, in every lane */

  /* CUDA, the whole block. Counts its arrival at the counter that the operand numbers. The result
   * says whether it is the last of `number` blocks, and so sees what they all have stored. */
  KT_ARRIVE,

  /* Before this a kernel may read its weights, and touch nothing else but shared memory: the kernel
   * before it may still be running. It goes first in a kernel that has none. */
  KT_AWAIT_INPUTS,
} kt_intrinsic_kind;

struct kt_intrinsic {
  kt_intrinsic_kind kind;
  int number;
  const char *spelling;
  kt_address to, from; /* an index is NULL if there is no such address */
  int result_count, operand_count;
  const kt_expr *const *results, *const *operands;
};

/* Copies it, with its two arrays. */
void kt_emit_intrinsic(kt_builder *b, const kt_intrinsic *intrinsic);

/* All the expressions in it. */
kt_expr_list kt_intrinsic_parts(kt_arena *arena, const kt_intrinsic *intrinsic);

const char *kt_intrinsic_name(kt_intrinsic_kind kind);

/* Sets `words` to new locals of `type`. `wanted` may be NULL for always. */
void kt_load_words(kt_builder *b, kt_address from, const kt_expr *wanted, kt_dtype type, int count,
                   const kt_expr **words);

/* One with no address and one result, which is returned: a new local like `model`. */
const kt_expr *kt_intrinsic_value(kt_builder *b, kt_intrinsic intrinsic, const kt_expr *model);

#endif
