/* The space of a workload: a variant for each template that applies to its nest. */
#include <string.h>

#include "schedules/schedule.h"

int kt_divisor_up_to(int64_t extent, int64_t limit) {
  int64_t best = 1;
  for (int64_t small = 1; small * small <= extent && small <= limit; small++) {
    if (extent % small) continue;
    if (extent / small <= limit) return (int)(extent / small);
    best = small;
  }
  return (int)best;
}

static kt_status build(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                       const kt_routine **routine) {
  kt_builder *b = kt_builder_create(kt_pool_create(arena));
  kt_nest_add_buffers(b, space->nest);
  schedule->variant->template->build(b, schedule->variant->analysis, schedule->values);
  *routine = b->routine;
  return kt_verify_routine(b->routine);
}

/* NULL if the template does not apply. */
static const kt_variant *make_variant(kt_arena *arena, const kt_template *template,
                                      const kt_nest *nest) {
  kt_variant variant = {.name = template->name,
                        .knobs = template->knobs,
                        .knob_count = template->knob_count,
                        .leading_knobs = template->leading_knobs,
                        .needs_trial = template->needs_trial,
                        .legalize = template->legalize,
                        .estimate = template->estimate,
                        .features = template->features,
                        .build = build,
                        .template = template};
  variant.analysis = template->analyze(arena, nest, variant.choices);
  kt_schedule first;
  if (!variant.analysis || !kt_first_schedule(&variant, &first)) return NULL;
  return kt_duplicate(arena, &variant, sizeof variant);
}

static void set_features(kt_space *space) {
  const kt_nest *nest = space->nest;
  const kt_problem *problem = &nest->problem;
  double outputs = (double)kt_nest_points(nest, 0, nest->spatial_count);
  double terms = (double)kt_nest_points(nest, nest->spatial_count, nest->axis_count);
  double innermost = nest->spatial_count ? (double)nest->extents[nest->spatial_count - 1] : 1;
  const double features[] = {
      outputs,
      terms,
      innermost,
      outputs / innermost,
      nest->axis_count - nest->spatial_count,
      problem->layouts[0],
      problem->layouts[problem->workload->operand_count],
  };
  _Static_assert(KT_COUNT(features) <= KT_MOST_FEATURES, "raise KT_MOST_FEATURES");
  space->flops = problem->workload->flops;
  space->feature_count = KT_COUNT(features);
  for (int i = 0; i < KT_COUNT(features); i++) space->features[i] = (float)features[i];
}

kt_status kt_space_create(kt_arena *arena, const kt_problem *problem, const kt_space **space) {
  kt_space *made = KT_NEW(arena, kt_space, 1);
  made->nest = kt_nest_derive(arena, problem);
  set_features(made);
  kt_backend backend = problem->target->device.backend;
  for (const kt_template *const *entry = kt_templates_of(backend); *entry; entry++) {
    if ((*entry)->serves_blocks != (problem->workload->member_count > 0)) continue;
    if (problem->workload->has_sizes && !(*entry)->serves_ranges) continue;
    if (problem->workload->has_doubles && !(*entry)->serves_doubles) continue;
    const kt_variant *variant = make_variant(arena, *entry, made->nest);
    if (!variant) continue;
    if (problem->is_strict && (*entry)->mixes_inputs) {
      made->is_restricted |= !variant->needs_trial;
    } else {
      KT_PUSH(arena, made->variants, variant);
    }
  }
  *space = made;
  for (int i = 0; i < made->variants.count; i++) {
    if (!made->variants.items[i]->needs_trial) return NULL;
  }
  return kt_fail(KT_UNSUPPORTED, "there is no %s schedule for %s", kt_backend_name(backend),
                 problem->workload->label);
}

const kt_variant *kt_variant_of(const kt_space *space, const kt_template *template) {
  for (int i = 0; i < space->variants.count; i++) {
    if (space->variants.items[i]->template == template) return space->variants.items[i];
  }
  return NULL;
}

bool kt_mixes_inputs(kt_backend backend, const char *text) {
  text += strspn(text, " ");
  size_t length = strcspn(text, " ");
  for (const kt_template *const *template = kt_templates_of(backend); *template; template ++) {
    const char *name = (*template)->name;
    if (strlen(name) == length && memcmp(name, text, length) == 0) return (*template)->mixes_inputs;
  }
  return false;
}

bool kt_always_stores_once(const void *analysis, const int *values) {
  (void)analysis, (void)values;
  return true;
}

bool kt_can_overwrite(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                      int operand) {
  const kt_nest *nest = space->nest;
  const kt_workload *workload = nest->problem.workload;
  const kt_template *template = schedule->variant->template;
  if (!template->stores_once ||
      !template->stores_once(schedule->variant->analysis, schedule->values) ||
      workload->tensors[operand].dtype != kt_workload_output(workload)->dtype)
    return false;
  const kt_expr *earlier[] = {nest->identity, nest->term, nest->guard};
  for (int i = 0; i < KT_COUNT(earlier); i++) {
    if (kt_holds(arena, earlier[i], KT_READ, operand)) return false;
  }
  kt_expr_list reads = kt_reads_of(arena, nest->result);
  for (int i = 0; i < reads.count; i++) {
    if (reads.items[i]->number == operand && reads.items[i]->operands[0] != nest->position)
      return false;
  }
  return true;
}
