/* A CUDA sequence: its launches are captured once as a graph, so that a run is one launch and one
 * wait. The failure word is pinned host memory that the GPU writes to, and needs no copy. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cuda/device.h"

typedef struct sequence {
  const kt_cuda_device *device;
  const kt_cuda_api *api;
  const kt_launch *launches;
  int count;
  kt_cu_function *functions;
  kt_cu_event *events;      /* one before each launch, and one after the last */
  kt_cu_address *addresses; /* the arguments of the launch that is being issued */
  void **parameters;        /* points to each of `addresses` */
  kt_cu_stream stream;
  kt_cu_executable graph;
  volatile int *failed;
  kt_cu_address failed_on_device;
} sequence;

static kt_status find_function(const sequence *s, const kt_launch *launch,
                               kt_cu_function *function) {
  const kt_kernel_entry *kernel = &launch->kernel;
  char name[16];
  snprintf(name, sizeof name, "k%d", kernel->entry);
  int limit = 0;
  kt_cu_result result = s->api->cuModuleGetFunction(function, launch->code, name);
  if (result == KT_CUDA_ERROR_NOT_FOUND) {
    return kt_fail(KT_INVALID, "the code has no kernel %d; compile the model again", kernel->entry);
  }
  if (!result) {
    result =
        s->api->cuFuncGetAttribute(&limit, KT_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *function);
  }
  KT_TRY(kt_cuda_check(s->api, result, "load a kernel"));
  return kernel->block_threads > limit ? kt_block_failure(kernel, limit, KT_CUDA) : NULL;
}

static kt_cu_result issue(sequence *s, int index) {
  const kt_launch *launch = &s->launches[index];
  for (int i = 0; i < launch->argument_count; i++) {
    s->addresses[i] = (uintptr_t)launch->arguments[i].memory->handle + launch->arguments[i].offset;
  }
  s->addresses[launch->argument_count] = s->failed_on_device;
  return s->api->cuLaunchKernel(s->functions[index], (unsigned)launch->kernel.tasks, 1, 1,
                                (unsigned)launch->kernel.block_threads, 1, 1, 0, s->stream,
                                s->parameters, NULL);
}

/* The thread-local mode leaves other threads free to allocate and copy meanwhile. */
static kt_cu_result capture(sequence *s) {
  const kt_cuda_api *api = s->api;
  kt_cu_result result =
      api->cuStreamBeginCapture_v2(s->stream, KT_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (result) return result;
  for (int i = 0; i < s->count && !result; i++) result = issue(s, i);
  kt_cu_graph graph = NULL;
  kt_cu_result ended = api->cuStreamEndCapture(s->stream, &graph);
  if (!result) result = ended;
  if (!result) result = api->cuGraphInstantiateWithFlags(&s->graph, graph, 0);
  if (graph) api->cuGraphDestroy(graph);
  return result;
}

static kt_status create_objects(sequence *s) {
  const kt_cuda_api *api = s->api;
  for (int i = 0; i < s->count; i++) KT_TRY(find_function(s, &s->launches[i], &s->functions[i]));
  void *word = NULL;
  KT_TRY(kt_cuda_check(api, api->cuMemHostAlloc(&word, sizeof(int), KT_CU_MEMHOSTALLOC_DEVICEMAP),
                       "pin host memory"));
  s->failed = word;
  *s->failed = 0;
  kt_cu_result result = api->cuMemHostGetDevicePointer_v2(&s->failed_on_device, word, 0);
  if (!result) result = api->cuStreamCreate(&s->stream, KT_CU_STREAM_NON_BLOCKING);
  for (int i = 0; i <= s->count && !result; i++) {
    result = api->cuEventCreate(&s->events[i], KT_CU_EVENT_DEFAULT);
  }
  if (!result) result = capture(s);
  return kt_cuda_check(api, result, "record the kernels as a graph");
}

static kt_status fill_sequence(sequence *s) {
  if (s->count == 0) return NULL;
  size_t most = 1;
  for (int i = 0; i < s->count; i++) {
    size_t needed = (size_t)s->launches[i].argument_count + 1;
    if (needed > most) most = needed;
  }
  s->functions = calloc((size_t)s->count, sizeof(kt_cu_function));
  s->events = calloc((size_t)s->count + 1, sizeof(kt_cu_event));
  s->addresses = calloc(most, sizeof *s->addresses);
  s->parameters = calloc(most, sizeof *s->parameters);
  if (!s->functions || !s->events || !s->addresses || !s->parameters) return kt_out_of_memory();
  for (size_t i = 0; i < most; i++) s->parameters[i] = &s->addresses[i];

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
    if (s->graph) s->api->cuGraphExecDestroy(s->graph);
    for (int i = 0; s->events && i <= s->count && s->events[i]; i++) {
      s->api->cuEventDestroy_v2(s->events[i]);
    }
    if (s->stream) s->api->cuStreamDestroy_v2(s->stream);
    if (s->failed) s->api->cuMemFreeHost((void *)s->failed);
    kt_cuda_leave(s->device);
  }
  free(s->functions);
  free(s->events);
  free(s->addresses);
  free(s->parameters);
  free(s);
}

static kt_cu_result start(sequence *s, const kt_timing *timing) {
  const kt_cuda_api *api = s->api;
  if (!timing) return api->cuGraphLaunch(s->graph, s->stream);
  kt_cu_result result = 0;
  for (int i = 0; i < (timing->launches ? s->count : 1) && !result; i++) {
    result = api->cuEventRecord(s->events[i], s->stream);
    if (!result) result = timing->launches ? issue(s, i) : api->cuGraphLaunch(s->graph, s->stream);
  }
  return result ? result : api->cuEventRecord(s->events[s->count], s->stream);
}

static kt_cu_result time_between(const sequence *s, int first, int last, double *seconds) {
  float milliseconds = 0;
  kt_cu_result result =
      s->api->cuEventElapsedTime(&milliseconds, s->events[first], s->events[last]);
  *seconds = milliseconds * 1e-3;
  return result;
}

static kt_cu_result run_and_wait(sequence *s, kt_timing *timing) {
  kt_cu_result result = start(s, timing);
  /* Whatever was started must be over before the caller frees its memory. */
  kt_cu_result waited = s->api->cuStreamSynchronize(s->stream);
  if (!result) result = waited;
  if (!result && timing) result = time_between(s, 0, s->count, &timing->total);
  for (int i = 0; timing && timing->launches && i < s->count && !result; i++) {
    result = time_between(s, i, i + 1, &timing->launches[i]);
  }
  return result;
}

kt_status kt_cuda_run(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  if (timing) timing->total = 0;
  if (s->count == 0) return NULL;
  kt_cu_result result = kt_cuda_enter(s->device);
  if (!result) {
    result = run_and_wait(s, timing);
    kt_cuda_leave(s->device);
  }
  KT_TRY(kt_cuda_check(s->api, result, "run the kernels"));
  if (!*s->failed) return NULL;
  *s->failed = 0;
  return kt_index_failure();
}
