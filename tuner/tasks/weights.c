/* A task weighs by its calls, and by the chance that they end up in the compiled model. Layouts are
 * chosen for the whole model, but each block only against its own members and the blocks that
 * overlap it. So a layer is searched while it may beat its block, whatever other blocks gain. */
#include <math.h>

#include "compiler/partition/fusions.h"
#include "compiler/select/samples.h"
#include "tuner/tasks/allocation.h"

/* The shares of its time that an alternative may still make up: one that has had no search, and
 * what a block or its members have over a whole model, whose layers' luck averages out. */
static const double unsearched_spread = 0.15, local_spread = 0.02;

/* A layout assignment, and the blocks that are so far best fused in it. */
typedef struct cover {
  const kt_layout_candidate *layout;
  kt_task **blocks; /* of each fusion; NULL if it has no measured task */
  double *gains;
  int *fusion_of_call; /* from 1; 0: it runs apart */
  double seconds;
} cover;

static double chance_of(double gap, double spread) {
  return 0.7 * exp(-fmax(gap, 0) / spread);
}

static void choose_blocks(const kt_tune_context *tuner, kt_arena *arena, const kt_program *program,
                          cover *c) {
  const double *seconds = kt_seconds_of_instances(arena, c->layout);
  c->blocks = KT_NEW(arena, kt_task *, program->fusions.count);
  c->gains = KT_NEW(arena, double, program->fusions.count);
  c->fusion_of_call = KT_NEW(arena, int, program->calls.count);
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    kt_task *block = kt_find_block_task(tuner, c->layout, fusion);
    if (!block || !block->is_measured) continue;
    c->blocks[i] = block;
    c->gains[i] =
        kt_unfused_seconds(c->layout->assignment, fusion, seconds) - kt_task_seconds(block);
  }
  const bool *is_fused = kt_choose_fusions(arena, program, c->gains);
  for (int i = 0; is_fused && i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    if (!is_fused[i]) continue;
    c->seconds -= c->gains[i];
    for (int j = 0; j < fusion->block->member_count; j++)
      c->fusion_of_call[fusion->calls[j]] = i + 1;
  }
}

static double local_chance(const kt_task *task, double gap, double spread) {
  return chance_of(gap, kt_is_searched(&task->history) ? spread + local_spread : unsearched_spread);
}

/* What the chosen blocks that share a call with `fusion` gain. */
static double displaced_gain(const cover *c, const kt_fusion *fusion) {
  double gain = 0;
  for (int i = 0, before = 0; i < fusion->block->member_count; i++) {
    int chosen = c->fusion_of_call[fusion->calls[i]];
    if (chosen && chosen != before) gain += c->gains[chosen - 1], before = chosen;
  }
  return gain;
}

/* The members of a chosen block have been weighed as if they ran apart, which this corrects. */
static void weigh_blocks(const kt_program *program, const cover *c, double chance, double spread) {
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    kt_task *block = c->blocks[i];
    if (!block) continue;
    double seconds = kt_task_seconds(block);
    if (c->fusion_of_call[fusion->calls[0]] != i + 1) {
      double gap = (displaced_gain(c, fusion) - c->gains[i]) / seconds;
      block->weight += chance * local_chance(block, gap, spread);
      continue;
    }
    block->weight += chance;
    for (int j = 0; j < fusion->block->member_count; j++) {
      kt_task *member = c->layout->tasks[c->layout->assignment->instance_of_call[fusion->calls[j]]];
      if (member)
        member->weight -= chance * (1 - local_chance(member, c->gains[i] / seconds, spread));
    }
  }
}

static void weigh_instances(const kt_program *program, const kt_layout_candidate *layout,
                            double chance) {
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &layout->assignment->instances.items[i];
    double importance = program->samples ? program->samples->importances[instance->workload] : 1;
    if (layout->tasks[i]) layout->tasks[i]->weight += chance * instance->count * importance;
  }
}

/* Until every assignment is measured, blocks and their members do not compare, and each assignment
 * counts as it is. */
static void weigh_model(const kt_tune_context *tuner, kt_arena *arena, const kt_tune_model *model,
                        double spread) {
  bool can_choose = true;
  for (int i = 0; i < model->layout_candidates.count; i++)
    can_choose &= kt_layout_is_measured(&model->layout_candidates.items[i]);
  KT_LIST(cover) covers = {0};
  int best = 0;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[i];
    if (can_choose && layout->assignment->is_fused) continue;
    cover c = {.layout = layout, .seconds = kt_layout_seconds(layout, false)};
    if (can_choose) choose_blocks(tuner, arena, model->program, &c);
    KT_PUSH(arena, covers, c);
    if (kt_layout_is_measured(layout) && c.seconds < covers.items[best].seconds)
      best = covers.count - 1;
  }
  for (int i = 0; i < covers.count; i++) {
    const cover *c = &covers.items[i];
    double chance = i == best ? 1 : chance_of(c->seconds / covers.items[best].seconds - 1, spread);
    weigh_instances(model->program, c->layout, chance);
    if (can_choose) weigh_blocks(model->program, c, chance, spread);
  }
}

/* What is behind may yet catch up, though less and less as the run goes on. */
void kt_weigh_tasks(const kt_tune_context *tuner) {
  double spread = 0.01 + 0.07 * pow(fmax(0, 1 - kt_budget_spent(tuner)), 3);
  kt_arena *arena = kt_arena_child(tuner->arena);
  for (int i = 0; i < tuner->tasks.count; i++) tuner->tasks.items[i]->weight = 0;
  for (int i = 0; i < tuner->models.count; i++)
    weigh_model(tuner, arena, &tuner->models.items[i], spread);
  kt_arena_destroy(arena);
}
