/* Once each uniform layout assignment has had some tuning, their best parts may be worth joining.
 * The calls between two layouts are not measured yet, and become tasks if the whole looks faster.
 */
#include <math.h>

#include "compiler/layout/search.h"
#include "tuner/tasks/allocation.h"

enum { MOST_LAYOUT_SEARCHES = 3 };
static const double progress_between = 0.22, worthwhile = 0.985, new_layout_penalty = 1.05;

typedef struct cost_context {
  const kt_tune_context *tuner;
  const kt_tune_model *model;
  kt_arena *arena;
} cost_context;

/* An instance without a task is taken to need the mean time of those that its call has. */
static double call_cost(void *context, int call, const kt_io_layouts *layouts) {
  const cost_context *costs = context;
  const kt_program *program = costs->model->program;
  const kt_workload *workload =
      program->workloads.items[program->calls.items[call].workload].workload;
  const kt_task *own = kt_find_task(costs->tuner, workload->text, layouts);
  if (own && own->is_measured) return kt_task_seconds(own);
  double sum = 0, count = 0;
  bool is_new_layout = true;
  for (int p = 0; p < costs->model->layout_candidates.count; p++) {
    const kt_layout_candidate *layout = &costs->model->layout_candidates.items[p];
    if (layout->assignment->is_fused) continue;
    int index = layout->assignment->instance_of_call[call];
    count++;
    const kt_kernel_instance *instance = &layout->assignment->instances.items[index];
    sum += kt_instance_seconds(layout, index);
    is_new_layout &= !kt_io_layouts_equal(&instance->layouts, layouts);
  }
  return sum / count * (is_new_layout ? new_layout_penalty : 1);
}

static kt_status consider(kt_tune_context *tuner, kt_tune_model *model) {
  int unfused = 0;
  for (int p = 0; p < model->layout_candidates.count; p++) {
    if (!kt_layout_is_measured(&model->layout_candidates.items[p])) return NULL;
    unfused += !model->layout_candidates.items[p].assignment->is_fused;
  }
  if (unfused < 2 || !kt_program_is_model(model->program)) return NULL;
  cost_context costs = {.tuner = tuner, .model = model, .arena = kt_arena_child(tuner->arena)};
  double seconds;
  const kt_layout *layouts = kt_search_layouts(costs.arena, model->program, tuner->setting.target,
                                               call_cost, &costs, &seconds);
  kt_status status = NULL;
  if (seconds < worthwhile * kt_layout_seconds(kt_best_layout_candidate(model), false)) {
    const kt_layout_assignment *assignment;
    status = kt_assign_layouts(model->assigner, layouts, &assignment);
    if (!status) status = kt_add_layout_candidate(tuner, model, assignment);
  }
  kt_arena_destroy(costs.arena);
  return status;
}

kt_status kt_consider_mixed_layouts(kt_tune_context *tuner) {
  if (tuner->layout_searches == MOST_LAYOUT_SEARCHES || tuner->options->shard_count > 1)
    return NULL;
  bool is_due = kt_budget_spent(tuner) >= progress_between * (tuner->layout_searches + 1);
  if (!is_due && !tuner->has_converged) return NULL;
  tuner->layout_searches++;
  for (int i = 0; i < tuner->models.count; i++) {
    KT_TRY(consider(tuner, &tuner->models.items[i]));
  }
  return kt_consider_fusions(tuner, true);
}
