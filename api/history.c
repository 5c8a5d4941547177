/* How a model's tuning went: the trials of the instances that compiling would use, read back. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/coverage.h"
#include "api/programs.h"
#include "api/setting.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "compiler/select/lookup.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/peak.h"

enum { MOST_MILESTONES = 200 };

/* A longer silence in the log is taken for a break between two runs. */
static const double longest_pause = 30;

typedef struct case_findings {
  const kt_workload *workload;
  const kt_kernel_instance *instance;
  const kt_choice *choice;
  kt_trial_list trials;   /* the oldest first, without emulated ones */
  double default_seconds; /* of one call; an estimate unless the choice is exact */
} case_findings;

typedef struct model_findings {
  kt_setting setting;
  const kt_selection *selection;
  KT_LIST(case_findings) instances; /* the costliest first */
  double default_seconds, seconds;  /* sums of the kernels */
  kt_trial_count count;             /* of the workloads, in all layouts */
  int tried, failed;                /* of those trials, the ones that `cases` hold */
  kt_coverage coverage;
  json_t **calls; /* for each of the selection's instances */
  kt_peak peak;   /* measured now, if the target is this machine's CPU */
} model_findings;

static double bytes_of(const kt_workload *workload) {
  double bytes = 0;
  for (int i = 0; i <= workload->operand_count; i++) {
    const kt_tensor *tensor =
        i < workload->operand_count ? &workload->tensors[i] : kt_workload_output(workload);
    bytes += (double)kt_tensor_bytes(tensor->dtype, &tensor->shape);
  }
  return bytes;
}

/* The best confirmed record up to `date`; its ratio is 1 and its time 0 if there is none. */
static kt_record best_by(kt_arena *arena, kt_trial_list trials, int64_t date) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_trial_list known = {0};
  for (int i = 0; i < trials.count && trials.items[i].date <= date; i++) {
    const kt_trial *trial = &trials.items[i];
    if (trial->is_confirmed && kt_is_usable_trial(trial)) KT_PUSH(scratch, known, *trial);
  }
  kt_record_list records = kt_rank_trials(scratch, known.items, known.count);
  kt_record best = {.ratio = 1};
  if (records.count) best.ratio = records.items->ratio, best.seconds = records.items->seconds;
  kt_arena_destroy(scratch);
  return best;
}

static kt_status read_case(kt_arena *arena, model_findings *all, case_findings *found) {
  kt_record_key key = kt_record_key_on(arena, found->instance, all->selection->device,
                                       found->instance->space->is_restricted);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(all->setting.log, arena, &key, &trials));
  for (const kt_trial *trial = trials.items; trial != trials.items + trials.count; trial++) {
    if (trial->is_emulated) continue;
    KT_PUSH(arena, found->trials, *trial);
    all->tried += !trial->is_confirmed;
    all->failed += trial->outcome != KT_TRIAL_OK;
  }
  kt_record best = best_by(arena, found->trials, INT64_MAX);
  bool is_known = found->choice->origin == KT_EXACT && best.seconds > 0;
  found->default_seconds = is_known ? best.seconds / best.ratio : found->choice->seconds;
  return NULL;
}

static int compare_costs(const void *first, const void *second) {
  const case_findings *a = first, *b = second;
  double x = a->instance->count * a->choice->seconds, y = b->instance->count * b->choice->seconds;
  return x != y ? (x < y) - (x > y) : (a->instance > b->instance) - (a->instance < b->instance);
}

static double seconds_by(kt_arena *arena, const model_findings *all, int64_t date) {
  double seconds = 0;
  for (int i = 0; i < all->instances.count; i++) {
    const case_findings *found = &all->instances.items[i];
    seconds +=
        found->instance->count * found->default_seconds * best_by(arena, found->trials, date).ratio;
  }
  return seconds;
}

static void add_milestone(json_t *list, double tuning_seconds, double seconds) {
  json_array_append_new(list, json_pack("{sf so}", "seconds", tuning_seconds, "estimated_ms",
                                        kt_json_number(seconds * 1e3)));
}

/* The sum of the kernels, had tuning stopped after so many seconds. */
static json_t *json_milestones(kt_arena *arena, const model_findings *all) {
  json_t *list = json_array();
  KT_LIST(int64_t) dates = {0};
  for (int i = 0; i < all->instances.count; i++) {
    kt_trial_list trials = all->instances.items[i].trials;
    for (int j = 0; j < trials.count; j++) KT_PUSH(arena, dates, trials.items[j].date);
  }
  if (!dates.count) return list;
  qsort(dates.items, (size_t)dates.count, sizeof *dates.items, kt_compare_integers);
  add_milestone(list, 0, all->default_seconds);
  int stride = 1 + dates.count / MOST_MILESTONES;
  double elapsed = 0;
  for (int i = 0; i < dates.count; i++) {
    double pause = i ? ((double)dates.items[i] - (double)dates.items[i - 1]) / 1e6 : 0;
    if (pause < longest_pause) elapsed += pause;
    if ((dates.count - 1 - i) % stride) continue;
    add_milestone(list, elapsed, seconds_by(arena, all, dates.items[i]));
  }
  return list;
}

static kt_status measure_roofs(kt_arena *arena, const kt_program *program, model_findings *all) {
  kt_device_facts facts;
  kt_target host;
  kt_probe_cpu(&facts);
  KT_TRY(kt_target_from_device(&facts, &host));
  if (strcmp(kt_target_identity(arena, &host), all->selection->device) != 0) return NULL;
  return kt_measure_peak(&facts, all->setting.threads, kt_program_weight_bytes(program),
                         &all->peak);
}

static kt_status gather(kt_arena *arena, const kt_program *program, model_findings *all) {
  KT_TRY(kt_select_schedules(arena, program, &all->setting, &all->selection));
  KT_TRY(kt_add_coverage(&all->coverage, &all->setting, all->selection));
  for (int i = 0; i < program->workloads.count; i++) {
    if (all->selection->workloads[i].origin == KT_FIXED) continue;
    KT_TRY(kt_count_trials(arena, &all->setting, all->selection,
                           program->workloads.items[i].workload, &all->count));
  }
  all->calls = kt_json_arrays(arena, all->selection->assignment->instances.count);
  for (int i = 0; i < program->calls.count; i++) {
    json_array_append_new(
        all->calls[all->selection->assignment->instance_of_call[i]],
        kt_json_call(arena, program->graph->nodes.items, program->calls.items[i].nodes));
  }
  for (int i = 0; i < all->selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &all->selection->assignment->instances.items[i];
    case_findings found = {.workload = instance->space->nest->problem.workload,
                           .instance = instance,
                           .choice = &all->selection->choices[i]};
    KT_TRY(read_case(arena, all, &found));
    KT_PUSH(arena, all->instances, found);
    all->default_seconds += instance->count * found.default_seconds;
    all->seconds += instance->count * found.choice->seconds;
  }
  if (!all->instances.count) return NULL;
  qsort(all->instances.items, (size_t)all->instances.count, sizeof *all->instances.items,
        compare_costs);
  return all->tried ? measure_roofs(arena, program, all) : NULL;
}

static json_t *json_candidates(kt_arena *arena, const case_findings *found) {
  json_t *list = json_array();
  for (int i = 0; i < found->trials.count; i++) {
    const kt_trial *trial = &found->trials.items[i];
    if (trial->is_confirmed) continue;
    double baseline = trial->baseline ? (double)trial->baseline / 1e9 : found->default_seconds;
    double ratio = trial->outcome == KT_TRIAL_OK ? kt_trial_seconds(trial) / baseline : NAN;
    json_array_append_new(list, json_pack("{so ss so so}", "schedule",
                                          kt_json_text(arena, trial->schedule), "outcome",
                                          kt_outcome_name(trial->outcome), "message",
                                          kt_json_text(arena, trial->message), "over_default",
                                          kt_json_number(ratio)));
  }
  return list;
}

static json_t *json_case(kt_arena *arena, const case_findings *found) {
  const kt_workload *workload = found->workload;
  return json_pack("{ss ss ss si so sf ss ss so so so}", "text", workload->text, "label",
                   workload->label, "layouts", kt_io_layouts_text(arena, &found->instance->layouts),
                   "count", found->instance->count, "flops", kt_json_number(workload->flops),
                   "bytes", bytes_of(workload), "origin", kt_origin_name(found->choice->origin),
                   "schedule", kt_schedule_text(arena, &found->choice->schedule), "default_ms",
                   kt_json_number(found->default_seconds * 1e3), "best_ms",
                   kt_json_number(found->choice->seconds * 1e3), "candidates",
                   json_candidates(arena, found));
}

static kt_status conclude(const kt_job_call *call, const model_findings *all) {
  kt_arena *arena = call->arena;
  const kt_selection *selection = all->selection;
  json_t *instances = json_array();
  for (int i = 0; i < all->instances.count; i++) {
    const case_findings *found = &all->instances.items[i];
    json_t *entry = json_case(arena, found);
    json_object_set_new(entry, "unsearched",
                        json_boolean(kt_is_unsearched(&all->coverage, found->workload)));
    json_object_set(entry, "calls",
                    all->calls[found->instance - selection->assignment->instances.items]);
    json_array_append_new(instances, entry);
  }
  return kt_job_conclude(
      call->job,
      json_pack("{so si sI sI si si si so so so so so so so so so}", "target",
                kt_json_text(arena, selection->device), "threads", all->setting.threads,
                "all_trials", (json_int_t)all->count.trials, "all_failed",
                (json_int_t)all->count.failed, "trials", all->tried, "failed", all->failed,
                "untuned", selection->counts[KT_SIMILAR] + selection->counts[KT_DEFAULT],
                "unsearched", kt_json_coverage(&all->coverage), "default_ms",
                kt_json_number(all->default_seconds * 1e3), "estimated_ms",
                kt_json_number(all->seconds * 1e3), "tuned_ms",
                kt_json_number(selection->is_timed_whole ? selection->seconds * 1e3 : NAN),
                "untuned_ms", kt_json_if_known(selection->default_seconds * 1e3), "peak_gflops",
                kt_json_if_known(all->peak.flops / 1e9), "cache_gbps",
                kt_json_if_known(all->peak.bytes / 1e9), "milestones", json_milestones(arena, all),
                "workloads", instances));
}

static kt_status trace(const kt_job_call *call) {
  kt_programs programs;
  model_findings all = {.coverage = kt_begin_coverage(call)};
  KT_TRY(kt_load_one_program(call->arena, call->job, &programs));
  KT_TRY(kt_open_setting(call->arena, call->job, KT_LOG_READ, &all.setting));
  KT_TRY(gather(call->arena, programs.items[0], &all));
  KT_TRY(kt_job_proceed(call->job));
  return conclude(call, &all);
}

kt_status kt_job_history(kt_job *job) {
  return kt_job_perform(job, trace, (kt_words){0});
}
