/* The loops of decoding.h. */
#include <float.h>
#include <math.h>

#include "schedules/cpu/blocks/decoding.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/register_tile.h"
#include "schedules/scope.h"

/* The vectors that a part leaves for each head. The maximum is the same in every lane. */
enum { MAXIMUM, SUM, FIRST_OUTPUT };

typedef struct state {
  kt_builder *b;
  const kt_decoding_plan *plan;
  const kt_attention *a;
  int results; /* [query][group][part][head][vector] */
  int scores;  /* [head][key of the part] */
  int spill;
  int64_t value_vectors;
  const kt_expr *keys, *parts, *groups, *rows; /* a row is a group and a query */

  kt_point point;
  const kt_expr *unit;                  /* a row and a part */
  const kt_expr *first_key, *part_keys; /* of the part */
  int64_t first_vector;                 /* of a tile of outputs */
} state;

static const kt_expr *number(const state *s, int64_t value) {
  return kt_int(s->b->pool, value);
}

/* Of vector number `vector`, the lanes that lie before `extent`. */
static const kt_expr *lanes_of(const state *s, int64_t vector, int64_t extent) {
  int64_t first = vector * s->plan->lanes;
  return kt_offset(s->b->pool, kt_lane(s->b, kt_lesser(s->plan->lanes, extent - first)), first);
}

static const kt_expr *score_index(const state *s, int head, const kt_expr *key) {
  return kt_offset(s->b->pool, key, (int64_t)head * KT_MOST_PART_VECTORS * s->plan->lanes);
}

static const kt_expr *result_index(const state *s, const kt_expr *head, int64_t vector) {
  kt_pool *pool = s->b->pool;
  const kt_expr *line = kt_step(pool, s->unit, s->plan->group.size, head);
  return kt_step(pool, line, (FIRST_OUTPUT + s->value_vectors) * s->plan->lanes,
                 lanes_of(s, vector, INT32_MAX));
}

static void place_head(state *s, const kt_expr *head) {
  int axis = s->plan->group.axis;
  if (axis >= 0) s->point.at[axis] = kt_add(s->b->pool, s->point.at[axis], head);
}

static void place_row(state *s, const kt_expr *row) {
  kt_builder *b = s->b;
  kt_place_head_group(b, s->a, s->plan->group, kt_binary(b->pool, KT_MOD, row, s->groups),
                      &s->point);
  if (s->a->query_axis < 0) return;
  s->point.at[s->a->query_axis] =
      kt_let(b, kt_binary(b->pool, KT_DIV, row, s->groups), 0,
             kt_attention_extent(b->pool, s->a, s->a->query_axis)->most - 1);
}

/* Asks for the `count` elements along `axis`, from `first` on, that `e` will read of a later key.
 */
static void prefetch(state s, const kt_expr *e, const kt_expr *key, int axis, int64_t first,
                     int64_t count) {
  kt_builder *b = s.b;
  kt_expr_list reads = kt_reads_of(kt_pool_arena(b->pool), e);
  s.point.at[KT_KEY_AXIS] = kt_offset(b->pool, kt_add(b->pool, s.first_key, key), s.plan->prefetch);
  for (int i = 0; i < reads.count && s.plan->prefetch; i++) {
    const kt_expr *index = reads.items[i]->operands[0];
    int buffer = (int)reads.items[i]->number;
    if (!kt_uses(index, KT_KEY_AXIS) || (index->flags & KT_READS)) continue;
    int64_t line = KT_CACHE_LINE / (int64_t)kt_dtype_size(b->routine->buffers.items[buffer].dtype);
    for (int64_t offset = 0; offset < count; offset += line) {
      s.point.at[axis] = number(&s, first + offset);
      kt_prefetch_at(b, buffer, kt_at_point(b, index, &s.point), KT_TO_LEVEL_1);
    }
  }
}

/* A local that holds `e` at a vector along the depth, and zeros past that. */
static const kt_expr *hold_along_depth(state s, const kt_expr *e, int64_t vector) {
  kt_builder *b = s.b;
  s.point.at[KT_DEPTH_AXIS] = lanes_of(&s, vector, s.a->depth);
  const kt_expr *held = kt_local(b, kt_attention_formula(b, e, &s.point, NULL, NULL), true);
  const kt_expr *exists =
      kt_binary(b->pool, KT_LESS, lanes_of(&s, vector, INT32_MAX), number(&s, s.a->depth));
  kt_assign(b, held, kt_select(b->pool, exists, held, kt_float(b->pool, 0)));
  return held;
}

static void multiply_keys(state s) {
  kt_builder *b = s.b;
  int heads = s.plan->group.size;
  int64_t vectors = kt_ceil_quotient(s.a->depth, s.plan->lanes);
  const kt_expr **queries = KT_NEW(kt_pool_arena(b->pool), const kt_expr *, heads *vectors), *key;
  for (int64_t i = 0; i < heads * vectors; i++) {
    state own = s;
    place_head(&own, number(&s, i / vectors));
    queries[i] = hold_along_depth(own, s.a->query, i % vectors);
  }
  KT_WITHIN(b, key = kt_for(b, number(&s, 0), s.part_keys)) {
    prefetch(s, s.a->key, key, KT_DEPTH_AXIS, 0, s.a->depth);
    s.point.at[KT_KEY_AXIS] = kt_add(b->pool, s.first_key, key);
    const kt_expr *sums[KT_MOST_TILE] = {0};
    for (int64_t v = 0; v < vectors; v++) {
      const kt_expr *own = hold_along_depth(s, s.a->key, v);
      for (int head = 0; head < heads; head++) {
        const kt_expr *query = queries[head * vectors + v];
        sums[head] = kt_local(
            b, v ? kt_fused(b->pool, query, own, sums[head]) : kt_mul(b->pool, query, own), true);
      }
    }
    for (int head = 0; head < heads; head++)
      kt_store(b, s.scores, score_index(&s, head, key),
               kt_fold_lanes(b, KT_REDUCE_SUM, sums[head]));
  }
}

/* Opens a loop over the part's vectors of keys, and returns the keys within the part. */
static const kt_expr *for_key_vectors(const state *s) {
  kt_builder *b = s->b;
  const kt_expr *vector =
      kt_for(b, number(s, 0), kt_parts_of(b->pool, s->part_keys, s->plan->lanes));
  return kt_step(b->pool, vector, s->plan->lanes, kt_lane(b, s->plan->lanes));
}

/* A maximum that starts finite makes weights of 0, and no NaN, of scores that are all -infinity. */
static void weigh_scores(state s, int head) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  place_head(&s, number(&s, head));
  const kt_expr *greatest = kt_local(b, kt_float(pool, -FLT_MAX), true), *keys;
  KT_WITHIN(b, keys = for_key_vectors(&s)) {
    const kt_expr *exists = kt_binary(pool, KT_LESS, keys, s.part_keys),
                  *index = score_index(&s, head, keys);
    const kt_expr *locals[KT_ATTENTION_LOCALS] = {
        [KT_DOT_PRODUCT] =
            kt_select(pool, exists, kt_read(b, s.scores, index, NULL), kt_float(pool, 0))};
    s.point.at[KT_KEY_AXIS] = kt_add(pool, s.first_key, keys);
    const kt_expr *score = kt_attention_formula(b, s.a->score, &s.point, exists, locals);
    score = kt_local(b, kt_select(pool, exists, score, kt_float(pool, -INFINITY)), true);
    kt_store(b, s.scores, index, score);
    kt_assign(b, greatest, kt_binary(pool, KT_MAX, greatest, score));
  }
  const kt_expr *maximum = kt_fold_lanes(b, KT_REDUCE_MAX, greatest),
                *sum = kt_local(b, kt_float(pool, 0), true);
  KT_WITHIN(b, keys = for_key_vectors(&s)) {
    const kt_expr *index = score_index(&s, head, keys);
    const kt_expr *weights =
        kt_local(b,
                 kt_unary(pool, KT_EXP_NONPOSITIVE,
                          kt_sub(pool, kt_read(b, s.scores, index, NULL), maximum)),
                 true);
    kt_store(b, s.scores, index, weights);
    kt_assign(b, sum, kt_add(pool, sum, weights));
  }
  kt_store(b, s.results, result_index(&s, number(&s, head), MAXIMUM), maximum);
  kt_store(b, s.results, result_index(&s, number(&s, head), SUM), sum);
}

static const kt_expr *weight_operand(const void *context, const kt_expr *key, int head) {
  const state *s = context;
  return kt_read(s->b, s->scores, score_index(s, head, key), NULL);
}

static const kt_expr *value_operand(const void *context, const kt_expr *key, int vector) {
  state s = *(const state *)context;
  s.point.at[KT_KEY_AXIS] = kt_add(s.b->pool, s.first_key, key);
  s.point.at[s.a->value_axis] = lanes_of(&s, s.first_vector + vector, s.a->width);
  return kt_attention_formula(s.b, s.a->value, &s.point, NULL, NULL);
}

static void prefetch_values(const void *context, const kt_expr *key) {
  const state *s = context;
  int64_t first = s->first_vector * s->plan->lanes;
  prefetch(*s, s->a->value, key, s->a->value_axis, first,
           kt_lesser((int64_t)s->plan->vectors * s->plan->lanes, s->a->width - first));
}

static void multiply_values(const state *s) {
  kt_builder *b = s->b;
  kt_nest sum = {.reducer = KT_REDUCE_SUM, .identity = kt_float(b->pool, 0)};
  kt_register_tile tile = {
      .b = b,
      .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
      .accumulator = KT_FLOAT32,
      .rows = s->plan->group.size,
      .vectors = (int)kt_lesser(s->plan->vectors, s->value_vectors - s->first_vector),
      .summation = kt_plan_summation(&sum, &(kt_sum_loops){.count = 1,
                                                           .extents = &s->part_keys->most,
                                                           .unrolled = 1,
                                                           .later = KT_MOST_LATER_ADDITIONS}),
      .spill = s->spill};
  kt_tile_operands operands = {
      .context = s, .input = weight_operand, .weight = value_operand, .prefetch = prefetch_values};
  kt_multiply_rounds(&tile, &operands, s->part_keys, 1);
  for (int i = 0; i < tile.rows * tile.vectors; i++) {
    int64_t vector = FIRST_OUTPUT + s->first_vector + i % tile.vectors;
    kt_store(b, s->results, result_index(s, number(s, i / tile.vectors), vector), tile.totals[i]);
  }
}

static void attend_to_parts(state s, int64_t rows) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  int lanes = s.plan->lanes;
  int64_t tasks = rows * kt_count_key_parts(pool, s.plan, number(&s, s.a->keys))->number;
  s.unit = kt_begin_units(b, tasks, lanes, kt_mul(pool, s.rows, s.parts));
  place_row(&s, kt_binary(pool, KT_DIV, s.unit, s.parts));
  kt_span own = kt_share_of(pool, kt_binary(pool, KT_MOD, s.unit, s.parts), s.parts,
                            kt_parts_of(pool, s.keys, lanes));
  s.first_key = kt_let(b, kt_scale(pool, own.begin, lanes), 0, s.keys->most - 1);
  const kt_expr *end = kt_binary(pool, KT_MIN, kt_scale(pool, own.end, lanes), s.keys);
  s.part_keys = kt_let(b, kt_sub(pool, end, s.first_key), 0, (int64_t)KT_MOST_PART_VECTORS * lanes);
  multiply_keys(s);
  for (int head = 0; head < s.plan->group.size; head++) weigh_scores(s, head);
  for (; s.first_vector < s.value_vectors; s.first_vector += s.plan->vectors) multiply_values(&s);
}

/* Opens a loop over the parts of a row. */
static void for_parts(state *s, const kt_expr *row) {
  s->unit =
      kt_add(s->b->pool, kt_mul(s->b->pool, row, s->parts), kt_for(s->b, number(s, 0), s->parts));
}

static void join_parts(state s, int64_t rows) {
  enum { ROWS_IN_A_TASK = 16 };
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_expr *row =
      kt_begin_units(b, kt_ceil_quotient(rows, ROWS_IN_A_TASK), s.plan->lanes, s.rows);
  place_row(&s, row);
  const kt_expr *head = kt_for_range(b, 0, s.plan->group.size),
                *maximum = kt_local(b, kt_float(pool, -FLT_MAX), true);
  place_head(&s, head);
  KT_WITHIN(b, for_parts(&s, row))
    kt_assign(b, maximum,
              kt_binary(pool, KT_MAX, maximum,
                        kt_read(b, s.results, result_index(&s, head, MAXIMUM), NULL)));

  int64_t count = FIRST_OUTPUT + s.value_vectors;
  const kt_expr **totals = KT_NEW(kt_pool_arena(pool), const kt_expr *, count);
  for (int64_t v = SUM; v < count; v++) totals[v] = kt_local(b, kt_float(pool, 0), true);
  KT_WITHIN(b, for_parts(&s, row)) {
    const kt_expr *own = kt_read(b, s.results, result_index(&s, head, MAXIMUM), NULL);
    const kt_expr *rescale =
        kt_local(b, kt_unary(pool, KT_EXP_NONPOSITIVE, kt_sub(pool, own, maximum)), true);
    for (int64_t v = SUM; v < count; v++)
      kt_assign(b, totals[v],
                kt_fused(pool, kt_read(b, s.results, result_index(&s, head, v), NULL), rescale,
                         totals[v]));
  }
  const kt_expr *locals[KT_ATTENTION_LOCALS], *sum = kt_fold_lanes(b, KT_REDUCE_SUM, totals[SUM]);
  kt_set_row_locals(pool, sum, kt_fold_lanes(b, KT_REDUCE_MAX, maximum), locals);
  for (int64_t v = 0; v < s.value_vectors; v++) {
    locals[KT_WEIGHTED_VALUES] = totals[FIRST_OUTPUT + v];
    s.point.at[s.a->value_axis] = lanes_of(&s, v, s.a->width);
    kt_store(b, s.a->problem->workload->operand_count, kt_at_point(b, s.a->position, &s.point),
             kt_attention_formula(b, s.a->result, &s.point, NULL, locals));
  }
}

static int add_floats(kt_builder *b, kt_storage storage, int64_t count) {
  return kt_add_buffer(
      b,
      &(kt_buffer){.storage = storage, .dtype = KT_FLOAT32, .elements = count, .is_written = true});
}

void kt_build_decoding(kt_builder *b, const kt_decoding_plan *plan) {
  kt_pool *pool = b->pool;
  const kt_attention *a = plan->attention;
  state s = {.b = b,
             .plan = plan,
             .a = a,
             .value_vectors = kt_ceil_quotient(a->width, plan->lanes),
             .keys = kt_substitute(pool, a->run_keys, 0, NULL),
             .groups = kt_count_head_groups(pool, a, plan->group)};
  s.parts = kt_count_key_parts(pool, plan, s.keys);
  s.rows = kt_mul(pool, s.groups, kt_attention_extent(pool, a, a->query_axis));
  int64_t head_lanes = (int64_t)plan->group.size * plan->lanes,
          rows = a->heads / plan->group.size * a->queries;
  s.results =
      add_floats(b, KT_TEMPORARY,
                 s.rows->most * s.parts->most * (FIRST_OUTPUT + s.value_vectors) * head_lanes);
  s.scores = add_floats(b, KT_SHARED, KT_MOST_PART_VECTORS * head_lanes);
  s.spill = add_floats(b, KT_SHARED, plan->vectors * head_lanes);
  attend_to_parts(s, rows);
  join_parts(s, rows);
}
