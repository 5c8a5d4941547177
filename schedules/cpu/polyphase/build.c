/* The loops of plan.h. */
#include <math.h>

#include "schedules/cpu/polyphase/plan.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tile.h"
#include "schedules/filter.h"
#include "schedules/scope.h"

typedef struct state {
  kt_builder *b;
  const kt_polyphase_plan *plan;
  int64_t width;
  int weights;  /* [column tile][point][step][width] */
  int line;     /* one line of one channel, with its padding */
  int inputs;   /* [input line][channel][patch][point][phase] */
  int products; /* [point][row][width] */

  kt_point point;
  const kt_expr *first_line, *output_line; /* of the band; within it */
  const kt_expr *column_tile, *first_patch, *winograd_point;
  int64_t phases; /* that have weights at that point */
} state;

static const kt_expr *lanes_of(const state *s, const kt_expr *vector) {
  return kt_step(s->b->pool, vector, s->plan->lanes, kt_lane(s->b, s->plan->lanes));
}

/* [column tile][tap down][channel][tap along][width] */
static kt_packing packing_of(const state *s) {
  const kt_polyphase_plan *plan = s->plan;
  const kt_axis_mapping *m = plan->mapping;
  const kt_expr *index = m->panel->operands[0];
  kt_axis_list axes = {.points = 1};
  kt_add_axis(m->nest, &axes, plan->down.tap);
  for (int i = 0; i < plan->channels.count; i++)
    kt_add_axis(m->nest, &axes, plan->channels.axes[i]);
  kt_add_axis(m->nest, &axes, plan->along.tap);
  return kt_panels_along(m->nest, index, m->column, &axes, s->width);
}

static double tap_factor(const kt_polyphase_plan *plan, int point, int tap) {
  const kt_winograd *w = &plan->winograd;
  if (point == w->points - 1) return tap == plan->phase_taps - 1;
  double row[KT_WINOGRAD_TAPS];
  kt_winograd_filter_row(w, point, row);
  return row[0] * pow(kt_winograd_point(w, point), tap);
}

static const kt_expr *weight_index(const state *s, const kt_expr *point, const kt_expr *step,
                                   const kt_expr *vector) {
  const kt_polyphase_plan *plan = s->plan;
  const int64_t extents[] = {plan->column_tiles, plan->winograd.points, plan->steps, plan->vectors};
  const kt_expr *place[] = {s->column_tile, point, step, vector};
  return lanes_of(s, kt_flatten(s->b->pool, KT_COUNT(extents), extents, place));
}

static void transform_phase(const state *s, const kt_expr *row, int phase, const kt_expr *vector) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_polyphase_plan *plan = s->plan;
  int64_t stride = plan->along.stride;
  const int64_t extents[] = {plan->column_tiles, plan->steps / stride, plan->along.taps,
                             plan->vectors};
  for (int point = 0; point < plan->winograd.points; point++) {
    const kt_expr *value = kt_float(pool, 0);
    for (int tap = 0; tap * stride + phase < plan->along.taps; tap++) {
      const kt_expr *place[] = {s->column_tile, row, kt_int(pool, tap * stride + phase), vector};
      const kt_expr *index = lanes_of(s, kt_flatten(pool, KT_COUNT(extents), extents, place));
      value = kt_fused(pool, kt_read(b, (int)plan->mapping->panel->number, index, NULL),
                       kt_float(pool, (float)tap_factor(plan, point, tap)), value);
    }
    const kt_expr *step = kt_step(pool, row, stride, kt_int(pool, phase));
    kt_store(b, s->weights, weight_index(s, kt_int(pool, point), step, vector), value);
  }
}

static void transform_weights(state s) {
  kt_builder *b = s.b;
  const kt_polyphase_plan *plan = s.plan;
  KT_WITHIN(b, s.column_tile = kt_for_range(b, 0, plan->column_tiles)) {
    const kt_expr *row = kt_for_range(b, 0, plan->steps / plan->along.stride);
    const kt_expr *vector = kt_for_range(b, 0, plan->vectors);
    for (int phase = 0; phase < plan->along.stride; phase++)
      transform_phase(&s, row, phase, vector);
  }
}

static int64_t line_vectors(const kt_polyphase_plan *plan) {
  int64_t inputs = plan->patches * plan->winograd.outputs + plan->phase_taps - 1;
  return kt_ceil_quotient(inputs * plan->along.stride, plan->lanes);
}

/* An input is reached by a tap beyond the window, from the first pixel. */
static void copy_line(state s) {
  kt_builder *b = s.b;
  const kt_polyphase_side *along = &s.plan->along;
  const kt_expr *vector;
  KT_WITHIN(b, vector = kt_for_range(b, 0, line_vectors(s.plan))) {
    const kt_expr *x = s.point.at[along->tap] = lanes_of(&s, vector);
    s.point.at[along->pixel] = kt_int(b->pool, 0);
    const kt_expr *wanted =
        kt_inside(b->pool, x, (along->pixels - 1) * along->stride + along->taps);
    wanted = kt_and(b->pool, wanted, kt_at_point(b, s.plan->mapping->nest->guard, &s.point));
    kt_store(b, s.line, x,
             kt_confine_reads(b->pool, kt_at_point(b, s.plan->input, &s.point), wanted));
  }
}

/* What each lane of a patch's vector takes of input number `input` of its phase. */
static const kt_expr *input_factors(const state *s, int input, int vector) {
  kt_pool *pool = s->b->pool;
  const kt_winograd *w = &s->plan->winograd;
  const kt_expr *unit[KT_MOST_WINOGRAD_POINTS], *values[KT_MOST_WINOGRAD_POINTS];
  for (int i = 0; i < w->points; i++) unit[i] = kt_float(pool, (float)(i == input));
  kt_transform_inputs(pool, w, unit, values);
  const kt_expr *own = kt_quotient(pool, lanes_of(s, kt_int(pool, vector)), s->plan->along.stride);
  const kt_expr *factors = kt_float(pool, 0);
  for (int point = 0; point < w->points; point++)
    factors = kt_select(pool, kt_binary(pool, KT_EQUAL, own, kt_int(pool, point)), values[point],
                        factors);
  return factors;
}

static const kt_expr *input_index(const state *s, const kt_expr *row, const kt_expr *patch,
                                  const kt_expr *element) {
  kt_pool *pool = s->b->pool;
  return kt_step(pool, kt_step(pool, row, s->plan->patches, patch), s->plan->patch_floats, element);
}

/* The lanes are a patch's points and phases, so each input is broadcast and nothing is shuffled. */
static void transform_line(const state *s, const kt_expr *row) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_polyphase_plan *plan = s->plan;
  int64_t stride = plan->along.stride;
  const kt_expr *phase = kt_remainder(pool, kt_lane(b, plan->lanes), stride), *patch;
  for (int vector = 0; (int64_t)vector * plan->lanes < plan->patch_floats; vector++) {
    KT_WITHIN(b, patch = kt_for_range(b, 0, plan->patches)) {
      const kt_expr *value = NULL;
      for (int i = 0; i < plan->winograd.points; i++) {
        const kt_expr *place = kt_step(pool, patch, plan->winograd.outputs, kt_int(pool, i));
        const kt_expr *input = kt_read(b, s->line, kt_step(pool, place, stride, phase), NULL);
        const kt_expr *factors = input_factors(s, i, vector);
        value = value ? kt_fused(pool, input, factors, value) : kt_mul(pool, input, factors);
      }
      kt_store(b, s->inputs, input_index(s, row, patch, lanes_of(s, kt_int(pool, vector))), value);
    }
  }
}

static void transform_inputs(state s, const kt_expr *lines) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_polyphase_plan *plan = s.plan;
  const kt_expr *count =
      kt_step(pool, lines, plan->down.stride, kt_int(pool, kt_input_lines(plan, 0)));
  const kt_expr *y;
  KT_WITHIN(b, y = kt_for(b, kt_int(pool, 0), count)) {
    const kt_expr *channel = kt_for_range(b, 0, plan->channels.points);
    kt_place_axes(pool, plan->mapping->nest, &plan->channels, channel, &s.point);
    s.point.at[plan->down.pixel] = s.first_line, s.point.at[plan->down.tap] = y;
    copy_line(s);
    transform_line(&s, kt_step(pool, y, plan->channels.points, channel));
  }
}

static const kt_expr *tile_input(const void *context, const kt_expr *step, int row) {
  const state *s = context;
  kt_pool *pool = s->b->pool;
  const kt_polyphase_plan *plan = s->plan;
  int64_t stride = plan->along.stride;
  const kt_expr *line = kt_step(pool, s->output_line, plan->down.stride * plan->channels.points,
                                kt_quotient(pool, step, s->phases));
  const kt_expr *element =
      kt_step(pool, s->winograd_point, stride, kt_remainder(pool, step, s->phases));
  return kt_read(s->b, s->inputs,
                 input_index(s, line, kt_offset(pool, s->first_patch, row), element), NULL);
}

static const kt_expr *tile_weight(const void *context, const kt_expr *step, int vector) {
  const state *s = context;
  step = kt_step(s->b->pool, kt_quotient(s->b->pool, step, s->phases), s->plan->along.stride,
                 kt_remainder(s->b->pool, step, s->phases));
  return kt_read(s->b, s->weights,
                 weight_index(s, s->winograd_point, step, kt_int(s->b->pool, vector)), NULL);
}

static const kt_expr *product_index(const state *s, const kt_expr *point, const kt_expr *row,
                                    const kt_expr *vector) {
  kt_pool *pool = s->b->pool;
  return lanes_of(
      s, kt_step(pool, kt_step(pool, point, s->plan->rows, row), s->plan->vectors, vector));
}

static kt_point output_at(const state *s, const kt_expr *x, const kt_expr *vector) {
  kt_pool *pool = s->b->pool;
  kt_point point = s->point;
  point.at[s->plan->down.pixel] = kt_add(pool, s->first_line, s->output_line);
  point.at[s->plan->along.pixel] = x;
  point.at[s->plan->mapping->column] =
      lanes_of(s, kt_step(pool, s->column_tile, s->plan->vectors, vector));
  return point;
}

/* Each point asks for its share of the row tile's pixels. */
static void prefetch_results(const state *s) {
  kt_pool *pool = s->b->pool;
  const kt_winograd *w = &s->plan->winograd;
  int64_t each = kt_ceil_quotient((int64_t)s->plan->rows * w->outputs, w->points);
  const kt_expr *first =
      kt_step(pool, s->winograd_point, each, kt_scale(pool, s->first_patch, w->outputs));
  for (int i = 0; i < each * s->plan->vectors; i++) {
    kt_point point = output_at(s, kt_offset(pool, first, i / s->plan->vectors),
                               kt_int(pool, i % s->plan->vectors));
    kt_prefetch_result(s->b, s->plan->mapping->nest, s->plan->mapping->row, &point);
  }
}

static void multiply_points(state s, int rows, int first, int end) {
  kt_builder *b = s.b;
  const kt_polyphase_plan *plan = s.plan;
  KT_WITHIN(b, s.winograd_point = kt_for_range(b, first, end)) {
    if (plan->prefetches_results) prefetch_results(&s);
    kt_register_tile tile = {.b = b,
                             .instruction = &kt_instructions[KT_PLAIN_MULTIPLY_ADD],
                             .accumulator = KT_FLOAT32,
                             .rows = rows,
                             .vectors = plan->vectors,
                             .summation.loop = -1};
    kt_multiply_tile(&tile, &(kt_tile_operands){&s, tile_input, tile_weight, NULL},
                     plan->steps / plan->along.stride * s.phases, (int)s.phases);
    for (int i = 0; i < rows * plan->vectors; i++) {
      kt_store(b, s.products,
               product_index(&s, s.winograd_point, kt_int(b->pool, i / plan->vectors),
                             kt_int(b->pool, i % plan->vectors)),
               tile.totals[i]);
    }
  }
}

/* The point at infinity takes the last tap of each phase, which a short phase lacks. */
static void multiply(state s, int rows) {
  const kt_polyphase_side *along = &s.plan->along;
  int points = s.plan->winograd.points, whole = points - (along->taps % along->stride != 0);
  s.phases = along->stride;
  multiply_points(s, rows, 0, whole);
  s.phases = along->taps % along->stride;
  if (s.phases) multiply_points(s, rows, whole, points);
}

static void store_patch(const state *s, const kt_expr *row, const kt_expr *vector, int outputs) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_winograd *w = &s->plan->winograd;
  const kt_expr *products[KT_MOST_WINOGRAD_POINTS], *results[KT_MOST_WINOGRAD_POINTS];
  for (int i = 0; i < w->points; i++) {
    const kt_expr *index = product_index(s, kt_int(pool, i), row, vector);
    products[i] = kt_local(b, kt_read(b, s->products, index, NULL), true);
  }
  kt_transform_products(pool, w, products, results);
  for (int i = 0; i < outputs; i++) results[i] = kt_local(b, results[i], true);
  const kt_expr *first = kt_scale(pool, kt_add(pool, s->first_patch, row), w->outputs);
  first = kt_let(b, first, 0, s->plan->along.pixels - outputs);
  for (int i = 0; i < outputs; i++) {
    kt_point point = output_at(s, kt_offset(pool, first, i), vector);
    kt_store_result(b, s->plan->mapping->nest, &point, results[i]);
  }
  kt_end(b);
}

static void store_patches(const state *s, const kt_expr *rows) {
  kt_builder *b = s->b;
  kt_pool *pool = b->pool;
  const kt_polyphase_plan *plan = s->plan;
  int outputs = plan->winograd.outputs, rest = (int)(plan->along.pixels % outputs);
  const kt_expr *row, *whole = kt_int(pool, plan->along.pixels / outputs);
  KT_WITHIN(b, row = kt_for(b, kt_int(pool, 0), rows)) {
    const kt_expr *vector = kt_for_range(b, 0, plan->vectors);
    kt_if(b, rest ? kt_binary(pool, KT_LESS, kt_add(pool, s->first_patch, row), whole)
                  : kt_bool(pool, true));
    store_patch(s, row, vector, outputs);
    kt_else(b);
    if (rest) store_patch(s, row, vector, rest);
  }
}

static void compute_line(state s) {
  kt_builder *b = s.b;
  kt_pool *pool = b->pool;
  const kt_polyphase_plan *plan = s.plan;
  int64_t full = plan->patches - plan->row_tiles * (plan->rows - 1);
  const kt_expr *tile = kt_for_range(b, 0, plan->row_tiles);
  const kt_expr *is_full = kt_binary(pool, KT_LESS, tile, kt_int(pool, full));
  s.first_patch =
      kt_let(b, kt_first_row_of(pool, tile, kt_int(pool, full), plan->rows), 0, plan->patches - 1);
  KT_WITHIN(b, kt_if(b, is_full)) {
    multiply(s, plan->rows);
    kt_else(b);
    if (full < plan->row_tiles) multiply(s, plan->rows - 1);
  }
  store_patches(&s,
                kt_select(pool, is_full, kt_int(pool, plan->rows), kt_int(pool, plan->rows - 1)));
}

static int add_scratch(kt_builder *b, int64_t floats) {
  return kt_add_scratch(b, KT_SHARED, KT_FLOAT32, floats);
}

void kt_build_polyphase(kt_builder *b, const kt_polyphase_plan *plan) {
  kt_pool *pool = b->pool;
  state s = {.b = b, .plan = plan, .width = (int64_t)plan->vectors * plan->lanes};
  kt_buffer *weights = &b->routine->buffers.items[plan->mapping->panel->number];
  weights->packing = packing_of(&s);
  weights->elements = kt_packed_elements(&weights->packing);
  s.weights = add_scratch(b, plan->mapping->columns * plan->winograd.points * plan->steps);
  s.line = add_scratch(b, line_vectors(plan) * plan->lanes);
  s.inputs = add_scratch(b, kt_input_lines(plan, plan->band) * plan->channels.points *
                                plan->patches * plan->patch_floats);
  s.products = add_scratch(b, s.width * plan->winograd.points * plan->rows);

  const kt_expr *task = kt_begin_kernel(b, plan->tasks, 0, plan->lanes)->task;
  transform_weights(s);
  int64_t all = plan->images.points * plan->bands;
  const kt_expr *band =
      kt_let(b, kt_for_span(b, kt_block_of(pool, task, plan->tasks, all)), 0, all - 1);
  kt_place_axes(pool, plan->mapping->nest, &plan->images, kt_quotient(pool, band, plan->bands),
                &s.point);
  kt_span lines =
      kt_block_of(pool, kt_remainder(pool, band, plan->bands), plan->bands, plan->down.pixels);
  s.first_line = kt_let(b, lines.begin, 0, plan->down.pixels - 1);
  const kt_expr *count = kt_let(b, kt_sub(pool, lines.end, lines.begin), 1, plan->band);
  transform_inputs(s, count);
  s.column_tile = kt_for_range(b, 0, plan->column_tiles);
  s.output_line = kt_for(b, kt_int(pool, 0), count);
  compute_line(s);
}
