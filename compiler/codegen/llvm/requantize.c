/* Stores of min(max(round16(x) + zero_point, least), most) to an 8-bit type with those limits. On
 * x86, two saturating packs do all the clamping and narrowing for four vectors at once:
 *
 *   pack to bytes(pack to 16 bits(a, b) + zero point, pack to 16 bits(c, d) + zero point)
 *
 * Arm's saturating moves take one vector, and LLVM finds those by itself. */
#include "compiler/codegen/llvm/emitter.h"
#include "ir/rewrite.h"

enum { MOST_STORES = 4 };

typedef struct requantization {
  const kt_statement *store;
  const kt_expr *real, *zero_point;
} requantization;

static bool reads_what_is_written(const kt_emitter *e, const kt_statement *s) {
  kt_expr_list reads = {0};
  kt_collect(e->arena, s->value, KT_READ, &reads);
  kt_collect(e->arena, s->index, KT_READ, &reads);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i]->number == s->buffer) return true;
  }
  return false;
}

/* What `x` takes the minimum or maximum of with `bound`; NULL if it does no such thing. */
static const kt_expr *within(const kt_expr *x, kt_op op, int64_t bound) {
  return x && x->op == op && kt_is(x->operands[1], bound) ? x->operands[0] : NULL;
}

/* Splits `sum` into the one term that varies, which it returns, and the rest. NULL if it cannot. */
static const kt_expr *varying_term(kt_pool *pool, const kt_expr *sum, const kt_expr **rest) {
  if (!sum) return NULL;
  const kt_expr *term = sum;
  for (int i = 0; sum->op == KT_SUM && i < sum->count; i++) {
    if (sum->operands[i]->flags & KT_VARIES) term = sum->operands[i];
  }
  *rest = kt_sub(pool, sum, term);
  /* With a larger zero point, it would matter that round16 saturates first. */
  bool is_small = (*rest)->least >= INT16_MIN / 2 && (*rest)->most <= INT16_MAX / 2;
  return (term->flags & KT_VARIES) && !((*rest)->flags & KT_VARIES) && is_small ? term : NULL;
}

static bool match_value(kt_pool *pool, const kt_expr *x, int64_t least, int64_t most,
                        requantization *found) {
  const kt_expr *sum = within(within(x, KT_MIN, most), KT_MAX, least);
  const kt_expr *rounded = varying_term(pool, sum, &found->zero_point);
  if (!rounded || rounded->op != KT_ROUND16) return false;
  found->real = rounded->operands[0];
  return true;
}

static bool match(const kt_emitter *e, const kt_statement *s, requantization *found) {
  if (!s || s->kind != KT_STORE || !(s->index->flags & KT_VARIES)) return false;
  const kt_dtype_traits *traits = kt_traits_of(e->routine->buffers.items[s->buffer].dtype);
  found->store = s;
  return traits->bits == 8 &&
         match_value(e->routine->pool, s->value, traits->least, traits->most, found) &&
         !reads_what_is_written(e, s);
}

/* From 2^23 on, floats are whole, so adding that much rounds. */
const kt_expr *kt_without_integers(kt_pool *pool, const kt_expr *x) {
  enum { ROUNDER = 3 << 22 };
  const kt_expr *shift, *steps = varying_term(pool, x->operands[0], &shift);
  requantization q;
  if (!steps || steps->least < INT8_MIN || steps->most > UINT8_MAX ||
      !match_value(pool, steps, steps->least, steps->most, &q)) {
    return NULL;
  }
  const kt_expr *least = kt_sub(pool, kt_int(pool, steps->least), q.zero_point);
  const kt_expr *most = kt_sub(pool, kt_int(pool, steps->most), q.zero_point);
  const kt_expr *back = kt_sub(pool, kt_int(pool, ROUNDER), kt_add(pool, q.zero_point, shift));
  const kt_expr *real = kt_binary(pool, KT_MAX, kt_unary(pool, KT_TO_FLOAT, least), q.real);
  real = kt_binary(pool, KT_MIN, real, kt_unary(pool, KT_TO_FLOAT, most));
  return kt_sub(pool, kt_add(pool, real, kt_float(pool, ROUNDER)),
                kt_unary(pool, KT_TO_FLOAT, back));
}

/* Packs within each 128 bits: those of `a`, then those of `b`. */
static LLVMValueRef pack(kt_emitter *e, const char *instruction, LLVMValueRef a, LLVMValueRef b) {
  const char *name = e->lanes == 8
                         ? kt_format(e->arena, "llvm.x86.avx2.%s", instruction)
                         : kt_format(e->arena, "llvm.x86.%s.%s.%u",
                                     e->lanes == 4 ? "sse2" : "avx512", instruction, 32 * e->lanes);
  return kt_call_overloaded(e, name, NULL, 0, (LLVMValueRef[]){a, b}, 2);
}

/* cvtps2dq gives the least integer for a NaN and for anything out of range, so only the upper end
 * needs a bound. */
static LLVMValueRef round_words(kt_emitter *e, const kt_expr *real) {
  LLVMValueRef x = kt_emit(e, real), bound = kt_real_constant(LLVMTypeOf(x), INT16_MAX);
  return kt_emit_nearest(e, kt_emit_extreme(e, KT_MIN, x, bound));
}

static LLVMValueRef pack_halves(kt_emitter *e, const requantization *a, const requantization *b) {
  LLVMValueRef first = round_words(e, a->real), second = round_words(e, b->real);
  LLVMValueRef halves = pack(e, "packssdw", first, second);
  if (kt_is(a->zero_point, 0)) return halves;
  LLVMValueRef terms[] = {halves, kt_emit_as(e, a->zero_point, LLVMTypeOf(halves))};
  return kt_call_intrinsic(e, "llvm.sadd.sat", terms, KT_COUNT(terms));
}

/* The bytes of vectors [first, first + count) of the four that were packed. */
static LLVMValueRef in_order(kt_emitter *e, LLVMValueRef bytes, int first, int count) {
  LLVMValueRef picks[KT_MOST_LANES];
  unsigned each = e->lanes / 4;
  for (unsigned i = 0; i < e->lanes; i++)
    picks[i] = kt_integer_constant(e->int32, i % each * 4 + i / each);
  LLVMValueRef words = LLVMBuildBitCast(e->builder, bytes, LLVMVectorType(e->int32, e->lanes), "");
  words = LLVMBuildShuffleVector(e->builder, words, words, LLVMConstVector(picks, e->lanes), "");
  /* Frozen, so that the parts share that one permutation. */
  bytes =
      LLVMBuildFreeze(e->builder, LLVMBuildBitCast(e->builder, words, LLVMTypeOf(bytes), ""), "");
  LLVMTypeRef part = LLVMVectorType(e->int32, (unsigned)count * e->lanes);
  return LLVMBuildShuffleVector(e->builder, bytes, bytes,
                                kt_ramp(part, (int64_t)first * e->lanes, 1), "");
}

/* Whether the two are whole vectors, and `next` goes on where `store` ends. */
static bool adjoins(const kt_emitter *e, const kt_statement *store, const kt_statement *next) {
  kt_lane_walk walk = kt_walk_lanes(e->routine->pool, store->index);
  return walk.is_regular && walk.stride == 1 && walk.active == (int)e->lanes &&
         kt_is(kt_sub(e->routine->pool, next->index, store->index), e->lanes);
}

int kt_emit_requantizing_stores(kt_emitter *e, const kt_statement *first) {
  requantization all[MOST_STORES];
  int count = 0;
  if (!kt_target_has(e->target, KT_CPU_SSE2)) return 0;
  for (const kt_statement *s = first; count < MOST_STORES && match(e, s, &all[count]);
       s = s->next) {
    if (s->buffer != first->buffer || all[count].zero_point != all[0].zero_point) break;
    count++;
  }
  if (!count) return 0;
  for (int i = count; i < MOST_STORES; i++) all[i] = all[count == 2 ? i - 2 : count - 1];
  bool is_signed = e->routine->buffers.items[first->buffer].dtype == KT_INT8;
  LLVMValueRef low = pack_halves(e, &all[0], &all[1]), high = pack_halves(e, &all[2], &all[3]);
  LLVMValueRef bytes = pack(e, is_signed ? "packsswb" : "packuswb", low, high);
  for (int i = 0, run; i < count; i += run) {
    for (run = 1; i + run < count && adjoins(e, all[i + run - 1].store, all[i + run].store);) run++;
    while (!kt_is_power_of_two(run) || i % run) run--;
    kt_store_elements(e, all[i].store, in_order(e, bytes, i, run));
  }
  return count;
}
