/* The loops of attention.h. */
#include <float.h>
#include <math.h>

#include "schedules/cpu/blocks/attention.h"
#include "schedules/cpu/core.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tiling.h"
#include "schedules/scope.h"

/* A mask below the first leaves a weight of 0 beside any maximum above the second. */
#define HIDDEN (-0x1p100F)
#define VISIBLE (-0x1p99F)

enum { TOGETHER = 4 }; /* the exponentials that are interleaved */

/* Floats, as [line][element]. */
typedef struct table {
  int buffer;
  int64_t line;
} table;

/* Each row has a vector of each of these. All but the sum are the same in every lane. */
enum { MAXIMUM, SUM, ROW_VECTORS };
enum { BLOCK_MAXIMUM, RESCALE, TILE_VECTORS };

typedef struct state {
  kt_builder *b;
  const kt_attention_plan *plan;
  const kt_attention *a;
  table keys;                   /* a line for each vector of keys: [depth][lane] */
  table values;                 /* for each key */
  table queries, outputs, rows; /* for each row of the block */
  table scores, tile_rows;      /* for each row of the tile */
  int spill;

  const kt_expr *all_queries, *all_keys, *row_tiles, *query_blocks; /* of a head */

  kt_point point;
  const kt_expr *exists;                  /* if not NULL: the lanes of the point that have a key */
  const kt_expr *first_query, *first_row; /* of the block; of the tile, within the block */
  const kt_expr *first_vector;            /* of the block of keys */
  const kt_expr *tile_vector; /* the first of a register tile, among the keys or the values */
} state;

static table add_table(kt_builder *b, int64_t lines, int64_t line) {
  kt_buffer buffer = {
      .storage = KT_SHARED, .dtype = KT_FLOAT32, .elements = lines * line, .is_written = true};
  return (table){.buffer = kt_add_buffer(b, &buffer), .line = line};
}

static const kt_expr *number(const state *s, int64_t value) {
  return kt_int(s->b->pool, value);
}

static const kt_expr *lanes_of(const state *s, const kt_expr *vector, int64_t active) {
  return kt_step(s->b->pool, vector, s->plan->lanes,
                 kt_lane(s->b, kt_lesser(active, s->plan->lanes)));
}

static const kt_expr *element_at(const state *s, table t, const kt_expr *line,
                                 const kt_expr *element) {
  return kt_read(s->b, t.buffer, kt_step(s->b->pool, line, t.line, element), NULL);
}

static const kt_expr *vector_at(const state *s, table t, const kt_expr *line,
                                const kt_expr *vector) {
  return element_at(s, t, line, lanes_of(s, vector, INT32_MAX));
}

static void store_vector(const state *s, table t, const kt_expr *line, const kt_expr *vector,
                         const kt_expr *value) {
  kt_store(s->b, t.buffer, kt_step(s->b->pool, line, t.line, lanes_of(s, vector, INT32_MAX)),
           value);
}

static const kt_expr *formula(const state *s, const kt_expr *e, const kt_expr **locals) {
  return kt_attention_formula(s->b, e, &s->point, s->exists, locals);
}

static bool has_ranged_keys(const state *s) {
  return s->all_keys->op != KT_CONSTANT;
}

/* A vector of the block's keys. If `active` is 0, the run decides how many of them there are. */
static void place_keys(state *s, const kt_expr *vector, int64_t active) {
  kt_pool *pool = s->b->pool;
  const kt_expr *keys =
      lanes_of(s, kt_add(pool, s->first_vector, vector), active ? active : INT32_MAX);
  s->point.at[KT_KEY_AXIS] = keys;
  s->exists = active ? NULL : kt_binary(pool, KT_LESS, keys, s->all_keys);
}

/* The rows past the last query repeat it. */
static void place_query(state *s, const kt_expr *row) {
  kt_pool *pool = s->b->pool;
  if (s->a->query_axis < 0) return;
  s->point.at[s->a->query_axis] = kt_binary(pool, KT_MIN, kt_add(pool, s->first_query, row),
                                            kt_offset(pool, s->all_queries, -1));
}

/* Emits `body` for each vector of `extent` elements; a loop takes the whole ones. */
typedef void vector_body(state s, const kt_expr *line, const kt_expr *vector, int64_t active);
static void for_vectors(const state *s, int64_t extent, const kt_expr *line, vector_body *body) {
  enum { MOST_UNROLLED = 4 };
  int64_t lanes = s->plan->lanes, whole = extent / lanes;
  const kt_expr *vector;
  if (whole > MOST_UNROLLED) {
    KT_WITHIN(s->b, vector = kt_for_range(s->b, 0, whole)) body(*s, line, vector, lanes);
  }
  for (int64_t i = whole > MOST_UNROLLED ? whole : 0; i * lanes < extent; i++)
    body(*s, line, number(s, i), kt_lesser(lanes, extent - i * lanes));
}

static void pack_keys(state s, const kt_expr *unused, const kt_expr *panel, int64_t active) {
  (void)unused;
  const kt_expr *step;
  KT_WITHIN(s.b, step = kt_for_range(s.b, 0, s.a->depth)) {
    s.point.at[KT_KEY_AXIS] = lanes_of(&s, panel, active), s.point.at[KT_DEPTH_AXIS] = step;
    store_vector(&s, s.keys, panel, step, formula(&s, s.a->key, NULL));
  }
}

static void pack_value(state s, const kt_expr *key, const kt_expr *vector, int64_t active) {
  s.point.at[KT_KEY_AXIS] = key, s.point.at[s.a->value_axis] = lanes_of(&s, vector, active);
  store_vector(&s, s.values, key, vector, formula(&s, s.a->value, NULL));
}

static void clear_value(state s, const kt_expr *key, const kt_expr *vector, int64_t active) {
  (void)active;
  store_vector(&s, s.values, key, vector, kt_float(s.b->pool, 0));
}

/* The last vector of keys goes one key at a time, and is filled up with zeros. */
static void pack_ranged_keys(state s) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  int lanes = s.plan->lanes;
  const kt_expr *whole = kt_quotient(pool, s.all_keys, lanes),
                *rest = kt_remainder(pool, s.all_keys, lanes);
  const kt_expr *panel, *step, *lane;
  KT_WITHIN(b, panel = kt_for(b, number(&s, 0), whole)) pack_keys(s, NULL, panel, lanes);
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_LESS, number(&s, 0), rest))) {
    KT_WITHIN(b, step = kt_for_range(b, 0, s.a->depth))
      store_vector(&s, s.keys, whole, step, kt_float(pool, 0));
    lane = kt_for(b, number(&s, 0), rest), step = kt_for_range(b, 0, s.a->depth);
    s.point.at[KT_KEY_AXIS] = kt_step(pool, whole, lanes, lane), s.point.at[KT_DEPTH_AXIS] = step;
    kt_store(b, s.keys.buffer, kt_step(pool, whole, s.keys.line, kt_step(pool, step, lanes, lane)),
             formula(&s, s.a->key, NULL));
  }
}

static void pack_head(const state *s) {
  kt_builder *b = s->b;
  const kt_expr *key;
  if (has_ranged_keys(s)) {
    pack_ranged_keys(*s);
    const kt_expr *end =
        kt_scale(b->pool, kt_parts_of(b->pool, s->all_keys, s->plan->unroll), s->plan->unroll);
    KT_WITHIN(b, key = kt_for(b, s->all_keys, end)) for_vectors(s, s->a->width, key, clear_value);
  } else {
    for_vectors(s, s->a->keys, NULL, pack_keys);
  }
  KT_WITHIN(b, key = kt_for(b, number(s, 0), s->all_keys))
    for_vectors(s, s->a->width, key, pack_value);
}

static void pack_query(state s, const kt_expr *row, const kt_expr *vector, int64_t active) {
  s.point.at[KT_DEPTH_AXIS] = lanes_of(&s, vector, active);
  store_vector(&s, s.queries, row, vector, formula(&s, s.a->query, NULL));
}

static void clear_output(state s, const kt_expr *row, const kt_expr *vector, int64_t active) {
  (void)active;
  store_vector(&s, s.outputs, row, vector, kt_float(s.b->pool, 0));
}

/* A maximum that starts finite makes weights of 0, and no NaN, of scores that are all -infinity. */
static void begin_row(state s, const kt_expr *row) {
  place_query(&s, row);
  for_vectors(&s, s.a->depth, row, pack_query);
  for_vectors(&s, s.a->width, row, clear_output);
  store_vector(&s, s.rows, row, number(&s, MAXIMUM), kt_float(s.b->pool, -FLT_MAX));
  store_vector(&s, s.rows, row, number(&s, SUM), kt_float(s.b->pool, 0));
}

static void store_output(state s, const kt_expr *row, const kt_expr *vector, int64_t active) {
  const kt_expr *locals[KT_ATTENTION_LOCALS] = {
      [KT_SUM_OF_WEIGHTS] = element_at(&s, s.rows, row, number(&s, (int64_t)SUM * s.plan->lanes)),
      [KT_GREATEST_SCORE] =
          element_at(&s, s.rows, row, number(&s, (int64_t)MAXIMUM * s.plan->lanes)),
      [KT_WEIGHTED_VALUES] = element_at(&s, s.outputs, row, lanes_of(&s, vector, active))};
  s.point.at[s.a->value_axis] = lanes_of(&s, vector, active);
  kt_store(s.b, s.a->problem->workload->operand_count, formula(&s, s.a->position, NULL),
           formula(&s, s.a->result, locals));
}

static void end_row(state s, const kt_expr *row) {
  const kt_expr *sum =
      kt_fold_lanes(s.b, KT_REDUCE_SUM, vector_at(&s, s.rows, row, number(&s, SUM)));
  const kt_expr *locals[KT_ATTENTION_LOCALS];
  kt_set_row_locals(s.b->pool, sum, vector_at(&s, s.rows, row, number(&s, MAXIMUM)), locals);
  store_vector(&s, s.rows, row, number(&s, SUM), locals[KT_SUM_OF_WEIGHTS]);
  store_vector(&s, s.rows, row, number(&s, MAXIMUM), locals[KT_GREATEST_SCORE]);
  place_query(&s, row);
  for_vectors(&s, s.a->width, row, store_output);
}

static const kt_expr *block_row(const state *s, const kt_expr *row) {
  return kt_add(s->b->pool, s->first_row, row);
}

static const kt_expr *query_operand(const void *context, const kt_expr *step, int row) {
  const state *s = context;
  return element_at(s, s->queries, block_row(s, number(s, row)), step);
}

static const kt_expr *key_operand(const void *context, const kt_expr *step, int vector) {
  const state *s = context;
  return vector_at(
      s, s->keys,
      kt_offset(s->b->pool, kt_add(s->b->pool, s->first_vector, s->tile_vector), vector), step);
}

static const kt_expr *weight_operand(const void *context, const kt_expr *step, int row) {
  const state *s = context;
  return element_at(s, s->scores, number(s, row), step);
}

static const kt_expr *value_operand(const void *context, const kt_expr *step, int vector) {
  const state *s = context;
  return vector_at(s, s->values, kt_step(s->b->pool, s->first_vector, s->plan->lanes, step),
                   kt_offset(s->b->pool, s->tile_vector, vector));
}

static kt_register_tile multiply(const state *s, const kt_tile_operands *operands, int vectors,
                                 const kt_expr *steps) {
  int unroll =
      steps->op == KT_CONSTANT ? kt_divisor_up_to(steps->number, s->plan->unroll) : s->plan->unroll;
  const kt_expr *rounds = kt_parts_of(s->b->pool, steps, unroll);
  kt_nest sum = {.reducer = KT_REDUCE_SUM, .identity = kt_float(s->b->pool, 0)};
  kt_register_tile tile = {
      .b = s->b,
      .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
      .accumulator = KT_FLOAT32,
      .rows = s->plan->rows,
      .vectors = vectors,
      .summation = kt_plan_summation(
          &sum, &(kt_sum_loops){.count = 1, .extents = &rounds->most, .unrolled = unroll}),
      .spill = s->spill};
  kt_multiply_rounds(&tile, operands, rounds, unroll);
  return tile;
}

/* `e` in the lanes that place_keys gave a key, and -infinity in the others. */
static const kt_expr *within_keys(const state *s, const kt_expr *e, int64_t active) {
  kt_pool *pool = s->b->pool;
  if (active >= s->plan->lanes) return e;
  const kt_expr *exists =
      s->exists ? s->exists
                : kt_binary(pool, KT_LESS, kt_lane(s->b, s->plan->lanes), number(s, active));
  return kt_select(pool, exists, kt_local(s->b, e, true), kt_float(pool, -INFINITY));
}

/* For `keys` of 0: one vector, as in place_keys. */
static void score_tile(state s, const kt_expr *first, int64_t keys) {
  kt_builder *b = s.b;
  int lanes = s.plan->lanes, vectors = keys ? (int)kt_ceil_quotient(keys, lanes) : 1;
  s.tile_vector = first;
  kt_register_tile tile = multiply(
      &s, &(kt_tile_operands){.context = &s, .input = query_operand, .weight = key_operand},
      vectors, number(&s, s.a->depth));
  for (int row = 0; row < tile.rows; row++) {
    place_query(&s, block_row(&s, number(&s, row)));
    const kt_expr *greatest =
        vector_at(&s, s.tile_rows, number(&s, row), number(&s, BLOCK_MAXIMUM));
    for (int v = 0; v < vectors; v++) {
      const kt_expr *vector = kt_offset(b->pool, first, v),
                    *total = kt_total_at(&tile, (kt_tile_cell){.row = row, .vector = v});
      const kt_expr *locals[KT_ATTENTION_LOCALS] = {[KT_DOT_PRODUCT] = total};
      place_keys(&s, vector, keys - (int64_t)v * lanes);
      kt_assign(b, total,
                within_keys(&s, formula(&s, s.a->score, locals), keys - (int64_t)v * lanes));
      store_vector(&s, s.scores, number(&s, row), vector, total);
      greatest = kt_binary(b->pool, KT_MAX, greatest, total);
    }
    store_vector(&s, s.tile_rows, number(&s, row), number(&s, BLOCK_MAXIMUM), greatest);
  }
}

static void raise_maximum(const state *s, const kt_expr *row) {
  kt_builder *b = s->b;
  const kt_expr *own = block_row(s, row),
                *former = kt_local(b, vector_at(s, s->rows, own, number(s, MAXIMUM)), true);
  const kt_expr *greatest =
      kt_fold_lanes(b, KT_REDUCE_MAX, vector_at(s, s->tile_rows, row, number(s, BLOCK_MAXIMUM)));
  store_vector(s, s->rows, own, number(s, MAXIMUM), greatest);
  store_vector(s, s->tile_rows, row, number(s, RESCALE),
               kt_unary(b->pool, KT_EXP_NONPOSITIVE, kt_sub(b->pool, former, greatest)));
}

static void weigh_vectors(const state *s, const kt_expr *row, const kt_expr *first, int count,
                          const kt_expr *maximum, const kt_expr *sum) {
  kt_builder *b = s->b;
  const kt_expr *exponents[TOGETHER], *all = NULL;
  for (int i = 0; i < count; i++) {
    exponents[i] = kt_local(
        b, kt_sub(b->pool, vector_at(s, s->scores, row, kt_offset(b->pool, first, i)), maximum),
        true);
  }
  for (int i = 0; i < count; i++)
    store_vector(s, s->scores, row, kt_offset(b->pool, first, i),
                 kt_unary(b->pool, KT_EXP_NONPOSITIVE, exponents[i]));
  for (int i = 0; i < count; i++) {
    const kt_expr *weights = vector_at(s, s->scores, row, kt_offset(b->pool, first, i));
    all = all ? kt_add(b->pool, all, weights) : weights;
  }
  if (all) kt_assign(b, sum, kt_add(b->pool, sum, all));
}

static void weigh_row(const state *s, const kt_expr *row, const kt_expr *vectors) {
  kt_builder *b = s->b;
  const kt_expr *own = block_row(s, row), *round;
  const kt_expr *maximum = kt_local(b, vector_at(s, s->rows, own, number(s, MAXIMUM)), true);
  const kt_expr *sum = kt_local(b, kt_float(b->pool, 0), true);
  const kt_expr *rounds = kt_quotient(b->pool, vectors, TOGETHER),
                *rest = kt_scale(b->pool, rounds, TOGETHER);
  if (rounds->most) {
    KT_WITHIN(b, round = kt_for(b, number(s, 0), rounds))
      weigh_vectors(s, row, kt_scale(b->pool, round, TOGETHER), TOGETHER, maximum, sum);
  }
  if (vectors->op == KT_CONSTANT) {
    weigh_vectors(s, row, rest, (int)(vectors->number % TOGETHER), maximum, sum);
  } else {
    KT_WITHIN(b, round = kt_for(b, rest, vectors)) weigh_vectors(s, row, round, 1, maximum, sum);
  }
  store_vector(s, s->rows, own, number(s, SUM),
               kt_fused(b->pool, vector_at(s, s->rows, own, number(s, SUM)),
                        vector_at(s, s->tile_rows, row, number(s, RESCALE)), sum));
}

static void add_values(state s, const kt_expr *first, int vectors, const kt_expr *keys) {
  s.tile_vector = first;
  kt_register_tile tile = multiply(
      &s, &(kt_tile_operands){.context = &s, .input = weight_operand, .weight = value_operand},
      vectors, keys);
  for (int i = 0; i < tile.rows * vectors; i++) {
    const kt_expr *row = number(&s, i / vectors),
                  *vector = kt_offset(s.b->pool, first, i % vectors);
    const kt_expr *rescale = vector_at(&s, s.tile_rows, row, number(&s, RESCALE));
    store_vector(&s, s.outputs, block_row(&s, row), vector,
                 kt_fused(s.b->pool, vector_at(&s, s.outputs, block_row(&s, row), vector), rescale,
                          tile.totals[i]));
  }
}

static void score_keys(const state *s, const kt_expr *keys) {
  kt_builder *b = s->b;
  const kt_attention_plan *plan = s->plan;
  int64_t tile_keys = (int64_t)plan->vectors * plan->lanes;
  const kt_expr *whole = kt_quotient(b->pool, keys, tile_keys),
                *rest = kt_scale(b->pool, whole, plan->vectors), *tile;
  if (whole->most) {
    KT_WITHIN(b, tile = kt_for(b, number(s, 0), whole))
      score_tile(*s, kt_scale(b->pool, tile, plan->vectors), tile_keys);
  }
  if (keys->op != KT_CONSTANT) {
    KT_WITHIN(b, tile = kt_for(b, rest, kt_parts_of(b->pool, keys, plan->lanes)))
      score_tile(*s, tile, 0);
  } else if (keys->number % tile_keys) {
    score_tile(*s, rest, keys->number % tile_keys);
  }
}

static void attend(const state *s, const kt_expr *keys) {
  kt_builder *b = s->b;
  const kt_attention_plan *plan = s->plan;
  const kt_expr *tile, *row;
  for (int i = 0; i < plan->rows; i++) {
    store_vector(s, s->tile_rows, number(s, i), number(s, BLOCK_MAXIMUM),
                 vector_at(s, s->rows, block_row(s, number(s, i)), number(s, MAXIMUM)));
  }
  score_keys(s, keys);
  KT_WITHIN(b, row = kt_for_range(b, 0, plan->rows)) raise_maximum(s, row);
  KT_WITHIN(b, row = kt_for_range(b, 0, plan->rows))
    weigh_row(s, row, kt_parts_of(b->pool, keys, plan->lanes));
  int64_t vectors = kt_ceil_quotient(s->a->width, plan->lanes);
  int each = plan->value_vectors, rest = (int)(vectors % each);
  KT_WITHIN(b, tile = kt_for_range(b, 0, vectors / each))
    add_values(*s, kt_scale(b->pool, tile, each), each, keys);
  if (rest) add_values(*s, number(s, vectors - rest), rest, keys);
}

/* 0 where the mask is below HIDDEN, and otherwise 1, as for a NaN. */
static const kt_expr *visibility(const state *s) {
  kt_pool *pool = s->b->pool;
  return kt_select(pool,
                   kt_binary(pool, KT_LESS, formula(s, s->a->mask, NULL), kt_float(pool, HIDDEN)),
                   kt_float(pool, 0), kt_float(pool, 1));
}

static void note_visible(state s, const kt_expr *seen, const kt_expr *vector, int64_t active) {
  place_keys(&s, vector, active);
  kt_assign(s.b, seen, kt_binary(s.b->pool, KT_MAX, seen, within_keys(&s, visibility(&s), active)));
}

/* A row that has seen nothing so far may be hidden whole, and then every key counts alike. One
 * element is tried first, which most tiles that are needed show. */
static const kt_expr *is_needed(state s, const kt_expr *keys) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  if (!s.a->mask) return kt_bool(pool, true);
  place_query(&s, block_row(&s, number(&s, s.plan->rows - 1)));
  s.point.at[KT_KEY_AXIS] = kt_scale(pool, s.first_vector, s.plan->lanes);
  const kt_expr *any = kt_local(b, visibility(&s), false), *zero = kt_float(pool, 0), *row;
  KT_WITHIN(b, kt_if(b, kt_binary(pool, KT_EQUAL, any, zero))) {
    const kt_expr *seen = kt_local(b, zero, true);
    KT_WITHIN(b, row = kt_for_range(b, 0, s.plan->rows)) {
      const kt_expr *maximum = vector_at(&s, s.rows, block_row(&s, row), number(&s, MAXIMUM));
      kt_assign(b, seen,
                kt_select(pool, kt_binary(pool, KT_LESS, kt_float(pool, VISIBLE), maximum), seen,
                          kt_float(pool, 1)));
      place_query(&s, block_row(&s, row));
      if (keys->op == KT_CONSTANT) {
        for_vectors(&s, keys->number, seen, note_visible);
      } else {
        note_visible(s, seen, kt_for(b, number(&s, 0), kt_parts_of(pool, keys, s.plan->lanes)), 0);
      }
    }
    kt_assign(b, any, kt_fold_lanes(b, KT_REDUCE_MAX, seen));
  }
  return kt_binary(pool, KT_LESS, zero, any);
}

static void attend_to_block(state s, const kt_expr *block, const kt_expr *keys,
                            const kt_expr *tiles) {
  kt_builder *b = s.b;
  const kt_expr *tile;
  s.first_vector = kt_scale(b->pool, block, s.plan->key_block / s.plan->lanes);
  KT_WITHIN(b, tile = kt_for(b, number(&s, 0), tiles)) {
    s.first_row = kt_scale(b->pool, tile, s.plan->rows);
    kt_if(b, is_needed(s, keys));
    attend(&s, keys);
  }
}

static void attend_to_blocks(const state *s, const kt_expr *tiles) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  int64_t size = s->plan->key_block, whole = s->a->keys / size, rest = s->a->keys % size;
  const kt_expr *block;
  if (has_ranged_keys(s)) {
    KT_WITHIN(b, block = kt_for(b, number(s, 0), kt_parts_of(pool, s->all_keys, size))) {
      const kt_expr *left =
          kt_binary(pool, KT_MIN, kt_step(pool, block, -size, s->all_keys), number(s, size));
      attend_to_block(*s, block, kt_let(b, left, 1, size), tiles);
    }
    return;
  }
  if (whole) {
    KT_WITHIN(b, block = kt_for_range(b, 0, whole))
      attend_to_block(*s, block, number(s, size), tiles);
  }
  if (rest) attend_to_block(*s, number(s, whole), number(s, rest), tiles);
}

static void build_query_block(state s, const kt_expr *block) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_attention_plan *plan = s.plan;
  kt_span own = kt_share_of(pool, block, s.query_blocks, s.row_tiles);
  if (s.row_tiles->op != KT_CONSTANT) kt_if(b, kt_binary(pool, KT_LESS, own.begin, own.end));
  s.first_query = kt_scale(pool, kt_let(b, own.begin, 0, s.row_tiles->most - 1), plan->rows);
  const kt_expr *tiles = kt_let(b, kt_sub(pool, own.end, own.begin), 1, plan->block_tiles), *row;
  const kt_expr *rows = kt_scale(pool, tiles, plan->rows);
  KT_WITHIN(b, row = kt_for(b, number(&s, 0), rows)) begin_row(s, row);
  attend_to_blocks(&s, tiles);
  const kt_expr *left = kt_sub(pool, s.all_queries, s.first_query);
  KT_WITHIN(b, row = kt_for(b, number(&s, 0), kt_binary(pool, KT_MIN, rows, left))) end_row(s, row);
}

static void add_tables(state *s) {
  kt_builder *b = s->b;
  const kt_attention *a = s->a;
  int64_t lanes = s->plan->lanes, rows = s->plan->block_tiles * s->plan->rows,
          width = kt_round_up(a->width, lanes);
  int64_t keys = s->all_keys->most;
  s->keys = add_table(b, kt_ceil_quotient(keys, lanes), kt_odd_lines(a->depth * lanes));
  s->values = add_table(b, has_ranged_keys(s) ? kt_round_up(keys, s->plan->unroll) : keys, width);
  s->queries = add_table(b, rows, kt_round_up(a->depth, lanes));
  s->outputs = add_table(b, rows, width);
  s->rows = add_table(b, rows, ROW_VECTORS * lanes);
  s->scores = add_table(b, s->plan->rows, kt_odd_lines(s->plan->key_block));
  s->tile_rows = add_table(b, s->plan->rows, TILE_VECTORS * lanes);
  s->spill = add_table(b, KT_MOST_TILE, lanes).buffer;
}

static void count_blocks(state *s) {
  kt_pool *pool = s->b->pool;
  const kt_attention_plan *plan = s->plan;
  s->all_queries = kt_attention_extent(pool, s->a, s->a->query_axis);
  s->all_keys = kt_substitute(pool, s->a->run_keys, 0, NULL);
  s->row_tiles = kt_parts_of(pool, s->all_queries, plan->rows);
  const kt_expr *turns = kt_parts_of(pool, s->row_tiles, plan->block_tiles * plan->parts);
  s->query_blocks = s->row_tiles->op == KT_CONSTANT ? number(s, plan->query_blocks)
                                                    : kt_scale(pool, turns, plan->parts);
}

/* A head's parts take its blocks in turn, so that a causal mask spares each about as much. */
void kt_build_attention(kt_builder *b, const kt_attention_plan *plan) {
  kt_pool *pool = b->pool;
  state s = {.b = b, .plan = plan, .a = plan->attention};
  count_blocks(&s);
  add_tables(&s);
  kt_head_group alone = {.axis = -1, .size = 1};
  const kt_expr *unit =
      kt_begin_units(b, s.a->heads * plan->parts, plan->lanes,
                     kt_scale(pool, kt_count_head_groups(pool, s.a, alone), plan->parts));
  kt_place_head_group(b, s.a, alone, kt_quotient(pool, unit, plan->parts), &s.point);
  pack_head(&s);
  const kt_expr *part = kt_remainder(pool, unit, plan->parts);
  const kt_expr *turn =
      kt_for(b, number(&s, 0), kt_parts_of(pool, kt_sub(pool, s.query_blocks, part), plan->parts));
  build_query_block(s,
                    kt_let(b, kt_step(pool, turn, plan->parts, part), 0, s.query_blocks->most - 1));
}
