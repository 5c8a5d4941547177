/* RNN, GRU and LSTM. The inputs of all steps go through one product. Each step then has a product
 * with the state, which is one workload for them all, and the stages of its gates. A few steps are
 * unrolled, and any other number is a loop. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/activation.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/sum_of_products.h"

/* A cell's number of gates. */
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { X, W, R, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES, W_SCALE };
enum { FORWARD, REVERSE, BOTH };
enum { MOST_ACTIVATIONS = 3, MOST_UNROLLED_STEPS = 16 };

typedef struct layer {
  int gates, directions;
  int64_t steps, width;
  int batch_axis; /* of the input, the states and the results; the other of the first two is 1 - it
                   */
  bool is_quantized;
  kt_shape state; /* [batch, width] */
  float clip;
  bool resets_product, couples_gates;
  kt_activation activations[2][MOST_ACTIVATIONS];
} layer;

/* One direction, at the step that is being built. */
typedef struct pass {
  kt_node *node;
  const layer *layer;
  int direction;
  bool is_reversed;
  const kt_expr *step;
  const kt_node_value *inputs;       /* the step's part of the input's product, with its bias */
  const kt_node_value *recurrent[2]; /* of the gates that share a product; of a GRU's last gate */
  const kt_node_value *hidden, *cell;
} pass;

static void read_activations(kt_node *node, layer *l) {
  static const char *const usual[][MOST_ACTIVATIONS] = {
      [RNN] = {"Tanh"}, [GRU] = {"Sigmoid", "Tanh"}, [LSTM] = {"Sigmoid", "Tanh", "Tanh"}};
  const kt_attribute *names = kt_find_attribute(node, "activations", KT_TEXTS_ATTRIBUTE);
  const kt_attribute *lists[] = {kt_find_attribute(node, "activation_alpha", KT_REALS_ATTRIBUTE),
                                 kt_find_attribute(node, "activation_beta", KT_REALS_ATTRIBUTE)};
  int each = l->gates == RNN ? 1 : l->gates - 1, used[2] = {0};
  int count = names ? names->texts.count : 0;
  /* RNN's default names two, whatever its direction. */
  if (count && count != each * l->directions && !(l->gates == RNN && count == 2))
    kt_invalid(node, "it has %d activations, but needs %d", count, each * l->directions);
  for (int k = 0; k < each * l->directions; k++) {
    kt_activation *f = &l->activations[k / each][k % each];
    *f = kt_activation_named(node, count ? names->texts.items[k] : usual[l->gates][k % each]);
    for (int p = 0; p < f->parameter_count && p < KT_COUNT(lists); p++) {
      if (lists[p] && used[p] < lists[p]->reals.count)
        f->parameters[p] = lists[p]->reals.items[used[p]++];
    }
  }
}

static kt_shape states_shape(const layer *l) {
  kt_shape shape = {.rank = 3, .dims = {l->directions, l->directions, l->width}};
  shape.dims[l->batch_axis] = l->state.dims[0];
  return shape;
}

static void check_shapes(kt_node *node, const layer *l) {
  int64_t all = l->gates * l->width,
          depths[] = {[W] = node->inputs[X]->shape.dims[2], [R] = l->width};
  for (int k = W; k <= R; k++) {
    kt_shape shape = {.rank = 3, .dims = {l->directions, all, all}};
    shape.dims[l->is_quantized ? 1 : 2] = kt_fixed(node, depths[k]);
    kt_need_shape(node, k == W ? "W" : "R", node->inputs[k], &shape);
  }
  const struct {
    const char *role;
    kt_shape shape;
  } others[] = {[BIASES] = {"B", {.rank = 2, .dims = {l->directions, 2 * all}}},
                [LENGTHS] = {"sequence_lens", kt_shape_part(&l->state, 0, 1)},
                [FIRST_HIDDEN] = {"initial_h", states_shape(l)},
                [FIRST_CELL] = {"initial_c", states_shape(l)},
                [PEEPHOLES] = {"P", {.rank = 2, .dims = {l->directions, 3 * l->width}}}};
  for (int k = BIASES; k <= PEEPHOLES; k++) {
    if (kt_input(node, k)) kt_need_shape(node, others[k].role, node->inputs[k], &others[k].shape);
  }
}

static layer read_layer(kt_node *node, int direction) {
  const kt_node_value *x = node->inputs[X];
  kt_need_rank(node, x, 3, 3);
  kt_need_rank(node, node->inputs[R], 3, 3);
  layer l = {.gates = node->row->variant,
             .directions = direction == BOTH ? 2 : 1,
             .batch_axis = !kt_flag_attribute(node, "layout", false),
             .is_quantized = node->row->domain == KT_MICROSOFT_DOMAIN,
             .clip = kt_real_attribute(node, "clip", INFINITY)};
  l.steps = x->shape.dims[1 - l.batch_axis];
  l.width = kt_fixed(node, node->inputs[R]->shape.dims[l.is_quantized ? 1 : 2]);
  if (kt_integer_attribute(node, "hidden_size", l.width) != l.width)
    kt_invalid(node, "the attribute 'hidden_size' is not %" PRId64 ", as R has it", l.width);
  if (!(l.clip > 0)) kt_invalid(node, "the attribute 'clip' is %g; it must be above 0", l.clip);
  l.state = (kt_shape){.rank = 2, .dims = {x->shape.dims[l.batch_axis], l.width}};
  l.resets_product = l.gates == GRU && kt_integer_attribute(node, "linear_before_reset", 0);
  l.couples_gates = l.gates == LSTM && kt_flag_attribute(node, "input_forget", false);
  if (node->opset < 7) kt_flag_attribute(node, "output_sequence", false);
  read_activations(node, &l);
  check_shapes(node, &l);
  return l;
}

static const kt_node_value *quantized_matrix(const pass *p, int which) {
  kt_node *node = p->node;
  kt_quantized q = {.integers = kt_slice_at(node, node->inputs[which], 0, p->direction)};
  kt_shape columns = {.rank = 2, .dims = {1, q.integers->shape.dims[1]}};
  const kt_node_value **parameters[] = {&q.scale, &q.zero_point};
  for (int k = 0; k < KT_COUNT(parameters); k++) {
    const kt_node_value *given = kt_input(node, W_SCALE + 2 * (which - W) + k);
    if (!given) kt_invalid(node, "it needs a scale and a zero point for each of W and R");
    kt_need_shape(node, "a scale or a zero point", given,
                  &(kt_shape){.rank = given->shape.rank == 1 ? 1 : 2,
                              .dims = {p->layer->directions, columns.dims[1]}});
    if (k) kt_need_type_of(node, given, q.integers->dtype);
    *parameters[k] =
        kt_quantization_parameter(node, kt_slice_at(node, given, 0, p->direction), &columns);
  }
  return kt_dequantize(node, q, KT_FLOAT32);
}

/* W or R, for `count` gates from `first` on, as [depth, gate * width]. */
static const kt_node_value *matrix_of(const pass *p, int which, int first, int count) {
  kt_node *node = p->node;
  if (p->layer->is_quantized) return quantized_matrix(p, which);
  const kt_node_value *all = node->inputs[which];
  kt_shape shape = {.rank = 2, .dims = {all->shape.dims[2], count * p->layer->width}};
  kt_indices i = kt_axes(node, &shape);
  return kt_view(node, all, &shape,
                 (kt_indices){{kt_int(node->pool, p->direction),
                               kt_offset(node->pool, i.at[1], first * p->layer->width), i.at[0]}});
}

static const kt_node_value *product(const pass *p, const kt_node_value *x,
                                    const kt_node_value *matrix) {
  kt_node *node = p->node;
  if (p->layer->is_quantized) x = kt_dequantize(node, kt_quantize_dynamically(node, x), KT_FLOAT32);
  return kt_apply_as(node, "MatMul", 2, (const kt_node_value *[]){x, matrix});
}

/* Element `column` of the direction's row of an optional input. */
static const kt_expr *parameter_at(const pass *p, int input, const kt_expr *column) {
  kt_pool *pool = p->node->pool;
  const kt_node_value *given = kt_input(p->node, input);
  return given ? kt_at(p->node, given, (kt_indices){{kt_int(pool, p->direction), column}})
               : kt_float(pool, 0);
}

/* Both biases join the input's product, but for one that a GRU resets. */
static const kt_node_value *project_inputs(const pass *p) {
  kt_node *node = p->node;
  kt_pool *pool = node->pool;
  const layer *l = p->layer;
  const kt_node_value *y = product(p, node->inputs[X], matrix_of(p, W, 0, l->gates));
  if (!kt_input(node, BIASES)) return y;
  kt_shape columns = kt_shape_part(&y->shape, 2, 3);
  const kt_expr *j = kt_axes(node, &columns).at[0];
  const kt_expr *second =
      kt_select(pool, kt_inside(pool, j, (l->gates - l->resets_product) * l->width),
                parameter_at(p, BIASES, kt_offset(pool, j, columns.dims[0])), kt_float(pool, 0));
  return kt_combine(
      node, KT_ADD, y,
      kt_compute(node, KT_FLOAT32, &columns, kt_add(pool, parameter_at(p, BIASES, j), second)));
}

/* These give an element of a stage that has the shape of a state. */

static const kt_expr *column_of(const pass *p, int gate) {
  return kt_offset(p->node->pool, kt_axes(p->node, &p->layer->state).at[1], gate * p->layer->width);
}

static const kt_expr *part_of(const pass *p, const kt_node_value *x, int gate) {
  return kt_at(p->node, x,
               (kt_indices){{kt_axes(p->node, &p->layer->state).at[0], column_of(p, gate)}});
}

/* Activation `which` of the step's input to `gate` plus `recurrent`. */
static const kt_expr *gate_value(const pass *p, int which, int gate, const kt_expr *recurrent) {
  kt_node *node = p->node;
  kt_pool *pool = node->pool;
  const layer *l = p->layer;
  const kt_expr *x = kt_add(pool, part_of(p, p->inputs, gate), recurrent);
  if (isfinite(l->clip))
    x = kt_binary(pool, KT_MIN, kt_binary(pool, KT_MAX, x, kt_float(pool, -l->clip)),
                  kt_float(pool, l->clip));
  return kt_activate(node, &l->activations[p->direction][which], x);
}

/* `within` while the step is inside the batch's sequence, and `beyond` after its end. */
static const kt_node_value *state_of(const pass *p, const kt_expr *within, const kt_expr *beyond) {
  kt_node *node = p->node;
  kt_pool *pool = node->pool;
  const kt_node_value *lengths = kt_input(node, LENGTHS);
  if (lengths) {
    const kt_expr *length =
        kt_binary(pool, KT_CHECKED, kt_at(node, lengths, kt_axes(node, &p->layer->state)),
                  kt_offset(pool, kt_size_of(node, p->layer->steps), 1));
    within = kt_select(pool, kt_binary(pool, KT_LESS, p->step, length), within, beyond);
  }
  return kt_compute(node, KT_FLOAT32, &p->layer->state, within);
}

/* The gates are update, reset and hidden. */
static const kt_expr *gru_step(const pass *p, const kt_node_value *products) {
  kt_pool *pool = p->node->pool;
  const kt_expr *update = gate_value(p, 0, 0, part_of(p, products, 0));
  const kt_expr *reset = gate_value(p, 0, 1, part_of(p, products, 1));
  const kt_expr *before = part_of(p, p->hidden, 0), *recurrent;
  if (p->layer->resets_product) {
    const kt_expr *bias = parameter_at(p, BIASES, column_of(p, GRU + 2));
    recurrent = kt_mul(pool, reset, kt_add(pool, part_of(p, products, 2), bias));
  } else {
    const kt_node_value *kept =
        kt_compute(p->node, KT_FLOAT32, &p->layer->state, kt_mul(pool, reset, before));
    recurrent = part_of(p, product(p, kept, p->recurrent[1]), 0);
  }
  const kt_expr *fresh =
      kt_mul(pool, kt_sub(pool, kt_float(pool, 1), update), gate_value(p, 1, 2, recurrent));
  return kt_add(pool, fresh, kt_mul(pool, update, before));
}

static const kt_expr *lstm_gate(const pass *p, const kt_node_value *products, int gate) {
  kt_pool *pool = p->node->pool;
  const kt_expr *recurrent = part_of(p, products, gate);
  if (kt_input(p->node, PEEPHOLES)) {
    recurrent = kt_add(
        pool, recurrent,
        kt_mul(pool, parameter_at(p, PEEPHOLES, column_of(p, gate)), part_of(p, p->cell, 0)));
  }
  return gate_value(p, 0, gate, recurrent);
}

/* The gates are input, output, forget and cell. */
static const kt_expr *lstm_step(pass *p, const kt_node_value *products) {
  kt_pool *pool = p->node->pool;
  const kt_expr *input = lstm_gate(p, products, 0), *before = part_of(p, p->cell, 0);
  const kt_expr *forget =
      p->layer->couples_gates ? kt_sub(pool, kt_float(pool, 1), input) : lstm_gate(p, products, 2);
  const kt_expr *fresh = kt_mul(pool, input, gate_value(p, 1, 3, part_of(p, products, 3)));
  p->cell = state_of(p, kt_add(pool, kt_mul(pool, forget, before), fresh), before);
  return kt_mul(
      pool, lstm_gate(p, products, 1),
      kt_activate(p->node, &p->layer->activations[p->direction][2], part_of(p, p->cell, 0)));
}

/* Moves the states on, and gives the step's output. */
static const kt_node_value *take_step(pass *p) {
  const kt_node_value *products = product(p, p->hidden, p->recurrent[0]);
  const kt_expr *next = p->layer->gates == LSTM  ? lstm_step(p, products)
                        : p->layer->gates == GRU ? gru_step(p, products)
                                                 : gate_value(p, 0, 0, part_of(p, products, 0));
  p->hidden = state_of(p, next, part_of(p, p->hidden, 0));
  if (!kt_input(p->node, LENGTHS)) return p->hidden;
  return state_of(p, part_of(p, p->hidden, 0), kt_float(p->node->pool, 0));
}

static const kt_node_value *first_state(const pass *p, int input) {
  kt_node *node = p->node;
  if (!kt_input(node, input))
    return kt_compute(node, KT_FLOAT32, &p->layer->state, kt_float(node->pool, 0));
  return kt_slice_at(node, node->inputs[input], 1 - p->layer->batch_axis, p->direction);
}

/* These two give the outputs of all steps, and leave the last states in `p`. */

static const kt_node_value *unroll_steps(pass *p, const kt_node_value *inputs) {
  const layer *l = p->layer;
  const kt_node_value *outputs[MOST_UNROLLED_STEPS];
  for (int64_t k = 0; k < l->steps; k++) {
    int64_t step = p->is_reversed ? l->steps - 1 - k : k;
    p->step = kt_int(p->node->pool, step);
    p->inputs = kt_slice_at(p->node, inputs, 1 - l->batch_axis, step);
    outputs[step] = take_step(p);
  }
  return kt_stack(p->node, 1 - l->batch_axis, (int)l->steps, outputs);
}

static void take_trip(kt_node *node, void *context, const kt_node_value *number,
                      const kt_node_value *const *arguments, const kt_node_value **results) {
  pass *p = context;
  int states = 1 + (p->layer->gates == LSTM);
  p->step = number ? kt_at(node, number, (kt_indices){0}) : NULL;
  if (number && p->is_reversed)
    p->step =
        kt_sub(node->pool, kt_offset(node->pool, kt_size_of(node, p->layer->steps), -1), p->step);
  p->hidden = arguments[0], p->cell = arguments[states - 1], p->inputs = arguments[states];
  results[states] = take_step(p);
  results[states - 1] = p->cell, results[0] = p->hidden;
}

static const kt_node_value *repeat_steps(pass *p, const kt_node_value *inputs) {
  kt_node *node = p->node;
  int states = 1 + (p->layer->gates == LSTM), time = 1 - p->layer->batch_axis;
  const kt_node_value *given[] = {p->hidden, p->cell, NULL}, *results[KT_COUNT(given)];
  given[states] = kt_move_axis(node, inputs, time, 0, p->is_reversed);
  kt_repeat(node, &(kt_repetition){.most_trips = kt_size_of(node, p->layer->steps),
                                   .counts_trips = kt_input(node, LENGTHS),
                                   .carried_count = states,
                                   .scanned_count = 1,
                                   .collected_count = 1,
                                   .inputs = given,
                                   .outputs = results,
                                   .trip = take_trip,
                                   .context = p});
  p->hidden = results[0], p->cell = results[states - 1];
  return kt_move_axis(node, results[states], 0, time, p->is_reversed);
}

static const kt_node_value *run_pass(pass *p) {
  const layer *l = p->layer;
  bool has_own_product = l->gates == GRU && !l->resets_product;
  const kt_node_value *inputs = project_inputs(p);
  p->recurrent[0] = matrix_of(p, R, 0, l->gates - has_own_product);
  if (has_own_product) p->recurrent[1] = matrix_of(p, R, 2, 1);
  p->hidden = first_state(p, FIRST_HIDDEN), p->cell = first_state(p, FIRST_CELL);
  return (l->steps >= 1 && l->steps <= MOST_UNROLLED_STEPS ? unroll_steps : repeat_steps)(p,
                                                                                          inputs);
}

static const kt_node_value *recur(kt_node *node) {
  int direction = kt_choice_attribute(node, "direction", "forward, reverse, bidirectional");
  layer l = read_layer(node, direction);
  const kt_node_value *outputs[2], *last[2][2];
  for (int d = 0; d < l.directions; d++) {
    pass p = {
        .node = node, .layer = &l, .direction = d, .is_reversed = d == 1 || direction == REVERSE};
    outputs[d] = run_pass(&p);
    last[0][d] = p.hidden, last[1][d] = p.cell;
  }
  for (int k = 0; k < 1 + (l.gates == LSTM); k++) {
    if (!kt_wants(node, 1 + k)) continue;
    node->outputs[1 + k] = kt_stored_as(
        node, kt_stack(node, 1 - l.batch_axis, l.directions, last[k]), node->result_float);
  }
  return kt_stack(node, 2 - l.batch_axis, l.directions, outputs);
}

const kt_operator kt_recurrent_operators[] = {
    {"RNN", 1, "fss|sis", recur, .variant = RNN},
    {"GRU", 3, "fss|sis", recur, .variant = GRU},
    {"LSTM", 1, "fss|sisss", recur, .variant = LSTM},
    {"DynamicQuantizeLSTM", 1, "fqq|sisssfqfq", recur, .variant = LSTM,
     .domain = KT_MICROSOFT_DOMAIN},
    {0},
};
