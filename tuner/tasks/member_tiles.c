/* A block is slow to build and gets few trials, so it would meet its tuned members with its default
 * schedule, and lose. Instead it tries the register tiles that they have found best. */
#include "tuner/tasks/allocation.h"

/* Shares of the budget. The first is just before layouts and blocks are chosen anew. */
static const double moments[] = {0.4, 0.68};

/* The members must have gained the first over their defaults, and if the block gains as much it
 * must come within the second of them. */
static const double worthwhile = 0.98, hopeful = 1.03;

bool kt_extend_last_member(const kt_layout_candidate *unfused, const kt_fusion *fusion,
                           const kt_space *block, kt_schedule *schedule) {
  int call = fusion->calls[fusion->block->member_count - 1];
  const kt_task *member = unfused->tasks[unfused->assignment->instance_of_call[call]];
  for (int i = 0; member && i < block->variants.count; i++) {
    if (block->variants.items[i]->template->extends != member->history.best.variant->template)
      continue;
    *schedule = member->history.best, schedule->variant = block->variants.items[i];
    return kt_legalize_schedule(schedule);
  }
  return false;
}

static void offer(const kt_tune_context *tuner, const kt_layout_candidate *unfused,
                  const kt_fusion *fusion) {
  kt_task *block = kt_find_block_task(tuner, unfused, fusion);
  if (!block || !block->is_measured || block->inherited.variant) return;
  kt_schedule schedule = block->history.best, alone[KT_MOST_TENSORS] = {0}, extended;
  if (kt_extend_last_member(unfused, fusion, block->instance->space, &extended) &&
      !kt_has_tried(&block->history, &extended)) {
    block->inherited = extended;
    return;
  }
  const kt_template *template = schedule.variant->template;
  if (!template->inherit) return;
  double tuned = 0, untuned = 0;
  for (int i = 0; i < fusion->block->member_count; i++) {
    int instance = unfused->assignment->instance_of_call[fusion->calls[i]];
    const kt_task *member = unfused->tasks[instance];
    double seconds = kt_instance_seconds(unfused, instance);
    tuned += seconds, untuned += seconds / (member ? member->history.best_ratio : 1);
    if (member && member->history.best_ratio < worthwhile) alone[i] = member->history.best;
  }
  double block_untuned = kt_task_seconds(block) / block->history.best_ratio;
  if (tuned > worthwhile * untuned || block_untuned > hopeful * untuned) return;
  template->inherit(schedule.variant->analysis, alone, schedule.values);
  if (kt_legalize_schedule(&schedule) && !kt_has_tried(&block->history, &schedule))
    block->inherited = schedule;
}

void kt_offer_member_tiles(kt_tune_context *tuner) {
  if (tuner->inheritances == KT_COUNT(moments) ||
      (kt_budget_spent(tuner) < moments[tuner->inheritances] && !tuner->has_converged))
    return;
  tuner->inheritances++;
  for (int m = 0; m < tuner->models.count; m++) {
    const kt_tune_model *model = &tuner->models.items[m];
    for (int p = 0; p < model->layout_candidates.count; p++) {
      const kt_layout_candidate *layout = &model->layout_candidates.items[p];
      if (layout->assignment->is_fused || !kt_layout_is_measured(layout)) continue;
      for (int i = 0; i < model->program->fusions.count; i++)
        offer(tuner, layout, &model->program->fusions.items[i]);
    }
  }
}
