/* Tuning: from a job's options to the tuner's, and from what it found to the result. */
#include "tuner/tune.h"

#include <math.h>
#include <time.h>

#include "api/coverage.h"
#include "api/installation.h"
#include "api/kernels/specification.h"
#include "api/programs.h"
#include "api/setting.h"
#include "api/targets.h"
#include "base/clock.h"
#include "compiler/select/model_record.h"
#include "compiler/select/samples.h"
#include "tuner/search/search.h"

typedef struct run {
  const kt_job *job;
  kt_tune_options options;
} run;

static void report(void *context, const kt_progress *progress) {
  const run *r = context;
  if (!r->job->on_progress) return;
  double left = r->options.seconds ? r->options.seconds - progress->seconds : INFINITY;
  if (r->options.trials && progress->trials) {
    double trials_left = (double)(r->options.trials - progress->trials);
    left = fmin(left, trials_left * progress->seconds / (double)progress->trials);
  }
  r->job->on_progress(r->job->progress_context,
                      &(kt_job_progress){.seconds = progress->seconds,
                                         .seconds_left = fmax(left, 0),
                                         .trials = progress->trials,
                                         .failed = progress->failed,
                                         .default_ms = progress->default_latency * 1e3,
                                         .estimated_ms = progress->latency * 1e3,
                                         .label = progress->label});
}

/* So that compiling makes its plans for the same sizes. */
static kt_status log_sizes(kt_arena *arena, const kt_size_samples *samples,
                           const kt_setting *setting, const kt_selection *selection) {
  const kt_graph *graph = samples->model->graph;
  for (int i = 0; selection->counts[KT_EXACT] && i < samples->sizes.count; i++) {
    int64_t nanoseconds = llround(fmax(1, kt_sampled_seconds(samples, selection, i) * 1e9));
    kt_trial trial = {.key = kt_sizes_key(arena, graph, setting, &samples->sizes.items[i]),
                      .schedule = kt_format(arena, "sizes dimensions=%d", graph->dimensions.count),
                      .template_version = KT_MODEL_RECORD_VERSION,
                      .message = "",
                      .samples = &nanoseconds,
                      .sample_count = 1,
                      .caches = "model",
                      .compiler_version = kt_version(),
                      .date = (int64_t)time(NULL) * 1000000};
    KT_TRY(kt_log_append(setting->log, &trial, 1));
  }
  return NULL;
}

/* Finds what compiling would now say. Whatever lookup warns of, it will warn of then. */
static kt_status conclude(const kt_programs *programs, kt_setting setting, const kt_tuning *tuning,
                          kt_coverage *coverage) {
  setting.target = tuning->target;
  setting.listener = (kt_listener){0};
  for (int i = 0; i < programs->count; i++) {
    const kt_selection *selection;
    KT_TRY(kt_select_schedules(coverage->call->arena, programs->items[i], &setting, &selection));
    KT_TRY(kt_add_coverage(coverage, &setting, selection));
    const kt_size_samples *samples = programs->items[i]->samples;
    if (samples) KT_TRY(log_sizes(coverage->call->arena, samples, &setting, selection));
  }
  return NULL;
}

static kt_status set_result(const kt_job_call *call, const kt_programs *programs,
                            const kt_setting *setting, const kt_tuning *tuning,
                            bool is_interrupted) {
  kt_arena *arena = call->arena;
  /* An emulator's trials never count, so no command would leave fewer unsearched. */
  kt_coverage coverage = kt_begin_coverage(call);
  coverage.needed_seconds = tuning->needed_seconds;
  if (!tuning->is_emulated) KT_TRY(conclude(programs, *setting, tuning, &coverage));
  json_t *list = json_array(), *models = json_array();
  for (int i = 0; i < tuning->models.count; i++) {
    const kt_timed_model *timed = &tuning->models.items[i];
    json_array_append_new(
        models, json_pack("{so sf sf si}", "model",
                          kt_json_text(arena, call->job->models.items[timed->program].name),
                          "default_ms", timed->default_seconds * 1e3, "tuned_ms",
                          timed->seconds * 1e3, "overruled", timed->overruled));
  }
  for (int i = 0; i < tuning->instances.count; i++) {
    const kt_tuned_instance *c = &tuning->instances.items[i];
    json_array_append_new(
        list, json_pack("{ss ss ss si ss? sI sb so so}", "text", c->workload->text, "label",
                        c->workload->label, "layouts", c->layouts, "count", c->count, "schedule",
                        c->schedule, "trials", (json_int_t)c->trials, "measured", c->is_measured,
                        "default_ms", kt_json_number(c->default_seconds * 1e3), "best_ms",
                        kt_json_number(c->seconds * 1e3)));
  }
  const kt_progress *totals = &tuning->totals;
  return kt_job_set_result(
      call->job,
      json_pack("{sI sI sf sb sb sb so si so so so so so so}", "trials", (json_int_t)totals->trials,
                "failed", (json_int_t)totals->failed, "seconds", totals->seconds, "interrupted",
                is_interrupted, "converged", tuning->has_converged, "emulated", tuning->is_emulated,
                "target", kt_json_text(arena, kt_target_text(arena, tuning->target)), "threads",
                setting->threads, "db",
                kt_json_text(arena, kt_log_paths(arena, call->job).items[0]), "default_ms",
                kt_json_number(totals->default_latency * 1e3), "estimated_ms",
                kt_json_number(totals->latency * 1e3), "unsearched",
                tuning->is_emulated ? json_null() : kt_json_coverage(&coverage), "models", models,
                "workloads", list));
}

static kt_status find_workers(const kt_job_call *call, kt_tune_options *options) {
  kt_words runners = call->job->runners;
  options->worker_count = runners.count ? runners.count : 1;
  const char *const **workers = KT_NEW(call->arena, const char *const *, options->worker_count);
  options->workers = workers;
  for (int i = 0; i < options->worker_count; i++) {
    KT_TRY(kt_worker_command(call->arena, runners.count ? runners.items[i] : NULL, &workers[i]));
  }
  kt_backend backend;
  return kt_named_device(call->job, &backend, &options->device_index);
}

static kt_status tune(const kt_job_call *call) {
  kt_job *job = call->job;
  if (!job->replay_file && !job->models.count && !job->workloads.count &&
      !job->workload_files.count) {
    return kt_fail(KT_INVALID, "there is nothing to tune; give a model or a workload");
  }
  kt_preset preset;
  KT_TRY(kt_load_preset(call->arena, job->preset, &preset));
  if (job->search) KT_TRY(kt_find_strategy(job->search, &preset.strategy));
  run r = {.job = job};
  r.options = (kt_tune_options){
      .preset = preset,
      .started = call->started,
      .seconds = job->seconds || job->trials ? job->seconds : preset.seconds,
      .trials = job->trials,
      .seed = (uint64_t)job->seed,
      .shard = job->shard.index,
      .shard_count = job->shard.count,
      .interrupted = &job->interrupted,
      .report = report,
      .context = &r,
  };
  if (job->replay_file) return kt_tune_by_replay(call, &r.options);
  kt_programs programs;
  kt_setting setting;
  KT_TRY(find_workers(call, &r.options));
  if (kt_job_has_specification(job)) return kt_tune_specification(call, &r.options);
  KT_TRY(kt_begin_setting(call->arena, job, true, &setting));
  KT_TRY(kt_load_programs(call->arena, job, &setting, &programs));
  KT_TRY(kt_open_setting_logs(call->arena, job, KT_LOG_WRITE, &setting));
  report(&r, &(kt_progress){.seconds = kt_now() - call->started});

  kt_tuning tuning = {0};
  kt_status status =
      kt_tune(call->arena, programs.items, programs.count, &setting, &r.options, &tuning);
  if (status && kt_status_code(status) != KT_INTERRUPTED) return status;
  kt_status result_status = set_result(call, &programs, &setting, &tuning, status != NULL);
  if (result_status) kt_status_free(status);
  return result_status ? result_status : status;
}

kt_status kt_job_tune(kt_job *job) {
  return kt_job_execute(job, tune, (kt_words){0});
}
