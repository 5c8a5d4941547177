/* The loops of attention.h. */
#include <float.h>
#include <math.h>

#include "schedules/cpu/blocks/attention.h"
#include "schedules/cpu/quads.h"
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

  kt_point point;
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

static const kt_expr *bind_local(kt_pool *pool, const kt_expr *local, void *values) {
  (void)pool;
  return local->number < KT_ATTENTION_LOCALS ? ((const kt_expr **)values)[local->number] : local;
}

static const kt_expr *formula(const state *s, const kt_expr *e, const kt_expr **locals) {
  return kt_rewrite(s->b->pool, kt_at_point(s->b, e, &s->point), KT_LOCAL, bind_local, locals);
}

/* The rows past the last query repeat it. */
static void place_query(state *s, const kt_expr *row) {
  kt_pool *pool = s->b->pool;
  if (s->a->query_axis < 0) return;
  s->point.at[s->a->query_axis] =
      kt_binary(pool, KT_MIN, kt_add(pool, s->first_query, row), number(s, s->a->queries - 1));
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

/* As written, a row of -infinities has that for its maximum, and a NaN for its sum. */
static void end_row(state s, const kt_expr *row) {
  kt_pool *pool = s.b->pool;
  const kt_expr *sum =
      kt_fold_lanes(s.b, KT_REDUCE_SUM, vector_at(&s, s.rows, row, number(&s, SUM)));
  const kt_expr *is_hidden = kt_binary(pool, KT_EQUAL, sum, kt_float(pool, 0));
  store_vector(&s, s.rows, row, number(&s, SUM),
               kt_select(pool, is_hidden, kt_float(pool, NAN), sum));
  store_vector(&s, s.rows, row, number(&s, MAXIMUM),
               kt_select(pool, is_hidden, kt_float(pool, -INFINITY),
                         vector_at(&s, s.rows, row, number(&s, MAXIMUM))));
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
                                 int64_t steps) {
  int unroll = kt_divisor_up_to(steps, s->plan->unroll);
  int64_t rounds = steps / unroll;
  kt_nest sum = {.reducer = KT_REDUCE_SUM, .identity = kt_float(s->b->pool, 0)};
  kt_register_tile tile = {
      .b = s->b,
      .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
      .accumulator = KT_FLOAT32,
      .rows = s->plan->rows,
      .vectors = vectors,
      .summation = kt_plan_summation(
          &sum, &(kt_sum_loops){.count = 1, .extents = &rounds, .unrolled = unroll}),
      .spill = s->spill};
  kt_multiply_tile(&tile, operands, steps, unroll);
  return tile;
}

/* `e` in the first `active` lanes, and -infinity in the others. */
static const kt_expr *within_keys(const state *s, const kt_expr *e, int64_t active) {
  kt_pool *pool = s->b->pool;
  if (active >= s->plan->lanes) return e;
  const kt_expr *exists =
      kt_binary(pool, KT_LESS, kt_lane(s->b, s->plan->lanes), number(s, active));
  return kt_select(pool, exists, kt_local(s->b, e, true), kt_float(pool, -INFINITY));
}

static void score_tile(state s, const kt_expr *first, int64_t keys) {
  kt_builder *b = s.b;
  int lanes = s.plan->lanes, vectors = (int)kt_ceil_quotient(keys, lanes);
  s.tile_vector = first;
  kt_register_tile tile = multiply(
      &s, &(kt_tile_operands){.context = &s, .input = query_operand, .weight = key_operand},
      vectors, s.a->depth);
  for (int row = 0; row < tile.rows; row++) {
    place_query(&s, block_row(&s, number(&s, row)));
    const kt_expr *greatest =
        vector_at(&s, s.tile_rows, number(&s, row), number(&s, BLOCK_MAXIMUM));
    for (int v = 0; v < vectors; v++) {
      const kt_expr *vector = kt_offset(b->pool, first, v),
                    *total = kt_total_at(&tile, (kt_tile_cell){.row = row, .vector = v});
      const kt_expr *locals[KT_ATTENTION_LOCALS] = {[KT_DOT_PRODUCT] = total};
      s.point.at[KT_KEY_AXIS] =
          lanes_of(&s, kt_add(b->pool, s.first_vector, vector), keys - (int64_t)v * lanes);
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

static void weigh_row(const state *s, const kt_expr *row, int64_t vectors) {
  kt_builder *b = s->b;
  const kt_expr *own = block_row(s, row), *round;
  const kt_expr *maximum = kt_local(b, vector_at(s, s->rows, own, number(s, MAXIMUM)), true);
  const kt_expr *sum = kt_local(b, kt_float(b->pool, 0), true);
  if (vectors >= TOGETHER) {
    KT_WITHIN(b, round = kt_for_range(b, 0, vectors / TOGETHER))
      weigh_vectors(s, row, kt_scale(b->pool, round, TOGETHER), TOGETHER, maximum, sum);
  }
  weigh_vectors(s, row, number(s, vectors - vectors % TOGETHER), (int)(vectors % TOGETHER), maximum,
                sum);
  store_vector(s, s->rows, own, number(s, SUM),
               kt_fused(b->pool, vector_at(s, s->rows, own, number(s, SUM)),
                        vector_at(s, s->tile_rows, row, number(s, RESCALE)), sum));
}

static void add_values(state s, const kt_expr *first, int vectors, int64_t keys) {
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

static void attend(const state *s, int64_t keys) {
  kt_builder *b = s->b;
  const kt_attention_plan *plan = s->plan;
  int64_t tile_keys = (int64_t)plan->vectors * plan->lanes, whole = keys / tile_keys;
  const kt_expr *tile, *row;
  for (int i = 0; i < plan->rows; i++) {
    store_vector(s, s->tile_rows, number(s, i), number(s, BLOCK_MAXIMUM),
                 vector_at(s, s->rows, block_row(s, number(s, i)), number(s, MAXIMUM)));
  }
  if (whole) {
    KT_WITHIN(b, tile = kt_for_range(b, 0, whole))
      score_tile(*s, kt_scale(b->pool, tile, plan->vectors), tile_keys);
  }
  if (keys % tile_keys) score_tile(*s, number(s, whole * plan->vectors), keys % tile_keys);
  KT_WITHIN(b, row = kt_for_range(b, 0, plan->rows)) raise_maximum(s, row);
  KT_WITHIN(b, row = kt_for_range(b, 0, plan->rows))
    weigh_row(s, row, kt_ceil_quotient(keys, plan->lanes));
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
  s.point.at[KT_KEY_AXIS] = lanes_of(&s, kt_add(s.b->pool, s.first_vector, vector), active);
  kt_assign(s.b, seen, kt_binary(s.b->pool, KT_MAX, seen, within_keys(&s, visibility(&s), active)));
}

/* A row that has seen nothing so far may be hidden whole, and then every key counts alike. One
 * element is tried first, which most tiles that are needed show. */
static const kt_expr *is_needed(state s, int64_t keys) {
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
      for_vectors(&s, keys, seen, note_visible);
    }
    kt_assign(b, any, kt_fold_lanes(b, KT_REDUCE_MAX, seen));
  }
  return kt_binary(pool, KT_LESS, zero, any);
}

static void attend_to_block(state s, const kt_expr *block, int64_t keys, const kt_expr *tiles) {
  kt_builder *b = s.b;
  const kt_expr *tile;
  s.first_vector = kt_scale(b->pool, block, s.plan->key_block / s.plan->lanes);
  KT_WITHIN(b, tile = kt_for(b, number(&s, 0), tiles)) {
    s.first_row = kt_scale(b->pool, tile, s.plan->rows);
    kt_if(b, is_needed(s, keys));
    attend(&s, keys);
  }
}

static void build_query_block(state s, const kt_expr *block) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_attention_plan *plan = s.plan;
  kt_span own = kt_block_of(pool, block, plan->query_blocks, plan->row_tiles);
  s.first_query = kt_scale(pool, kt_let(b, own.begin, 0, plan->row_tiles - 1), plan->rows);
  const kt_expr *tiles = kt_let(b, kt_sub(pool, own.end, own.begin), 1, plan->block_tiles), *row,
                *keys;
  const kt_expr *rows = kt_scale(pool, tiles, plan->rows);
  KT_WITHIN(b, row = kt_for(b, number(&s, 0), rows)) begin_row(s, row);
  int64_t whole = s.a->keys / plan->key_block, rest = s.a->keys % plan->key_block;
  if (whole) {
    KT_WITHIN(b, keys = kt_for_range(b, 0, whole)) attend_to_block(s, keys, plan->key_block, tiles);
  }
  if (rest) attend_to_block(s, number(&s, whole), rest, tiles);
  const kt_expr *left = kt_sub(pool, number(&s, s.a->queries), s.first_query);
  KT_WITHIN(b, row = kt_for(b, number(&s, 0), kt_binary(pool, KT_MIN, rows, left))) end_row(s, row);
}

static void add_tables(state *s) {
  kt_builder *b = s->b;
  const kt_attention *a = s->a;
  int64_t lanes = s->plan->lanes, rows = s->plan->block_tiles * s->plan->rows,
          width = kt_round_up(a->width, lanes);
  s->keys = add_table(b, kt_ceil_quotient(a->keys, lanes), kt_odd_lines(a->depth * lanes));
  s->values = add_table(b, a->keys, width);
  s->queries = add_table(b, rows, kt_round_up(a->depth, lanes));
  s->outputs = add_table(b, rows, width);
  s->rows = add_table(b, rows, ROW_VECTORS * lanes);
  s->scores = add_table(b, s->plan->rows, kt_odd_lines(s->plan->key_block));
  s->tile_rows = add_table(b, s->plan->rows, TILE_VECTORS * lanes);
  s->spill = add_table(b, KT_MOST_TILE, lanes).buffer;
}

static void place_head(state *s, const kt_expr *head) {
  kt_pool *pool = s->b->pool;
  const kt_shape *shape = &kt_workload_output(s->a->problem->workload)->shape;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (axis == s->a->query_axis || axis == s->a->value_axis) continue;
    s->point.at[axis] = kt_let(s->b, kt_remainder(pool, head, shape->dims[axis]), 0, INT32_MAX);
    head = kt_quotient(pool, head, shape->dims[axis]);
  }
}

/* A head's parts take its blocks in turn, so that a causal mask spares each about as much. */
void kt_build_attention(kt_builder *b, const kt_attention_plan *plan) {
  kt_pool *pool = b->pool;
  state s = {.b = b, .plan = plan, .a = plan->attention};
  add_tables(&s);
  const kt_expr *task = kt_begin_kernel(b, s.a->heads * plan->parts, 0, plan->lanes)->task, *key;
  place_head(&s, kt_quotient(pool, task, plan->parts));
  for_vectors(&s, s.a->keys, NULL, pack_keys);
  KT_WITHIN(b, key = kt_for_range(b, 0, s.a->keys)) for_vectors(&s, s.a->width, key, pack_value);
  const kt_expr *part = kt_remainder(pool, task, plan->parts);
  const kt_expr *count = kt_quotient(
      pool, kt_sub(pool, number(&s, plan->query_blocks + plan->parts - 1), part), plan->parts);
  const kt_expr *turn = kt_for(b, number(&s, 0), count);
  build_query_block(s,
                    kt_let(b, kt_step(pool, turn, plan->parts, part), 0, plan->query_blocks - 1));
}
