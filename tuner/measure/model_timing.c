/* First each instance's finalists and its default are timed launch by launch, in interleaved plans
 * of the whole model. Then three plans are confirmed together: with the fastest of that profile,
 * with the schedules that are best alone, and untuned. The log gets them as model records, of which
 * `compile` takes the fastest. */
#include "tuner/measure/model_timing.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "compiler/plan/plan.h"
#include "compiler/select/model_record.h"

enum { MOST_ALTERNATIVES = 5, MOST_ROUNDS = 101 };

/* A layout assignment that is slower than the best by more than the margin is not timed. An
 * instance keeps its best schedule unless another beats it by more than noise. */
static const double layout_margin = 1.12, worthwhile_ratio = 0.985;

/* A model that takes this many seconds is timed in fewer rounds. */
static const double long_latency = 0.1;

/* The options of one instance, as positions among the builds: its best first, its default last. */
typedef KT_LIST(int) option_list;

typedef struct layout_options {
  const kt_layout_candidate *layout;
  option_list *options; /* of each instance */
  int most_options;
  int *fastest; /* for each instance, its option that the profile favours */
} layout_options;

typedef struct timed_plan {
  const layout_options *group;
  const int *choices; /* for each instance, one of its options */
  kt_artifact artifact;
  kt_sample_series series;
} timed_plan;

typedef struct model_timer {
  kt_tune_context *tuner;
  kt_arena *arena;
  const kt_tune_model *model;
  kt_runner *runner;
  KT_LIST(layout_options) groups; /* the first has the untuned model's layout assignment */
  kt_batch batch;
  int loaded;
  double margin; /* how much slower than the best a layout assignment may be, and be timed */
  double end, latency;
} model_timer;

static bool is_within_margin(const kt_tune_model *model, const kt_layout_candidate *layout,
                             double margin) {
  return kt_layout_is_measured(layout) &&
         kt_layout_seconds(layout, false) <=
             margin * kt_layout_seconds(kt_best_layout_candidate(model), false);
}

static int fewest_rounds(const kt_tune_model *model) {
  return kt_layout_seconds(model->layout_candidates.items, true) < long_latency ? 5 : 3;
}

static bool can_time_model(const kt_tune_context *tuner, const kt_tune_model *model) {
  const kt_layout_candidate *first = model->layout_candidates.items;
  bool has_task = false;
  for (int i = 0; i < first->assignment->instances.count; i++) {
    if (first->tasks[i] && first->tasks[i]->has_no_default) return false;
    has_task |= first->tasks[i] != NULL;
  }
  return has_task && kt_program_is_model(model->program) && !tuner->common_trial.is_emulated &&
         tuner->options->shard_count < 2 && tuner->options->preset.model_timing > 0;
}

/* To build the layout assignments within `margin` and the untuned one, and to time them for
 * `rounds`. An instance without a task has one build, and the others their best and default at
 * least. */
static double cost_of(const kt_tune_context *tuner, const kt_tune_model *model, double margin,
                      int alternatives, int rounds) {
  double seconds = kt_layout_seconds(model->layout_candidates.items, true); /* to fill its memory */
  for (int p = 0; p < model->layout_candidates.count; p++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[p];
    bool is_tried = is_within_margin(model, layout, margin);
    if (p > 0 && !is_tried) continue;
    int options = 2 + (is_tried ? alternatives : 0), builds = 0;
    for (int i = 0; i < layout->assignment->instances.count; i++) {
      builds += layout->tasks[i] ? options : 1;
    }
    int plans = (p == 0) + (!is_tried ? 0 : alternatives ? options + 2 : 1);
    seconds +=
        builds * tuner->build_seconds + plans * (rounds + 1) * kt_layout_seconds(layout, p == 0);
  }
  return seconds;
}

kt_time_needed kt_model_timing_seconds(const kt_tune_context *tuner, const kt_tune_model *model) {
  if (!can_time_model(tuner, model)) return (kt_time_needed){0};
  return (kt_time_needed){
      .least = 0.1 + cost_of(tuner, model, 1, 0, fewest_rounds(model)),
      .ample = 0.1 + cost_of(tuner, model, layout_margin, MOST_ALTERNATIVES, MOST_ROUNDS / 3)};
}

static void add_option(model_timer *t, option_list *options, const kt_space *space,
                       const kt_schedule *schedule) {
  int build = 0;
  for (; build < t->batch.builds.count; build++) {
    if (kt_schedule_equal(&t->batch.builds.items[build].schedule, schedule)) break;
  }
  if (build == t->batch.builds.count)
    KT_PUSH(t->arena, t->batch.builds, (kt_build){.space = space, .schedule = *schedule});
  KT_PUSH(t->arena, *options, build);
}

static void add_layout(model_timer *t, const kt_layout_candidate *layout, int alternatives) {
  int count = layout->assignment->instances.count;
  layout_options made = {.layout = layout,
                         .options = KT_NEW(t->arena, option_list, count),
                         .most_options = 1,
                         .fastest = KT_NEW(t->arena, int, count)};
  for (int i = 0; i < count; i++) {
    const kt_task *task = layout->tasks[i];
    const kt_space *space =
        task ? task->instance->space : layout->assignment->instances.items[i].space;
    kt_schedule default_schedule =
        task ? task->history.default_schedule : kt_default_schedule(space);
    option_list *options = &made.options[i];
    if (task) add_option(t, options, space, &task->history.best);
    for (int k = 1; task && k < task->finalists.count && options->count <= alternatives; k++) {
      if (kt_schedule_equal(&task->finalists.items[k], &default_schedule)) continue;
      add_option(t, options, space, &task->finalists.items[k]);
    }
    if (!task || !task->has_no_default) add_option(t, options, space, &default_schedule);
    made.most_options = (int)kt_greater(made.most_options, options->count);
  }
  KT_PUSH(t->arena, t->groups, made);
}

static const kt_build *build_of(const model_timer *t, const layout_options *group, int index,
                                int option) {
  return &t->batch.builds.items[group->options[index].items[option]];
}

/* Gives the plan's kernels the numbers that their units have in the worker. */
static kt_status send_units(model_timer *t, kt_artifact *plan) {
  int *numbers = KT_NEW(t->arena, int, t->batch.units.count); /* from 1; 0: not yet sent */
  for (int s = 0; s < plan->steps.count; s++) {
    kt_kernel_entry *kernel = &plan->steps.items[s].kernel;
    int *number = &numbers[kernel->unit];
    if (!*number) {
      KT_TRY(kt_runner_unit(t->runner, t->arena, t->batch.units.items[kernel->unit], number));
      ++*number;
    }
    kernel->unit = *number - 1;
  }
  return NULL;
}

static kt_status send_plan(model_timer *t, kt_artifact *plan) {
  const kt_graph *graph = t->model->program->graph;
  kt_text request = kt_begin_request(t->arena, KT_PLAN);
  kt_put_integer(&request, (int64_t)plan->arena_bytes);
  kt_put_integer(&request, (int64_t)plan->weights.size);
  for (int side = 0; side < 2; side++) {
    int count = side ? graph->outputs.count : graph->inputs.count;
    kt_put_integer(&request, count);
    for (int i = 0; i < count; i++) {
      const kt_graph_port *port = side ? &graph->outputs.items[i] : &graph->inputs.items[i];
      const kt_tensor *tensor = &graph->tensors.items[port->tensor];
      if (!side) kt_put_integer(&request, tensor->dtype);
      kt_put_integer(&request, (int64_t)kt_tensor_bytes(tensor->dtype, &tensor->shape));
    }
  }
  KT_TRY(send_units(t, plan));
  kt_put_steps(&request, plan, false);
  return kt_runner_call(t->runner, &request, 300, NULL);
}

typedef KT_LIST(timed_plan *) plan_list;

/* With `choices` NULL, each instance has option number `level`, or its default for -1. */
static kt_status load_plan(model_timer *t, const layout_options *group, const int *choices,
                           int level, plan_list *plans) {
  const kt_layout_assignment *assignment = group->layout->assignment;
  int count = assignment->instances.count, *own = KT_NEW(t->arena, int, count);
  kt_build *builds = KT_NEW(t->arena, kt_build, count);
  for (int i = 0; i < count; i++) {
    own[i] = choices ? choices[i] : (level + group->options[i].count) % group->options[i].count;
    builds[i] = *build_of(t, group, i, own[i]);
  }
  timed_plan *made = KT_NEW(t->arena, timed_plan, 1);
  *made = (timed_plan){.group = group,
                       .choices = own,
                       .artifact = {.backend = t->runner->facts.backend},
                       .series = {.loaded_id = t->loaded++}};
  kt_plan_calls(t->arena, assignment->program, assignment, builds, &made->artifact);
  KT_PUSH(t->arena, *plans, made);
  return send_plan(t, &made->artifact);
}

/* A first round warms up, and says what a round takes. */
static kt_status time_plans(model_timer *t, plan_list plans, double share, bool *is_reliable) {
  kt_sample_series **series = KT_NEW(t->arena, kt_sample_series *, plans.count);
  for (int i = 0; i < plans.count; i++) series[i] = &plans.items[i]->series;
  double timeout = t->runner->facts.backend == KT_OPENCL ? 600 : 1 + plans.count * t->latency;
  KT_TRY(kt_time_interleaved(t->runner, t->arena, series, plans.count, 1, timeout, NULL));
  double each = 0;
  for (int i = 0; i < plans.count; i++) {
    each += series[i]->totals.items[0];
    series[i]->totals.count = series[i]->by_launch.count = 0;
  }
  each = fmin(each, 1.5 * plans.count * t->latency);
  int rounds =
      kt_rounds_within((t->end - kt_now()) * share, each, fewest_rounds(t->model), MOST_ROUNDS);
  return kt_time_interleaved(t->runner, t->arena, series, plans.count, rounds, each, is_reliable);
}

/* For each round, the time of all the calls of one instance. */
static kt_samples samples_of(kt_arena *arena, const timed_plan *plan, int index) {
  kt_samples samples = {0};
  for (int round = 0; round < plan->series.by_launch.count; round++) {
    double seconds = 0;
    for (int s = 0; s < plan->artifact.steps.count; s++) {
      if (plan->artifact.steps.items[s].note == index)
        seconds += plan->series.by_launch.items[round][s];
    }
    KT_PUSH(arena, samples, seconds);
  }
  return samples;
}

static kt_status profile_options(model_timer *t, layout_options *group, double share) {
  plan_list plans = {0};
  for (int level = 0; level < group->most_options; level++) {
    KT_TRY(load_plan(t, group, NULL, level, &plans));
    plans.items[level]->series.launches = plans.items[level]->artifact.steps.count;
  }
  KT_TRY(time_plans(t, plans, share, NULL));
  for (int i = 0; i < group->layout->assignment->instances.count; i++) {
    kt_samples first = samples_of(t->arena, plans.items[0], i);
    double least = worthwhile_ratio;
    for (int option = 1; option < group->options[i].count; option++) {
      double ratio = kt_paired_ratio(t->arena, samples_of(t->arena, plans.items[option], i), first);
      if (ratio < least) least = ratio, group->fastest[i] = option;
    }
  }
  return NULL;
}

static int count_changed(const model_timer *t, const timed_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->group->layout->assignment->instances.count; i++) {
    count += build_of(t, plan->group, i, plan->choices[i]) != build_of(t, plan->group, i, 0);
  }
  return count;
}

static kt_trial trial_of(const model_timer *t, const timed_plan *plan, kt_trial trial) {
  const kt_layout_assignment *assignment = plan->group->layout->assignment;
  kt_schedule *bests = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  kt_schedule *used = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  for (int i = 0; i < assignment->instances.count; i++) {
    bests[i] = build_of(t, plan->group, i, 0)->schedule;
    used[i] = build_of(t, plan->group, i, plan->choices[i])->schedule;
  }
  trial.schedule = kt_model_record_text(t->arena, t->model->program, assignment, bests, used);
  kt_set_samples(t->arena, plan->series.totals, &trial);
  return trial;
}

static kt_status confirm_plans(model_timer *t, kt_timed_model *timed) {
  kt_tune_context *tuner = t->tuner;
  plan_list plans = {0};
  KT_TRY(load_plan(t, t->groups.items, NULL, -1, &plans));
  for (int i = 0; i < t->groups.count; i++) {
    const layout_options *group = &t->groups.items[i];
    if (!is_within_margin(t->model, group->layout, t->margin)) continue;
    KT_TRY(load_plan(t, group, group->fastest, 0, &plans));
    if (count_changed(t, plans.items[plans.count - 1]))
      KT_TRY(load_plan(t, group, NULL, 0, &plans));
  }
  bool is_reliable;
  KT_TRY(time_plans(t, plans, 0.9, &is_reliable));
  if (!is_reliable) {
    kt_tell(&tuner->setting.listener, KT_WARNING,
            "other work on the device made the whole model's times meaningless, so they are not "
            "logged; tune again when it is quiet");
    return NULL;
  }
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
static int choose_layouts(model_timer *t, double seconds) {
  const kt_tune_model *model = t->model;
  int alternatives = MOST_ALTERNATIVES, count = 0;
  while (alternatives && cost_of(t->tuner, model, layout_margin, alternatives,
                                 fewest_rounds(t->model)) > 0.8 * seconds) {
    alternatives--;
  }
  t->margin = cost_of(t->tuner, model, layout_margin, 0, fewest_rounds(t->model)) > seconds
                  ? 1
                  : layout_margin;
  for (int p = 0; p < model->layout_candidates.count; p++) {
    bool is_tried = is_within_margin(model, &model->layout_candidates.items[p], t->margin);
    if (is_tried || p == 0)
      add_layout(t, &model->layout_candidates.items[p], is_tried ? alternatives : 0);
    count += is_tried;
  }
  return count;
}

static bool has_time_for(const model_timer *t, int plans) {
  return t->end - kt_now() >= plans * (fewest_rounds(t->model) + 1) * t->latency;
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
  if (!can_time_model(tuner, model) || !kt_layout_is_measured(layout_candidates)) return NULL;
  model_timer t = {.tuner = tuner,
                   .arena = arena,
                   .model = model,
                   .runner = tuner->runners.items[0],
                   .end = kt_now() + seconds,
                   .latency = kt_layout_seconds(layout_candidates, true)};
  if (!has_time_for(&t, 2)) return warn_of_no_time(tuner);
  int left = choose_layouts(&t, seconds), to_confirm = 1 + left;
  int asked = t.batch.builds.count;
  t.batch.deadline = t.end, t.batch.interrupted = tuner->options->interrupted;
  KT_TRY(kt_build_batch(arena, &tuner->toolchain, &t.batch));
  if (t.batch.builds.count < asked || !has_time_for(&t, to_confirm)) return warn_of_no_time(tuner);
  for (int i = 0; i < asked; i++) {
    const kt_build *build = &t.batch.builds.items[i];
    if (build->failure) return kt_fail(build->failure_code, "%s", build->failure);
  }
  KT_TRY(kt_runner_reset(t.runner, arena, tuner->setting.threads, 0));
  for (int i = 0; i < t.groups.count; i++) {
    layout_options *group = &t.groups.items[i];
    if (!is_within_margin(model, group->layout, t.margin)) continue;
    to_confirm++; /* for the plan that its profile may add */
    if (!has_time_for(&t, group->most_options + to_confirm)) break;
    KT_TRY(profile_options(&t, group, 0.65 / left--));
  }
  return confirm_plans(&t, timed);
}
