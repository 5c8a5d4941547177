/* A run from start to end: rounds until the time, the trials or the gains are used up, and then the
 * rehearsals. */
#include <math.h>

#include "base/clock.h"
#include "tuner/campaign.h"

bool kt_is_interrupted(const kt_campaign *campaign) {
  return campaign->options->interrupted && *campaign->options->interrupted;
}

static kt_progress progress_of(const kt_campaign *campaign, const char *label) {
  kt_progress progress = {kt_now() - campaign->options->started, campaign->trials, campaign->failed,
                          .label = label};
  for (int i = 0; i < campaign->entries.count; i++) {
    const kt_entry *entry = &campaign->entries.items[i];
    progress.default_latency += kt_prospect_seconds(entry->prospects.items, true);
    progress.latency += kt_prospect_seconds(kt_leading_prospect(entry), false);
  }
  return progress;
}

static void report(const kt_campaign *campaign, const char *label) {
  kt_progress progress = progress_of(campaign, label);
  if (campaign->options->report) campaign->options->report(campaign->options->context, &progress);
}

static kt_time_needed rehearsal_seconds(const kt_campaign *campaign, int first_entry) {
  kt_time_needed all = {0};
  for (int i = first_entry; i < campaign->entries.count; i++) {
    kt_time_needed own = kt_rehearsal_seconds(campaign, &campaign->entries.items[i]);
    all.least += own.least, all.ample += own.ample;
  }
  return all;
}

/* The preset's share of the time, or up to half of it if no less will do: the rehearsal is what
 * keeps a tuned model from being slower than the untuned one. */
static double reserved_seconds(const kt_campaign *campaign) {
  const kt_tune_options *options = campaign->options;
  kt_time_needed needed = rehearsal_seconds(campaign, 0);
  double usual = fmin(needed.ample, options->seconds * options->preset.rehearsal);
  double least = 1.2 * needed.least;
  return least <= options->seconds / 2 ? fmax(usual, least) : usual;
}

/* Infinite if there is no ceiling. */
static double seconds_left(const kt_campaign *campaign) {
  const kt_tune_options *options = campaign->options;
  return options->seconds ? options->started + options->seconds - kt_now() : INFINITY;
}

static kt_status search(kt_campaign *campaign) {
  while (!kt_is_interrupted(campaign)) {
    double left = seconds_left(campaign) - reserved_seconds(campaign);
    if (left <= 0) break;
    KT_TRY(kt_consider_mixtures(campaign));
    kt_arena *scratch = kt_arena_child(campaign->arena);
    kt_turn_list turns = kt_allot_turns(campaign, scratch, left);
    if (!turns.count && campaign->has_converged) {
      KT_TRY(kt_consider_mixtures(campaign));
      turns = kt_allot_turns(campaign, scratch, left);
    }
    if (!turns.count) break;
    const char *label = turns.items->task->c->space->nest->problem.workload->label;
    kt_status status = kt_run_round(campaign, scratch, turns, isinf(left) ? 0 : kt_now() + left);
    kt_arena_destroy(scratch);
    KT_TRY(status);
    report(campaign, label);
  }
  return NULL;
}

/* The schedules are safe in the log by now, so a rehearsal that fails costs only itself. */
static kt_status rehearse(kt_campaign *campaign, kt_tuning *tuning) {
  for (int i = 0; i < campaign->entries.count && !kt_is_interrupted(campaign); i++) {
    const kt_entry *entry = &campaign->entries.items[i];
    double wanted = kt_rehearsal_seconds(campaign, entry).ample;
    if (wanted == 0) continue;
    double seconds =
        fmin(2 * wanted, seconds_left(campaign) * wanted / rehearsal_seconds(campaign, i).ample);
    report(campaign, "timing the whole model");
    kt_timed_model timed = {i};
    kt_arena *scratch = kt_arena_child(campaign->arena);
    kt_status status = kt_rehearse(campaign, scratch, entry, seconds, &timed);
    kt_arena_destroy(scratch);
    if (timed.seconds > 0) KT_PUSH(campaign->arena, tuning->models, timed);
    if (!status) continue;
    if (kt_status_code(status) == KT_INTERRUPTED) return status;
    kt_tell(&campaign->setting.listener, KT_WARNING, "could not time the whole model: %s",
            kt_status_message(status));
    kt_status_free(status);
  }
  return NULL;
}

static void list_cases(const kt_campaign *campaign, kt_tuning *tuning) {
  kt_arena *arena = campaign->arena;
  kt_map positions = {arena};
  for (int e = 0; e < campaign->entries.count; e++) {
    const kt_prospect *prospect = kt_leading_prospect(&campaign->entries.items[e]);
    for (int i = 0; i < prospect->arrangement->cases.count; i++) {
      const kt_task *task = prospect->tasks[i];
      if (!task) continue;
      int *position = kt_map_get(&positions, &task, sizeof(kt_task *));
      if (!position) {
        position = kt_duplicate(arena, &tuning->cases.count, sizeof *position);
        kt_map_put(&positions, &task, sizeof(kt_task *), position);
        KT_PUSH(arena, tuning->cases,
                (kt_tuned_case){task->c->space->nest->problem.workload, task->c->layouts,
                                kt_schedule_text(arena, &task->best), 0, task->trials,
                                task->is_measured, task->default_seconds, task->seconds});
      }
      tuning->cases.items[*position].count += prospect->arrangement->cases.items[i].count;
    }
  }
}

/* With a margin, since what is not yet measured is estimated, and turns are not dealt evenly. */
static double needed_seconds(const kt_campaign *campaign, double set_up) {
  double searching = campaign->has_converged ? 0 : kt_seconds_to_search(campaign);
  return searching > 0 ? ceil(set_up + 1.5 * (searching + rehearsal_seconds(campaign, 0).least))
                       : 0;
}

static void warn_of_short_time(const kt_campaign *campaign, double needed) {
  const kt_tune_options *options = campaign->options;
  bool has_searched = false;
  for (int i = 0; i < campaign->tasks.count; i++) {
    has_searched |=
        campaign->tasks.items[i]->trials && campaign->tasks.items[i]->attempts.count > 1;
  }
  if (has_searched || campaign->has_converged ||
      (options->trials && campaign->trials >= options->trials))
    return;
  const char *what = campaign->trials ? "anything but defaults" : "anything";
  if (needed == 0) needed = ceil(2 * options->seconds);
  kt_tell(&campaign->setting.listener, KT_WARNING,
          "the time ran out before %s was measured; a search needs about --time %.0fs", what,
          needed);
}

static kt_status run(kt_campaign *campaign, const kt_program *const *programs, int count,
                     kt_tuning *tuning) {
  KT_TRY(kt_enlist_workers(campaign));
  KT_TRY(kt_toolchain_open(campaign->arena, campaign->setting.target, &campaign->toolchain));
  for (int i = 0; i < count; i++) KT_TRY(kt_add_entry(campaign, programs[i]));
  const kt_preset *preset = &campaign->options->preset;
  if (preset->strategy == &kt_guided_strategy && preset->learning)
    KT_TRY(kt_recall_mentors(campaign));
  double set_up = kt_now() - campaign->options->started;
  KT_TRY(search(campaign));
  tuning->needed_seconds = needed_seconds(campaign, set_up);
  return rehearse(campaign, tuning);
}

kt_status kt_tune(kt_arena *arena, const kt_program *const *programs, int count,
                  const kt_setting *setting, const kt_tune_options *options, kt_tuning *tuning) {
  kt_campaign campaign = {
      arena,
      options,
      *setting,
      .stamp = {.message = "", .compiler_version = kt_version()},
      .tasks_by_subject = {arena},
      .workloads = {arena},
      .units = {arena},
      .search = {&options->preset,
                 &campaign.tasks,
                 kt_cost_model_create(arena, options->preset.analytic_start),
                 {options->seed}},
  };
  *tuning = (kt_tuning){0};
  kt_status status = run(&campaign, programs, count, tuning);
  for (int i = 0; i < campaign.links.count; i++) kt_link_dismiss(campaign.links.items[i]);
  tuning->totals = progress_of(&campaign, NULL);
  tuning->target = campaign.setting.target;
  tuning->is_emulated = campaign.stamp.is_emulated;
  tuning->has_converged = campaign.has_converged;
  list_cases(&campaign, tuning);
  if (status && kt_status_code(status) != KT_INTERRUPTED) return status;
  kt_status_free(status);
  if (kt_is_interrupted(&campaign)) {
    return kt_fail(KT_INTERRUPTED, "interrupted; the trials so far are saved, and another run "
                                   "continues from them");
  }
  warn_of_short_time(&campaign, tuning->needed_seconds);
  return NULL;
}
