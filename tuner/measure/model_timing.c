/* First each instance's finalists and its default are timed launch by launch, in interleaved plans
 * of the whole model. Then three plans are confirmed together: with the fastest of that profile,
 * with the schedules that are best alone, and untuned. The log gets them as model records, of which
 * `compile` takes the fastest. */
#include "tuner/measure/model_timing.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "compiler/select/model_record.h"
#include "tuner/measure/plans.h"

enum { MOST_ALTERNATIVES = 5, MOST_LAYOUTS = 3 };

/* A layout assignment that is slower than the best by more than the margin, or than several others,
 * is not timed. An instance keeps its best schedule unless another beats it by more than noise. */
static const double layout_margin = 1.12, worthwhile_ratio = 0.99;

/* Of a profile against the times alone; and the trust below which a timing chooses no layouts. */
static const double most_profile_weight = 0.7, least_trust = 0.25;

static bool is_within_margin(const kt_tune_model *model, const kt_layout_candidate *layout,
                             double margin) {
  double seconds = kt_layout_seconds(layout, false);
  int faster = 0;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    const kt_layout_candidate *other = &model->layout_candidates.items[i];
    faster += kt_layout_is_measured(other) && kt_layout_seconds(other, false) < seconds;
  }
  return faster < MOST_LAYOUTS && kt_layout_is_measured(layout) &&
         seconds <= margin * kt_layout_seconds(kt_best_layout_candidate(model), false);
}

/* An instance without a task has one schedule, and the others their best and default at least. */
static int missing_builds(const kt_tune_context *tuner, const kt_task *task, int alternatives) {
  if (!task) return 1;
  int builds = !kt_is_at_hand(tuner, task, &task->history.best) +
               !kt_is_at_hand(tuner, task, &task->history.default_schedule);
  for (int i = 1; i < task->finalists.count && i <= alternatives; i++)
    builds += !kt_is_at_hand(tuner, task, &task->finalists.items[i]);
  return builds;
}

/* To build the layout assignments within `margin` and the untuned one, and to time them for
 * `rounds`. */
static double cost_of(const kt_tune_context *tuner, const kt_tune_model *model, double margin,
                      int alternatives, int rounds) {
  double seconds = kt_layout_seconds(model->layout_candidates.items, true); /* to fill its memory */
  for (int p = 0; p < model->layout_candidates.count; p++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[p];
    bool is_tried = is_within_margin(model, layout, margin);
    if (p > 0 && !is_tried) continue;
    int options = 2 + (is_tried ? alternatives : 0), builds = 0;
    for (int i = 0; i < layout->assignment->instances.count; i++) {
      builds += missing_builds(tuner, layout->tasks[i], options - 2);
    }
    int plans = (p == 0) + (!is_tried ? 0 : alternatives ? options + 2 : 1);
    seconds +=
        builds * tuner->build_seconds + plans * (rounds + 1) * kt_layout_seconds(layout, p == 0);
  }
  return seconds;
}

kt_time_needed kt_model_timing_seconds(const kt_tune_context *tuner, const kt_tune_model *model) {
  if (!kt_can_time_model(tuner, model)) return (kt_time_needed){0};
  return (kt_time_needed){
      .least = 0.1 + cost_of(tuner, model, 1, 0, kt_fewest_rounds(model)),
      .ample = 0.1 + cost_of(tuner, model, layout_margin, MOST_ALTERNATIVES, KT_MOST_PLAN_ROUNDS)};
}

static double trust_in_plan(const kt_model_timer *t, const kt_timed_plan *plan) {
  double expected = kt_layout_seconds(plan->group->layout, false);
  return kt_trust_in(t->model, kt_median(t->arena, plan->series.totals) / expected);
}

/* A schedule's time over the best's, as the search has found it. */
static double ratio_alone(const kt_history *history, const kt_schedule *schedule) {
  for (int i = 0; i < history->observations.count; i++) {
    const kt_observation *observation = &history->observations.items[i];
    if (kt_schedule_equal(&observation->schedule, schedule))
      return observation->ratio / history->best_ratio;
  }
  return 1;
}

/* The profile has the caches right, but is of one moment; the times alone are of the whole run. */
static kt_status profile_options(kt_model_timer *t, kt_layout_options *group, double share) {
  kt_plan_list plans = {0};
  for (int level = 0; level < group->most_options; level++) {
    KT_TRY(kt_load_plan(t, group, NULL, level, &plans));
    plans.items[level]->series.launches = plans.items[level]->artifact.steps.count;
  }
  KT_TRY(kt_time_plans(t, plans, share, NULL));
  double weight = fmin(2 * trust_in_plan(t, plans.items[0]), 1) * most_profile_weight;
  for (int i = 0; i < group->layout->assignment->instances.count; i++) {
    kt_samples first = kt_instance_samples(t->arena, plans.items[0], i);
    double least = worthwhile_ratio;
    for (int option = 1; option < group->options[i].count; option++) {
      double ratio =
          kt_paired_ratio(t->arena, kt_instance_samples(t->arena, plans.items[option], i), first);
      double alone = ratio_alone(&group->layout->tasks[i]->history,
                                 &kt_build_of_option(t, group, i, option)->schedule);
      ratio = pow(ratio, weight) * pow(alone, 1 - weight);
      if (ratio < least) least = ratio, group->fastest[i] = option;
    }
  }
  return NULL;
}

static int count_changed(const kt_model_timer *t, const kt_timed_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->group->layout->assignment->instances.count; i++) {
    count += kt_build_of_option(t, plan->group, i, plan->choices[i]) !=
             kt_build_of_option(t, plan->group, i, 0);
  }
  return count;
}

static kt_trial trial_of(const kt_model_timer *t, const kt_timed_plan *plan, kt_trial trial) {
  const kt_layout_assignment *assignment = plan->group->layout->assignment;
  kt_schedule *bests = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  kt_schedule *used = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  for (int i = 0; i < assignment->instances.count; i++) {
    bests[i] = kt_build_of_option(t, plan->group, i, 0)->schedule;
    used[i] = kt_build_of_option(t, plan->group, i, plan->choices[i])->schedule;
  }
  trial.schedule = kt_model_record_text(t->arena, t->model->program, assignment, bests, used);
  kt_set_samples(t->arena, plan->series.totals, &trial);
  return trial;
}

/* Leaves the untuned plan, which is the first, and those of the best layout assignment. */
static void drop_others_if_disturbed(const kt_model_timer *t, kt_plan_list *plans) {
  const kt_layout_candidate *best = kt_best_layout_candidate(t->model);
  kt_plan_list kept = {0};
  for (int i = 0; i < plans->count; i++) {
    if (i == 0 || plans->items[i]->group->layout == best) KT_PUSH(t->arena, kept, plans->items[i]);
  }
  if (kept.count > 1 && trust_in_plan(t, kept.items[1]) < least_trust) *plans = kept;
}

static kt_status confirm_plans(kt_model_timer *t, kt_timed_model *timed) {
  kt_tune_context *tuner = t->tuner;
  kt_plan_list plans = {0};
  KT_TRY(kt_load_plan(t, t->groups.items, NULL, -1, &plans));
  for (int i = 0; i < t->groups.count; i++) {
    const kt_layout_options *group = &t->groups.items[i];
    if (!is_within_margin(t->model, group->layout, t->margin)) continue;
    KT_TRY(kt_load_plan(t, group, group->fastest, 0, &plans));
    if (count_changed(t, plans.items[plans.count - 1]))
      KT_TRY(kt_load_plan(t, group, NULL, 0, &plans));
  }
  bool is_reliable;
  KT_TRY(kt_time_plans(t, plans, 0.9, &is_reliable));
  if (!is_reliable) {
    kt_tell(&tuner->setting.listener, KT_WARNING,
            "other work on the device made the whole model's times meaningless, so they are not "
            "logged; tune again when it is quiet");
    return NULL;
  }
  drop_others_if_disturbed(t, &plans);
  kt_trial common = kt_new_trial(tuner), *trials = KT_NEW(t->arena, kt_trial, plans.count);
  common.key = kt_model_key(t->arena, t->model->program, &tuner->setting, NULL);
  common.template_version = KT_MODEL_RECORD_VERSION, common.is_confirmed = true,
  common.caches = "model";
  for (int i = 0; i < plans.count; i++) {
    trials[i] = trial_of(t, plans.items[i], common);
    /* As in screening, so that the log's ratio is the paired one. */
    double ratio =
        kt_paired_ratio(t->arena, plans.items[i]->series.totals, plans.items[0]->series.totals);
    trials[i].baseline = llround(kt_trial_seconds(&trials[i]) * 1e9 / ratio);
    trials[i].is_default = strcmp(trials[i].schedule, trials[0].schedule) == 0;
  }
  KT_TRY(kt_log_append(tuner->setting.log, trials, plans.count));
  kt_record_list ranking = kt_rank_trials(t->arena, trials, plans.count);
  int fastest = 0;
  while (strcmp(trials[fastest].schedule, ranking.items[0].schedule) != 0) fastest++;
  timed->default_seconds = (double)trials[fastest].baseline / 1e9;
  timed->seconds = kt_trial_seconds(&trials[fastest]);
  timed->overruled = count_changed(t, plans.items[fastest]);
  return NULL;
}

/* Takes as many finalists as there is time for, or else the best layout assignment alone.
 * Returns the number of layout assignments within the margin. */
static int choose_layouts(kt_model_timer *t, double seconds) {
  const kt_tune_model *model = t->model;
  int alternatives = MOST_ALTERNATIVES, count = 0;
  while (alternatives && cost_of(t->tuner, model, layout_margin, alternatives,
                                 kt_fewest_rounds(t->model)) > 0.8 * seconds) {
    alternatives--;
  }
  t->margin = cost_of(t->tuner, model, layout_margin, 0, kt_fewest_rounds(t->model)) > seconds
                  ? 1
                  : layout_margin;
  for (int p = 0; p < model->layout_candidates.count; p++) {
    bool is_tried = is_within_margin(model, &model->layout_candidates.items[p], t->margin);
    if (is_tried || p == 0)
      kt_add_options(t, &model->layout_candidates.items[p], is_tried ? alternatives : 0);
    count += is_tried;
  }
  return count;
}

static bool has_time_for(const kt_model_timer *t, int plans) {
  return t->end - kt_now() >= plans * (kt_fewest_rounds(t->model) + 1) * t->latency;
}

static kt_status warn_of_no_time(const kt_tune_context *tuner) {
  if (kt_is_interrupted(tuner)) return NULL;
  kt_tell(&tuner->setting.listener, KT_WARNING,
          "there was no time to compare the whole model with the untuned one, so `compile` will go "
          "by its kernels' times alone; tune again with a longer --time");
  return NULL;
}

kt_status kt_time_model(kt_tune_context *tuner, kt_arena *arena, const kt_tune_model *model,
                        double seconds, kt_timed_model *timed) {
  const kt_layout_candidate *layout_candidates = model->layout_candidates.items;
  if (!kt_can_time_model(tuner, model) || !kt_layout_is_measured(layout_candidates)) return NULL;
  kt_model_timer t = kt_start_timer(tuner, arena, model, seconds);
  if (!has_time_for(&t, 2)) return warn_of_no_time(tuner);
  int left = choose_layouts(&t, seconds), to_confirm = 1 + left;
  bool is_built;
  KT_TRY(kt_build_options(&t, &is_built));
  if (!is_built || !has_time_for(&t, to_confirm)) return warn_of_no_time(tuner);
  for (int i = 0; i < t.groups.count; i++) {
    kt_layout_options *group = &t.groups.items[i];
    if (!is_within_margin(model, group->layout, t.margin)) continue;
    to_confirm++; /* for the plan that its profile may add */
    if (!has_time_for(&t, group->most_options + to_confirm)) break;
    KT_TRY(profile_options(&t, group, 0.65 / left--));
  }
  return confirm_plans(&t, timed);
}
