/* If, Loop and Scan. Where the compiler can decide them, it builds only the branch that is taken,
 * or the body once for each trip. */
#include <inttypes.h>

#include "compiler/ops/control_flow.h"
#include "compiler/ops/found_sizes.h"
#include "compiler/ops/sequence.h"

typedef KT_LIST(const kt_node_value *) value_list;

typedef struct unrolling {
  const kt_body *body;
  const kt_node_value **arguments, **results;
  value_list *collected; /* for each result: its value in each trip */
} unrolling;

static unrolling start(kt_node *node, int inputs, int outputs) {
  const kt_attribute *given = kt_find_attribute(node, "body", KT_GRAPH_ATTRIBUTE);
  if (!given || given->body->input_count != inputs || given->body->output_count != outputs)
    kt_invalid(node, "it needs a 'body' of %d inputs and %d outputs", inputs, outputs);
  node->result_float = KT_FLOAT32;
  return (unrolling){.body = given->body,
                     .arguments = KT_NEW(node->scratch, const kt_node_value *, inputs),
                     .results = KT_NEW(node->scratch, const kt_node_value *, outputs),
                     .collected = KT_NEW(node->scratch, value_list, outputs)};
}

static void take_trip(kt_node *node, unrolling *u) {
  if (u->collected[0].count == KT_MOST_STEPS)
    kt_unsupported(node, "it is past the limit of %d trips; run it in parts, with --state",
                   KT_MOST_STEPS);
  kt_insist(node, u->body->build(u->body, u->arguments, u->results));
  for (int k = 0; k < u->body->output_count; k++)
    KT_PUSH(node->scratch, u->collected[k], u->results[k]);
}

/* Without a trip, the body is built for the shape of its result alone. */
static const kt_node_value *stacked(kt_node *node, unrolling *u, int result, int64_t axis,
                                    int64_t trips) {
  value_list *values = &u->collected[result];
  if (values->count == 0) take_trip(node, u);
  const kt_node_value *y = kt_stack(node, axis, values->count, values->items);
  if (trips) return y;
  kt_shape shape = y->shape;
  shape.dims[kt_axis(node, axis, shape.rank)] = 0;
  return kt_compute(node, y->dtype, &shape, kt_zero(node->pool, y->dtype));
}

static const kt_node_value *as_condition(kt_node *node, const kt_node_value *condition) {
  if (condition->is_sequence || condition->dtype != KT_BOOL)
    kt_invalid(node, "its condition must be a bool");
  kt_need_scalar(node, "the condition", condition);
  return kt_reshape(node, condition, &(kt_shape){0});
}

static bool holds(const kt_node_value *condition) {
  return condition->data && *(const uint8_t *)condition->data;
}

static const kt_node_value *branch(kt_node *node) {
  const kt_body *bodies[2];
  for (int side = 0; side < 2; side++) {
    const kt_attribute *given =
        kt_find_attribute(node, side ? "else_branch" : "then_branch", KT_GRAPH_ATTRIBUTE);
    if (!given || given->body->input_count || given->body->output_count != node->output_count) {
      kt_invalid(node, "it needs 'then_branch' and 'else_branch', each a graph of %d outputs",
                 node->output_count);
    }
    bodies[side] = given->body;
  }
  node->result_float = KT_FLOAT32;
  const kt_node_value *condition = as_condition(node, node->inputs[0]);
  const kt_body *taken = bodies[!holds(condition)];
  if (condition->data) {
    kt_insist(node, taken->build(taken, NULL, node->outputs));
  } else {
    kt_insist(node, taken->survey(taken));
    kt_branch(node, condition, bodies);
  }
  return node->outputs[0];
}

enum { TRIPS, CONDITION, CARRIED };

static const kt_node_value *first_condition(kt_node *node) {
  return node->inputs[CONDITION]
             ? node->inputs[CONDITION]
             : kt_compute(node, KT_BOOL, &(kt_shape){0}, kt_bool(node->pool, true));
}

/* Each trip of a long loop would have kernels of its own, so only sequences make that worth while.
 */
static int64_t most_unrolled(const kt_node *node) {
  enum { SHORT = 32 };
  for (int k = 0; k < node->input_count; k++) {
    if (node->inputs[k] && node->inputs[k]->is_sequence) return KT_MOST_STEPS;
  }
  return SHORT;
}

/* False if the end is not known within the limit. */
static bool unroll_loop(kt_node *node, unrolling *u, int64_t most) {
  int carried = node->input_count - CARRIED;
  int64_t trips = 0, limit = most_unrolled(node);
  if (!node->inputs[CONDITION] && most > limit) return false;
  for (int k = CARRIED; k < node->input_count; k++) u->arguments[k] = node->inputs[k];
  u->arguments[CONDITION] = first_condition(node);
  for (;; trips++) {
    u->arguments[TRIPS] = kt_compute(node, KT_INT64, &(kt_shape){0}, kt_int(node->pool, trips));
    if (trips >= most) break;
    if (node->inputs[CONDITION]) {
      const kt_node_value *condition = as_condition(node, u->arguments[CONDITION]);
      if (!condition->data) return false;
      if (!holds(condition)) break;
    }
    if (trips == limit) return false;
    take_trip(node, u);
    for (int k = 0; k <= carried; k++) u->arguments[CONDITION + k] = u->results[k];
  }
  for (int k = 0; k < node->output_count; k++)
    node->outputs[k] = k < carried ? u->arguments[CARRIED + k] : stacked(node, u, 1 + k, 0, trips);
  return true;
}

static void loop_trip(kt_node *node, void *context, const kt_node_value *number,
                      const kt_node_value *const *arguments, const kt_node_value **results) {
  unrolling *u = context;
  u->arguments[TRIPS] = number;
  for (int k = CONDITION; k < node->input_count; k++) u->arguments[k] = arguments[k - CONDITION];
  const kt_node_value *given = first_condition(node);
  if (given->shape.rank) u->arguments[CONDITION] = kt_reshape(node, arguments[0], &given->shape);
  kt_insist(node, u->body->build(u->body, u->arguments, results));
  results[0] = as_condition(node, results[0]);
}

static const kt_node_value *loop(kt_node *node) {
  int carried = node->input_count - CARRIED;
  if (carried < 0 || node->output_count < carried)
    kt_invalid(node, "it needs two inputs, and an output for each further one");
  unrolling u = start(node, node->input_count, 1 + node->output_count);
  if (node->inputs[TRIPS]) kt_need_scalar(node, "the trip count", node->inputs[TRIPS]);
  const kt_expr *most = node->inputs[TRIPS] ? kt_size_input(node, TRIPS).items[0] : NULL;
  kt_checkpoint before = kt_take_checkpoint(node);
  if ((!most || most->op == KT_CONSTANT) && unroll_loop(node, &u, most ? most->number : INT64_MAX))
    return node->outputs[0];
  kt_return_to(node, before);
  const kt_node_value **values =
      KT_NEW(node->scratch, const kt_node_value *, 1 + node->output_count);
  const kt_node_value **inputs = KT_NEW(node->scratch, const kt_node_value *, 1 + carried);
  inputs[0] = as_condition(node, first_condition(node));
  for (int k = 0; k < carried; k++) inputs[1 + k] = node->inputs[CARRIED + k];
  kt_repeat(node, &(kt_repetition){.most_trips = most,
                                   .has_condition = node->inputs[CONDITION],
                                   .counts_trips = true,
                                   .carried_count = 1 + carried,
                                   .collected_count = node->output_count - carried,
                                   .inputs = inputs,
                                   .outputs = values,
                                   .trip = loop_trip,
                                   .context = &u});
  for (int k = 0; k < node->output_count; k++) node->outputs[k] = values[1 + k];
  return node->outputs[0];
}

/* Element `k` of a list that has one for each of `count` tensors, or is absent and means 0. */
static int64_t listed(kt_node *node, const char *name, int k, int count) {
  kt_integers list = kt_integers_attribute(node, name);
  if (list.count && list.count != count)
    kt_invalid(node, "the attribute '%s' has %d values, but needs %d", name, list.count, count);
  return list.count ? list.items[k] : 0;
}

static void scan_trip(kt_node *node, void *context, const kt_node_value *number,
                      const kt_node_value *const *arguments, const kt_node_value **results) {
  (void)number;
  const unrolling *u = context;
  kt_insist(node, u->body->build(u->body, arguments, results));
}

static void unroll_scan(kt_node *node, unrolling *u, const kt_repetition *r) {
  int carried = r->carried_count;
  int64_t trips = r->most_trips->number;
  for (int k = 0; k < carried; k++) u->arguments[k] = r->inputs[k];
  for (int64_t trip = 0; trip < kt_greater(trips, 1); trip++) {
    for (int k = carried; k < node->input_count; k++)
      u->arguments[k] = kt_slice_at(node, r->inputs[k], 0, trip);
    if (trips) take_trip(node, u);
    for (int k = 0; trips && k < carried; k++) u->arguments[k] = u->results[k];
  }
  for (int k = 0; k < node->output_count; k++)
    r->outputs[k] = k < carried ? u->arguments[k] : stacked(node, u, k, 0, trips);
}

static const kt_node_value *scan(kt_node *node) {
  int scanned = (int)kt_required_integer(node, "num_scan_inputs", 1, node->input_count);
  int carried = node->input_count - scanned, collected = node->output_count - carried;
  if (collected < 0) kt_invalid(node, "it needs an output for each of its %d states", carried);
  unrolling u = start(node, node->input_count, node->output_count);
  const kt_node_value **inputs =
      kt_duplicate(node->scratch, node->inputs, (size_t)node->input_count * sizeof *inputs);
  for (int k = 0; k < scanned; k++) {
    const kt_node_value **x = &inputs[carried + k];
    int axis = kt_axis(node, listed(node, "scan_input_axes", k, scanned), (*x)->shape.rank);
    *x = kt_move_axis(node, *x, axis, 0, listed(node, "scan_input_directions", k, scanned));
    if (!kt_match_extents(node, (*x)->shape.dims[0], inputs[carried]->shape.dims[0]))
      kt_invalid(node, "the axes that it scans differ in length");
  }
  kt_repetition r = {.most_trips = kt_size_of(node, inputs[carried]->shape.dims[0]),
                     .carried_count = carried,
                     .scanned_count = scanned,
                     .collected_count = collected,
                     .inputs = inputs,
                     .outputs = node->outputs,
                     .trip = scan_trip,
                     .context = &u};
  if (r.most_trips->op == KT_CONSTANT && r.most_trips->number <= most_unrolled(node)) {
    unroll_scan(node, &u, &r);
  } else {
    kt_repeat(node, &r);
  }
  for (int k = 0; k < collected; k++) {
    const kt_node_value **y = &node->outputs[carried + k];
    int axis = kt_axis(node, listed(node, "scan_output_axes", k, collected), (*y)->shape.rank);
    *y = kt_move_axis(node, *y, 0, axis, listed(node, "scan_output_directions", k, collected));
  }
  return node->outputs[0];
}

static const kt_node_value *sequence_map(kt_node *node) {
  unrolling u = start(node, node->input_count, node->output_count);
  int count = node->inputs[0]->item_count;
  for (int item = 0; item < count; item++) {
    for (int k = 0; k < node->input_count; k++) {
      const kt_node_value *x = node->inputs[k];
      if (x->is_sequence && x->item_count != count)
        kt_invalid(node, "its sequences differ in length");
      u.arguments[k] = x->is_sequence ? x->items[item] : x;
    }
    take_trip(node, &u);
  }
  for (int k = 0; k < node->output_count; k++)
    node->outputs[k] = kt_sequence_of(node, (count ? u.results[k] : node->inputs[0])->dtype, count,
                                      u.collected[k].items);
  return node->outputs[0];
}

const kt_operator kt_loop_operators[] = {
    {"If", 1, "b", branch},
    {"Loop", 1, "|ibv*", loop},
    {"Scan", 9, "a|a*", scan},
    {"SequenceMap", 1, "l|v*", sequence_map},
    {0},
};
