/* From programs to tasks. Models that share a case share its task. */
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "runtime/cpu/host.h"
#include "tuner/campaign.h"

enum { LEADERS = 24 };

/* A lone workload is taken to be a layer of a model of this size. */
static const size_t usual_model_bytes = 32 << 20;

static const char *caches_for(const kt_campaign *campaign, size_t bytes) {
  const kt_device_facts *device = &campaign->setting.target->device;
  if (device->backend != KT_CPU || (int64_t)bytes <= device->caches[1]) return "warm";
  return (int64_t)bytes <= device->caches[2] ? "shared" : "memory";
}

static bool is_in_shard(const kt_campaign *campaign, const kt_workload *workload) {
  int count = campaign->options->shard_count;
  if (count < 2) return true;
  const int *position = kt_map_get(&campaign->workloads, &workload->key, sizeof workload->key);
  return *position % count == campaign->options->shard;
}

/* Without KT_STRICT_MARK: a run is of one kind. */
static const char *key_of(kt_arena *arena, const kt_subject *subject) {
  return kt_format(arena, "%.*s %s", (int)strcspn(subject->layouts, " "), subject->layouts,
                   subject->workload);
}

kt_task *kt_find_task(const kt_campaign *campaign, const kt_subject *subject) {
  const char *key = key_of(campaign->arena, subject);
  return kt_map_get(&campaign->tasks_by_subject, key, strlen(key));
}

kt_task *kt_make_task(kt_campaign *campaign, const kt_case *c) {
  kt_arena *arena = campaign->arena;
  kt_task task = {arena,
                  c,
                  kt_subject_of(arena, c),
                  .is_emulated = campaign->stamp.is_emulated,
                  .tried = {arena},
                  .fingerprints = {arena},
                  .units = &campaign->units};
  return kt_duplicate(arena, &task, sizeof task);
}

static kt_task *task_for(kt_campaign *campaign, const kt_program *program, const kt_case *c) {
  kt_arena *arena = campaign->arena;
  const kt_workload *workload = c->space->nest->problem.workload;
  if (!kt_space_has_knobs(c->space)) return NULL;
  if (!kt_map_get(&campaign->workloads, &workload->key, sizeof workload->key)) {
    int position = (int)campaign->workloads.count;
    kt_map_put(&campaign->workloads, &workload->key, sizeof workload->key,
               kt_duplicate(arena, &position, sizeof position));
  }
  if (!is_in_shard(campaign, workload)) return NULL;
  kt_task *task = kt_find_task(campaign, &(kt_subject){workload->text, .layouts = c->layouts});
  if (!task) {
    task = kt_make_task(campaign, c);
    const char *key = key_of(arena, &task->subject);
    kt_map_put(&campaign->tasks_by_subject, key, strlen(key), task);
    KT_PUSH(arena, campaign->tasks, task);
  }
  size_t bytes =
      kt_program_is_model(program) ? kt_program_weight_bytes(program) : usual_model_bytes;
  if (bytes > task->model_bytes) task->model_bytes = bytes;
  task->caches = caches_for(campaign, task->model_bytes);
  return task;
}

static kt_status find_leaders(kt_arena *arena, int index, void *context) {
  kt_task *task = ((kt_task **)context)[index];
  task->leaders = kt_leading_schedules(arena, task->c->space, LEADERS);
  return NULL;
}

kt_status kt_add_prospect(kt_campaign *campaign, kt_entry *entry,
                          const kt_arrangement *arrangement) {
  kt_arena *arena = campaign->arena;
  kt_prospect prospect = {arrangement, KT_NEW(arena, kt_task *, arrangement->cases.count)};
  int first = campaign->tasks.count;
  for (int i = 0; i < arrangement->cases.count; i++) {
    const kt_case *c = &arrangement->cases.items[i];
    prospect.tasks[i] = task_for(campaign, entry->program, c);
    if (prospect.tasks[i]) continue;
    kt_schedule schedule = kt_default_schedule(c->space);
    prospect.fixed_seconds += c->count * kt_estimate(&schedule);
  }
  KT_PUSH(arena, entry->prospects, prospect);
  if (first == campaign->tasks.count) return NULL;
  KT_TRY(kt_parallel_for(arena, campaign->tasks.count - first, kt_usable_cores(), find_leaders,
                         campaign->tasks.items + first));
  for (int i = first; i < campaign->tasks.count; i++) {
    kt_task *task = campaign->tasks.items[i];
    KT_TRY(kt_task_recall(task, campaign->setting.log));
    campaign->is_resumed |= task->is_measured;
    task->relatives = kt_find_relatives(entry->lookup, task->c);
    if (campaign->peak.flops <= 0) continue;
    task->least_seconds = kt_roofline_seconds(task->c->space, &campaign->peak);
  }
  return NULL;
}

static double estimate_of(const kt_prospect *prospect) {
  double seconds = prospect->fixed_seconds;
  for (int i = 0; i < prospect->arrangement->cases.count; i++) {
    if (!prospect->tasks[i]) continue;
    seconds += prospect->arrangement->cases.items[i].count * prospect->tasks[i]->estimate;
  }
  return seconds;
}

kt_status kt_add_entry(kt_campaign *campaign, const kt_program *program) {
  const kt_setting *setting = &campaign->setting;
  kt_entry entry = {program, kt_arranger_create(campaign->arena, program, setting->target,
                                                setting->threads, setting->is_strict)};
  kt_arrangement_list arrangements;
  KT_TRY(kt_arrange_uniformly(entry.arranger, &arrangements));
  KT_TRY(kt_lookup_create(campaign->arena, program, setting, &entry.lookup));
  for (int i = 0; i < arrangements.count; i++) {
    KT_TRY(kt_add_prospect(campaign, &entry, arrangements.items[i]));
    kt_prospect *prospects = entry.prospects.items, latest = prospects[i];
    if (estimate_of(&latest) < estimate_of(&prospects[0])) {
      prospects[i] = prospects[0], prospects[0] = latest;
    }
  }
  KT_PUSH(campaign->arena, campaign->entries, entry);
  return NULL;
}

double kt_prospect_seconds(const kt_prospect *prospect, bool with_defaults) {
  double seconds = prospect->fixed_seconds;
  for (int i = 0; i < prospect->arrangement->cases.count; i++) {
    const kt_task *task = prospect->tasks[i];
    if (!task) continue;
    seconds += prospect->arrangement->cases.items[i].count *
               (with_defaults ? task->default_seconds : task->seconds);
  }
  return seconds;
}

bool kt_prospect_is_measured(const kt_prospect *prospect) {
  for (int i = 0; i < prospect->arrangement->cases.count; i++) {
    if (prospect->tasks[i] && !prospect->tasks[i]->is_measured) return false;
  }
  return true;
}

const kt_prospect *kt_leading_prospect(const kt_entry *entry) {
  const kt_prospect *leader = entry->prospects.items;
  double least = INFINITY;
  for (int i = 0; i < entry->prospects.count; i++) {
    const kt_prospect *prospect = &entry->prospects.items[i];
    double seconds = kt_prospect_seconds(prospect, false);
    if (kt_prospect_is_measured(prospect) && seconds < least) leader = prospect, least = seconds;
  }
  return leader;
}
