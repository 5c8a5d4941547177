/* Winograd for a convolution whose input or output has to stay plain, as a graph's own do:
 *
 *   copy each plain input to a temporary with its channels last
 *   the Winograd template, on those
 *   copy the output back
 *
 * Its knobs are that template's. */
#include "schedules/cpu/templates.h"

#include <string.h>

#include "ir/feature_maps.h"
#include "schedules/blocks/members.h"
#include "schedules/cpu/winograd/plan.h"

typedef struct copy {
  int port;
  const kt_space *space;
  kt_schedule schedule;
} copy;

typedef struct analysis {
  const kt_space *space; /* of the workload with its channels last */
  const kt_variant *winograd;
  KT_LIST(copy) copies; /* the output's is last */
  double copy_seconds;
} analysis;

static bool succeeds(kt_status status) {
  kt_status_free(status);
  return !status;
}

static bool add_copy(kt_arena *arena, const kt_problem *problem, int port, analysis *s) {
  const kt_workload *workload = problem->workload;
  const int64_t *dims = workload->tensors[kt_port_position(workload, port)].shape.dims;
  long long n = dims[0], c = dims[1], h = dims[2], w = dims[3];
  const char *text =
      kt_format(arena, "A:f32[%lld,%lld,%lld,%lld]; B:f32[i:%lld,j:%lld,k:%lld,l:%lld]=A[i,j,k,l]",
                n, c, h, w, n, c, h, w);
  static const kt_layout inwards[] = {KT_PLAIN, KT_CHANNELS_LAST},
                         outwards[] = {KT_CHANNELS_LAST, KT_PLAIN};
  kt_problem own = {.layouts = port < workload->operand_count ? inwards : outwards,
                    .target = problem->target,
                    .threads = problem->threads};
  copy made = {.port = port};
  if (!succeeds(kt_workload_parse(arena, text, &own.workload)) ||
      !succeeds(kt_space_create(arena, &own, &made.space)))
    return false;
  made.schedule = kt_default_schedule(made.space);
  s->copy_seconds += kt_estimate(&made.schedule);
  KT_PUSH(arena, s->copies, made);
  return true;
}

/* The problem with the channels last in its plain feature maps; false if it has none. */
static bool transpose(kt_arena *arena, const kt_problem *problem, kt_problem *transposed) {
  const kt_workload *workload = problem->workload;
  const bool *is_map = kt_find_feature_maps(arena, workload->tensors, workload->count);
  size_t size = (size_t)workload->port_count * sizeof(kt_layout);
  kt_layout *layouts = kt_duplicate(arena, problem->layouts, size);
  for (int port = 0; port < workload->port_count; port++) {
    int at = kt_port_position(workload, port);
    const kt_tensor *tensor = &workload->tensors[at];
    bool is_residual = is_map[workload->count - 1] &&
                       kt_shape_equal(&tensor->shape, &kt_workload_output(workload)->shape);
    if (layouts[port] != KT_PLAIN || tensor->role == KT_WEIGHT || tensor->dtype != KT_FLOAT32 ||
        tensor->shape.rank != 4)
      continue;
    if (is_map[at] || is_residual)
      layouts[port] = kt_legalize_layout(KT_CHANNELS_LAST, &tensor->shape);
  }
  *transposed = (kt_problem){.workload = workload,
                             .layouts = layouts,
                             .target = problem->target,
                             .threads = problem->threads};
  return memcmp(layouts, problem->layouts, size) != 0;
}

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  kt_filter filter;
  kt_problem transposed;
  analysis s = {0};
  if (nest->problem.slices || !kt_nest_is_product(nest) || !kt_find_filter(arena, nest, &filter))
    return NULL;
  if (!transpose(arena, &nest->problem, &transposed) ||
      !succeeds(kt_space_create(arena, &transposed, &s.space)))
    return NULL;
  s.winograd = kt_variant_of(s.space, &kt_winograd_template);
  if (!s.winograd) return NULL;
  for (int port = 0; port < transposed.workload->port_count; port++) {
    if (transposed.layouts[port] != nest->problem.layouts[port] &&
        !add_copy(arena, &nest->problem, port, &s))
      return NULL;
  }
  memcpy(choices, s.winograd->choices, sizeof s.winograd->choices);
  return kt_duplicate(arena, &s, sizeof s);
}

static bool legalize(const void *given, int *values) {
  const analysis *s = given;
  return s->winograd->legalize(s->winograd->analysis, values);
}

static double estimate(const void *given, const int *values) {
  const analysis *s = given;
  return s->copy_seconds + s->winograd->estimate(s->winograd->analysis, values);
}

static void features(const void *given, const int *values, float *out) {
  const analysis *s = given;
  s->winograd->features(s->winograd->analysis, values, out);
}

static kt_effort effort(const void *given, const int *values) {
  const analysis *s = given;
  return kt_winograd_template.effort(s->winograd->analysis, values);
}

/* Adds a kernel for each of the schedule's. `buffers` has one for each port of its workload. */
static void call(kt_builder *b, const kt_space *space, const kt_schedule *schedule,
                 const int *buffers) {
  int ports[KT_MOST_TENSORS];
  for (int i = 0; i < KT_MOST_TENSORS; i++) ports[i] = i;
  kt_member member = {.workload = space->nest->problem.workload, .tensors = ports};
  kt_call_in_turn(b, kt_lower_member(b, &member, space, schedule, buffers, NULL));
}

static void build(kt_builder *b, const void *given, const int *values) {
  const analysis *s = given;
  int output = s->space->nest->output, buffers[KT_MOST_TENSORS];
  for (int port = 0; port < KT_MOST_TENSORS; port++) buffers[port] = port;
  const copy *copies = s->copies.items, *end = copies + s->copies.count, *c;
  for (c = copies; c < end; c++) {
    kt_buffer temporary = {.storage = KT_TEMPORARY,
                           .dtype = KT_FLOAT32,
                           .elements = b->routine->buffers.items[c->port].elements,
                           .is_written = true};
    buffers[c->port] = kt_add_buffer(b, &temporary);
  }
  for (c = copies; c < end && c->port != output; c++)
    call(b, c->space, &c->schedule, (int[]){c->port, buffers[c->port]});
  kt_schedule schedule = {.variant = s->winograd};
  memcpy(schedule.values, values, KT_WINOGRAD_KNOBS * sizeof *values);
  call(b, s->space, &schedule, buffers);
  if (c < end) call(b, c->space, &c->schedule, (int[]){buffers[output], output});
}

const kt_template kt_transposed_winograd_template = {
    .name = "transposed_winograd",
    .version = 1,
    .knobs = kt_winograd_knobs,
    .knob_count = KT_WINOGRAD_KNOBS,
    .leading_knobs = KT_LEADING_WINOGRAD_KNOBS,
    .analyze = analyze,
    .legalize = legalize,
    .estimate = estimate,
    .features = features,
    .build = build,
    .effort = effort,
    .mixes_inputs = true,
};
