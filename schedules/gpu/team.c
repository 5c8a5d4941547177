/* The reductions of team.h. Each is a balanced tree, so a sum gains few roundings. */
#include "schedules/gpu/team.h"

#include <math.h>

enum { RADIX = 8 }; /* the totals that a thread reads between two barriers */

static int shuffled_members(const kt_target *target, int size, int stride, int threads) {
  bool has_whole_warps = target->capability && threads % KT_WARP == 0 && KT_WARP % stride == 0;
  return has_whole_warps ? (int)kt_lesser(size, KT_WARP / stride) : 1;
}

int64_t kt_team_elements(const kt_target *target, int size, int stride, int threads, int width) {
  return shuffled_members(target, size, stride, threads) < size ? (int64_t)threads * width : 0;
}

kt_team kt_form_team(kt_builder *b, const kt_target *target, int size, int stride, int threads,
                     int width, kt_dtype dtype) {
  int64_t elements = kt_team_elements(target, size, stride, threads, width);
  return (kt_team){.size = size,
                   .stride = stride,
                   .shuffled = shuffled_members(target, size, stride, threads),
                   .buffer = elements ? kt_add_scratch(b, KT_SHARED, dtype, elements) : -1};
}

/* Joins `count` members, `distance` threads apart. */
static void join_through_memory(kt_builder *b, int buffer, kt_op reduce, const kt_expr *total,
                                int count, int distance) {
  kt_pool *pool = b->pool;
  const kt_expr *thread = b->kernel->thread, *totals[RADIX];
  int width = total->flags & KT_VARIES ? b->kernel->lanes : 1;
  kt_store(b, buffer, kt_spread(b, thread, width), total);
  kt_barrier(b);
  const kt_expr *first = kt_step(pool, kt_quotient(pool, thread, (int64_t)count * distance),
                                 (int64_t)count * distance, kt_remainder(pool, thread, distance));
  for (int i = 0; i < count; i++)
    totals[i] = kt_read(b, buffer,
                        kt_spread(b, kt_offset(pool, first, (int64_t)i * distance), width), NULL);
  for (int half = count / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; i++) totals[i] = kt_binary(pool, reduce, totals[i], totals[i + half]);
  }
  kt_assign(b, total, totals[0]);
  kt_barrier(b);
}

void kt_reduce_team(kt_builder *b, const kt_team *team, kt_reducer reducer, const kt_expr *total) {
  kt_op reduce = kt_reducer_op(reducer);
  int joined = 1;
  for (; joined < team->shuffled; joined *= 2) {
    const kt_expr *other = kt_intrinsic_value(b,
                                              (kt_intrinsic){.kind = KT_SHUFFLE,
                                                             .number = joined * team->stride,
                                                             .operand_count = 1,
                                                             .operands = &total},
                                              total);
    kt_assign(b, total, kt_binary(b->pool, reduce, total, other));
  }
  for (; joined < team->size; joined *= RADIX)
    join_through_memory(b, team->buffer, reduce, total, (int)kt_lesser(RADIX, team->size / joined),
                        joined * team->stride);
}

double kt_team_waits(const kt_target *target, int size, int stride, int threads) {
  int shuffled = shuffled_members(target, size, stride, threads);
  return 0.07 * log2(shuffled) + 0.25 * ceil(log2((double)size / shuffled) / log2(RADIX));
}
