/* Where a long sum is cut, and the code that joins its blocks. */
#include "schedules/summation.h"

#include <math.h>

#include "schedules/schedule.h"

/* In terms. Joining a block takes one addition, or five operations if it is compensated. */
enum { SHORTEST_PLAIN_BLOCK = 48, COMPENSATED_BLOCK = 128, SHORT_BLOCK = 16 };

bool kt_is_float_sum(const kt_nest *nest) {
  return nest->reducer == KT_REDUCE_SUM && nest->identity->type == KT_FLOAT32;
}

/* Into blocks of at most `most` terms, equal ones if they can be. `*additions` gets the most that
 * any term passes through if they are joined plainly. */
static kt_summation cut(const kt_sum_loops *loops, int64_t most, int64_t *additions) {
  int64_t inner = loops->unrolled;
  int loop = loops->count - 1;
  while (loop > 0 && inner * loops->extents[loop] <= most) inner *= loops->extents[loop--];
  int64_t unit = loop == loops->count - 1 ? kt_greater(loops->unroll_request, 1) : 1;
  int64_t units = kt_ceil_quotient(loops->extents[loop], unit);
  int64_t longest = kt_greater(most / (inner * unit), 1), even = kt_divisor_up_to(units, longest);
  int64_t blocks = kt_ceil_quotient(units, 2 * even > longest ? even : longest);
  kt_summation plan = {.loop = loop, .block = unit * kt_ceil_quotient(units, blocks)};
  for (int i = 0; i < loop; i++) blocks *= loops->extents[i];
  *additions = plan.block * inner + blocks - 1 + loops->later;
  return plan;
}

kt_summation kt_plan_summation(const kt_nest *nest, const kt_sum_loops *loops) {
  int64_t terms = loops->unrolled, additions;
  for (int i = 0; i < loops->count; i++) terms *= loops->extents[i];
  if (!kt_is_float_sum(nest) || !loops->count || terms + loops->later <= KT_MOST_ADDITIONS) {
    return (kt_summation){.loop = -1};
  }
  for (int most = KT_MOST_ADDITIONS; most >= SHORTEST_PLAIN_BLOCK && !loops->has_idle_adder;
       most -= 8) {
    kt_summation plan = cut(loops, most, &additions);
    if (additions <= KT_MOST_ADDITIONS) return plan;
  }
  kt_summation plan =
      cut(loops, loops->has_idle_adder ? SHORT_BLOCK : COMPENSATED_BLOCK, &additions);
  plan.is_compensated = true;
  return plan;
}

static const kt_expr *place_of(const kt_sum *sum, int i) {
  int lanes = sum->b->kernel->lanes;
  return kt_offset(sum->b->pool, kt_lane(sum->b, lanes), (int64_t)i * lanes);
}

static const kt_expr *earlier_of(const kt_sum *sum, int i) {
  return sum->scratch ? kt_read(sum->b, *sum->scratch, place_of(sum, i), NULL) : sum->earlier[i];
}

static void set_earlier(const kt_sum *sum, int i, const kt_expr *value) {
  if (sum->scratch) {
    kt_store(sum->b, *sum->scratch, place_of(sum, i), value);
  } else {
    kt_assign(sum->b, sum->earlier[i], value);
  }
}

/* Then the first block needs nothing from memory, and the last leaves the sums in registers. */
static bool has_known_ends(const kt_sum *sum) {
  return sum->scratch && sum->plan.loop == 0 && !sum->plan.is_compensated;
}

void kt_begin_sum(kt_sum *sum) {
  if (sum->plan.loop < 0 || has_known_ends(sum)) return;
  sum->earlier = KT_NEW(kt_pool_arena(sum->b->pool), const kt_expr *, sum->count);
  for (int i = 0; i < sum->count; i++) {
    if (sum->scratch) {
      set_earlier(sum, i, sum->totals[i]);
    } else {
      sum->earlier[i] = kt_local(sum->b, sum->totals[i], sum->totals[i]->flags & KT_VARIES);
    }
  }
}

void kt_end_sum(const kt_sum *sum) {
  if (sum->plan.loop < 0 || has_known_ends(sum)) return;
  for (int i = 0; i < sum->count; i++) {
    const kt_expr *total = sum->totals[i], *earlier = earlier_of(sum, i);
    kt_assign(sum->b, total,
              sum->plan.is_compensated ? kt_add(sum->b->pool, total, earlier) : earlier);
  }
}

kt_sum_block kt_for_blocks(const kt_sum *sum, int loop, int64_t extent) {
  return kt_for_run_blocks(sum, loop, kt_int(sum->b->pool, extent));
}

kt_sum_block kt_for_run_blocks(const kt_sum *sum, int loop, const kt_expr *extent) {
  kt_builder *b = sum->b;
  kt_pool *pool = b->pool;
  kt_span all = {.begin = kt_int(pool, 0), .end = extent};
  if (loop != sum->plan.loop) return (kt_sum_block){.rounds = all};
  const kt_expr *number = kt_for(b, all.begin, kt_parts_of(pool, extent, sum->plan.block));
  kt_unroll(b, 1);
  for (int i = 0; i < sum->count && !sum->plan.is_compensated; i++) {
    kt_assign(b, sum->totals[i], kt_float(pool, 0));
  }
  const kt_expr *begin = kt_scale(pool, number, sum->plan.block);
  const kt_expr *end = kt_binary(pool, KT_MIN, kt_offset(pool, begin, sum->plan.block), all.end);
  return (kt_sum_block){.sum = sum, .rounds = {.begin = begin, .end = end}, .number = number};
}

const kt_expr *kt_for_span(kt_builder *b, kt_span span) {
  const kt_expr *count = kt_sub(b->pool, span.end, span.begin);
  if (span.begin->op == KT_CONSTANT || count->op != KT_CONSTANT) {
    return kt_for(b, span.begin, span.end);
  }
  return kt_add(b->pool, span.begin, kt_for_range(b, 0, count->number));
}

/* An infinite sum has dropped nothing, though the subtractions would say NaN. */
const kt_expr *kt_add_compensated(kt_builder *b, const kt_expr *earlier, const kt_expr *latest) {
  kt_pool *pool = b->pool;
  const kt_expr *both = kt_local(b, kt_add(pool, earlier, latest), latest->flags & KT_VARIES);
  const kt_expr *dropped = kt_sub(pool, latest, kt_sub(pool, both, earlier));
  const kt_expr *is_finite =
      kt_binary(pool, KT_LESS, kt_unary(pool, KT_ABS, dropped), kt_float(pool, INFINITY));
  kt_assign(b, latest, kt_select(pool, is_finite, dropped, kt_float(pool, 0)));
  return both;
}

static void join_plainly(const kt_sum *sum, const kt_expr *number) {
  kt_builder *b = sum->b;
  kt_if(b, has_known_ends(sum) ? kt_binary(b->pool, KT_LESS, kt_int(b->pool, 0), number)
                               : kt_bool(b->pool, true));
  for (int i = 0; i < sum->count; i++) {
    kt_assign(b, sum->totals[i], kt_add(b->pool, sum->totals[i], earlier_of(sum, i)));
  }
  kt_end(b);
  for (int i = 0; i < sum->count; i++) set_earlier(sum, i, sum->totals[i]);
}

void kt_end_blocks(const kt_sum_block *block) {
  const kt_sum *sum = block->sum;
  if (!sum) return;
  if (!sum->plan.is_compensated) join_plainly(sum, block->number);
  for (int i = 0; i < sum->count && sum->plan.is_compensated; i++) {
    set_earlier(sum, i, kt_add_compensated(sum->b, earlier_of(sum, i), sum->totals[i]));
  }
  kt_end(sum->b);
}
