/* A run from start to end: rounds until the time, the trials or the gains are used up, and then the
 * model timings. */
#include <math.h>

#include "base/clock.h"
#include "tuner/measure/model_timing.h"
#include "tuner/round.h"

bool kt_is_interrupted(const kt_tune_context *tuner) {
  return tuner->options->interrupted && *tuner->options->interrupted;
}

kt_status kt_interrupted_tuning(void) {
  return kt_fail(KT_INTERRUPTED,
                 "interrupted; the trials so far are saved, and another run continues from them");
}

static kt_progress progress_of(const kt_tune_context *tuner, const char *label) {
  kt_progress progress = {.seconds = kt_now() - tuner->options->started,
                          .trials = tuner->trials,
                          .failed = tuner->failed,
                          .label = label};
  for (int i = 0; i < tuner->models.count; i++) {
    const kt_tune_model *model = &tuner->models.items[i];
    progress.default_latency += kt_layout_seconds(model->layout_candidates.items, true);
    progress.latency += kt_layout_seconds(kt_best_layout_candidate(model), false);
  }
  return progress;
}

static void report(const kt_tune_context *tuner, const char *label) {
  kt_progress progress = progress_of(tuner, label);
  if (tuner->options->report) tuner->options->report(tuner->options->context, &progress);
}

static kt_time_needed model_timing_seconds(const kt_tune_context *tuner, int first_model) {
  kt_time_needed all = {0};
  for (int i = first_model; i < tuner->models.count; i++) {
    kt_time_needed own = kt_model_timing_seconds(tuner, &tuner->models.items[i]);
    all.least += own.least, all.ample += own.ample;
  }
  return all;
}

/* The preset's share of the time, or up to half of it if no less will do: the model timing is what
 * keeps a tuned model from being slower than the untuned one. */
static double reserved_seconds(const kt_tune_context *tuner) {
  const kt_tune_options *options = tuner->options;
  kt_time_needed needed = model_timing_seconds(tuner, 0);
  double usual = fmin(needed.ample, options->seconds * options->preset.model_timing);
  double least = 1.2 * needed.least;
  return least <= options->seconds / 2 ? fmax(usual, least) : usual;
}

/* Infinite if there is no ceiling. */
static double seconds_left(const kt_tune_context *tuner) {
  const kt_tune_options *options = tuner->options;
  return options->seconds ? options->started + options->seconds - kt_now() : INFINITY;
}

/* When every task has converged, mixing layouts may yet give new ones. */
static kt_status allocate(kt_round *round, double seconds) {
  kt_tune_context *tuner = round->tuner;
  KT_TRY(kt_consider_mixed_layouts(tuner));
  kt_offer_member_tiles(tuner);
  round->allocations = kt_allocate_round(tuner, round->arena, seconds);
  if (!round->allocations.count && tuner->has_converged) {
    kt_offer_member_tiles(tuner);
    KT_TRY(kt_consider_mixed_layouts(tuner));
    round->allocations = kt_allocate_round(tuner, round->arena, seconds);
  }
  round->deadline = isinf(seconds) ? 0 : kt_now() + seconds;
  return NULL;
}

static kt_status run_round(kt_round *round, double seconds) {
  KT_TRY(allocate(round, seconds));
  if (!round->allocations.count) return NULL;
  KT_TRY(kt_propose_candidates(round));
  KT_TRY(kt_build_candidates(round));
  kt_status status = kt_measure_candidates(round);
  if (!status) status = kt_record_results(round);
  KT_TRY(kt_drop_lost_runners(round, status));
  report(round->tuner, kt_task_workload(round->allocations.items[0].task)->label);
  return NULL;
}

static kt_status search(kt_tune_context *tuner) {
  while (!kt_is_interrupted(tuner)) {
    kt_calibrate(tuner, seconds_left(tuner) - reserved_seconds(tuner), false);
    double seconds = seconds_left(tuner) - reserved_seconds(tuner);
    if (seconds <= 0) break;
    kt_round round = {.tuner = tuner, .arena = kt_arena_child(tuner->arena)};
    kt_status status = run_round(&round, seconds);
    kt_arena_destroy(round.arena);
    if (status || !round.allocations.count) return status;
  }
  return NULL;
}

/* The schedules are safe in the log by now, so a model timing that fails costs only itself. */
static kt_status time_models(kt_tune_context *tuner, kt_tuning *tuning) {
  for (int i = 0; i < tuner->models.count && !kt_is_interrupted(tuner); i++) {
    const kt_tune_model *model = &tuner->models.items[i];
    double wanted = kt_model_timing_seconds(tuner, model).ample;
    if (wanted == 0) continue;
    double seconds =
        fmin(2 * wanted, seconds_left(tuner) * wanted / model_timing_seconds(tuner, i).ample);
    report(tuner, "timing the whole model");
    kt_timed_model timed = {.program = i};
    kt_arena *scratch = kt_arena_child(tuner->arena);
    kt_status status = kt_time_model(tuner, scratch, model, seconds, &timed);
    kt_arena_destroy(scratch);
    if (timed.seconds > 0) KT_PUSH(tuner->arena, tuning->models, timed);
    if (!status) continue;
    if (kt_status_code(status) == KT_INTERRUPTED) return status;
    kt_tell(&tuner->setting.listener, KT_WARNING, "could not time the whole model: %s",
            kt_status_message(status));
    kt_status_free(status);
  }
  return NULL;
}

static void list_instances(const kt_tune_context *tuner, kt_tuning *tuning) {
  kt_arena *arena = tuner->arena;
  kt_map positions = {.arena = arena};
  for (int m = 0; m < tuner->models.count; m++) {
    const kt_layout_candidate *layout = kt_best_layout_candidate(&tuner->models.items[m]);
    for (int i = 0; i < layout->assignment->instances.count; i++) {
      const kt_task *task = layout->tasks[i];
      if (!task) continue;
      int *position = kt_map_get(&positions, &task, sizeof(kt_task *));
      if (!position) {
        position = kt_duplicate(arena, &tuning->instances.count, sizeof *position);
        kt_map_put(&positions, &task, sizeof(kt_task *), position);
        KT_PUSH(arena, tuning->instances,
                (kt_tuned_instance){.workload = kt_task_workload(task),
                                    .layouts = kt_io_layouts_text(arena, &task->instance->layouts),
                                    .schedule = kt_schedule_text(arena, &task->history.best),
                                    .count = 0,
                                    .trials = task->trials,
                                    .is_measured = task->is_measured,
                                    .default_seconds = task->default_seconds,
                                    .seconds = task->seconds});
      }
      tuning->instances.items[*position].count += layout->assignment->instances.items[i].count;
    }
  }
}

/* With a margin, since what is not yet measured is estimated, and tasks get unequal shares. */
static double needed_seconds(const kt_tune_context *tuner, double set_up) {
  double searching = tuner->has_converged ? 0 : kt_seconds_to_search(tuner);
  return searching > 0 ? ceil(set_up + 1.5 * (searching + model_timing_seconds(tuner, 0).least))
                       : 0;
}

static void warn_of_short_time(const kt_tune_context *tuner, double needed) {
  const kt_tune_options *options = tuner->options;
  bool has_searched = false;
  for (int i = 0; i < tuner->tasks.count; i++) {
    const kt_task *task = tuner->tasks.items[i];
    has_searched |= task->trials && kt_is_searched(&task->history);
  }
  if (has_searched || tuner->has_converged || (options->trials && tuner->trials >= options->trials))
    return;
  const char *what = tuner->trials ? "anything but defaults" : "anything";
  if (needed == 0) needed = ceil(2 * options->seconds);
  kt_tell(&tuner->setting.listener, KT_WARNING,
          "the time ran out before %s was measured; a search needs about --time %.0fs", what,
          needed);
}

static kt_status run(kt_tune_context *tuner, const kt_program *const *programs, int count,
                     kt_tuning *tuning) {
  KT_TRY(kt_start_workers(tuner));
  KT_TRY(kt_measure_device_peak(tuner));
  KT_TRY(kt_toolchain_open(tuner->arena, tuner->setting.target, &tuner->toolchain));
  for (int i = 0; i < count; i++) KT_TRY(kt_add_model(tuner, programs[i]));
  const kt_preset *preset = &tuner->options->preset;
  if (preset->strategy == &kt_guided_strategy && preset->learning) KT_TRY(kt_warm_start(tuner));
  double set_up = kt_now() - tuner->options->started;
  KT_TRY(search(tuner));
  kt_calibrate(tuner, seconds_left(tuner) - model_timing_seconds(tuner, 0).least * 2, true);
  KT_TRY(kt_consider_fusions(tuner, false));
  tuning->needed_seconds = needed_seconds(tuner, set_up);
  return time_models(tuner, tuning);
}

kt_status kt_tune(kt_arena *arena, const kt_program *const *programs, int count,
                  const kt_setting *setting, const kt_tune_options *options, kt_tuning *tuning) {
  kt_tune_context tuner = {
      .arena = arena,
      .options = options,
      .setting = *setting,
      .common_trial = {.message = "", .compiler_version = kt_version()},
      .tasks_by_key = {.arena = arena},
      .workloads = {.arena = arena},
      .units = {.arena = arena},
      .search = {.preset = &options->preset,
                 .model = kt_cost_model_create(arena, options->preset.analytic_start),
                 .random = {.state = options->seed}},
  };
  *tuning = (kt_tuning){0};
  kt_status status = run(&tuner, programs, count, tuning);
  for (int i = 0; i < tuner.runners.count; i++) kt_runner_close(tuner.runners.items[i]);
  tuning->totals = progress_of(&tuner, NULL);
  tuning->target = tuner.setting.target;
  tuning->is_emulated = tuner.common_trial.is_emulated;
  tuning->has_converged = tuner.has_converged;
  list_instances(&tuner, tuning);
  if (status && kt_status_code(status) != KT_INTERRUPTED) return status;
  kt_status_free(status);
  if (kt_is_interrupted(&tuner)) return kt_interrupted_tuning();
  warn_of_short_time(&tuner, tuning->needed_seconds);
  return NULL;
}
