/* The warm start: instances outside the run that the log has many trials of, on this device. The
 * cost model trains on them before the run has measured anything. */
#include <stdlib.h>

#include "tuner/context.h"

/* The limits bound what is read at the start of a run, and used in each training. */
enum { FEWEST_TRIALS = 24, MOST_TRIALS = 3000, MOST_PRIOR_TASKS = 24 };

static int compare_rankings(const void *first, const void *second) {
  const kt_ranking *a = *(const kt_ranking *const *)first, *b = *(const kt_ranking *const *)second;
  return a->trials != b->trials ? (a->trials < b->trials) - (a->trials > b->trials)
                                : (a > b) - (a < b);
}

/* NULL if this release cannot read the workload, or its layouts are mixed. */
static const kt_kernel_instance *instance_of(const kt_tune_context *tuner,
                                             const kt_record_key *key) {
  kt_key_layouts layouts;
  if (!kt_read_key_layouts(key, &layouts)) return NULL;
  kt_assignment_list assignments = {0};
  kt_status_free(kt_workload_assignments(tuner->arena, key->workload, tuner->setting.target,
                                         key->threads, &assignments));
  for (int i = 0; i < assignments.count; i++) {
    const kt_kernel_instance *instance = assignments.items[i]->instances.items;
    if (kt_io_layouts_equal(&instance->layouts, &layouts.io)) return instance;
  }
  return NULL;
}

kt_status kt_warm_start(kt_tune_context *tuner) {
  kt_arena *arena = tuner->arena;
  const kt_setting *setting = &tuner->setting;
  kt_log_filter filter = {
      .family = 0, .device = kt_target_identity(arena, setting->target), .has_all_families = true};
  kt_ranking_list all = {0};
  KT_TRY(kt_log_keys(setting->log, arena, &filter, &all));
  KT_LIST(const kt_ranking *) eligible = {0};
  for (int i = 0; i < all.count; i++) {
    const kt_ranking *ranking = &all.items[i];
    if (ranking->trials < FEWEST_TRIALS || ranking->key.threads != setting->threads) continue;
    kt_key_layouts layouts;
    if (!kt_read_key_layouts(&ranking->key, &layouts) || layouts.is_restricted) continue;
    if (kt_find_task(tuner, ranking->key.workload, &layouts.io)) continue;
    KT_PUSH(arena, eligible, ranking);
  }
  if (eligible.count)
    qsort(eligible.items, (size_t)eligible.count, sizeof(kt_ranking *), compare_rankings);

  kt_history_list priors = {0};
  int64_t room = MOST_TRIALS, observations = 0;
  for (int i = 0, looked_at = 0; i < eligible.count && looked_at < MOST_PRIOR_TASKS; i++) {
    if (eligible.items[i]->trials > room) continue;
    looked_at++;
    const kt_kernel_instance *instance = instance_of(tuner, &eligible.items[i]->key);
    if (!instance) continue;
    kt_task *task = kt_make_task(tuner, instance);
    KT_TRY(kt_task_load(task, kt_best_estimated(arena, instance->space, 1), setting->log));
    if (!task->is_confirmed) continue;
    KT_PUSH(arena, priors, &task->history);
    room -= eligible.items[i]->trials, observations += task->history.observations.count;
  }
  if (!priors.count) return NULL;
  kt_cost_model_warm_start(tuner->search.model, priors);
  kt_tell(&setting->listener, KT_DETAIL, "the ranking model starts from %s of %s in the log",
          kt_counted(arena, observations, "candidate"),
          kt_counted(arena, priors.count, "other workload"));
  return NULL;
}
