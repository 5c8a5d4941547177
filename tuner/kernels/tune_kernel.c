/* A trial builds and checks one configuration, and screens it in turns with the best so far. One
 * that may be better is confirmed: checked again, and timed for longer beside the default too. */
#include "tuner/kernels/tune_kernel.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "tuner/context.h"
#include "tuner/kernels/measure.h"
#include "tuner/kernels/records.h"

enum { DEFAULT_SLOT, MOST_LISTED = 1 << 20 };

typedef struct effort {
  double seconds;
  int fewest_rounds, most_rounds;
} effort;

static const effort screening = {0.04, 2, 15}, confirming = {0.3, 3, 51};
static const double worth_confirming = 1.02, hopeless = 3;

typedef struct kernel_run {
  kt_tune_context tuner;
  kt_kernel_measurer measurer;
  const kt_own_kernel *kernel;
  const kt_parameter_space *space;
  kt_record_key key;
  kt_history history;   /* in seconds, as if the machine always ran as it did for the default */
  kt_trial_list trials; /* all of the key's */
  bool has_best, has_default;
  double default_seconds, best_seconds;
  int best_slot;
  int64_t listed; /* combinations that have been looked through for an untried one */
  const kt_trial *first_failure;
  int saved; /* of the trials. Failures wait for a success, since the fault may be no
                configuration's */
} kernel_run;

static const char *text_of(const kernel_run *r, kt_arena *arena, const kt_schedule *schedule) {
  int choices[KT_MOST_PARAMETERS];
  kt_choices_of_schedule(r->space, schedule, choices);
  return kt_configuration_text(arena, r->space->parameters, choices);
}

/* As a lookup will. */
static void rank(kernel_run *r) {
  kt_arena *scratch = kt_arena_child(r->tuner.arena);
  kt_record_list records = kt_rank_trials(scratch, r->trials.items, r->trials.count);
  r->has_best = false;
  for (int i = 0; i < records.count && !r->has_best; i++) {
    kt_schedule schedule;
    r->has_best = kt_schedule_of_record(r->space, records.items[i].schedule, NULL, &schedule);
    if (!r->has_best) continue;
    r->history.best = schedule, r->best_seconds = records.items[i].seconds;
    r->default_seconds = r->best_seconds / records.items[i].ratio;
  }
  kt_arena_destroy(scratch);
}

/* An emulator's times rank among themselves here, though never in the log. */
static void remember(kernel_run *r, kt_trial trial, const kt_schedule *schedule) {
  trial.is_emulated = false;
  KT_PUSH(r->tuner.arena, r->trials, trial);
  double ratio = trial.outcome ? INFINITY
                               : kt_trial_seconds(&trial) * 1e9 /
                                     (trial.baseline ? (double)trial.baseline : 1e9);
  kt_observe(&r->history, schedule, ratio);
}

static kt_status resume(kernel_run *r) {
  kt_trial_list trials;
  KT_TRY(kt_log_trials(r->tuner.setting.log, r->tuner.arena, &r->key, &trials));
  for (int i = 0; i < trials.count; i++) {
    kt_schedule schedule;
    if (trials.items[i].is_emulated == r->tuner.common_trial.is_emulated &&
        kt_schedule_of_record(r->space, trials.items[i].schedule, NULL, &schedule))
      remember(r, trials.items[i], &schedule);
  }
  r->saved = r->trials.count;
  rank(r);
  return NULL;
}

static double median_of(kt_arena *arena, const double *values, int count) {
  return kt_sort_for_median(kt_duplicate(arena, values, (size_t)count * sizeof *values), count);
}

static kt_trial trial_of(kernel_run *r, kt_trial trial, const kt_schedule *schedule,
                         const double *seconds, int rounds) {
  int64_t *samples = KT_NEW(r->tuner.arena, int64_t, rounds);
  for (int i = 0; i < rounds; i++) samples[i] = llround(seconds[i] * 1e9);
  trial.key = r->key, trial.schedule = text_of(r, r->tuner.arena, schedule);
  trial.samples = samples, trial.sample_count = rounds, trial.caches = "warm",
  trial.template_version = 1;
  trial.is_default = kt_schedule_equal(schedule, &r->history.default_schedule);
  return trial;
}

static kt_status save(kernel_run *r, const kt_trial *trials, const kt_schedule *schedules,
                      int count) {
  for (int i = 0; i < count; i++) remember(r, trials[i], &schedules[i]);
  if (!r->has_best || trials->is_confirmed || kt_schedule_equal(schedules, &r->history.best))
    rank(r);
  if (!r->has_best && !r->saved) return NULL;
  int waiting = r->trials.count - r->saved;
  kt_trial *logged =
      kt_duplicate(r->tuner.arena, &r->trials.items[r->saved], (size_t)waiting * sizeof *logged);
  for (int i = 0; i < waiting; i++) logged[i].is_emulated = r->tuner.common_trial.is_emulated;
  r->saved = r->trials.count;
  return kt_log_append(r->tuner.setting.log, logged, waiting);
}

static kt_status save_failure(kernel_run *r, const kt_schedule *schedule,
                              kt_kernel_verdict verdict) {
  kt_trial trial = trial_of(r, kt_new_trial(&r->tuner), schedule, NULL, 0);
  trial.outcome = verdict.outcome, trial.message = kt_format(r->tuner.arena, "%s", verdict.message);
  kt_tell(&r->tuner.setting.listener, KT_DETAIL, "%s: %s: %s", trial.schedule,
          kt_outcome_name(trial.outcome), trial.message);
  if (!r->first_failure) r->first_failure = kt_duplicate(r->tuner.arena, &trial, sizeof trial);
  return save(r, &trial, schedule, 1);
}

static bool needs_default(const kt_own_kernel *kernel) {
  for (int i = 0; i < kernel->arguments.count; i++) {
    if (kernel->arguments.items[i].validation && !kernel->arguments.items[i].has_reference)
      return true;
  }
  return false;
}

static kt_status lose_default(kernel_run *r, kt_arena *arena, kt_kernel_verdict verdict) {
  const kt_schedule *usual = &r->history.default_schedule;
  const char *fault =
      kt_format(arena, "the default configuration, %s, failed (%s): %s", text_of(r, arena, usual),
                kt_outcome_name(verdict.outcome), verdict.message);
  if (needs_default(r->kernel)) {
    return kt_fail(
        KT_INVALID,
        "%s; the others are checked against it, so correct the kernel or the defaults, or give "
        "\"ReferenceArguments\"",
        fault);
  }
  kt_tell(&r->tuner.setting.listener, KT_WARNING, "%s", fault);
  r->has_default = false, r->tuner.trials++, r->tuner.failed++;
  return save_failure(r, usual, verdict);
}

/* Leaves a worker that holds the default and the best so far. One that now fails is dropped. */
static kt_status load_references(kernel_run *r, kt_arena *arena) {
  for (kt_kernel_verdict verdict = {KT_TRIAL_WRONG}; verdict.outcome;) {
    verdict.outcome = KT_TRIAL_OK;
    KT_TRY(kt_ready_measurer(&r->measurer, arena));
    if (r->has_default)
      KT_TRY(kt_load_configuration(&r->measurer, arena, DEFAULT_SLOT, &r->history.default_schedule,
                                   &verdict));
    if (verdict.outcome) KT_TRY(lose_default(r, arena, verdict));
    if (verdict.outcome || !r->has_best) continue;
    kt_schedule best = r->history.best;
    for (r->best_slot = 0; r->best_slot < KT_KERNEL_SLOTS - 1; r->best_slot++) {
      if (kt_schedule_equal(&r->measurer.slots[r->best_slot], &best)) break;
    }
    KT_TRY(kt_load_configuration(&r->measurer, arena, r->best_slot, &best, &verdict));
    if (verdict.outcome) KT_TRY(save_failure(r, &best, verdict));
    if (verdict.outcome && kt_schedule_equal(&best, &r->history.best)) r->has_best = false;
  }
  return NULL;
}

static int rounds_for(const kernel_run *r, effort e, double seconds_of_a_round) {
  const kt_tune_options *options = r->tuner.options;
  double left = options->seconds ? options->started + options->seconds - kt_now() : INFINITY;
  double rounds = fmin(fmax(e.seconds / seconds_of_a_round, e.fewest_rounds), e.most_rounds);
  return (int)fmax(fmin(rounds, left / seconds_of_a_round), 1);
}

static kt_status confirm(kernel_run *r, kt_arena *arena, int slot, double own_seconds,
                         kt_kernel_verdict *verdict) {
  int slots[KT_KERNEL_SLOTS], count = 0;
  kt_schedule schedules[KT_KERNEL_SLOTS];
  double round = 0, *seconds[KT_KERNEL_SLOTS];
  for (int i = 0; i < KT_KERNEL_SLOTS; i++) {
    if (i != slot && !(i == DEFAULT_SLOT && r->has_default) && !(i == r->best_slot && r->has_best))
      continue;
    round += i == DEFAULT_SLOT ? r->default_seconds : own_seconds;
    schedules[count] = r->measurer.slots[i], slots[count++] = i;
  }
  int rounds = rounds_for(r, confirming, round);
  KT_TRY(kt_sample_configurations(&r->measurer, arena, slots, count, rounds, seconds, verdict));
  if (!verdict->outcome) KT_TRY(kt_check_configuration(&r->measurer, arena, slot, verdict));
  if (verdict->outcome) return NULL;
  kt_trial common = kt_new_trial(&r->tuner), trials[KT_KERNEL_SLOTS];
  common.is_confirmed = true;
  /* Without a default, the first that was sound sets the scale. */
  double scale = r->has_default ? 1 : r->default_seconds / r->best_seconds;
  int reference = !r->has_default && count > 1 && slots[1] == r->best_slot;
  common.baseline = llround(median_of(arena, seconds[reference], rounds) * scale * 1e9);
  for (int i = 0; i < count; i++)
    trials[i] = trial_of(r, common, &schedules[i], seconds[i], rounds);
  return save(r, trials, schedules, count);
}

/* The baseline is set so that the log's ratio is the paired one. */
static kt_status screen(kernel_run *r, kt_arena *arena, int slot, kt_kernel_verdict *verdict) {
  kt_schedule schedule = r->measurer.slots[slot];
  bool is_paired = r->has_best && slot != r->best_slot;
  int rounds = rounds_for(r, screening, fmax(verdict->seconds + r->best_seconds, 1e-9));
  if (is_paired && verdict->seconds > fmax(hopeless * r->best_seconds, screening.seconds))
    rounds = 1;
  double *seconds[2];
  KT_TRY(kt_sample_configurations(&r->measurer, arena, (int[]){slot, r->best_slot}, 1 + is_paired,
                                  rounds, seconds, verdict));
  if (verdict->outcome) return NULL;
  double own = median_of(arena, seconds[0], rounds),
         best = is_paired ? median_of(arena, seconds[1], rounds) : own;
  kt_trial trial = trial_of(r, kt_new_trial(&r->tuner), &schedule, seconds[0], rounds);
  trial.baseline = llround(best * (is_paired ? r->default_seconds / r->best_seconds : 1) * 1e9);
  KT_TRY(save(r, &trial, &schedule, 1));
  if (!is_paired) r->best_slot = slot;
  return own < best * worth_confirming ? confirm(r, arena, slot, own, verdict) : NULL;
}

static kt_status run_trial(kernel_run *r, kt_arena *arena, const kt_schedule *schedule) {
  KT_TRY(load_references(r, arena));
  bool is_default = kt_schedule_equal(schedule, &r->history.default_schedule);
  if (is_default && !r->has_default) return NULL;
  int slot = is_default                         ? DEFAULT_SLOT
             : r->has_best && r->best_slot == 1 ? 2
                                                : 1,
      logged = r->trials.count;
  kt_kernel_verdict verdict;
  kt_status status = kt_load_configuration(&r->measurer, arena, slot, schedule, &verdict);
  if (!status && is_default) status = kt_check_configuration(&r->measurer, arena, slot, &verdict);
  if (!status && !verdict.outcome) status = screen(r, arena, slot, &verdict);
  if (!status && verdict.outcome && is_default) return lose_default(r, arena, verdict);
  if (!status && verdict.outcome) status = save_failure(r, schedule, verdict), r->tuner.failed++;
  r->tuner.trials += r->trials.count > logged;
  return status;
}

/* Sampling may miss the last few of a small space. */
static kt_schedule list_untried(kernel_run *r) {
  kt_parameter_list parameters = r->space->parameters;
  for (; r->space->combinations <= MOST_LISTED && (double)r->listed < r->space->combinations;
       r->listed++) {
    int choices[KT_MOST_PARAMETERS];
    int64_t rest = r->listed;
    for (int i = 0; i < parameters.count; rest /= parameters.items[i++].values.count)
      choices[i] = (int)(rest % parameters.items[i].values.count);
    kt_schedule schedule = kt_schedule_of_choices(r->space, choices);
    if (kt_legalize_schedule(&schedule) && !kt_has_tried(&r->history, &schedule)) return schedule;
  }
  return (kt_schedule){0};
}

static kt_progress progress_of(const kernel_run *r, const char *label) {
  return (kt_progress){.seconds = kt_now() - r->tuner.options->started,
                       .trials = r->tuner.trials,
                       .failed = r->tuner.failed,
                       .default_latency = r->has_best && r->has_default ? r->default_seconds : 0,
                       .latency = r->has_best ? r->best_seconds : 0,
                       .label = label};
}

static bool has_budget(const kernel_run *r) {
  const kt_tune_options *options = r->tuner.options;
  return !kt_is_interrupted(&r->tuner) && (!options->trials || r->tuner.trials < options->trials) &&
         (!options->seconds || kt_now() < options->started + options->seconds);
}

static kt_status search(kernel_run *r, kt_kernel_tuning *tuning) {
  const kt_tune_options *options = r->tuner.options;
  const char *label = kt_kernel_label(r->tuner.arena, &r->kernel->identity);
  /* The references may have changed since the best was logged. */
  if (r->has_best) KT_TRY(load_references(r, r->tuner.arena));
  while (has_budget(r)) {
    kt_schedule next = r->history.default_schedule;
    double start = kt_now();
    if (kt_has_tried(&r->history, &next))
      KT_TRY(kt_next_schedule(&r->tuner.search, &r->history, &next));
    if (!next.variant) next = list_untried(r);
    tuning->search_seconds += kt_now() - start;
    if ((tuning->is_exhausted = !next.variant)) break;
    kt_arena *scratch = kt_arena_child(r->tuner.arena);
    KT_TRY(run_trial(r, scratch, &next));
    kt_arena_destroy(scratch);
    kt_progress progress = progress_of(r, label);
    if (options->report) options->report(options->context, &progress);
  }
  return NULL;
}

static kt_status run(kernel_run *r, kt_kernel_tuning *tuning) {
  kt_tune_context *tuner = &r->tuner;
  const kt_setting *setting = &tuner->setting;
  KT_TRY(kt_kernel_space(tuner->arena, r->kernel, tuner->options->shard,
                         tuner->options->shard_count, &r->space));
  kt_schedule usual = kt_schedule_of_choices(r->space, r->kernel->default_choices);
  r->history =
      kt_history_create(tuner->arena, &r->space->space,
                        (kt_schedule_list){kt_duplicate(tuner->arena, &usual, sizeof usual), 1});
  KT_TRY(kt_start_workers(tuner));
  r->key = kt_kernel_key(tuner->arena, &r->kernel->identity,
                         kt_target_identity(tuner->arena, setting->target), setting->threads);
  r->measurer = (kt_kernel_measurer){r->kernel, r->space, tuner->runners.items[0], setting->target,
                                     setting->threads};
  KT_TRY(resume(r));
  if (tuner->options->preset.transfer)
    KT_TRY(kt_add_priors(setting->log, &r->key, r->space, r->kernel->default_choices,
                         &setting->listener, &r->history));
  return search(r, tuning);
}

kt_status kt_tune_kernel(kt_arena *arena, const kt_own_kernel *kernel, const kt_setting *setting,
                         const kt_tune_options *options, kt_kernel_tuning *tuning) {
  kernel_run r = {
      .tuner = {.arena = arena,
                .options = options,
                .setting = *setting,
                .common_trial = {.message = "", .compiler_version = kt_version()},
                .search = {.preset = &options->preset, .random = {.state = options->seed}}},
      .kernel = kernel,
      .has_default = true};
  *tuning = (kt_kernel_tuning){0};
  kt_status status = run(&r, tuning);
  if (r.tuner.runners.count) kt_runner_close(r.tuner.runners.items[0]);
  tuning->totals = progress_of(&r, NULL);
  tuning->target = r.tuner.setting.target, tuning->is_emulated = r.tuner.common_trial.is_emulated;
  if (r.has_best) {
    int *choices = KT_NEW(arena, int, kernel->space.parameters.count);
    kt_choices_of_schedule(r.space, &r.history.best, choices);
    tuning->best_choices = choices;
  }
  if (status && kt_status_code(status) != KT_INTERRUPTED) return status;
  kt_status_free(status);
  if (kt_is_interrupted(&r.tuner)) return kt_interrupted_tuning();
  if (!r.has_best && r.first_failure) {
    return kt_fail(KT_INVALID, "no configuration worked; the first was %s (%s): %s",
                   r.first_failure->schedule, kt_outcome_name(r.first_failure->outcome),
                   r.first_failure->message);
  }
  if (!r.has_best && !tuning->is_exhausted)
    kt_tell(&setting->listener, KT_WARNING,
            "the time ran out before anything was measured; give a longer --time");
  if (r.first_failure && 2 * r.tuner.failed > r.tuner.trials) {
    kt_tell(&setting->listener, KT_WARNING, "most configurations failed; the first was %s (%s): %s",
            r.first_failure->schedule, kt_outcome_name(r.first_failure->outcome),
            r.first_failure->message);
  }
  return NULL;
}
