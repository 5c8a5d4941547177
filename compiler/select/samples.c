/* From a program with ranges to a program of its samples. */
#include "compiler/select/samples.h"

#include <math.h>

#include "compiler/partition/fusions.h"

static kt_layout_assigner *assigner_for(kt_arena *arena, const kt_program *model,
                                        const kt_setting *setting, const kt_sizes *sizes) {
  kt_layout_assigner *assigner = kt_layout_assigner_create(arena, model, setting->target,
                                                           setting->threads, setting->is_strict);
  kt_assign_for_sizes(assigner, sizes);
  return assigner;
}

static const kt_layout *uniform_layouts(kt_arena *arena, const kt_program *model,
                                        kt_layout layout) {
  kt_layout *wanted = KT_NEW(arena, kt_layout, model->graph->tensors.count);
  for (int i = 0; i < model->graph->tensors.count; i++) wanted[i] = layout;
  return wanted;
}

kt_status kt_assign_ranged(kt_arena *arena, const kt_program *model, const kt_setting *setting,
                           int choice, const kt_sizes *sizes,
                           const kt_layout_assignment **assignment) {
  return kt_assign_layouts(assigner_for(arena, model, setting, sizes),
                           uniform_layouts(arena, model, kt_layout_choice(setting->target, choice)),
                           assignment);
}

/* Every block that serves ranges is attention, which is always fused: apart, its scores would take
 * the memory of the greatest length squared. */
static kt_status fuse_attention(kt_arena *arena, const kt_program *program,
                                const kt_setting *setting, const kt_sizes *sizes,
                                const kt_layout_assignment **assignment) {
  kt_layout_assigner *assigner = assigner_for(arena, program, setting, sizes);
  const kt_layout *wanted = uniform_layouts(arena, program, kt_layout_choice(setting->target, 0));
  KT_TRY(kt_assign_layouts(assigner, wanted, assignment));
  const kt_fused_instance *fused;
  KT_TRY(kt_fused_instances(assigner, *assignment, &fused));
  double *gains = KT_NEW(arena, double, program->fusions.count);
  for (int i = 0; i < program->fusions.count; i++) {
    const kt_workload *block = program->fusions.items[i].block;
    if (fused[i].instance.space && block->has_sizes) gains[i] = block->member_count;
  }
  return kt_assign_fused(assigner, wanted, kt_choose_fusions(arena, program, gains), assignment);
}

typedef struct sampler {
  kt_arena *arena;
  const kt_layout_assignment *ranged;
  kt_graph *graph;
  kt_program_builder builder;
  KT_LIST(int) owners;
  KT_LIST(bool) feature_maps;
} sampler;

static bool has_schedules(const sampler *s, const kt_problem *ranged, const kt_workload *sample,
                          const int *ports) {
  kt_layout layouts[KT_MOST_TENSORS];
  for (int i = 0; i < sample->port_count; i++) {
    layouts[i] = kt_legalize_layout(ranged->layouts[ports[i]],
                                    &sample->tensors[kt_port_position(sample, i)].shape);
  }
  kt_problem problem = *ranged;
  problem.workload = sample, problem.layouts = layouts;
  kt_arena *scratch = kt_arena_child(s->arena);
  const kt_space *space;
  kt_status status = kt_space_create(scratch, &problem, &space);
  kt_arena_destroy(scratch);
  kt_status_free(status);
  return !status;
}

/* NULL if there is none to tune. `ports` gets the ranged workload's port for each of its own. */
static const kt_workload *sample_of(const sampler *s, const kt_problem *problem,
                                    const kt_sizes *sizes, int *ports) {
  const kt_workload *ranged = problem->workload, *sample;
  if (kt_workload_output(ranged)->appended_at) return NULL;
  kt_tensor tensors[KT_MOST_TENSORS];
  int stages[KT_MOST_TENSORS], count = 0;
  for (int i = 0; i < ranged->count; i++) {
    tensors[i] = kt_tensor_at(s->graph->pool, &ranged->tensors[i], sizes->of);
    if (i >= ranged->operand_count) stages[count++] = i;
  }
  kt_status status = kt_extract_stages(s->graph->pool, tensors, stages, count, ports, &sample);
  kt_status_free(status);
  if (status || sample->port_count != sample->operand_count + 1) return NULL;
  ports[sample->operand_count] = ranged->operand_count;
  return !sample->member_count || has_schedules(s, problem, sample, ports) ? sample : NULL;
}

/* The tensors keep their joins, so that what a layout does in place counts for it. */
static void add_tensors(sampler *s, const kt_sizes *sizes) {
  const kt_program *model = s->ranged->program;
  int first = s->graph->tensors.count;
  for (int i = 0; i < model->graph->tensors.count; i++) {
    const kt_tensor *own = &model->graph->tensors.items[i];
    kt_graph_add(
        s->graph,
        &(kt_tensor){.role = own->role, .dtype = own->dtype, .shape = kt_shape_at(own, sizes->of)},
        NULL);
    KT_PUSH(s->arena, s->owners, first + model->owners[i]);
    KT_PUSH(s->arena, s->feature_maps, model->is_feature_map[i]);
  }
}

static void sample_calls(sampler *s, const kt_sizes *sizes, int *calls) {
  const kt_program *model = s->ranged->program;
  int first = s->graph->tensors.count, count = s->ranged->instances.count;
  add_tensors(s, sizes);
  struct sampled {
    const kt_workload *workload;
    int ports[KT_MOST_TENSORS];
  } *all = KT_NEW(s->arena, struct sampled, count);
  for (int i = 0; i < count; i++) {
    const kt_problem *problem = &s->ranged->instances.items[i].space->nest->problem;
    all[i].workload = sample_of(s, problem, sizes, all[i].ports);
  }
  for (int i = 0; i < model->calls.count; i++) {
    const kt_call *call = &model->calls.items[i];
    const struct sampled *own = &all[s->ranged->instance_of_call[i]];
    calls[i] = own->workload ? s->builder.program->calls.count : -1;
    if (!own->workload) continue;
    int tensors[KT_MOST_TENSORS];
    for (int j = 0; j < own->workload->port_count; j++)
      tensors[j] = first + call->tensors[own->ports[j]];
    kt_add_call(&s->builder, own->workload, tensors, call->nodes);
  }
}

/* The calls of size i are [ends[i - 1], ends[i]). A byte of weights costs about as much as so many
 * operations. */
static const double *weigh(kt_arena *arena, const kt_program *program, const int *ends, int count) {
  const double flops_per_byte = 8;
  double *costs = KT_NEW(arena, double, count), most = 1;
  double *importances = KT_NEW(arena, double, program->workloads.count);
  for (int i = 0, call = 0; i < count; i++) {
    for (costs[i] = 1; call < ends[i]; call++) {
      kt_effort effort = kt_workload_effort(
          program->workloads.items[program->calls.items[call].workload].workload);
      costs[i] += effort.flops + flops_per_byte * effort.bytes;
    }
    most = fmax(most, costs[i]);
  }
  for (int i = 0, call = 0; i < count; i++) {
    for (; call < ends[i]; call++) {
      int workload = program->calls.items[call].workload;
      importances[workload] += most / costs[i] / program->workloads.items[workload].count;
    }
  }
  return importances;
}

kt_status kt_take_samples(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                          kt_sizes_list sizes, const kt_size_samples **samples) {

  sampler s = {.arena = arena, .graph = kt_graph_create(arena)};
  KT_TRY(fuse_attention(arena, program, setting, &sizes.items[sizes.count - 1], &s.ranged));
  s.graph->nodes = program->graph->nodes,
  s.graph->float_fallbacks = program->graph->float_fallbacks;
  s.builder = kt_begin_program(s.graph);
  kt_program *made = s.builder.program;
  int *ends = KT_NEW(arena, int, sizes.count);
  int64_t each = s.ranged->program->calls.count;
  int *calls = KT_NEW(arena, int, each *sizes.count);
  for (int i = 0; i < sizes.count; ends[i++] = made->calls.count)
    sample_calls(&s, &sizes.items[i], calls + i * each);
  made->owners = s.owners.items, made->is_feature_map = s.feature_maps.items;
  kt_size_samples taken = {.model = s.ranged->program,
                           .sizes = sizes,
                           .program = made,
                           .importances = weigh(arena, made, ends, sizes.count),
                           .calls = calls};
  *samples = made->samples = kt_duplicate(arena, &taken, sizeof taken);
  return NULL;
}

int kt_sample_call(const kt_size_samples *samples, int sizes, int call) {
  return samples->calls[sizes * samples->model->calls.count + call];
}

double kt_sampled_seconds(const kt_size_samples *samples, const kt_selection *selection,
                          int sizes) {
  double seconds = 0;
  for (int i = 0; i < samples->model->calls.count; i++) {
    int call = kt_sample_call(samples, sizes, i);
    if (call >= 0)
      seconds += selection->choices[selection->assignment->instance_of_call[call]].seconds;
  }
  return seconds;
}
