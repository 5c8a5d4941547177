/* From --state's patterns to pairs of an output and an input. */
#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/model.h"

/* The input that `pattern` pairs with the output `name`; NULL if that does not match. */
static const char *input_name(kt_arena *arena, const kt_state_pattern *pattern, const char *name) {
  const char *star = strchr(pattern->output, '*');
  if (!star) return strcmp(pattern->output, name) == 0 ? pattern->input : NULL;
  size_t before = (size_t)(star - pattern->output), after = strlen(star + 1), length = strlen(name);
  if (length < before + after || strncmp(name, pattern->output, before) != 0 ||
      strcmp(name + length - after, star + 1) != 0)
    return NULL;
  star = strchr(pattern->input, '*');
  return kt_format(arena, "%.*s%.*s%s", (int)(star - pattern->input), pattern->input,
                   (int)(length - before - after), name + before, star + 1);
}

static const char *names_of(kt_arena *arena, const kt_graph_port *ports, int count) {
  enum { MOST_NAMES = 6 };
  kt_text names = {.arena = arena};
  for (int i = 0; i < count && i < MOST_NAMES; i++)
    kt_append(&names, "%s'%s'", i ? ", " : "", ports[i].name);
  if (count > MOST_NAMES) kt_append(&names, " and %d more", count - MOST_NAMES);
  return count ? names.data : "none";
}

static void move_to_end(kt_graph_port *ports, int count, int index) {
  kt_graph_port port = ports[index];
  memmove(ports + index, ports + index + 1, (size_t)(count - 1 - index) * sizeof *ports);
  ports[count - 1] = port;
}

static kt_status check_pair(kt_graph *graph, const kt_graph_port *output,
                            const kt_graph_port *input) {
  const kt_tensor *next = &graph->tensors.items[output->tensor];
  const kt_tensor *last = &graph->tensors.items[input->tensor];
  if (next->dtype != last->dtype || next->shape.rank != last->shape.rank) {
    return kt_fail(KT_INVALID, "--state pairs '%s', which is %s of %d axes, with '%s', %s of %d",
                   output->name, kt_dtype_name(next->dtype), next->shape.rank, input->name,
                   kt_dtype_name(last->dtype), last->shape.rank);
  }
  for (int axis = 0; axis < last->shape.rank; axis++) {
    kt_size_requirement stays = {
        .left = kt_extent_along(graph->pool, next, axis),
        .right = kt_extent_along(graph->pool, last, axis),
        .is_equality = true,
        .node = kt_format(graph->arena, "axis %d of the state '%s'", axis, output->name)};
    if (last->extents[axis] || kt_require(graph, stays)) continue;
    return kt_fail(KT_INVALID,
                   "the state '%s' has up to %" PRId64 " along axis %d, but '%s' takes %" PRId64
                   "; give that dimension a range, such as --dim NAME=0..2048",
                   output->name, stays.left->most, axis, input->name, stays.right->most);
  }
  return NULL;
}

static kt_status pair(kt_arena *arena, kt_graph *graph, int output, const char *wanted) {
  int inputs = graph->inputs.count - graph->state_count, input = 0;
  while (input < inputs && strcmp(graph->inputs.items[input].name, wanted) != 0) input++;
  if (input == inputs) {
    return kt_fail(
        KT_NOT_FOUND, "--state pairs '%s' with '%s', but the inputs that are left are %s",
        graph->outputs.items[output].name, wanted, names_of(arena, graph->inputs.items, inputs));
  }
  KT_TRY(check_pair(graph, &graph->outputs.items[output], &graph->inputs.items[input]));
  move_to_end(graph->inputs.items, graph->inputs.count, input);
  move_to_end(graph->outputs.items, graph->outputs.count, output);
  graph->state_count++;
  return NULL;
}

kt_status kt_pair_states(kt_arena *arena, const kt_import_options *options, kt_graph *graph) {
  for (int i = 0; i < options->states.count; i++) {
    const kt_state_pattern *pattern = &options->states.items[i];
    int before = graph->state_count;
    for (int output = 0; output < graph->outputs.count - graph->state_count;) {
      const char *wanted = input_name(arena, pattern, graph->outputs.items[output].name);
      if (wanted) KT_TRY(pair(arena, graph, output, wanted));
      output += !wanted;
    }
    if (graph->state_count > before) continue;
    return kt_fail(KT_NOT_FOUND, "--state names '%s', but the outputs that are left are %s",
                   pattern->output,
                   names_of(arena, graph->outputs.items, graph->outputs.count - before));
  }
  return NULL;
}

kt_status kt_count_runs(kt_graph *graph, const kt_node_value *count) {
  static const char name[] = "runs so far";
  kt_tensor next = {.role = KT_STAGE,
                    .dtype = KT_INT64,
                    .value = kt_offset(graph->pool, kt_graph_load(graph, count->tensor, NULL), 1)};
  int position;
  KT_TRY(kt_graph_add_stage(graph, &next, name, false, &position));
  kt_graph_credit(graph, position, graph->node_sets.items[count->tensor]);
  KT_PUSH(graph->arena, graph->inputs, kt_port_of_tensor(graph, name, count->tensor));
  KT_PUSH(graph->arena, graph->outputs, kt_port_of_tensor(graph, name, position));
  graph->state_count++;
  return NULL;
}
