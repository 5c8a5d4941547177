/* check_ranges MODEL SEED [OPTION VALUE]...
 *
 * Runs each kernel of a model with ranges under random schedules and at random sizes, between guard
 * pages, and compares it with the evaluator. What lies past an extent has all its bits set. On a
 * GPU, the stand-in and Oclgrind check the bounds instead. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/programs.h"
#include "compiler/select/samples.h"
#include "ir/evaluate.h"
#include "tests/support/rig.h"

enum { RUNS = 5 };

static char **words;

typedef int32_t kernel_function(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef struct mapping {
  char *start;
  size_t size;
} mapping;

static void unmap(void *held) {
  munmap(((mapping *)held)->start, ((mapping *)held)->size);
}

/* It touches one guard page or the other. */
static void *guarded(kt_arena *arena, size_t size, bool touches_end) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE),
         inner = (size_t)kt_round_up((int64_t)size, (int64_t)page);
  mapping *m = KT_NEW(arena, mapping, 1);
  m->size = inner + 2 * page;
  m->start = mmap(NULL, m->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(m->start != MAP_FAILED);
  kt_arena_defer(arena, unmap, m);
  assert_int_equal(mprotect(m->start + page, inner, PROT_READ | PROT_WRITE), 0);
  return memset(m->start + page + (touches_end ? inner - size : 0), 0xFF, size);
}

/* Where element `at` of `own`, a tensor at some sizes, is in the row-major layout of `greatest`. */
static int64_t padded_position(const kt_shape *own, const kt_shape *greatest, int64_t at) {
  int64_t position = 0, stride = 1;
  for (int axis = own->rank - 1; axis >= 0; stride *= greatest->dims[axis--]) {
    position += at % own->dims[axis] * stride;
    at /= own->dims[axis];
  }
  return position;
}

static const void *padded(kt_arena *arena, const kt_tensor *own, const kt_tensor *greatest,
                          kt_layout layout, int fill) {
  size_t element = kt_dtype_size(own->dtype), bytes = kt_tensor_bytes(own->dtype, &greatest->shape);
  char *data = memset(kt_allocate(arena, bytes, 1), fill, bytes);
  for (int64_t at = 0; at < kt_shape_elements(&own->shape); at++) {
    memcpy(data + (size_t)padded_position(&own->shape, &greatest->shape, at) * element,
           (const char *)own->data + (size_t)at * element, element);
  }
  return kt_arranged(
      arena, &(kt_tensor){.dtype = own->dtype, .shape = greatest->shape, .data = data}, layout);
}

/* The workload's tensors at `sizes`, all with data. NULL if the evaluator cannot stand for it. */
static const kt_tensor *evaluate_at(kt_arena *arena, const kt_workload *workload,
                                    const kt_sizes *sizes, kt_random *random, bool *has_empty) {
  kt_pool *pool = kt_pool_create(arena);
  kt_tensor *fixed = KT_NEW(arena, kt_tensor, workload->count);
  *has_empty = false;
  for (int i = 0; i < workload->count; i++) {
    fixed[i] = kt_tensor_at(pool, &workload->tensors[i], sizes->of);
    for (int name = 0; name < KT_AXIS_NAMES; name++) {
      const kt_expr *extent = workload->tensors[i].extents[name];
      *has_empty |= extent && kt_value_at(extent, sizes->of) < 1;
    }
  }
  kt_tensor *tensors =
      kt_random_tensors(arena, &(kt_workload){.tensors = fixed, .count = workload->count}, random);
  for (int i = workload->operand_count; i < workload->count; i++) {
    kt_status status = kt_evaluate(arena, tensors, i, 0, kt_shape_elements(&tensors[i].shape),
                                   (void *)tensors[i].data);
    kt_status_free(status);
    if (status) return NULL;
  }
  return tensors;
}

static double number_at(kt_pool *pool, kt_dtype dtype, const void *data, int64_t at) {
  const kt_expr *literal = kt_element_literal(pool, dtype, data, at);
  return kt_is_float(dtype) ? literal->real : (double)literal->number;
}

/* 1 for each element that the kernel must compute. */
static const uint8_t *wanted_elements(kt_arena *arena, const kt_tensor *own,
                                      const kt_tensor *greatest, const kt_sizes *sizes,
                                      kt_layout layout) {
  int64_t count = kt_shape_elements(&own->shape), inner = 1;
  int64_t first = greatest->appended_at ? kt_value_at(greatest->appended_at, sizes->of) : 0;
  for (int axis = greatest->appended_axis + 1; axis < own->shape.rank; axis++)
    inner *= own->shape.dims[axis];
  uint8_t *marks = KT_NEW(arena, uint8_t, count);
  for (int64_t at = 0; at < count; at++)
    marks[at] = !first || at / inner % own->shape.dims[greatest->appended_axis] >= first ? 1 : 2;
  kt_tensor marked = {.dtype = KT_UINT8, .shape = own->shape, .data = marks};
  return padded(arena, &marked, greatest, layout, 0);
}

/* NULL if it is right. Appending must leave what was there alone. */
static const char *compare(kt_arena *arena, const kt_problem *problem, const kt_tensor *tensors,
                           const kt_sizes *sizes, const void *actual) {
  const kt_workload *workload = problem->workload;
  const kt_tensor *own = &tensors[workload->count - 1], *greatest = kt_workload_output(workload);
  kt_layout layout = problem->layouts[workload->operand_count];
  const void *right = padded(arena, own, greatest, layout, 0xFF);
  const uint8_t *is_wanted = wanted_elements(arena, own, greatest, sizes, layout);
  kt_pool *pool = kt_pool_create(arena);
  double terms = (double)kt_shape_elements(&tensors[workload->operand_count].reduction);
  double share = own->dtype == KT_FLOAT16 ? 2e-3 : own->dtype == KT_FLOAT32 ? 2e-4 : 0;
  double rounding = kt_is_integer(own->dtype) && kt_is_narrow(own->dtype);
  for (int64_t at = 0; at < kt_shape_elements(&greatest->shape); at++) {
    if (is_wanted[at] == 2 &&
        ((const uint8_t *)actual)[(size_t)at * kt_dtype_size(own->dtype)] != 0xFF)
      return kt_format(arena, "the earlier element %lld was overwritten", (long long)at);
    if (is_wanted[at] != 1) continue;
    double a = number_at(pool, own->dtype, actual, at), b = number_at(pool, own->dtype, right, at);
    if (a == b || (isnan(a) && isnan(b)) ||
        fabs(a - b) <= rounding + share * (sqrt(terms) + fabs(b)))
      continue;
    return kt_format(arena, "element %lld is %g, not %g", (long long)at, a, b);
  }
  return NULL;
}

static void *argument_for(kt_arena *arena, const kt_problem *problem, const kt_buffer *buffer,
                          int port, const kt_tensor *tensors, const kt_sizes *sizes, bool at_end) {
  size_t size = (size_t)buffer->elements * kt_dtype_size(buffer->dtype);
  bool is_aligned = buffer->storage != KT_OPERAND || buffer->packing.rank;
  void *memory = guarded(arena, is_aligned ? (size_t)kt_round_up((int64_t)size, 64) : size, at_end);
  if (buffer->storage == KT_SIZES) return memcpy(memory, sizes, size);
  if (buffer->storage != KT_OPERAND || buffer->is_written) return memory;
  const kt_tensor *own = &tensors[buffer->tensor];
  if (buffer->packing.rank) {
    assert_ok(kt_pack(arena, 1, &buffer->packing, own, buffer->dtype, memory));
    return memory;
  }
  const kt_tensor *greatest = &problem->workload->tensors[buffer->tensor];
  return memcpy(memory, padded(arena, own, greatest, problem->layouts[port], 0xFF), size);
}

/* These two say whether an index was out of range. */
static bool run_on_cpu(kt_arena *arena, const kt_routine *routine, const kt_memory *image,
                       void *const *arguments, bool at_end) {
  int64_t scratch_bytes = (int64_t)kt_shared_offset(routine, routine->buffers.count);
  void *scratch = guarded(arena, (size_t)kt_round_up(scratch_bytes, 64), at_end);
  bool has_failed = false;
  for (int k = 0; k < routine->kernels.count; k++) {
    const uint32_t *offsets = image->handle;
    kernel_function *kernel = (kernel_function *)((char *)image->handle + offsets[k]);
    for (int64_t task = routine->kernels.items[k]->tasks - 1; task >= 0; task--)
      has_failed |= kernel(arguments, task, task + 1, scratch);
  }
  return has_failed;
}

static bool run_on_gpu(kt_rig *rig, const kt_routine *routine, kt_code_handle *code,
                       void *const *contents, int output) {
  kt_argument arguments[KT_MOST_TENSORS + 8] = {0};
  for (int i = 0; i < kt_routine_argument_count(routine); i++) {
    const kt_buffer *buffer = &routine->buffers.items[i];
    arguments[i].memory =
        kt_rig_memory(rig, contents[i], (size_t)buffer->elements * kt_dtype_size(buffer->dtype));
  }
  kt_launch *launches = KT_NEW(rig->arena, kt_launch, routine->kernels.count);
  for (int k = 0; k < routine->kernels.count; k++)
    launches[k] = kt_rig_launch(rig, routine, k, code, arguments);
  kt_status status = rig->driver->run(kt_rig_prepare(rig, launches, routine->kernels.count), NULL);
  if (kt_status_code(status) == KT_INVALID) return kt_status_free(status), true;
  assert_ok(status);
  assert_ok(rig->driver->download(rig->device.handle, arguments[output].memory, contents[output],
                                  arguments[output].memory->size));
  return false;
}

static const char *run_at(kt_rig rig, const kt_problem *problem, const kt_routine *routine,
                          kt_code_handle *code, const kt_sizes *sizes, kt_random *random) {
  kt_arena *arena = rig.arena;
  bool has_empty, at_end = kt_random_below(random, 4);
  const kt_tensor *tensors = evaluate_at(arena, problem->workload, sizes, random, &has_empty);
  if (!tensors) return NULL;
  void *arguments[KT_MOST_TENSORS + 8];
  for (int i = 0; i < kt_routine_argument_count(routine); i++)
    arguments[i] =
        argument_for(arena, problem, &routine->buffers.items[i], i, tensors, sizes, at_end);
  bool has_failed =
      rig.driver->uses_host_memory
          ? run_on_cpu(arena, routine, code, arguments, at_end)
          : run_on_gpu(&rig, routine, code, arguments, problem->workload->operand_count);
  if (has_empty) return NULL;
  if (has_failed) return "it reports an index out of range";
  return compare(arena, problem, tensors, sizes, arguments[problem->workload->operand_count]);
}

static kt_sizes random_sizes(kt_arena *arena, const kt_graph *graph, kt_random *random) {
  kt_typical_list typical = {0};
  for (int i = 0; i < graph->dimensions.count; i++) {
    const kt_dimension *dimension = &graph->dimensions.items[i];
    int64_t any =
        dimension->least + kt_random_below(random, dimension->most - dimension->least + 1);
    kt_typical_sizes own = {.name = dimension->name};
    KT_PUSH(arena, own.sizes, ANY(random, dimension->least, dimension->most, any, any, any));
    if (!graph->definitions[i]) KT_PUSH(arena, typical, own);
  }
  kt_sizes_list sizes;
  assert_ok(kt_choose_typical_sizes(arena, graph, typical, &sizes));
  return sizes.items[0];
}

static void check_instance(kt_rig *rig, const kt_graph *graph, kt_problem problem,
                           kt_random *random) {
  kt_sizes usual = random_sizes(rig->arena, graph, random);
  problem.sizes = usual.of, problem.threads = ANY(random, 1, 2, 3);
  const kt_space *space;
  assert_ok(kt_space_create(rig->arena, &problem, &space));
  for (int variant = 0; variant < space->variants.count; variant++) {
    kt_schedule schedule = kt_random_of_variant(space, variant, random);
    const kt_routine *routine;
    assert_ok(kt_lower(rig->arena, space, &schedule, &routine));
    kt_code_handle *code = kt_rig_load(rig, kt_rig_compile(rig, routine));
    for (int run = 0; run < RUNS; run++) {
      kt_arena *arena = kt_arena_child(rig->arena);
      kt_sizes sizes = random_sizes(arena, graph, random);
      print_message("%s at %s: %s\n", kt_schedule_text(arena, &schedule),
                    kt_sizes_text(graph->dimensions.items, graph->dimensions.count, &sizes).text,
                    problem.workload->label);
      kt_rig own = *rig;
      own.arena = arena;
      const char *wrong = run_at(own, &problem, routine, code, &sizes, random);
      if (wrong) fail_msg("%s, in %s", wrong, problem.workload->text);
      kt_arena_destroy(arena);
    }
  }
}

static void free_job(void *job) {
  kt_job_free(job);
}

static void every_kernel_is_right_at_any_size(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = strtoull(words[2], NULL, 10)};
  kt_job *job;
  assert_ok(kt_job_create(&job));
  kt_arena_defer(rig->arena, free_job, job);
  assert_ok(kt_job_add_model_file(job, words[1]));
  for (char **option = words + 3; *option; option += 2)
    assert_ok(kt_job_set(job, option[0] + strlen("--"), option[1]));
  kt_programs programs;
  kt_setting setting = {.target = &rig->target, .threads = 2};
  assert_ok(kt_load_one_program(rig->arena, job, &setting, &programs));
  const kt_size_samples *samples = programs.items[0]->samples;
  const kt_layout_assignment *ranged;
  assert_ok(kt_assign_ranged(rig->arena, samples->model, &setting, ANY(&random, 0, 1),
                             samples->sizes.items, &ranged));
  for (int i = 0; i < ranged->instances.count; i++) {
    const kt_problem *problem = &ranged->instances.items[i].space->nest->problem;
    if (problem->workload->has_sizes)
      check_instance(rig, ranged->program->graph, *problem, &random);
  }
}

int main(int count, char **arguments) {
  words = arguments;
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_is_right_at_any_size)};
  return count < 3 ? EXIT_FAILURE : kt_run_tests(tests, KT_COUNT(tests));
}
