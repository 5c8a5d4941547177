/* Model timing: the whole model is timed, since a kernel also depends on its neighbours, on how
 * they split their data among threads and on what they leave in the caches.
 *
 * First each case's finalists and its default are timed kernel by kernel, in casts that take turns.
 * Then the model with the winners of that, the model with the best schedules alone, and the untuned
 * model meet in a confirmation. The log gets it as model records, of which `compile` takes the
 * fastest. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "compiler/plan/assemble.h"
#include "compiler/select/model_record.h"
#include "tuner/context.h"

enum { MOST_UNDERSTUDIES = 5, MOST_ROUNDS = 101 };

/* Behind the leader by more, a layout assignment is not tried. A case's best alone keeps its place
 * unless another beats it by more than noise. */
static const double contending = 1.12, overruling = 0.985;

/* A model that takes this many seconds is timed in fewer rounds. */
static const double long_latency = 0.1;

/* The builds that one case can be played by: its best alone first, and its default last. */
typedef KT_LIST(int) role;

typedef struct company {
  const kt_layout_candidate *layout;
  role *mapping;
  int depth;   /* the most builds of any role */
  int *chosen; /* for each case, a position in its role */
} company;

typedef struct cast {
  const company *company;
  const int *parts; /* for each case, a position in its role */
  kt_artifact plan;
  kt_sample_series rival;
} cast;

typedef struct theatre {
  kt_tune_context *tuner;
  kt_arena *arena;
  const kt_tune_model *model;
  kt_runner *runner;
  KT_LIST(company) companies; /* the first has the untuned model's layout assignment */
  kt_batch batch;
  int loaded;
  double reach; /* how far behind the leader a layout assignment may be, and be tried */
  double end, latency;
} theatre;

static bool contends(const kt_tune_model *model, const kt_layout_candidate *layout, double reach) {
  return kt_layout_is_measured(layout) &&
         kt_layout_seconds(layout, false) <=
             reach * kt_layout_seconds(kt_best_layout_candidate(model), false);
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
  return has_task && kt_program_is_model(model->program) && !tuner->stamp.is_emulated &&
         tuner->options->shard_count < 2 && tuner->options->preset.model_timing > 0;
}

/* To build the layout assignments within `reach` and the untuned one, and to play them for
 * `rounds`. A case without a task has one build, and the others their best and default at least. */
static double cost_of(const kt_tune_context *tuner, const kt_tune_model *model, double reach,
                      int understudies, int rounds) {
  double seconds = kt_layout_seconds(model->layout_candidates.items, true); /* to fill its memory */
  for (int p = 0; p < model->layout_candidates.count; p++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[p];
    bool is_tried = contends(model, layout, reach);
    if (p > 0 && !is_tried) continue;
    int parts = 2 + (is_tried ? understudies : 0), builds = 0;
    for (int i = 0; i < layout->assignment->instances.count; i++) {
      builds += layout->tasks[i] ? parts : 1;
    }
    int casts = (p == 0) + (!is_tried ? 0 : understudies ? parts + 2 : 1);
    seconds +=
        builds * tuner->build_seconds + casts * (rounds + 1) * kt_layout_seconds(layout, p == 0);
  }
  return seconds;
}

kt_time_needed kt_model_timing_seconds(const kt_tune_context *tuner, const kt_tune_model *model) {
  if (!can_time_model(tuner, model)) return (kt_time_needed){0};
  return (kt_time_needed){
      .least = 0.1 + cost_of(tuner, model, 1, 0, fewest_rounds(model)),
      .ample = 0.1 + cost_of(tuner, model, contending, MOST_UNDERSTUDIES, MOST_ROUNDS / 3)};
}

static void add_part(theatre *t, role *r, const kt_space *space, const kt_schedule *schedule) {
  int build = 0;
  for (; build < t->batch.builds.count; build++) {
    if (kt_schedule_equal(&t->batch.builds.items[build].schedule, schedule)) break;
  }
  if (build == t->batch.builds.count)
    KT_PUSH(t->arena, t->batch.builds, (kt_build){.space = space, .schedule = *schedule});
  KT_PUSH(t->arena, *r, build);
}

static void add_company(theatre *t, const kt_layout_candidate *layout, int understudies) {
  int count = layout->assignment->instances.count;
  company made = {.layout = layout,
                  .mapping = KT_NEW(t->arena, role, count),
                  .depth = 1,
                  .chosen = KT_NEW(t->arena, int, count)};
  for (int i = 0; i < count; i++) {
    const kt_task *task = layout->tasks[i];
    const kt_space *space =
        task ? task->instance->space : layout->assignment->instances.items[i].space;
    kt_schedule default_index = task ? task->leaders.items[0] : kt_default_schedule(space);
    role *r = &made.mapping[i];
    if (task) add_part(t, r, space, &task->best);
    for (int k = 1; task && k < task->finalists.count && r->count <= understudies; k++) {
      if (kt_schedule_equal(&task->finalists.items[k], &default_index)) continue;
      add_part(t, r, space, &task->finalists.items[k]);
    }
    if (!task || !task->has_no_default) add_part(t, r, space, &default_index);
    made.depth = (int)kt_greater(made.depth, r->count);
  }
  KT_PUSH(t->arena, t->companies, made);
}

static const kt_build *build_of(const theatre *t, const company *instance, int index, int part) {
  return &t->batch.builds.items[instance->mapping[index].items[part]];
}

/* Gives the plan's kernels the numbers that their units have in the worker. */
static kt_status send_units(theatre *t, kt_artifact *plan) {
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

static kt_status send_plan(theatre *t, kt_artifact *plan) {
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

typedef KT_LIST(cast *) cast_list;

/* With `parts` NULL, each case has its part number `level`, or its default if that is -1. */
static kt_status add_cast(theatre *t, const company *instance, const int *parts, int level,
                          cast_list *casts) {
  const kt_layout_assignment *assignment = instance->layout->assignment;
  int count = assignment->instances.count, *own = KT_NEW(t->arena, int, count);
  kt_build *builds = KT_NEW(t->arena, kt_build, count);
  for (int i = 0; i < count; i++) {
    own[i] = parts ? parts[i] : (level + instance->mapping[i].count) % instance->mapping[i].count;
    builds[i] = *build_of(t, instance, i, own[i]);
  }
  cast *made = KT_NEW(t->arena, cast, 1);
  *made = (cast){.company = instance,
                 .parts = own,
                 .plan = {.backend = t->runner->facts.backend},
                 .rival = {.loaded_id = t->loaded++}};
  kt_plan_calls(t->arena, t->model->program, assignment, builds, &made->plan);
  KT_PUSH(t->arena, *casts, made);
  return send_plan(t, &made->plan);
}

/* A first round warms up, and says what a round takes. */
static kt_status perform(theatre *t, cast_list casts, double share, bool *is_sound) {
  kt_sample_series **rivals = KT_NEW(t->arena, kt_sample_series *, casts.count);
  for (int i = 0; i < casts.count; i++) rivals[i] = &casts.items[i]->rival;
  double patience = t->runner->facts.backend == KT_OPENCL ? 600 : 1 + casts.count * t->latency;
  KT_TRY(kt_time_interleaved(t->runner, t->arena, rivals, casts.count, 1, patience, NULL));
  double each = 0;
  for (int i = 0; i < casts.count; i++) {
    each += rivals[i]->totals.items[0];
    rivals[i]->totals.count = rivals[i]->by_launch.count = 0;
  }
  each = fmin(each, 1.5 * casts.count * t->latency);
  int rounds =
      kt_rounds_within((t->end - kt_now()) * share, each, fewest_rounds(t->model), MOST_ROUNDS);
  return kt_time_interleaved(t->runner, t->arena, rivals, casts.count, rounds, each, is_sound);
}

/* For each round, the time of all the calls of one case. */
static kt_samples samples_of(kt_arena *arena, const cast *instance, int index) {
  kt_samples samples = {0};
  for (int round = 0; round < instance->rival.by_launch.count; round++) {
    double seconds = 0;
    for (int s = 0; s < instance->plan.steps.count; s++) {
      if (instance->plan.steps.items[s].note == index)
        seconds += instance->rival.by_launch.items[round][s];
    }
    KT_PUSH(arena, samples, seconds);
  }
  return samples;
}

static kt_status audition(theatre *t, company *instance, double share) {
  cast_list casts = {0};
  for (int level = 0; level < instance->depth; level++) {
    KT_TRY(add_cast(t, instance, NULL, level, &casts));
    casts.items[level]->rival.launches = casts.items[level]->plan.steps.count;
  }
  KT_TRY(perform(t, casts, share, NULL));
  for (int i = 0; i < instance->layout->assignment->instances.count; i++) {
    kt_samples first = samples_of(t->arena, casts.items[0], i);
    double least = overruling;
    for (int part = 1; part < instance->mapping[i].count; part++) {
      double ratio = kt_paired_ratio(t->arena, samples_of(t->arena, casts.items[part], i), first);
      if (ratio < least) least = ratio, instance->chosen[i] = part;
    }
  }
  return NULL;
}

static int count_overruled(const theatre *t, const cast *instance) {
  int count = 0;
  for (int i = 0; i < instance->company->layout->assignment->instances.count; i++) {
    count += build_of(t, instance->company, i, instance->parts[i]) !=
             build_of(t, instance->company, i, 0);
  }
  return count;
}

static kt_trial trial_of(const theatre *t, const cast *instance, kt_trial trial) {
  const kt_layout_assignment *assignment = instance->company->layout->assignment;
  kt_schedule *bests = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  kt_schedule *used = KT_NEW(t->arena, kt_schedule, assignment->instances.count);
  for (int i = 0; i < assignment->instances.count; i++) {
    bests[i] = build_of(t, instance->company, i, 0)->schedule;
    used[i] = build_of(t, instance->company, i, instance->parts[i])->schedule;
  }
  trial.schedule = kt_model_record_text(t->arena, t->model->program, assignment, bests, used);
  kt_set_samples(t->arena, instance->rival.totals, &trial);
  return trial;
}

static kt_status hold_final(theatre *t, kt_timed_model *timed) {
  kt_tune_context *tuner = t->tuner;
  cast_list casts = {0};
  KT_TRY(add_cast(t, t->companies.items, NULL, -1, &casts));
  for (int i = 0; i < t->companies.count; i++) {
    const company *instance = &t->companies.items[i];
    if (!contends(t->model, instance->layout, t->reach)) continue;
    KT_TRY(add_cast(t, instance, instance->chosen, 0, &casts));
    if (count_overruled(t, casts.items[casts.count - 1]))
      KT_TRY(add_cast(t, instance, NULL, 0, &casts));
  }
  bool is_sound;
  KT_TRY(perform(t, casts, 0.9, &is_sound));
  if (!is_sound) {
    kt_tell(&tuner->setting.listener, KT_WARNING,
            "other work on the device made the whole model's times meaningless, so they are not "
            "logged; tune again when it is quiet");
    return NULL;
  }
  kt_trial stamp = kt_stamp_trial(tuner), *trials = KT_NEW(t->arena, kt_trial, casts.count);
  stamp.key = kt_model_key(t->arena, t->model->program, &tuner->setting, NULL);
  stamp.template_version = KT_MODEL_RECORD_VERSION, stamp.is_confirmed = true,
  stamp.caches = "model";
  for (int i = 0; i < casts.count; i++) {
    trials[i] = trial_of(t, casts.items[i], stamp);
    /* As in a race, so that the log's ratio is the paired one. */
    double ratio =
        kt_paired_ratio(t->arena, casts.items[i]->rival.totals, casts.items[0]->rival.totals);
    trials[i].baseline = llround(kt_trial_seconds(&trials[i]) * 1e9 / ratio);
    trials[i].is_default = strcmp(trials[i].schedule, trials[0].schedule) == 0;
  }
  KT_TRY(kt_log_append(tuner->setting.log, trials, casts.count));
  kt_record_list ranking = kt_rank_trials(t->arena, trials, casts.count);
  int winner = 0;
  while (strcmp(trials[winner].schedule, ranking.items[0].schedule) != 0) winner++;
  timed->default_seconds = (double)trials[winner].baseline / 1e9;
  timed->seconds = kt_trial_seconds(&trials[winner]);
  timed->overruled = count_overruled(t, casts.items[winner]);
  return NULL;
}

/* Takes as many finalists as there is time for, or else the leading layout assignment alone.
 * Returns the number of companies that contend. */
static int engage_companies(theatre *t, double seconds) {
  const kt_tune_model *model = t->model;
  int understudies = MOST_UNDERSTUDIES, count = 0;
  while (understudies && cost_of(t->tuner, model, contending, understudies,
                                 fewest_rounds(t->model)) > 0.8 * seconds) {
    understudies--;
  }
  t->reach =
      cost_of(t->tuner, model, contending, 0, fewest_rounds(t->model)) > seconds ? 1 : contending;
  for (int p = 0; p < model->layout_candidates.count; p++) {
    bool is_tried = contends(model, &model->layout_candidates.items[p], t->reach);
    if (is_tried || p == 0)
      add_company(t, &model->layout_candidates.items[p], is_tried ? understudies : 0);
    count += is_tried;
  }
  return count;
}

static bool has_time_for(const theatre *t, int casts) {
  return t->end - kt_now() >= casts * (fewest_rounds(t->model) + 1) * t->latency;
}

static kt_status give_up(const kt_tune_context *tuner) {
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
  theatre t = {.tuner = tuner,
               .arena = arena,
               .model = model,
               .runner = tuner->runners.items[0],
               .end = kt_now() + seconds,
               .latency = kt_layout_seconds(layout_candidates, true)};
  if (!has_time_for(&t, 2)) return give_up(tuner);
  int companies = engage_companies(&t, seconds), finalists = 1 + companies;
  int asked = t.batch.builds.count;
  t.batch.deadline = t.end, t.batch.interrupted = tuner->options->interrupted;
  KT_TRY(kt_build_batch(arena, &tuner->toolchain, &t.batch));
  if (t.batch.builds.count < asked || !has_time_for(&t, finalists)) return give_up(tuner);
  for (int i = 0; i < asked; i++) {
    const kt_build *build = &t.batch.builds.items[i];
    if (build->failure) return kt_fail(build->failure_code, "%s", build->failure);
  }
  KT_TRY(kt_runner_reset(t.runner, arena, tuner->setting.threads, 0));
  for (int i = 0; i < t.companies.count; i++) {
    company *instance = &t.companies.items[i];
    if (!contends(model, instance->layout, t.reach)) continue;
    finalists++; /* for the cast that its audition may add */
    if (!has_time_for(&t, instance->depth + finalists)) break;
    KT_TRY(audition(&t, instance, 0.65 / companies--));
  }
  return hold_final(&t, timed);
}
