/* A CUDA sequence: its launches are captured once as a graph, so that a run is one launch and one
 * wait. The failure word is pinned host memory that the GPU writes to, and needs no copy. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cuda/device.h"

enum { OWN_ARGUMENTS = 2 }; /* the failure word and the counters */

typedef struct step {
  kt_cu_function function;
  kt_cu_node node;
  kt_cu_event started;
  kt_cu_address *addresses; /* the arguments that the graph has */
} step;

typedef struct sequence {
  const kt_cuda_device *device;
  const kt_cuda_api *api;
  const kt_launch *launches;
  int count;
  step *steps; /* and one more, for the event at the end */
  kt_cu_address *addresses;
  void **parameters; /* points to the arguments of the launch that is being issued */
  kt_cu_stream own_stream, stream;
  kt_cu_graph graph;
  kt_cu_executable executable;
  volatile int *failed;
  kt_cu_address failed_on_device, counters;
} sequence;

static kt_status allow_shared_memory(const sequence *s, const kt_kernel_entry *kernel,
                                     kt_cu_function function) {
  if (!kernel->scratch_bytes) return NULL;
  if (kernel->scratch_bytes > (size_t)s->device->most_shared_bytes) {
    return kt_fail(KT_WRONG_DEVICE,
                   "a kernel needs %zu bytes of shared memory, but this GPU has %" PRId64
                   "; compile the model on this machine with --target cuda",
                   kernel->scratch_bytes, s->device->most_shared_bytes);
  }
  return kt_cuda_check(
      s->api,
      s->api->cuFuncSetAttribute(function, KT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 (int)kernel->scratch_bytes),
      "give a kernel its shared memory");
}

static kt_status find_function(const sequence *s, const kt_launch *launch,
                               kt_cu_function *function) {
  const kt_kernel_entry *kernel = &launch->kernel;
  char name[16];
  snprintf(name, sizeof name, "k%d", kernel->entry);
  int limit = 0;
  kt_cu_result result =
      s->api->cuModuleGetFunction(function, ((const kt_cuda_code *)launch->code)->module, name);
  if (result == KT_CUDA_ERROR_NOT_FOUND) {
    return kt_fail(KT_INVALID, "the code has no kernel %d; compile the model again", kernel->entry);
  }
  if (!result) {
    result =
        s->api->cuFuncGetAttribute(&limit, KT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *function);
  }
  KT_TRY(kt_cuda_check(s->api, result, "load a kernel"));
  if (kernel->block_threads > limit) return kt_block_failure(kernel, limit, KT_CUDA);
  return allow_shared_memory(s, kernel, *function);
}

/* Brings a launch's addresses up to date, and says whether any has moved. */
static bool take_addresses(sequence *s, int index) {
  const kt_launch *launch = &s->launches[index];
  kt_cu_address *addresses = s->steps[index].addresses;
  bool has_moved = false;
  for (int i = 0; i < launch->argument_count; i++) {
    kt_cu_address now =
        (uintptr_t)launch->arguments[i].memory->handle + launch->arguments[i].offset;
    has_moved |= now != addresses[i];
    addresses[i] = now;
  }
  return has_moved;
}

static void **parameters_of(sequence *s, int index) {
  int count = s->launches[index].argument_count;
  for (int i = 0; i < count; i++) s->parameters[i] = &s->steps[index].addresses[i];
  s->parameters[count] = &s->failed_on_device, s->parameters[count + 1] = &s->counters;
  return s->parameters;
}

static kt_cu_result issue(sequence *s, int index, bool may_overlap) {
  const kt_launch *launch = &s->launches[index];
  kt_cu_launch_attribute overlap = {.id = KT_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                    .value.is_allowed = 1};
  kt_cu_launch config = {.grid = {(unsigned)launch->kernel.tasks, 1, 1},
                         .block = {(unsigned)launch->kernel.block_threads, 1, 1},
                         .shared_bytes = (unsigned)launch->kernel.scratch_bytes,
                         .stream = s->stream,
                         .attributes = &overlap,
                         .attribute_count = may_overlap && s->device->overlaps_launches &&
                                            ((const kt_cuda_code *)launch->code)->awaits_inputs};
  return s->api->cuLaunchKernelEx(&config, s->steps[index].function, parameters_of(s, index), NULL);
}

static kt_cu_result capture_step(sequence *s, int index) {
  take_addresses(s, index);
  kt_cu_result result = issue(s, index, index > 0);
  unsigned status;
  const kt_cu_node *latest = NULL;
  size_t count = 0;
  if (!result)
    result = s->api->cuStreamGetCaptureInfo_v2(s->stream, &status, NULL, NULL, &latest, &count);
  if (!result && count) s->steps[index].node = *latest;
  return result;
}

/* The thread-local mode leaves other threads free to allocate and copy meanwhile. */
static kt_cu_result capture(sequence *s) {
  const kt_cuda_api *api = s->api;
  kt_cu_result result =
      api->cuStreamBeginCapture_v2(s->stream, KT_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (result) return result;
  for (int i = 0; i < s->count && !result; i++) result = capture_step(s, i);
  kt_cu_result ended = api->cuStreamEndCapture(s->stream, &s->graph);
  if (!result) result = ended;
  return result ? result : api->cuGraphInstantiateWithFlags(&s->executable, s->graph, 0);
}

static kt_cu_result create_counters(sequence *s) {
  size_t size = KT_COUNTERS * sizeof(unsigned);
  kt_cu_result result = s->api->cuMemAlloc_v2(&s->counters, size);
  if (!result) result = s->api->cuMemsetD8Async(s->counters, 0, size, s->stream);
  return result ? result : s->api->cuStreamSynchronize(s->stream);
}

static kt_status create_objects(sequence *s) {
  const kt_cuda_api *api = s->api;
  for (int i = 0; i < s->count; i++)
    KT_TRY(find_function(s, &s->launches[i], &s->steps[i].function));
  void *word = NULL;
  KT_TRY(kt_cuda_check(api, api->cuMemHostAlloc(&word, sizeof(int), KT_CU_MEMHOSTALLOC_DEVICEMAP),
                       "pin host memory"));
  s->failed = word;
  *s->failed = 0;
  kt_cu_result result = api->cuMemHostGetDevicePointer_v2(&s->failed_on_device, word, 0);
  if (!result) result = api->cuStreamCreate(&s->own_stream, KT_CU_STREAM_NON_BLOCKING);
  s->stream = s->own_stream;
  if (!result) result = create_counters(s);
  for (int i = 0; i <= s->count && !result; i++) {
    result = api->cuEventCreate(&s->steps[i].started, KT_CU_EVENT_DEFAULT);
  }
  if (!result && s->count) result = capture(s);
  return kt_cuda_check(api, result, "record the kernels as a graph");
}

static kt_status fill_sequence(sequence *s) {
  size_t most = 0, all = 0;
  for (int i = 0; i < s->count; i++) {
    size_t own = (size_t)s->launches[i].argument_count;
    all += own, most = own > most ? own : most;
  }
  s->steps = calloc((size_t)s->count + 1, sizeof *s->steps);
  s->addresses = calloc(all + 1, sizeof *s->addresses);
  s->parameters = calloc(most + OWN_ARGUMENTS, sizeof *s->parameters);
  if (!s->steps || !s->addresses || !s->parameters) return kt_out_of_memory();
  for (int i = 0, used = 0; i < s->count; used += s->launches[i++].argument_count)
    s->steps[i].addresses = s->addresses + used;

  KT_TRY(kt_cuda_check(s->api, kt_cuda_enter(s->device), "use the GPU"));
  kt_status status = create_objects(s);
  kt_cuda_leave(s->device);
  return status;
}

kt_status kt_cuda_prepare(kt_device_handle *device, const kt_launch *launches, int count,
                          int threads, kt_sequence_handle **handle) {
  (void)threads;
  const kt_cuda_device *opened = device;
  sequence *s = malloc(sizeof *s);
  *handle = NULL;
  if (!s) return kt_out_of_memory();
  *s = (sequence){.device = opened, .api = &opened->api, .launches = launches, .count = count};
  kt_status status = fill_sequence(s);
  if (status) kt_cuda_discard(s);
  *handle = status ? NULL : s;
  return status;
}

void kt_cuda_discard(kt_sequence_handle *handle) {
  sequence *s = handle;
  if (!s) return;
  if (!kt_cuda_enter(s->device)) {
    if (s->executable) s->api->cuGraphExecDestroy(s->executable);
    if (s->graph) s->api->cuGraphDestroy(s->graph);
    for (int i = 0; s->steps && i <= s->count && s->steps[i].started; i++) {
      s->api->cuEventDestroy_v2(s->steps[i].started);
    }
    if (s->own_stream) s->api->cuStreamDestroy_v2(s->own_stream);
    if (s->counters) s->api->cuMemFree_v2(s->counters);
    if (s->failed) s->api->cuMemFreeHost((void *)s->failed);
    kt_cuda_leave(s->device);
  }
  free(s->steps);
  free(s->addresses);
  free(s->parameters);
  free(s);
}

void kt_cuda_set_stream(kt_sequence_handle *handle, void *stream) {
  ((sequence *)handle)->stream = stream;
}

kt_status kt_cuda_transfer(kt_sequence_handle *handle, const kt_transfer *transfer) {
  const sequence *s = handle;
  kt_cu_result result = kt_cuda_enter(s->device);
  if (!result) {
    result = kt_cuda_queue_transfer(s->api, transfer, s->stream);
    kt_cuda_leave(s->device);
  }
  return kt_cuda_check(s->api, result, "copy a tensor");
}

/* This leaves alone the runs that are queued already. */
static kt_cu_result update_graph(sequence *s) {
  kt_cu_result result = 0;
  for (int i = 0; i < s->count && !result; i++) {
    if (!take_addresses(s, i)) continue;
    const kt_kernel_entry *kernel = &s->launches[i].kernel;
    kt_cu_kernel_node launch = {.function = s->steps[i].function,
                                .grid = {(unsigned)kernel->tasks, 1, 1},
                                .block = {(unsigned)kernel->block_threads, 1, 1},
                                .shared_bytes = (unsigned)kernel->scratch_bytes,
                                .parameters = parameters_of(s, i)};
    result = s->api->cuGraphExecKernelNodeSetParams_v2(s->executable, s->steps[i].node, &launch);
  }
  return result;
}

static kt_cu_result launch(sequence *s, const kt_timing *timing) {
  const kt_cuda_api *api = s->api;
  if (!timing) return api->cuGraphLaunch(s->executable, s->stream);
  kt_cu_result result = 0;
  for (int i = 0; i < (timing->launches ? s->count : 1) && !result; i++) {
    result = api->cuEventRecord(s->steps[i].started, s->stream);
    if (!result)
      result = timing->launches ? issue(s, i, false) : api->cuGraphLaunch(s->executable, s->stream);
  }
  return result ? result : api->cuEventRecord(s->steps[s->count].started, s->stream);
}

kt_status kt_cuda_start(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  if (s->count == 0) return NULL;
  kt_cu_result result = kt_cuda_enter(s->device);
  if (!result) {
    result = update_graph(s);
    if (!result) result = launch(s, timing);
    kt_cuda_leave(s->device);
  }
  return kt_cuda_check(s->api, result, "run the kernels");
}

static kt_cu_result time_between(const sequence *s, int first, int last, double *seconds) {
  float milliseconds = 0;
  kt_cu_result result =
      s->api->cuEventElapsedTime(&milliseconds, s->steps[first].started, s->steps[last].started);
  *seconds = milliseconds * 1e-3;
  return result;
}

static kt_cu_result wait_and_time(const sequence *s, kt_timing *timing) {
  kt_cu_result result = s->api->cuStreamSynchronize(s->stream);
  if (!timing || !s->count) return result;
  if (!result) result = time_between(s, 0, s->count, &timing->total);
  for (int i = 0; timing->launches && i < s->count && !result; i++) {
    result = time_between(s, i, i + 1, &timing->launches[i]);
  }
  return result;
}

kt_status kt_cuda_finish(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  if (timing) timing->total = 0;
  kt_cu_result result = kt_cuda_enter(s->device);
  if (!result) {
    result = wait_and_time(s, timing);
    kt_cuda_leave(s->device);
  }
  KT_TRY(kt_cuda_check(s->api, result, "run the kernels"));
  if (!*s->failed) return NULL;
  *s->failed = 0;
  return kt_index_failure();
}

kt_status kt_cuda_run(kt_sequence_handle *handle, kt_timing *timing) {
  return kt_finish_after(&kt_cuda_driver, handle, timing, kt_cuda_start(handle, timing));
}
