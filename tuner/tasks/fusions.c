/* Each block that may gain is tuned beside its calls apart, and kept if it was measured to be
 * faster. */
#include "compiler/partition/fusions.h"

#include <math.h>
#include <string.h>

#include "tuner/context.h"

/* Of the time apart: an estimate up to the first is tried. A whole model must gain the second. */
static const double doubtful = 1.1, worthwhile = 0.995;

/* Of each instance's default. */
static const double *estimates_of(kt_arena *arena, const kt_layout_candidate *layout) {
  double *seconds = kt_seconds_of_instances(arena, layout);
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    if (layout->tasks[i]) seconds[i] = layout->tasks[i]->history.default_estimate;
  }
  return seconds;
}

static bool is_candidate(const kt_tune_model *model, const kt_layout *layouts,
                         const bool *is_fused) {
  const kt_program *program = model->program;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    const kt_layout_assignment *other = model->layout_candidates.items[i].assignment;
    if (other->is_fused &&
        memcmp(other->is_fused, is_fused, (size_t)program->fusions.count * sizeof *is_fused) == 0 &&
        memcmp(other->layouts, layouts, (size_t)program->graph->tensors.count * sizeof *layouts) ==
            0)
      return true;
  }
  return false;
}

static kt_status add_fused(kt_tune_context *tuner, kt_tune_model *model, const kt_layout *layouts,
                           const bool *is_fused) {
  if (!is_fused || is_candidate(model, layouts, is_fused)) return NULL;
  const kt_layout_assignment *assignment;
  KT_TRY(kt_assign_fused(model->assigner, layouts, is_fused, &assignment));
  return kt_add_layout_candidate(tuner, model, assignment);
}

static bool can_fuse(const kt_tune_context *tuner) {
  for (int i = 0; i < tuner->runners.count; i++) {
    if (!tuner->runners.items[i]->knows_blocks) return false;
  }
  return true;
}

kt_status kt_add_estimated_fusions(kt_tune_context *tuner, kt_tune_model *model) {
  const kt_program *program = model->program;
  const kt_layout_candidate unfused = model->layout_candidates.items[0];
  const kt_fused_instance *instances;
  if (program->fusions.count && !can_fuse(tuner)) {
    kt_tell(&tuner->setting.listener, KT_WARNING,
            "an older kerntune-worker cannot check fused blocks, so their layers are tuned apart; "
            "install this version's worker on the device");
    return NULL;
  }
  KT_TRY(kt_fused_instances(model->assigner, unfused.assignment, &instances));
  const double *seconds = estimates_of(tuner->arena, &unfused),
               shares[] = {KT_WORTHWHILE_FUSION, doubtful};
  double *gains = KT_NEW(tuner->arena, double, program->fusions.count);
  for (int round = 0; round < KT_COUNT(shares); round++) {
    for (int i = 0; i < program->fusions.count; i++) {
      double apart = kt_unfused_seconds(unfused.assignment, &program->fusions.items[i], seconds);
      gains[i] = instances[i].instance.space ? shares[round] * apart - instances[i].seconds : 0;
    }
    int before = model->layout_candidates.count;
    KT_TRY(add_fused(tuner, model, unfused.assignment->layouts,
                     kt_choose_fusions(tuner->arena, program, gains)));
    if (round > 0 || model->layout_candidates.count == before) continue;
    kt_layout_candidate *all = model->layout_candidates.items, fused = all[before];
    memmove(all + 1, all, (size_t)before * sizeof *all);
    all[0] = fused;
  }
  return NULL;
}

static kt_status consider(kt_tune_context *tuner, kt_tune_model *model, kt_layout_candidate unfused,
                          bool tries_new) {
  const kt_program *program = model->program;
  const double *seconds = kt_seconds_of_instances(tuner->arena, &unfused),
               *estimates = estimates_of(tuner->arena, &unfused);
  const kt_fused_instance *instances = NULL;
  if (tries_new) KT_TRY(kt_fused_instances(model->assigner, unfused.assignment, &instances));
  double *gains = KT_NEW(tuner->arena, double, program->fusions.count),
         total = kt_layout_seconds(&unfused, false);
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    const kt_task *task = kt_find_block_task(tuner, &unfused, fusion);
    double apart = kt_unfused_seconds(unfused.assignment, fusion, seconds);
    if (task && task->is_measured) {
      gains[i] = apart - kt_task_seconds(task);
    } else if (!task && instances && instances[i].instance.space) {
      double share =
          instances[i].seconds / kt_unfused_seconds(unfused.assignment, fusion, estimates);
      gains[i] = apart * (KT_WORTHWHILE_FUSION - share);
      kt_schedule extended;
      if (kt_extend_last_member(&unfused, fusion, instances[i].instance.space, &extended)) {
        int last = fusion->calls[fusion->block->member_count - 1];
        gains[i] = fmax(gains[i], apart - seconds[unfused.assignment->instance_of_call[last]]);
      }
    }
  }
  const bool *is_fused = kt_choose_fusions(tuner->arena, program, gains);
  for (int i = 0; is_fused && i < program->fusions.count; i++) total -= is_fused[i] * gains[i];
  if (total > worthwhile * kt_layout_seconds(kt_best_layout_candidate(model), false)) return NULL;
  return add_fused(tuner, model, unfused.assignment->layouts, is_fused);
}

/* The position of the fastest assignment without blocks. */
static int best_unfused(const kt_tune_model *model) {
  const kt_layout_candidate *all = model->layout_candidates.items;
  int best = -1;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    if (all[i].assignment->is_fused || !kt_layout_is_measured(&all[i])) continue;
    if (best < 0 || kt_layout_seconds(&all[i], false) < kt_layout_seconds(&all[best], false))
      best = i;
  }
  return best;
}

kt_status kt_consider_fusions(kt_tune_context *tuner, bool can_measure) {
  for (int m = 0; m < tuner->models.count && can_fuse(tuner); m++) {
    kt_tune_model *model = &tuner->models.items[m];
    int best = best_unfused(model);
    for (int i = 0, count = model->layout_candidates.count; i < count; i++) {
      const kt_layout_candidate *layout = &model->layout_candidates.items[i];
      if (!layout->assignment->is_fused && kt_layout_is_measured(layout))
        KT_TRY(consider(tuner, model, *layout, can_measure && i == best));
    }
  }
  return NULL;
}
