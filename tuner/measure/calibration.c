/* Layouts and blocks are chosen by comparing different tasks' times. Measured alone, those come
 * from different moments, between which the machine's speed drifts, and with their activations in
 * the caches. So now and then the candidates are timed launch by launch, in turns. */
#include <math.h>

#include "base/clock.h"
#include "tuner/measure/model_timing.h"
#include "tuner/measure/plans.h"
#include "tuner/tasks/allocation.h"

enum { ROUNDS = 15, CALIBRATIONS = 8 };

/* Of the run's time, for one calibration and for all; and how far behind an assignment may be, to
 * be in one that is not the first. */
static const double most_share = 0.05, share_of_all = 0.1, margin = 1.25;

/* Of a calibration against the earlier ones, so that a machine which stays slow is followed. */
static const double least_weight = 0.15;

static const double least_seconds = 0.4; /* of timing, where ROUNDS take less */

typedef struct instance_time {
  kt_task *task;
  const kt_space *space;
  double measured, expected; /* of all its calls, in all the plans */
  int calls;
} instance_time;

typedef KT_LIST(instance_time) time_list;

static void add_times(const kt_model_timer *t, const kt_timed_plan *plan, time_list *times) {
  const kt_layout_candidate *layout = plan->group->layout;
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &layout->assignment->instances.items[i];
    if (!instance->count) continue; /* its producers write in place, so it never runs */
    int at = 0;
    while (at < times->count && times->items[at].space != instance->space) at++;
    if (at == times->count)
      KT_PUSH(t->arena, *times,
              (instance_time){.task = layout->tasks[i], .space = instance->space});
    times->items[at].measured += kt_median(t->arena, kt_instance_samples(t->arena, plan, i));
    times->items[at].expected += instance->count * kt_instance_seconds(layout, i);
    times->items[at].calls += instance->count;
  }
}

double kt_trust_in(const kt_tune_model *model, double slowness) {
  const double steepness = 12; /* a quarter for a timing that is a tenth slower */
  return model->slowness > 0 ? 1 / (1 + pow(slowness / model->slowness, steepness)) : 0.5;
}

/* The sum stays what it was, so that tasks which took no part still compare with these. Earlier
 * calibrations count too: a virtual machine's cores may share a cache at one moment and not at the
 * next, and what passes between kernels then takes several times as long. */
static void set_times(time_list times, kt_tune_model *model) {
  double measured = 0, expected = 0;
  for (int i = 0; i < times.count; i++)
    measured += times.items[i].measured, expected += times.items[i].expected;
  if (measured <= 0) return;
  double slowness = measured / expected;
  double weight = model->slowness > 0 ? fmax(kt_trust_in(model, slowness), least_weight) : 1;
  model->slowness += weight * (slowness - model->slowness);
  for (const instance_time *time = times.items; time < times.items + times.count; time++) {
    double seconds = time->measured / time->calls * expected / measured;
    double *known =
        time->task ? &time->task->calibrated_seconds : kt_fixed_seconds_of(model, time->space);
    if (time->task) seconds /= time->task->history.best_ratio;
    *known = *known > 0 ? *known + weight * (seconds - *known) : seconds;
  }
}

static kt_status calibrate(kt_model_timer *t, kt_tune_model *model) {
  double best = kt_layout_seconds(kt_best_layout_candidate(model), false), round = 0;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[i];
    double seconds = kt_layout_seconds(layout, false);
    if (model->calibrations > 1 && seconds > margin * best) continue;
    kt_add_options(t, layout, KT_BEST_ALONE);
    round += seconds;
  }
  double least = t->unbuilt * t->tuner->build_seconds + (kt_fewest_rounds(model) + 2) * round;
  if (t->groups.count < 2 || least > t->end - kt_now()) return NULL;
  bool is_built, is_reliable;
  KT_TRY(kt_build_options(t, &is_built));
  if (!is_built) return NULL;
  kt_plan_list plans = {0};
  for (int i = 0; i < t->groups.count; i++) {
    KT_TRY(kt_load_plan(t, &t->groups.items[i], NULL, 0, &plans));
    plans.items[i]->series.launches = plans.items[i]->artifact.steps.count;
  }
  t->end = fmin(t->end, kt_now() + fmax(least_seconds, (ROUNDS + 2) * round));
  KT_TRY(kt_time_plans(t, plans, 1, &is_reliable));
  time_list times = {0};
  for (int i = 0; is_reliable && i < plans.count; i++) add_times(t, plans.items[i], &times);
  set_times(times, model);
  return NULL;
}

static bool is_due(const kt_tune_context *tuner, const kt_tune_model *model, bool is_last) {
  for (int i = 0; i < model->layout_candidates.count; i++) {
    if (!kt_layout_is_measured(&model->layout_candidates.items[i])) return false;
  }
  bool has_new = model->layout_candidates.count > model->calibrated_candidates;
  bool is_stale = kt_budget_spent(tuner) * CALIBRATIONS > model->calibrations + 0.5;
  double allowed = share_of_all * (kt_now() - tuner->options->started) / tuner->models.count;
  return (is_last || ((has_new || is_stale) && model->calibrating < allowed)) &&
         tuner->setting.target->device.backend == KT_CPU && kt_can_time_model(tuner, model) &&
         !kt_is_interrupted(tuner);
}

void kt_calibrate(kt_tune_context *tuner, double seconds, bool is_last) {
  seconds = fmin(seconds, most_share * tuner->options->seconds) / tuner->models.count;
  for (int i = 0; i < tuner->models.count && seconds > 0; i++) {
    kt_tune_model *model = &tuner->models.items[i];
    if (!is_due(tuner, model, is_last)) continue;
    model->calibrations++, model->calibrated_candidates = model->layout_candidates.count;
    double start = kt_now();
    kt_model_timer t = kt_start_timer(tuner, kt_arena_child(tuner->arena), model, seconds);
    kt_status_free(calibrate(&t, model));
    kt_arena_destroy(t.arena);
    model->calibrating += kt_now() - start;
  }
}
