/* The warm start: instances outside the run that the log has many trials of. The cost model trains
 * on them before the run has measured anything. It learns how far times lie from their estimates,
 * so each is analysed for the device and the threads that measured it. */
#include <stdlib.h>
#include <string.h>

#include "tuner/context.h"

/* The limits bound what is read at the start of a run, and used in each training. */
enum { FEWEST_TRIALS = 24, MOST_TRIALS = 3000, MOST_PRIOR_TASKS = 24 };

typedef struct source {
  kt_ranking ranking;
  const kt_target *target;
  int distance; /* the device counts most, then the threads, then the workload */
  int position;
} source;

typedef KT_LIST(source) source_list;

static int compare_sources(const void *first, const void *second) {
  const source *a = first, *b = second;
  if (a->distance != b->distance) return a->distance - b->distance;
  int order = (a->ranking.trials < b->ranking.trials) - (a->ranking.trials > b->ranking.trials);
  return order ? order : a->position - b->position;
}

/* NULL if this release cannot read the workload, or its layouts are mixed. */
static const kt_kernel_instance *instance_of(kt_arena *arena, const source *s) {
  const kt_record_key *key = &s->ranking.key;
  kt_key_layouts layouts;
  if (!kt_read_key_layouts(key, &layouts)) return NULL;
  kt_assignment_list assignments = {0};
  kt_status_free(
      kt_workload_assignments(arena, key->workload, s->target, key->threads, &assignments));
  for (int i = 0; i < assignments.count; i++) {
    const kt_kernel_instance *instance = assignments.items[i]->instances.items;
    if (kt_io_layouts_equal(&instance->layouts, &layouts.io)) return instance;
  }
  return NULL;
}

/* NULL unless the device has the run's back end, and so its templates. */
static const kt_target *other_target(const kt_tune_context *tuner, const char *device) {
  kt_target *target = KT_NEW(tuner->arena, kt_target, 1);
  kt_status status = kt_target_parse(tuner->arena, device, target);
  bool is_alike = !status && target->device.backend == tuner->setting.target->device.backend;
  kt_status_free(status);
  return is_alike ? target : NULL;
}

static kt_status add_sources(kt_tune_context *tuner, const char *device, source_list *sources) {
  kt_arena *arena = tuner->arena;
  const kt_setting *setting = &tuner->setting;
  bool is_own = strcmp(device, kt_target_identity(arena, setting->target)) == 0;
  const kt_target *target = is_own ? setting->target : other_target(tuner, device);
  kt_ranking_list all = {0};
  if (target)
    KT_TRY(kt_log_keys(setting->log, arena, &(kt_log_filter){0, device, .has_all_families = true},
                       &all));
  for (const kt_ranking *ranking = all.items; ranking != all.items + all.count; ranking++) {
    kt_key_layouts layouts;
    if (ranking->trials < FEWEST_TRIALS || !kt_read_key_layouts(&ranking->key, &layouts) ||
        layouts.is_restricted)
      continue;
    bool is_in_run = kt_find_task(tuner, ranking->key.workload, &layouts.io);
    int distance = 4 * !is_own + 2 * (ranking->key.threads != setting->threads) + !is_in_run;
    if (distance) KT_PUSH(arena, *sources, (source){*ranking, target, distance, sources->count});
  }
  return NULL;
}

kt_status kt_warm_start(kt_tune_context *tuner) {
  kt_arena *arena = tuner->arena;
  const kt_setting *setting = &tuner->setting;
  kt_device_count_list devices;
  source_list sources = {0};
  KT_TRY(kt_log_devices(setting->log, arena, NULL, &devices));
  for (int i = 0; i < devices.count; i++)
    KT_TRY(add_sources(tuner, devices.items[i].device, &sources));
  if (sources.count)
    qsort(sources.items, (size_t)sources.count, sizeof *sources.items, compare_sources);

  kt_history_list priors = {0};
  int64_t room = MOST_TRIALS, observations = 0;
  for (int i = 0, looked_at = 0; i < sources.count && looked_at < MOST_PRIOR_TASKS; i++) {
    const source *s = &sources.items[i];
    if (s->ranking.trials > room) continue;
    looked_at++;
    const kt_kernel_instance *instance = instance_of(arena, s);
    if (!instance) continue;
    kt_task *task = kt_make_task(tuner, instance);
    task->key = s->ranking.key;
    KT_TRY(kt_task_load(task, kt_best_estimated(arena, instance->space, 1), setting->log));
    if (!task->is_confirmed) continue;
    KT_PUSH(arena, priors, &task->history);
    room -= s->ranking.trials, observations += task->history.observations.count;
  }
  if (!priors.count) return NULL;
  kt_cost_model_warm_start(tuner->search.model, priors);
  kt_tell(&setting->listener, KT_DETAIL, "the ranking model starts from %s of %s in the log",
          kt_counted(arena, observations, "candidate"),
          kt_counted(arena, priors.count, "other tuning"));
  return NULL;
}
