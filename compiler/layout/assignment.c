/* From the layouts of tensors to the instances of calls. */
#include "compiler/layout/assignment.h"

#include <string.h>

#include "base/map.h"
#include "base/parallel.h"
#include "compiler/partition/fusions.h"
#include "runtime/cpu/host.h"

struct kt_layout_assigner {
  kt_arena *arena;
  const kt_program *program;
  const kt_target *target;
  int threads;
  bool is_strict;
  const int64_t *sizes;
  kt_map spaces; /* by a workload's key and layouts */
};

kt_layout kt_layout_choice(const kt_target *target, int choice) {
  if (choice == 0) return KT_CHANNELS_LAST;
  return target->device.backend == KT_CPU ? target->lanes : KT_PLAIN;
}

kt_layout kt_layout_of(const kt_program *program, int tensor, kt_layout wanted) {
  if (!program->is_feature_map[tensor]) return KT_PLAIN;
  return kt_legalize_layout(wanted, &program->graph->tensors.items[tensor].shape);
}

kt_layout_assigner *kt_layout_assigner_create(kt_arena *arena, const kt_program *program,
                                              const kt_target *target, int threads,
                                              bool is_strict) {
  kt_layout_assigner made = {.arena = arena,
                             .program = program,
                             .target = target,
                             .threads = threads,
                             .is_strict = is_strict,
                             .spaces = {.arena = arena}};
  return kt_duplicate(arena, &made, sizeof made);
}

void kt_assign_for_sizes(kt_layout_assigner *a, const kt_sizes *sizes) {
  a->sizes = sizes->of;
}

typedef struct instance_key {
  uint64_t workload;
  kt_layout layouts[KT_MOST_TENSORS];
} instance_key;

/* Returns the size of the part of it that is in use. */
static size_t make_key(const kt_workload *workload, const int *tensors, const kt_layout *layouts,
                       instance_key *key) {
  key->workload = workload->key;
  for (int i = 0; i < workload->port_count; i++) key->layouts[i] = layouts[tensors[i]];
  return sizeof key->workload + (size_t)workload->port_count * sizeof *layouts;
}

/* `space` stays NULL for a block that no template serves. */
typedef struct known_space {
  kt_problem problem;
  bool is_made;
  const kt_space *space;
  double seconds; /* of a block's default */
} known_space;

static known_space *find_space(kt_layout_assigner *a, const kt_workload *workload,
                               const instance_key *key, size_t size) {
  known_space *known = kt_map_get(&a->spaces, key, size);
  if (known) return known;
  known = KT_NEW(a->arena, known_space, 1);
  known->problem =
      (kt_problem){.workload = workload,
                   .layouts = ((const instance_key *)kt_duplicate(a->arena, key, size))->layouts,
                   .target = a->target,
                   .threads = a->threads,
                   .is_strict = a->is_strict,
                   .sizes = a->sizes};
  kt_map_put(&a->spaces, key, size, known);
  return known;
}

static kt_status make_space(kt_arena *arena, known_space *known) {
  if (known->is_made) return NULL;
  known->is_made = true;
  kt_status status = kt_space_create(arena, &known->problem, &known->space);
  if (!known->problem.workload->member_count) return status;
  kt_status_free(status);
  if (status) known->space = NULL;
  if (status) return NULL;
  kt_schedule best = kt_default_schedule(known->space);
  known->seconds = kt_estimate(&best);
  return NULL;
}

/* `*position` is -1 if no template serves it. */
static kt_status add_call(kt_layout_assigner *a, kt_layout_assignment *made, kt_map *positions,
                          const kt_call *call, int *position) {
  const kt_workload *workload = made->program->workloads.items[call->workload].workload;
  instance_key key;
  size_t size = make_key(workload, call->tensors, made->layouts, &key);
  const int *earlier = kt_map_get(positions, &key, size);
  *position = earlier ? *earlier : -1;
  if (earlier) return NULL;
  known_space *known = find_space(a, workload, &key, size);
  KT_TRY(make_space(a->arena, known));
  if (!known->space) return NULL;
  *position = made->instances.count;
  kt_map_put(positions, &key, size, position);
  KT_PUSH(a->arena, made->instances,
          (kt_kernel_instance){.workload = call->workload,
                               .layouts = kt_io_layouts_of(workload, key.layouts),
                               .space = known->space});
  return NULL;
}

kt_status kt_assign_fused(kt_layout_assigner *a, const kt_layout *wanted, const bool *is_fused,
                          const kt_layout_assignment **assignment) {
  const kt_program *program = is_fused ? kt_fuse(a->program, is_fused) : a->program;
  *assignment = NULL;
  if (!program) return NULL;
  kt_layout *layouts = KT_NEW(a->arena, kt_layout, program->graph->tensors.count);
  for (int i = 0; i < program->graph->tensors.count; i++) {
    layouts[i] = kt_layout_of(program, i, wanted[i]);
  }
  int *instance_of_call = KT_NEW(a->arena, int, program->calls.count);
  kt_layout_assignment *made = KT_NEW(a->arena, kt_layout_assignment, 1);
  bool *is_in_place = KT_NEW(a->arena, bool, program->calls.count);
  *made = (kt_layout_assignment){
      .is_fused = is_fused,
      .program = program,
      .layouts = layouts,
      .instance_of_call = instance_of_call,
      .is_in_place = is_in_place,
      .aliases = kt_find_aliases(a->arena, program, layouts, a->target, is_in_place)};
  kt_map positions = {.arena = a->arena};
  for (int call = 0; call < program->calls.count; call++) {
    KT_TRY(add_call(a, made, &positions, &program->calls.items[call], &instance_of_call[call]));
    if (instance_of_call[call] < 0) return NULL;
    made->instances.items[instance_of_call[call]].count += !is_in_place[call];
  }
  *assignment = made;
  return NULL;
}

kt_status kt_assign_layouts(kt_layout_assigner *a, const kt_layout *wanted,
                            const kt_layout_assignment **assignment) {
  KT_TRY(kt_assign_fused(a, wanted, NULL, assignment));
  if (*assignment) return NULL;
  return kt_fail(KT_UNSUPPORTED,
                 "no %s schedule takes these stages as one block; give each reduction, with its "
                 "epilogue, as a workload of its own",
                 kt_backend_name(a->target->device.backend));
}

static kt_status make_listed_space(kt_arena *arena, int index, void *list) {
  return make_space(arena, ((known_space **)list)[index]);
}

kt_io_layouts kt_fusion_layouts(const kt_layout_assignment *unfused, const kt_fusion *fusion) {
  instance_key key;
  make_key(fusion->block, fusion->tensors, unfused->layouts, &key);
  return kt_io_layouts_of(fusion->block, key.layouts);
}

kt_status kt_fused_instances(kt_layout_assigner *a, const kt_layout_assignment *unfused,
                             const kt_fused_instance **instances) {
  int count = a->program->fusions.count;
  known_space **all = KT_NEW(a->arena, known_space *, count);
  KT_LIST(known_space *) fresh = {0};
  for (int i = 0; i < count; i++) {
    const kt_fusion *fusion = &a->program->fusions.items[i];
    instance_key key;
    size_t size = make_key(fusion->block, fusion->tensors, unfused->layouts, &key),
           before = a->spaces.count;
    all[i] = find_space(a, fusion->block, &key, size);
    if (a->spaces.count > before) KT_PUSH(a->arena, fresh, all[i]);
  }
  KT_TRY(kt_parallel_for(a->arena, fresh.count, kt_usable_cores(), make_listed_space, fresh.items));
  kt_fused_instance *made = KT_NEW(a->arena, kt_fused_instance, count);
  for (int i = 0; i < count; i++) {
    const kt_problem *problem = &all[i]->problem;
    made[i] = (kt_fused_instance){
        .instance = {.layouts = kt_io_layouts_of(problem->workload, problem->layouts),
                     .space = all[i]->space},
        .seconds = all[i]->seconds};
  }
  *instances = made;
  return NULL;
}

double kt_unfused_seconds(const kt_layout_assignment *unfused, const kt_fusion *fusion,
                          const double *seconds) {
  double sum = 0;
  for (int i = 0; i < fusion->block->member_count; i++) {
    if (!unfused->is_in_place[fusion->calls[i]])
      sum += seconds[unfused->instance_of_call[fusion->calls[i]]];
  }
  return sum;
}

kt_status kt_uniform_assignments(kt_layout_assigner *a, kt_assignment_list *assignments) {
  int count = a->program->graph->tensors.count;
  kt_layout *wanted = KT_NEW(a->arena, kt_layout, count);
  *assignments = (kt_assignment_list){0};
  for (int choice = 0; choice < KT_LAYOUT_CHOICES; choice++) {
    for (int i = 0; i < count; i++) wanted[i] = kt_layout_choice(a->target, choice);
    const kt_layout_assignment *made;
    KT_TRY(kt_assign_layouts(a, wanted, &made));
    bool is_new = choice == 0;
    for (int call = 0; !is_new && call < a->program->calls.count; call++) {
      const kt_layout_assignment *first = assignments->items[0];
      is_new = first->instances.items[first->instance_of_call[call]].space !=
               made->instances.items[made->instance_of_call[call]].space;
    }
    if (is_new) KT_PUSH(a->arena, *assignments, made);
  }
  return NULL;
}

kt_status kt_workload_assignments(kt_arena *arena, const char *text, const kt_target *target,
                                  int threads, kt_assignment_list *assignments) {
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(arena, text, &workload));
  const kt_program *program = kt_program_of_workloads(arena, &workload, 1);
  return kt_uniform_assignments(kt_layout_assigner_create(arena, program, target, threads, false),
                                assignments);
}
