/* How a model's tuning went: the trials of the instances that compiling would use, read back. */
#include "api/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/coverage.h"
#include "api/kernels/specification.h"
#include "api/programs.h"
#include "api/setting.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "compiler/select/lookup.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/peak.h"

enum { MOST_CURVE_POINTS = 200 };

/* A longer gap in the log is taken for a break between two runs. */
static const double longest_pause = 30;

typedef struct instance_history {
  const kt_workload *workload;
  const kt_kernel_instance *instance;
  const kt_choice *choice;
  kt_trial_list trials;   /* the oldest first, without emulated ones */
  double default_seconds; /* of one call; an estimate unless the choice is exact */
} instance_history;

typedef struct model_history {
  kt_setting setting;
  const kt_selection *selection;
  KT_LIST(instance_history) instances; /* the costliest first */
  double default_seconds, seconds;     /* sums of the kernels */
  kt_trial_count count;                /* of the workloads, in all layouts */
  int tried, failed;                   /* of those trials, the ones that `instances` hold */
  kt_coverage coverage;
  json_t **calls; /* for each of the selection's instances */
  kt_peak peak;   /* measured now, if the target is this machine's CPU */
} model_history;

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
static kt_record best_until(kt_arena *arena, kt_trial_list trials, int64_t date) {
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

static kt_status read_instance(kt_arena *arena, model_history *model, instance_history *history) {
  kt_record_key key = kt_record_key_on(arena, history->instance, model->selection->device,
                                       history->instance->space->is_restricted);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(model->setting.log, arena, &key, &trials));
  for (const kt_trial *trial = trials.items; trial != trials.items + trials.count; trial++) {
    if (trial->is_emulated) continue;
    KT_PUSH(arena, history->trials, *trial);
    model->tried += !trial->is_confirmed;
    model->failed += trial->outcome != KT_TRIAL_OK;
  }
  kt_record best = best_until(arena, history->trials, INT64_MAX);
  bool is_known = history->choice->origin == KT_EXACT && best.seconds > 0;
  history->default_seconds = is_known ? best.seconds / best.ratio : history->choice->seconds;
  return NULL;
}

static int compare_costs(const void *first, const void *second) {
  const instance_history *a = first, *b = second;
  double x = a->instance->count * a->choice->seconds, y = b->instance->count * b->choice->seconds;
  return x != y ? (x < y) - (x > y) : (a->instance > b->instance) - (a->instance < b->instance);
}

static double seconds_until(kt_arena *arena, const model_history *model, int64_t date) {
  double seconds = 0;
  for (int i = 0; i < model->instances.count; i++) {
    const instance_history *history = &model->instances.items[i];
    seconds += history->instance->count * history->default_seconds *
               best_until(arena, history->trials, date).ratio;
  }
  return seconds;
}

static void add_curve_point(json_t *list, double tuning_seconds, double seconds) {
  json_array_append_new(list, json_pack("{sf so}", "seconds", tuning_seconds, "estimated_ms",
                                        kt_json_number(seconds * 1e3)));
}

/* The sum of the kernels, had tuning stopped after so many seconds. */
static json_t *json_tuning_curve(kt_arena *arena, const model_history *model) {
  json_t *list = json_array();
  KT_LIST(int64_t) dates = {0};
  for (int i = 0; i < model->instances.count; i++) {
    kt_trial_list trials = model->instances.items[i].trials;
    for (int j = 0; j < trials.count; j++) KT_PUSH(arena, dates, trials.items[j].date);
  }
  if (!dates.count) return list;
  qsort(dates.items, (size_t)dates.count, sizeof *dates.items, kt_compare_integers);
  add_curve_point(list, 0, model->default_seconds);
  int stride = 1 + dates.count / MOST_CURVE_POINTS;
  double elapsed = 0;
  for (int i = 0; i < dates.count; i++) {
    double pause = i ? ((double)dates.items[i] - (double)dates.items[i - 1]) / 1e6 : 0;
    if (pause < longest_pause) elapsed += pause;
    if ((dates.count - 1 - i) % stride) continue;
    add_curve_point(list, elapsed, seconds_until(arena, model, dates.items[i]));
  }
  return list;
}

static kt_status measure_host_peak(kt_arena *arena, const kt_program *program,
                                   model_history *model) {
  kt_device_facts facts;
  kt_target host;
  kt_probe_cpu(&facts);
  KT_TRY(kt_target_from_device(&facts, &host));
  if (strcmp(kt_target_identity(arena, &host), model->selection->device) != 0) return NULL;
  return kt_measure_peak(&facts, model->setting.threads, kt_program_weight_bytes(program),
                         &model->peak);
}

static kt_status read_model(kt_arena *arena, const kt_program *program, model_history *model) {
  KT_TRY(kt_select_schedules(arena, program, &model->setting, &model->selection));
  KT_TRY(kt_add_coverage(&model->coverage, &model->setting, model->selection));
  kt_workload_list all = kt_possible_workloads(arena, program);
  for (int i = 0; i < all.count; i++) {
    KT_TRY(kt_count_trials(arena, &model->setting, model->selection, all.items[i], &model->count));
  }
  program = model->selection->assignment->program;
  model->calls = kt_json_arrays(arena, model->selection->assignment->instances.count);
  for (int i = 0; i < program->calls.count; i++) {
    json_array_append_new(
        model->calls[model->selection->assignment->instance_of_call[i]],
        kt_json_call(arena, program->graph->nodes.items, program->calls.items[i].nodes));
  }
  for (int i = 0; i < model->selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &model->selection->assignment->instances.items[i];
    instance_history history = {.workload = instance->space->nest->problem.workload,
                                .instance = instance,
                                .choice = &model->selection->choices[i]};
    KT_TRY(read_instance(arena, model, &history));
    KT_PUSH(arena, model->instances, history);
    model->default_seconds += instance->count * history.default_seconds;
    model->seconds += instance->count * history.choice->seconds;
  }
  if (!model->instances.count) return NULL;
  qsort(model->instances.items, (size_t)model->instances.count, sizeof *model->instances.items,
        compare_costs);
  return model->tried ? measure_host_peak(arena, program, model) : NULL;
}

json_t *kt_json_candidates(kt_arena *arena, kt_trial_list trials, double default_seconds) {
  json_t *list = json_array();
  for (const kt_trial *trial = trials.items; trial != trials.items + trials.count; trial++) {
    if (trial->is_confirmed) continue;
    double baseline = trial->baseline ? (double)trial->baseline / 1e9 : default_seconds;
    double ratio = trial->outcome == KT_TRIAL_OK ? kt_trial_seconds(trial) / baseline : NAN;
    json_array_append_new(list, json_pack("{so ss so so}", "schedule",
                                          kt_json_text(arena, trial->schedule), "outcome",
                                          kt_outcome_name(trial->outcome), "message",
                                          kt_json_text(arena, trial->message), "over_default",
                                          kt_json_number(ratio)));
  }
  return list;
}

static json_t *json_instance(kt_arena *arena, const instance_history *history) {
  const kt_workload *workload = history->workload;
  return json_pack("{ss ss ss si so sf ss ss so so so}", "text", workload->text, "label",
                   workload->label, "layouts",
                   kt_io_layouts_text(arena, &history->instance->layouts), "count",
                   history->instance->count, "flops", kt_json_number(workload->flops), "bytes",
                   bytes_of(workload), "origin", kt_origin_name(history->choice->origin),
                   "schedule", kt_schedule_text(arena, &history->choice->schedule), "default_ms",
                   kt_json_number(history->default_seconds * 1e3), "best_ms",
                   kt_json_number(history->choice->seconds * 1e3), "candidates",
                   kt_json_candidates(arena, history->trials, history->default_seconds));
}

static kt_status set_result(const kt_job_call *call, const model_history *model) {
  kt_arena *arena = call->arena;
  const kt_selection *selection = model->selection;
  json_t *instances = json_array();
  for (int i = 0; i < model->instances.count; i++) {
    const instance_history *history = &model->instances.items[i];
    json_t *entry = json_instance(arena, history);
    json_object_set_new(entry, "unsearched",
                        json_boolean(kt_is_unsearched(&model->coverage, history->workload)));
    json_object_set(entry, "calls",
                    model->calls[history->instance - selection->assignment->instances.items]);
    json_array_append_new(instances, entry);
  }
  return kt_job_set_result(
      call->job,
      json_pack("{so si sI sI si si si so so so so so so so so so}", "target",
                kt_json_text(arena, selection->device), "threads", model->setting.threads,
                "all_trials", (json_int_t)model->count.trials, "all_failed",
                (json_int_t)model->count.failed, "trials", model->tried, "failed", model->failed,
                "untuned", selection->counts[KT_SIMILAR] + selection->counts[KT_DEFAULT],
                "unsearched", kt_json_coverage(&model->coverage), "default_ms",
                kt_json_number(model->default_seconds * 1e3), "estimated_ms",
                kt_json_number(model->seconds * 1e3), "tuned_ms",
                kt_json_number(selection->is_timed_whole ? selection->seconds * 1e3 : NAN),
                "untuned_ms", kt_json_if_known(selection->default_seconds * 1e3), "peak_gflops",
                kt_json_if_known(model->peak.flops / 1e9), "cache_gbps",
                kt_json_if_known(model->peak.bytes / 1e9), "milestones",
                json_tuning_curve(arena, model), "workloads", instances));
}

static kt_status report_history(const kt_job_call *call) {
  if (kt_job_has_specification(call->job)) return kt_specification_history(call);
  kt_programs programs;
  model_history model = {.coverage = kt_begin_coverage(call)};
  KT_TRY(kt_open_setting(call->arena, call->job, &model.setting));
  KT_TRY(kt_load_one_program(call->arena, call->job, &model.setting, &programs));
  KT_TRY(read_model(call->arena, programs.items[0], &model));
  KT_TRY(kt_job_check_interrupt(call->job));
  return set_result(call, &model);
}

kt_status kt_job_history(kt_job *job) {
  return kt_job_execute(job, report_history, (kt_words){0});
}
