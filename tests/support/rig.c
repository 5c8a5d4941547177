/* Opening the device under test, and putting memory and code on it. */
#include "tests/support/rig.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/codegen/codegen.h"
#include "compiler/codegen/gpu/dialect.h"
#include "runtime/cpu/host.h"

typedef struct resource {
  kt_rig *rig;
  kt_memory memory;
  kt_code_handle *code;
  kt_sequence_handle *sequence;
} resource;

static void release(void *held) {
  resource *r = held;
  r->rig->driver->discard(r->sequence);
  r->rig->driver->unload(r->rig->device.handle, r->code);
  r->rig->driver->release(r->rig->device.handle, &r->memory);
}

static resource *hold(kt_rig *rig) {
  resource *r = kt_duplicate(rig->arena, &(resource){.rig = rig}, sizeof *r);
  kt_arena_defer(rig->arena, release, r);
  return r;
}

static void close_device(void *device) {
  kt_device_close(device);
}

kt_rig *kt_rig_open(kt_arena *arena) {
  const char *name = getenv("KT_TEST_TARGET");
  kt_rig *rig = kt_duplicate(arena, &(kt_rig){.arena = arena, .threads = 1}, sizeof *rig);
  bool is_host = !name || strcmp(name, "host") == 0;
  if (!is_host) assert_ok(kt_target_parse(arena, name, &rig->target));
  assert_ok(kt_device_open(rig->target.device.backend, 0, &rig->device));
  kt_arena_defer(arena, close_device, &rig->device);
  assert_ok(kt_enable_cpu_features(rig->device.facts.features));
  rig->driver = rig->device.driver;
  if (is_host || !strchr(name, ' '))
    assert_ok(kt_target_from_device(&rig->device.facts, &rig->target));
  return rig;
}

const kt_memory *kt_rig_memory(kt_rig *rig, const void *contents, size_t size) {
  kt_memory *memory = &hold(rig)->memory;
  assert_ok(rig->driver->allocate(rig->device.handle, size, memory));
  if (contents)
    assert_ok(rig->driver->upload(rig->device.handle, memory, (kt_bytes){contents, size}));
  return memory;
}

kt_problem kt_rig_problem(kt_rig *rig, const char *text, kt_layout layout) {
  kt_layout *layouts = KT_NEW(rig->arena, kt_layout, KT_MOST_TENSORS);
  kt_problem problem = {.workload = NULL,
                        .layouts = layouts,
                        .target = &rig->target,
                        .threads = (int)kt_greater(rig->threads, 1)};
  assert_ok(kt_workload_parse(rig->arena, text, &problem.workload));
  for (int i = 0; i < problem.workload->port_count; i++) {
    const kt_tensor *tensor = &problem.workload->tensors[kt_port_position(problem.workload, i)];
    if (tensor->role != KT_WEIGHT) layouts[i] = kt_legalize_layout(layout, &tensor->shape);
  }
  return problem;
}

const kt_space *kt_rig_space(kt_rig *rig, const char *text, kt_layout layout) {
  kt_problem problem = kt_rig_problem(rig, text, layout);
  const kt_space *space;
  assert_ok(kt_space_create(rig->arena, &problem, &space));
  return space;
}

kt_schedule kt_random_of_variant(const kt_space *space, int variant, kt_random *random) {
  kt_space narrowed = *space;
  narrowed.variants.items += variant, narrowed.variants.count = 1;
  return kt_random_schedule(&narrowed, random);
}

kt_bytes kt_rig_compile(kt_rig *rig, const kt_routine *routine) {
  const kt_generator *generator;
  void *toolchain;
  kt_object object;
  assert_ok(kt_generator_for(rig->target.device.backend, &generator));
  assert_ok(generator->open(rig->arena, &rig->target, &toolchain));
  assert_ok(generator->compile(rig->arena, toolchain, routine, 0, false, &object));
  kt_bytes unit = object.bytes;
  if (generator->link) {
    assert_ok(
        generator->link(rig->arena, toolchain, &object.bytes, 1, routine->kernels.count, &unit));
  }
  return unit;
}

kt_code_handle *kt_rig_load(kt_rig *rig, kt_bytes unit) {
  resource *r = hold(rig);
  assert_ok(rig->driver->load(rig->device.handle, unit, KT_LOADED_ONCE, &r->code));
  return r->code;
}

kt_launch kt_rig_launch(kt_rig *rig, const kt_routine *routine, int entry, kt_code_handle *code,
                        const kt_argument *arguments) {
  const kt_kernel *kernel = routine->kernels.items[entry];
  int count = kt_routine_argument_count(routine);
  size_t scratch = !kernel->block_threads   ? kt_shared_offset(routine, routine->buffers.count)
                   : rig->target.capability ? kt_dynamic_shared_bytes(&kt_cuda_dialect, routine)
                                            : 0;
  return (kt_launch){.code = code,
                     .kernel = {.unit = 0,
                                .entry = entry,
                                .tasks = kernel->tasks,
                                .block_threads = kernel->block_threads,
                                .scratch_bytes = scratch},
                     .argument_count = count,
                     .arguments =
                         kt_duplicate(rig->arena, arguments, (size_t)count * sizeof *arguments)};
}

kt_sequence_handle *kt_rig_prepare(kt_rig *rig, const kt_launch *launches, int count) {
  const kt_launch *kept = kt_duplicate(rig->arena, launches, (size_t)count * sizeof *launches);
  resource *r = hold(rig);
  assert_ok(rig->driver->prepare(rig->device.handle, kept, count, rig->threads, &r->sequence));
  return r->sequence;
}

void kt_rig_run(kt_rig *rig, const kt_routine *routine, const kt_argument *arguments) {
  kt_code_handle *code = kt_rig_load(rig, kt_rig_compile(rig, routine));
  kt_launch *launches = KT_NEW(rig->arena, kt_launch, routine->kernels.count);
  for (int i = 0; i < routine->kernels.count; i++)
    launches[i] = kt_rig_launch(rig, routine, i, code, arguments);
  assert_ok(rig->driver->run(kt_rig_prepare(rig, launches, routine->kernels.count), NULL));
}

kt_tensor *kt_random_tensors(kt_arena *arena, const kt_workload *workload, kt_random *random) {
  kt_tensor *tensors =
      kt_duplicate(arena, workload->tensors, (size_t)workload->count * sizeof *tensors);
  for (int i = 0; i < workload->count; i++) {
    void *data = kt_allocate(arena, kt_tensor_bytes(tensors[i].dtype, &tensors[i].shape), 1);
    kt_fill_random(random, tensors[i].dtype, kt_shape_elements(&tensors[i].shape), data);
    bool takes_any_bits = kt_is_integer(tensors[i].dtype) && kt_is_narrow(tensors[i].dtype);
    for (int64_t j = 0; takes_any_bits && j < kt_shape_elements(&tensors[i].shape); j++) {
      kt_set_integer_element(tensors[i].dtype, data, j, (int64_t)(kt_random_bits(random) >> 1));
    }
    tensors[i].data = data;
  }
  return tensors;
}

const void *kt_arranged(kt_arena *arena, const kt_tensor *tensor, kt_layout layout) {
  void *data = kt_allocate(arena, kt_tensor_bytes(tensor->dtype, &tensor->shape), 1);
  kt_copy_to_layout(layout, &tensor->shape, kt_dtype_size(tensor->dtype), tensor->data, data);
  return data;
}

/* What the routine writes starts as NaNs. */
static const kt_memory *memory_for(kt_rig *rig, const kt_buffer *buffer, const kt_tensor *tensors,
                                   const kt_layout *operand_layouts) {
  size_t size = (size_t)buffer->elements * kt_dtype_size(buffer->dtype);
  void *data = memset(kt_allocate(rig->arena, size, 1), 0xFF, size);
  if (buffer->is_written) return kt_rig_memory(rig, data, size);
  const kt_tensor *tensor = &tensors[buffer->tensor];
  if (!buffer->packing.rank)
    return kt_rig_memory(rig, kt_arranged(rig->arena, tensor, operand_layouts[buffer->tensor]),
                         size);
  assert_ok(kt_pack(rig->arena, 3, &buffer->packing, tensor, buffer->dtype, data));
  return kt_rig_memory(rig, data, size);
}

static const void *const *outputs_of(kt_rig *rig, const kt_space *space,
                                     const kt_schedule *schedule, const kt_tensor *tensors,
                                     int overwritten) {
  const kt_routine *routine;
  assert_ok(kt_lower(rig->arena, space, schedule, &routine));
  kt_argument *arguments = KT_NEW(rig->arena, kt_argument, routine->buffers.count);
  for (int i = 0; i < kt_routine_argument_count(routine); i++) {
    arguments[i].memory =
        memory_for(rig, &routine->buffers.items[i], tensors, space->nest->problem.layouts);
  }
  const kt_workload *workload = space->nest->problem.workload;
  if (overwritten >= 0) arguments[workload->operand_count] = arguments[overwritten];
  kt_rig_run(rig, routine, arguments);
  void **outputs = KT_NEW(rig->arena, void *, workload->port_count);
  for (int i = 0; i < workload->port_count - workload->operand_count; i++) {
    const kt_memory *memory = arguments[workload->operand_count + i].memory;
    outputs[i] = kt_allocate(rig->arena, memory->size, 1);
    assert_ok(rig->driver->download(rig->device.handle, memory, outputs[i], memory->size));
  }
  return (const void *const *)outputs;
}

const void *const *kt_rig_outputs(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                                  const kt_tensor *tensors) {
  return outputs_of(rig, space, schedule, tensors, -1);
}

const void *kt_rig_output_over(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                               const kt_tensor *tensors, int operand) {
  return outputs_of(rig, space, schedule, tensors, operand)[0];
}

const void *kt_rig_output(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                          const kt_tensor *tensors) {
  return kt_rig_outputs(rig, space, schedule, tensors)[0];
}

uint64_t kt_test_setting(const char *name, uint64_t usual) {
  const char *given = getenv(name);
  return given ? strtoull(given, NULL, 10) : usual;
}
