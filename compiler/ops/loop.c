/* Loops whose trips are known at compile time. The body is built once for each. */
#include <inttypes.h>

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

static bool goes_on(kt_node *node, const kt_node_value *condition) {
  if (condition->is_sequence || condition->dtype != KT_BOOL)
    kt_invalid(node, "its condition must be a bool");
  kt_need_scalar(node, "the condition", condition);
  if (condition->data) return *(const uint8_t *)condition->data;
  kt_unsupported(node, "its condition is known only at run time; export the model with a fixed "
                       "number of trips, or give what decides it with --constant");
}

static const kt_node_value *loop(kt_node *node) {
  enum { TRIPS, CONDITION, CARRIED };
  kt_pool *pool = node->pool;
  int carried = node->input_count - CARRIED;
  if (carried < 0 || node->output_count < carried)
    kt_invalid(node, "it needs two inputs, and an output for each further one");
  unrolling u = start(node, node->input_count, 1 + node->output_count);
  bool has_condition = node->inputs[CONDITION];
  int64_t most =
              node->inputs[TRIPS] ? kt_constant_integer(node, "the trip count", TRIPS) : INT64_MAX,
          trips = 0;
  for (int k = CONDITION; k < node->input_count; k++) u.arguments[k] = node->inputs[k];
  if (!has_condition)
    u.arguments[CONDITION] = kt_compute(node, KT_BOOL, &(kt_shape){0}, kt_bool(pool, true));
  for (;; trips++) {
    u.arguments[TRIPS] = kt_compute(node, KT_INT64, &(kt_shape){0}, kt_int(pool, trips));
    if (trips >= most || (has_condition && !goes_on(node, u.arguments[CONDITION]))) break;
    take_trip(node, &u);
    for (int k = 0; k <= carried; k++) u.arguments[CONDITION + k] = u.results[k];
  }
  for (int k = 0; k < node->output_count; k++)
    node->outputs[k] = k < carried ? u.arguments[CARRIED + k] : stacked(node, &u, 1 + k, 0, trips);
  return node->outputs[0];
}

/* Element `k` of a list that has one for each of `count` tensors, or is absent and means 0. */
static int64_t listed(kt_node *node, const char *name, int k, int count) {
  kt_integers list = kt_integers_attribute(node, name);
  if (list.count && list.count != count)
    kt_invalid(node, "the attribute '%s' has %d values, but needs %d", name, list.count, count);
  return list.count ? list.items[k] : 0;
}

static void reverse(value_list *values) {
  for (int a = 0, b = values->count - 1; a < b; a++, b--) {
    const kt_node_value *first = values->items[a];
    values->items[a] = values->items[b], values->items[b] = first;
  }
}

static const kt_node_value *scan(kt_node *node) {
  int scanned = (int)kt_required_integer(node, "num_scan_inputs", 1, node->input_count);
  int carried = node->input_count - scanned, collected = node->output_count - carried;
  if (collected < 0) kt_invalid(node, "it needs an output for each of its %d states", carried);
  unrolling u = start(node, node->input_count, node->output_count);
  for (int k = 0; k < carried; k++) u.arguments[k] = node->inputs[k];
  int64_t trips = 1;
  for (int64_t trip = 0; trip < trips; trip++) {
    for (int k = 0; k < scanned; k++) {
      const kt_node_value *x = node->inputs[carried + k];
      int axis = kt_axis(node, listed(node, "scan_input_axes", k, scanned), x->shape.rank);
      if (k == 0) trips = kt_fixed(node, x->shape.dims[axis]);
      if (!kt_match_extents(node, x->shape.dims[axis], trips))
        kt_invalid(node, "the axes that it scans differ in length");
      bool is_reversed = listed(node, "scan_input_directions", k, scanned);
      u.arguments[carried + k] = kt_slice_at(node, x, axis, is_reversed ? trips - 1 - trip : trip);
    }
    if (trips) take_trip(node, &u);
    for (int k = 0; trips && k < carried; k++) u.arguments[k] = u.results[k];
  }
  for (int k = 0; k < carried; k++) node->outputs[k] = u.arguments[k];
  for (int k = 0; k < collected; k++) {
    if (listed(node, "scan_output_directions", k, collected)) reverse(&u.collected[carried + k]);
    node->outputs[carried + k] =
        stacked(node, &u, carried + k, listed(node, "scan_output_axes", k, collected), trips);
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
    {"Loop", 1, "|ibv*", loop},
    {"Scan", 9, "a|a*", scan},
    {"SequenceMap", 1, "l|v*", sequence_map},
    {0},
};
