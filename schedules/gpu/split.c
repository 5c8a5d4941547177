/* The stores of split.h. */
#include "schedules/gpu/split.h"

#include <math.h>

#include "schedules/scope.h"

enum {
  MOST_PARTS = 256,
  MOST_PARTIAL_TOTALS = 1 << 22,
  JOINING_THREADS = 128,
  READS_AT_ONCE = 32,
  OUTPUTS_AT_ONCE = 8,
  DRAINING_WAITS = 4,
  MOST_PLAIN_PARTS = 8, /* more are joined by a compensated sum */
};

const char *const kt_join_words[] = {"kernel", "last_block", NULL};

static kt_axis_group outputs_of(const kt_nest *nest) {
  return kt_axis_group_of(nest, 0, nest->spatial_count);
}

static int64_t most_outputs(const kt_nest *nest) {
  int64_t count = 1;
  for (int axis = 0; axis < nest->spatial_count; axis++) count *= nest->bounds[axis];
  return count;
}

int kt_most_parts(const kt_nest *nest) {
  return kt_within(MOST_PARTIAL_TOTALS / most_outputs(nest), MOST_PARTS);
}

void kt_offer_joins(const kt_target *target, kt_knob_values *choices) {
  kt_offer(choices, KT_JOIN_BY_KERNEL);
  if (!target->has_basic_launches) kt_offer(choices, KT_JOIN_BY_LAST_BLOCK);
}

int kt_legalize_join(const kt_target *target, int wanted, int parts, int64_t tiles) {
  return parts == 1 || target->has_basic_launches || tiles > KT_COUNTERS ? KT_JOIN_BY_KERNEL
                                                                         : wanted;
}

kt_split kt_begin_split(kt_builder *b, const kt_nest *nest, int parts, int join, kt_dtype dtype) {
  kt_split split = {.nest = nest, .parts = parts, .join = join};
  if (parts > 1) split.buffer = kt_add_scratch(b, KT_TEMPORARY, dtype, parts * most_outputs(nest));
  return split;
}

static const kt_expr *partial_index(kt_builder *b, const kt_split *split, const kt_expr *part,
                                    const kt_output *output) {
  const kt_nest *nest = split->nest;
  return kt_step(b->pool, part, most_outputs(nest),
                 kt_flatten(b->pool, nest->spatial_count, nest->bounds, output->point.at));
}

static const kt_expr *kept(kt_builder *b, const kt_expr *value) {
  return kt_local(b, value, value->flags & KT_VARIES);
}

/* All are worked out before any is stored, so that their reads are in flight together. */
static void store_results(kt_builder *b, const kt_nest *nest, const kt_output *outputs, int count) {
  const kt_expr *results[OUTPUTS_AT_ONCE];
  for (int i = 0; i < count; i++) {
    const kt_expr *result = kt_result_at(b, nest, &outputs[i].point, outputs[i].total);
    results[i] = kept(b, kt_check_only_if(b->pool, result, outputs[i].is_due));
  }
  for (int i = 0; i < count; i++) {
    KT_WITHIN(b, kt_if(b, outputs[i].is_due)) {
      kt_store(b, nest->output, kt_at_point(b, nest->position, &outputs[i].point), results[i]);
    }
  }
}

/* Sets the outputs' totals to those of all the parts. */
static void join_parts(kt_builder *b, const kt_split *split, kt_output *outputs, int count) {
  const kt_nest *nest = split->nest;
  bool is_compensated = kt_is_float_sum(nest) && split->parts > MOST_PLAIN_PARTS;
  const kt_expr *dropped[OUTPUTS_AT_ONCE];
  for (int i = 0; i < count; i++) {
    outputs[i].total =
        kept(b, kt_read(b, split->buffer, partial_index(b, split, kt_int(b->pool, 0), &outputs[i]),
                        NULL));
    if (is_compensated)
      dropped[i] = kt_local(b, kt_float(b->pool, 0), outputs[i].total->flags & KT_VARIES);
  }
  const kt_expr *part = kt_for_range(b, 1, split->parts);
  kt_unroll(b, kt_within(split->parts - 1, READS_AT_ONCE / count));
  for (int i = 0; i < count; i++) {
    const kt_expr *total = outputs[i].total,
                  *partial =
                      kt_read(b, split->buffer, partial_index(b, split, part, &outputs[i]), NULL);
    if (is_compensated) {
      kt_assign(b, dropped[i], kt_add(b->pool, dropped[i], partial));
      kt_assign(b, total, kt_add_compensated(b, total, dropped[i]));
    } else {
      kt_assign(b, total, kt_binary(b->pool, kt_reducer_op(nest->reducer), total, partial));
    }
  }
  kt_end(b);
}

static const kt_expr *arrive(kt_builder *b, const kt_split *split, const kt_expr *tile) {
  return kt_intrinsic_value(
      b,
      (kt_intrinsic){
          .kind = KT_ARRIVE, .number = split->parts, .operand_count = 1, .operands = &tile},
      &(kt_expr){.type = KT_BOOL});
}

void kt_store_outputs(kt_builder *b, const kt_split *split, const kt_expr *part,
                      const kt_expr *tile, kt_output_list outputs) {
  bool is_split = split->parts > 1;
  for (const kt_output *o = outputs.items; is_split && o < outputs.items + outputs.count; o++) {
    KT_WITHIN(b, kt_if(b, o->is_due))
      kt_store(b, split->buffer, partial_index(b, split, part, o), o->total);
  }
  if (is_split && split->join == KT_JOIN_BY_KERNEL) return;
  KT_WITHIN(b, kt_if(b, is_split ? arrive(b, split, tile) : kt_bool(b->pool, true))) {
    for (int first = 0; first < outputs.count; first += OUTPUTS_AT_ONCE) {
      int count = (int)kt_lesser(OUTPUTS_AT_ONCE, outputs.count - first);
      if (is_split) join_parts(b, split, outputs.items + first, count);
      store_results(b, split->nest, outputs.items + first, count);
    }
  }
}

static int joining_threads(const kt_nest *nest) {
  return kt_within(kt_lesser(JOINING_THREADS, most_outputs(nest)),
                   kt_gpu_block_limit(nest->problem.target));
}

void kt_end_split(kt_builder *b, const kt_split *split) {
  if (split->parts == 1 || split->join != KT_JOIN_BY_KERNEL) return;
  const kt_nest *nest = split->nest;
  kt_axis_group outputs = outputs_of(nest);
  int threads = joining_threads(nest);
  const kt_expr *count = kt_group_vectors(b->pool, &outputs, 1);
  const kt_expr *block = kt_begin_blocks(b, kt_parts_of(b->pool, count, threads),
                                         kt_ceil_quotient(outputs.points, threads), threads, 1);
  const kt_expr *position = kt_step(b->pool, block, threads, b->kernel->thread);
  kt_if(b, kt_less(b, position, count));
  kt_output output = {.is_due = kt_bool(b->pool, true)};
  kt_locate(b, &outputs, position, &output.point);
  join_parts(b, split, &output, 1);
  store_results(b, nest, &output, 1);
}

int kt_joining_additions(int parts) {
  return parts > MOST_PLAIN_PARTS ? KT_COMPENSATED_ADDITIONS : parts - 1;
}

double kt_joining_seconds(const kt_nest *nest, int parts, int join, int64_t totals, int vectors) {
  if (parts == 1) return 0;
  if (join == KT_JOIN_BY_LAST_BLOCK) {
    return kt_gpu_tail_seconds(2 + ceil((double)parts * vectors / READS_AT_ONCE),
                               4.0 * parts * (double)totals);
  }
  int threads = joining_threads(nest);
  kt_gpu_work work = {.blocks =
                          kt_ceil_quotient(kt_nest_points(nest, 0, nest->spatial_count), threads),
                      .threads = threads,
                      .registers = 32,
                      .instructions = 30 + 3 * parts,
                      .waits = 2 + (double)parts / READS_AT_ONCE,
                      .accesses = parts + 1,
                      .cache_bytes = 4.0 * threads * (parts + 1)};
  /* Nothing overlaps the first kernel's last stores, nor the slowest of its blocks. */
  return kt_gpu_seconds(nest->problem.target, &work) + kt_gpu_tail_seconds(DRAINING_WAITS, 0);
}
