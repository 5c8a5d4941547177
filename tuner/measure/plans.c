/* The worker lays each plan out from its steps, with weights of its own making. */
#include "tuner/measure/plans.h"

#include <math.h>

#include "base/clock.h"
#include "compiler/plan/plan.h"

/* A model that takes this many seconds is timed in fewer rounds. */
static const double long_latency = 0.1;

int kt_fewest_rounds(const kt_tune_model *model) {
  return kt_layout_seconds(model->layout_candidates.items, true) < long_latency ? 5 : 3;
}

bool kt_can_time_model(const kt_tune_context *tuner, const kt_tune_model *model) {
  const kt_layout_candidate *first = model->layout_candidates.items;
  bool has_task = false;
  for (int i = 0; i < first->assignment->instances.count; i++) {
    if (first->tasks[i] && first->tasks[i]->has_no_default) return false;
    has_task |= first->tasks[i] != NULL;
  }
  return has_task && kt_program_is_model(model->program) && !tuner->common_trial.is_emulated &&
         tuner->options->shard_count < 2 && tuner->options->preset.model_timing > 0;
}

kt_model_timer kt_start_timer(kt_tune_context *tuner, kt_arena *arena, const kt_tune_model *model,
                              double seconds) {
  return (kt_model_timer){.tuner = tuner,
                          .arena = arena,
                          .model = model,
                          .runner = tuner->runners.items[0],
                          .end = kt_now() + seconds,
                          .latency = kt_layout_seconds(model->layout_candidates.items, true)};
}

/* An OpenCL driver builds a unit each time that it is loaded. */
bool kt_is_at_hand(const kt_tune_context *tuner, const kt_task *task, const kt_schedule *schedule) {
  return task && kt_task_code(task, schedule) && tuner->setting.target->device.backend != KT_OPENCL;
}

static void take_code(kt_model_timer *t, const kt_runnable *code, kt_build *build) {
  for (int i = 0; i < code->arguments.count; i++)
    KT_PUSH(t->arena, build->arguments, code->arguments.items[i]);
  for (int i = 0; i < code->kernels.count; i++) {
    KT_PUSH(t->arena, build->kernels, code->kernels.items[i]);
    build->kernels.items[i].unit = t->batch.units.count;
  }
  KT_PUSH(t->arena, t->batch.units, code->unit);
}

static void add_option(kt_model_timer *t, kt_option_list *options, const kt_task *task,
                       const kt_space *space, const kt_schedule *schedule) {
  int build = 0;
  for (; build < t->batch.builds.count; build++) {
    if (kt_schedule_equal(&t->batch.builds.items[build].schedule, schedule)) break;
  }
  if (build == t->batch.builds.count) {
    KT_PUSH(t->arena, t->batch.builds, (kt_build){.space = space, .schedule = *schedule});
    if (kt_is_at_hand(t->tuner, task, schedule)) {
      take_code(t, kt_task_code(task, schedule), &t->batch.builds.items[build]);
    } else {
      t->unbuilt++;
    }
  }
  KT_PUSH(t->arena, *options, build);
}

void kt_add_options(kt_model_timer *t, const kt_layout_candidate *layout, int alternatives) {
  int count = layout->assignment->instances.count;
  kt_layout_options made = {.layout = layout,
                            .options = KT_NEW(t->arena, kt_option_list, count),
                            .most_options = 1,
                            .fastest = KT_NEW(t->arena, int, count)};
  for (int i = 0; i < count; i++) {
    const kt_task *task = layout->tasks[i];
    const kt_space *space =
        task ? task->instance->space : layout->assignment->instances.items[i].space;
    kt_schedule default_schedule =
        task ? task->history.default_schedule : kt_default_schedule(space);
    kt_option_list *options = &made.options[i];
    if (task) add_option(t, options, task, space, &task->history.best);
    for (int k = 1; task && k < task->finalists.count && options->count <= alternatives; k++) {
      if (kt_schedule_equal(&task->finalists.items[k], &default_schedule)) continue;
      add_option(t, options, task, space, &task->finalists.items[k]);
    }
    if (!task || (!task->has_no_default && alternatives != KT_BEST_ALONE))
      add_option(t, options, task, space, &default_schedule);
    made.most_options = (int)kt_greater(made.most_options, options->count);
  }
  KT_PUSH(t->arena, t->groups, made);
}

kt_status kt_build_options(kt_model_timer *t, bool *is_built) {
  kt_build *all = t->batch.builds.items;
  kt_batch rest = {.deadline = t->end, .interrupted = t->tuner->options->interrupted};
  for (int i = 0; i < t->batch.builds.count; i++) {
    if (!all[i].kernels.count) KT_PUSH(t->arena, rest.builds, all[i]);
  }
  KT_TRY(kt_build_batch(t->arena, &t->tuner->toolchain, &rest));
  *is_built = rest.builds.count == t->unbuilt;
  if (!*is_built) return NULL;
  for (int i = 0, next = 0; i < t->batch.builds.count; i++) {
    if (all[i].kernels.count) continue;
    const kt_build *build = &rest.builds.items[next++];
    if (build->failure) return kt_fail(build->failure_code, "%s", build->failure);
    kt_runnable code = kt_runnable_of(&rest, build);
    take_code(t, &code, &all[i]);
  }
  return kt_runner_reset(t->runner, t->arena, t->tuner->setting.threads, 0);
}

const kt_build *kt_build_of_option(const kt_model_timer *t, const kt_layout_options *group,
                                   int index, int option) {
  return &t->batch.builds.items[group->options[index].items[option]];
}

/* Gives the plan's kernels the numbers that their units have in the worker. */
static kt_status send_units(kt_model_timer *t, kt_artifact *plan) {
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

static kt_status send_plan(kt_model_timer *t, kt_artifact *plan) {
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

kt_status kt_load_plan(kt_model_timer *t, const kt_layout_options *group, const int *choices,
                       int level, kt_plan_list *plans) {
  const kt_layout_assignment *assignment = group->layout->assignment;
  int count = assignment->instances.count, *own = KT_NEW(t->arena, int, count);
  kt_build *builds = KT_NEW(t->arena, kt_build, count);
  for (int i = 0; i < count; i++) {
    own[i] = choices ? choices[i] : (level + group->options[i].count) % group->options[i].count;
    builds[i] = *kt_build_of_option(t, group, i, own[i]);
  }
  kt_timed_plan *made = KT_NEW(t->arena, kt_timed_plan, 1);
  *made = (kt_timed_plan){
      .group = group,
      .choices = own,
      .artifact = {.backend = t->runner->facts.backend, .threads = t->tuner->setting.threads},
      .series = {.loaded_id = t->loaded++}};
  kt_plan_calls(t->arena, assignment->program, assignment, builds, &made->artifact);
  KT_PUSH(t->arena, *plans, made);
  return send_plan(t, &made->artifact);
}

/* A first round warms up, and says what a round takes. */
kt_status kt_time_plans(kt_model_timer *t, kt_plan_list plans, double share, bool *is_reliable) {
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
  if (t->runner->facts.backend == KT_CPU && each < plans.count * KT_SHORT_PLAN_SECONDS) each *= 2;
  int rounds = kt_rounds_within((t->end - kt_now()) * share, each, kt_fewest_rounds(t->model),
                                KT_MOST_PLAN_ROUNDS);
  return kt_time_interleaved(t->runner, t->arena, series, plans.count, rounds, each, is_reliable);
}

kt_samples kt_instance_samples(kt_arena *arena, const kt_timed_plan *plan, int index) {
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
