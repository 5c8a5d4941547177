/* From programs to tasks. Models that share an instance share its task. */
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "compiler/select/samples.h"
#include "runtime/cpu/host.h"
#include "tuner/context.h"

enum { BEST_ESTIMATED = 24 };

/* A lone workload is taken to be a layer of a model of this size. */
static const size_t usual_model_bytes = 32 << 20;

static const char *caches_for(const kt_tune_context *tuner, size_t bytes) {
  const kt_device_facts *device = &tuner->setting.target->device;
  if (device->backend != KT_CPU || (int64_t)bytes <= device->caches[1]) return "warm";
  return (int64_t)bytes <= device->caches[2] ? "shared" : "memory";
}

static bool is_in_shard(const kt_tune_context *tuner, const kt_workload *workload) {
  int count = tuner->options->shard_count;
  if (count < 2) return true;
  const int *position = kt_map_get(&tuner->workloads, &workload->key, sizeof workload->key);
  return *position % count == tuner->options->shard;
}

/* A run is either strict or not, so that is no part of it. */
static kt_text task_key(kt_arena *arena, const char *workload, const kt_io_layouts *layouts) {
  kt_text key = {.arena = arena};
  kt_append_bytes(&key, layouts, sizeof *layouts);
  kt_append(&key, "%s", workload);
  return key;
}

void kt_add_task(kt_tune_context *tuner, const char *workload, const kt_io_layouts *layouts,
                 kt_task *task) {
  kt_text key = task_key(tuner->arena, workload, layouts);
  kt_map_put(&tuner->tasks_by_key, key.data, key.size, task);
  KT_PUSH(tuner->arena, tuner->tasks, task);
}

kt_task *kt_find_task(const kt_tune_context *tuner, const char *workload,
                      const kt_io_layouts *layouts) {
  kt_arena *scratch = kt_arena_child(tuner->arena);
  kt_text key = task_key(scratch, workload, layouts);
  kt_task *task = kt_map_get(&tuner->tasks_by_key, key.data, key.size);
  kt_arena_destroy(scratch);
  return task;
}

kt_task *kt_find_block_task(const kt_tune_context *tuner, const kt_layout_candidate *unfused,
                            const kt_fusion *fusion) {
  kt_io_layouts layouts = kt_fusion_layouts(unfused->assignment, fusion);
  return kt_find_task(tuner, fusion->block->text, &layouts);
}

kt_task *kt_make_task(kt_tune_context *tuner, const kt_kernel_instance *instance) {
  kt_arena *arena = tuner->arena;
  kt_task task = {.arena = arena,
                  .instance = instance,
                  .key = kt_record_key_of(arena, instance),
                  .is_emulated = tuner->common_trial.is_emulated,
                  .fingerprints = {.arena = arena},
                  .units = &tuner->units};
  return kt_duplicate(arena, &task, sizeof task);
}

static kt_task *task_for(kt_tune_context *tuner, const kt_kernel_instance *instance) {
  kt_arena *arena = tuner->arena;
  const kt_workload *workload = instance->space->nest->problem.workload;
  if (!kt_space_has_knobs(instance->space)) return NULL;
  if (!kt_map_get(&tuner->workloads, &workload->key, sizeof workload->key)) {
    int position = (int)tuner->workloads.count;
    kt_map_put(&tuner->workloads, &workload->key, sizeof workload->key,
               kt_duplicate(arena, &position, sizeof position));
  }
  if (!is_in_shard(tuner, workload)) return NULL;
  kt_task *task = kt_find_task(tuner, workload->text, &instance->layouts);
  if (!task) {
    task = kt_make_task(tuner, instance);
    kt_add_task(tuner, workload->text, &instance->layouts, task);
  }
  return task;
}

/* Winograd's filters may take several times the model's own, and so fall out of a cache that those
 * would fit. A model with ranges has each layer at several sizes, and goes by its own. */
static size_t packed_weight_bytes(const kt_tune_model *model) {
  const kt_program *program = model->program;
  if (program->samples) return kt_program_weight_bytes(program->samples->model);
  if (!kt_program_is_model(program)) return usual_model_bytes;
  const kt_layout_candidate *layout = model->layout_candidates.items;
  double added = 0;
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    if (!layout->tasks[i]) continue;
    const kt_schedule *schedule = &layout->tasks[i]->history.default_schedule;
    const kt_variant *variant = schedule->variant;
    if (!variant->template->effort) continue;
    added += layout->assignment->instances.items[i].count *
             variant->template->effort(variant->analysis, schedule->values).bytes;
  }
  return kt_program_weight_bytes(program) + (size_t)fmax(added, 0);
}

static void share_weight_bytes(const kt_tune_context *tuner, const kt_tune_model *model) {
  for (int p = 0; p < model->layout_candidates.count; p++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[p];
    for (int i = 0; i < layout->assignment->instances.count; i++) {
      kt_task *task = layout->tasks[i];
      if (!task) continue;
      if (model->weight_bytes > task->model_bytes) task->model_bytes = model->weight_bytes;
      task->caches = caches_for(tuner, task->model_bytes);
    }
  }
}

typedef struct estimate_job {
  const kt_space *space;
  kt_schedule_list best;
} estimate_job;

static kt_status find_best_estimated(kt_arena *arena, int index, void *context) {
  estimate_job *job = (estimate_job *)context + index;
  job->best = kt_best_estimated(arena, job->space, BEST_ESTIMATED);
  return NULL;
}

/* Gives the tasks from `first` on their histories, and adds those to the search. */
static kt_status load_tasks(kt_tune_context *tuner, kt_lookup *lookup, int first) {
  kt_arena *arena = tuner->arena;
  int count = tuner->tasks.count - first;
  if (!count) return NULL;
  kt_task **tasks = tuner->tasks.items + first;
  estimate_job *jobs = KT_NEW(arena, estimate_job, count);
  for (int i = 0; i < count; i++) jobs[i].space = tasks[i]->instance->space;
  KT_TRY(kt_parallel_for(arena, count, kt_usable_cores(), find_best_estimated, jobs));
  for (int i = 0; i < count; i++) {
    kt_task *task = tasks[i];
    KT_TRY(kt_task_load(task, jobs[i].best, tuner->setting.log));
    KT_PUSH(arena, tuner->search.histories, &task->history);
    tuner->is_resumed |= task->is_measured;
    kt_similar_list similar = kt_find_similar(lookup, task->instance);
    for (int j = 0; j < similar.count; j++) {
      KT_PUSH(arena, task->history.similar, similar.items[j].schedule);
    }
    if (tuner->peak.flops <= 0) continue;
    task->least_seconds = kt_roofline_seconds(task->instance->space, &tuner->peak);
    kt_schedule least;
    if (kt_roofline_schedule(task->instance->space, &tuner->peak, &least))
      KT_PUSH(arena, task->history.similar, least);
  }
  return NULL;
}

double *kt_fixed_seconds_of(kt_tune_model *model, const kt_space *space) {
  kt_map *known = &model->fixed_seconds;
  double *seconds = kt_map_get(known, &space, sizeof(kt_space *));
  if (seconds) return seconds;
  kt_schedule schedule = kt_default_schedule(space);
  seconds = KT_NEW(known->arena, double, 1);
  *seconds = kt_estimate(&schedule);
  kt_map_put(known, &space, sizeof(kt_space *), seconds);
  return seconds;
}

kt_status kt_add_layout_candidate(kt_tune_context *tuner, kt_tune_model *model,
                                  const kt_layout_assignment *assignment) {
  kt_arena *arena = tuner->arena;
  kt_layout_candidate layout = {.assignment = assignment,
                                .tasks = KT_NEW(arena, kt_task *, assignment->instances.count),
                                .fixed_seconds =
                                    KT_NEW(arena, const double *, assignment->instances.count)};
  int first = tuner->tasks.count;
  for (int i = 0; i < assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &assignment->instances.items[i];
    layout.tasks[i] = task_for(tuner, instance);
    if (!layout.tasks[i]) layout.fixed_seconds[i] = kt_fixed_seconds_of(model, instance->space);
  }
  KT_PUSH(arena, model->layout_candidates, layout);
  share_weight_bytes(tuner, model);
  return load_tasks(tuner, model->lookup, first);
}

static double estimate_of(const kt_layout_candidate *layout) {
  double seconds = 0;
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    const kt_task *task = layout->tasks[i];
    seconds += layout->assignment->instances.items[i].count *
               (task ? task->history.default_estimate : *layout->fixed_seconds[i]);
  }
  return seconds;
}

kt_status kt_add_model(kt_tune_context *tuner, const kt_program *program) {
  const kt_setting *setting = &tuner->setting;
  kt_tune_model model = {.program = program,
                         .fixed_seconds = {.arena = tuner->arena},
                         .assigner =
                             kt_layout_assigner_create(tuner->arena, program, setting->target,
                                                       setting->threads, setting->is_strict)};
  kt_assignment_list assignments;
  KT_TRY(kt_uniform_assignments(model.assigner, &assignments));
  KT_TRY(kt_lookup_create(tuner->arena, program, setting, &model.lookup));
  for (int i = 0; i < assignments.count; i++) {
    KT_TRY(kt_add_layout_candidate(tuner, &model, assignments.items[i]));
    kt_layout_candidate *layout_candidates = model.layout_candidates.items,
                        latest = layout_candidates[i];
    if (estimate_of(&latest) < estimate_of(&layout_candidates[0])) {
      layout_candidates[i] = layout_candidates[0], layout_candidates[0] = latest;
    }
  }
  model.weight_bytes = packed_weight_bytes(&model);
  share_weight_bytes(tuner, &model);
  KT_TRY(kt_add_estimated_fusions(tuner, &model));
  KT_PUSH(tuner->arena, tuner->models, model);
  return NULL;
}

double kt_task_seconds(const kt_task *task) {
  return task->calibrated_seconds > 0 ? task->calibrated_seconds * task->history.best_ratio
                                      : task->seconds;
}

double kt_instance_seconds(const kt_layout_candidate *layout, int instance) {
  const kt_task *task = layout->tasks[instance];
  return task ? kt_task_seconds(task) : *layout->fixed_seconds[instance];
}

double *kt_seconds_of_instances(kt_arena *arena, const kt_layout_candidate *layout) {
  double *seconds = KT_NEW(arena, double, layout->assignment->instances.count);
  for (int i = 0; i < layout->assignment->instances.count; i++)
    seconds[i] = kt_instance_seconds(layout, i);
  return seconds;
}

double kt_layout_seconds(const kt_layout_candidate *layout, bool with_defaults) {
  double seconds = 0;
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    const kt_task *task = layout->tasks[i];
    double slowdown = task && with_defaults ? task->default_seconds / task->seconds : 1;
    seconds +=
        layout->assignment->instances.items[i].count * kt_instance_seconds(layout, i) * slowdown;
  }
  return seconds;
}

bool kt_layout_is_measured(const kt_layout_candidate *layout) {
  for (int i = 0; i < layout->assignment->instances.count; i++) {
    if (layout->tasks[i] && !layout->tasks[i]->is_measured) return false;
  }
  return true;
}

const kt_layout_candidate *kt_best_layout_candidate(const kt_tune_model *model) {
  const kt_layout_candidate *best = model->layout_candidates.items;
  double least = INFINITY;
  for (int i = 0; i < model->layout_candidates.count; i++) {
    const kt_layout_candidate *layout = &model->layout_candidates.items[i];
    double seconds = kt_layout_seconds(layout, false);
    if (kt_layout_is_measured(layout) && seconds < least) best = layout, least = seconds;
  }
  return best;
}
