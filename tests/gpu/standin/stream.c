/* The stand-in's streams, graphs and events. All three hold commands or times, and a stream does
 * its commands only when it is waited for. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/gpu/standin/standin.h"

struct CUevent_st {
  double milliseconds; /* 0 until it has happened */
};

/* A launch, an event or a copy. */
typedef struct command {
  ptx_launch launch;
  CUevent event;
  void *to;
  const void *from;
  size_t size;
} command;

/* A graph and its executable are streams that are never waited for. */
struct CUstream_st {
  command *commands;
  size_t count;
  CUstream capture;
};

static _Thread_local struct CUstream_st per_thread;

static CUstream stream_of(CUstream handle) {
  return handle == CU_STREAM_PER_THREAD ? &per_thread : handle;
}

static CUresult append(CUstream handle, const command *commands, size_t count) {
  STANDIN_ENTER();
  CUstream stream = stream_of(handle);
  if (stream->capture) stream = stream->capture;
  command *all = realloc(stream->commands, (stream->count + count) * sizeof *all);
  if (!all) return CUDA_ERROR_OUT_OF_MEMORY;
  memcpy(all + stream->count, commands, count * sizeof *all);
  stream->commands = all;
  stream->count += count;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  STANDIN_ENTER();
  CUstream stream = stream_of(handle);
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  for (size_t i = 0; i < stream->count && !standin_obstacle(); i++) {
    const command *next = &stream->commands[i];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (next->event)
      next->event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    if (next->launch.kernel) standin_execute(&next->launch);
    if (next->size) memcpy(next->to, next->from, next->size);
  }
  free(stream->commands);
  *stream = (struct CUstream_st){0};
  return standin_obstacle();
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  STANDIN_ENTER();
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = standin_create(sizeof **stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  free(stream->commands);
  return standin_destroy(stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return append(stream, &(command){.to = (void *)(uintptr_t)to, .from = from, .size = size}, 1);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return append(stream, &(command){.to = to, .from = (void *)(uintptr_t)from, .size = size}, 1);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
  command next = {
      .launch = {.kernel = (const ptx_kernel *)function, .blocks = grid_x, .threads = block_x}};
  bool is_plain =
      grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && !shared_bytes && !extra;
  if (!is_plain || grid_x == 0 || block_x == 0 ||
      block_x > (unsigned)next.launch.kernel->most_threads) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (int i = 0; i < next.launch.kernel->parameters; i++) {
    memcpy(&next.launch.arguments[i], parameters[i], sizeof(uint64_t));
  }
  return append(stream, &next, 1);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  (void)mode;
  return stream->capture ? CUDA_ERROR_ILLEGAL_STATE : cuStreamCreate(&stream->capture, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = (CUgraph)stream->capture;
  stream->capture = NULL;
  return *graph ? standin_obstacle() : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  CUstream copy;
  CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : cuStreamCreate(&copy, 0);
  if (result) return result;
  *executable = (CUgraphExec)copy;
  return cuGraphLaunch((CUgraphExec)graph, copy);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return append(stream, ((CUstream)executable)->commands, ((CUstream)executable)->count);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return cuStreamDestroy((CUstream)executable);
}

CUresult cuGraphDestroy(CUgraph graph) {
  return cuStreamDestroy((CUstream)graph);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  STANDIN_ENTER();
  if (flags & CU_EVENT_DISABLE_TIMING) return CUDA_ERROR_INVALID_VALUE;
  *event = standin_create(sizeof **event);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  return standin_destroy(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->milliseconds = 0;
  return append(stream, &(command){.event = event}, 1);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  *milliseconds = (float)(end->milliseconds - start->milliseconds);
  return start->milliseconds && end->milliseconds ? standin_obstacle() : CUDA_ERROR_NOT_READY;
}
