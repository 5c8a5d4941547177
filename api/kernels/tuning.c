/* Tuning a specification's kernel, and replaying a measured space. */
#include <math.h>

#include "api/kernels/specification.h"
#include "api/setting.h"
#include "base/clock.h"
#include "tuner/kernels/replay.h"
#include "tuner/kernels/tune_kernel.h"

static json_t *json_best(kt_parameter_list parameters, const int *choices, double milliseconds) {
  if (!choices) return json_null();
  return json_pack("{so sf}", "parameters", kt_json_of_configuration(parameters, choices), "ms",
                   milliseconds);
}

/* The file's own "Budget" serves where the user gives none. */
static kt_status take_budget(const kt_job_call *call, const kt_own_kernel *kernel,
                             kt_tune_options *options) {
  const json_t *budget = json_object_get(kernel->root, "Budget");
  if (call->job->seconds || call->job->trials || !json_array_size(budget)) return NULL;
  options->seconds = 0;
  for (size_t i = 0; i < json_array_size(budget); i++) {
    const json_t *limit = json_array_get(budget, i);
    double value = json_number_value(json_object_get(limit, "BudgetValue"));
    bool is_fraction = kt_json_says(limit, "Type", "ConfigurationFraction"),
         is_time = kt_json_says(limit, "Type", "TuningDuration");
    if (!(value > 0) ||
        !(is_fraction || is_time || kt_json_says(limit, "Type", "ConfigurationCount")))
      return kt_fail(KT_INVALID, "its \"Budget\" needs a \"BudgetValue\" above 0, of a "
                                 "TuningDuration, ConfigurationCount or ConfigurationFraction");
    kt_configuration_count count = {.legal = 1};
    if (is_fraction) KT_TRY(kt_count_configurations(call->arena, &kernel->space, &count));
    if (is_time) options->seconds = fmin(value, 1e9);
    if (!is_time) options->trials = (int64_t)fmin(ceil(value * count.legal), INT32_MAX);
  }
  return NULL;
}

static kt_status set_result(const kt_job_call *call, const kt_own_kernel *kernel,
                            const kt_setting *setting, const kt_kernel_tuning *tuning,
                            bool is_interrupted) {
  kt_arena *arena = call->arena;
  const kt_progress *totals = &tuning->totals;
  return kt_job_set_result(
      call->job,
      json_pack("{sI sI sf sf sb sb sb so si so so so}", "trials", (json_int_t)totals->trials,
                "failed", (json_int_t)totals->failed, "seconds", totals->seconds, "search_seconds",
                tuning->search_seconds, "interrupted", is_interrupted, "converged",
                tuning->is_exhausted, "emulated", tuning->is_emulated, "target",
                kt_json_text(arena, kt_target_text(arena, tuning->target)), "threads",
                setting->threads, "db",
                kt_json_text(arena, kt_log_paths(arena, call->job).items[0]), "default_ms",
                kt_json_if_known(totals->default_latency * 1e3), "best",
                json_best(kernel->space.parameters, tuning->best_choices, totals->latency * 1e3)));
}

kt_status kt_tune_specification(const kt_job_call *call, kt_tune_options *options) {
  kt_own_kernel kernel;
  kt_setting setting;
  if (options->worker_count > 1)
    return kt_fail(KT_UNSUPPORTED,
                   "a specification takes one --runner; give each a run of its own, with --shard");
  KT_TRY(kt_load_kernel(call, &kernel));
  if (!kernel.source)
    return kt_fail(KT_NOT_FOUND,
                   "%s: its kernel's source, %s, does not exist; correct \"KernelFile\"",
                   kernel.path, kernel.source_path);
  KT_TRY(kt_annotate(kt_load_argument_data(call->arena, &kernel), "%s", kernel.path));
  KT_TRY(kt_annotate(take_budget(call, &kernel, options), "%s", kernel.path));
  KT_TRY(kt_begin_kernel_setting(call, &kernel, true, &setting));
  KT_TRY(kt_open_setting_logs(call->arena, call->job, KT_LOG_WRITE, &setting));
  options->report(options->context, &(kt_progress){.seconds = kt_now() - call->started});
  kt_kernel_tuning tuning;
  kt_status status = kt_tune_kernel(call->arena, &kernel, &setting, options, &tuning);
  if (status && kt_status_code(status) != KT_INTERRUPTED)
    return kt_annotate(status, "%s", kernel.path);
  kt_status result_status = set_result(call, &kernel, &setting, &tuning, status != NULL);
  if (result_status) kt_status_free(status);
  return result_status ? result_status : status;
}

kt_status kt_tune_by_replay(const kt_job_call *call, const kt_tune_options *options) {
  kt_job *job = call->job;
  if (job->models.count || job->workloads.count || job->workload_files.count || job->runners.count)
    return kt_fail(KT_INVALID, "--replay measures nothing; drop the models, workloads and runners");
  kt_results_list list;
  kt_setting setting;
  kt_replay replay;
  KT_TRY(kt_read_results(call->arena, job->replay_file, &list));
  if (list.count > 1)
    return kt_fail(KT_INVALID,
                   "%s has %d kernels, sizes or devices; export one with --model and --target",
                   job->replay_file, list.count);
  const kt_results *results = list.items;
  KT_TRY(kt_open_setting_logs(call->arena, job, KT_LOG_READ, &setting));
  KT_TRY(kt_replay_search(call->arena, results, setting.log, &job->listener, options, &replay));
  json_t *best =
      replay.best ? json_best(results->parameters, replay.best->choices, replay.best->milliseconds)
                  : json_null();
  return kt_job_set_result(
      job, json_pack("{sI sI sf sf si si so}", "trials", (json_int_t)replay.trials, "failed",
                     (json_int_t)replay.failed, "seconds", kt_now() - call->started,
                     "search_seconds", replay.search_seconds, "configurations", results->all.count,
                     "priors", replay.priors, "best", best));
}
