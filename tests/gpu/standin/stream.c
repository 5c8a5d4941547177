/* The stand-in's streams, graphs and events. All three hold commands or times, and a stream does
 * its commands only when it is waited for. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/gpu/standin/standin.h"

struct CUevent_st {
  double milliseconds; /* 0 until it has happened */
};

/* A launch, an event, or a copy, which without a source is of zeros. */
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
  CUgraphNode latest; /* a node is the count of the commands up to its own */
};

static _Thread_local struct CUstream_st per_thread;
static struct CUstream_st legacy;

static CUstream stream_of(CUstream handle) {
  return handle == CU_STREAM_PER_THREAD          ? &per_thread
         : !handle || handle == CU_STREAM_LEGACY ? &legacy
                                                 : handle;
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
    if (next->size)
      next->from ? memcpy(next->to, next->from, next->size) : memset(next->to, 0, next->size);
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

static CUresult copy(CUdeviceptr to, bool to_device, CUdeviceptr from, bool from_device,
                     size_t size, CUstream stream) {
  if (standin_is_on_device(to, size) != to_device ||
      standin_is_on_device(from, size) != from_device)
    return CUDA_ERROR_INVALID_VALUE;
  return append(
      stream,
      &(command){.to = (void *)(uintptr_t)to, .from = (void *)(uintptr_t)from, .size = size}, 1);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  enum { SMALL = 64 };
  CUresult result = copy(to, true, (uintptr_t)from, false, size, stream);
  /* A driver has taken what it copies from pageable memory when it returns, and may wait to. */
  return result || size > SMALL ? result : cuStreamSynchronize(stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy((uintptr_t)to, false, from, true, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, true, from, true, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return value ? CUDA_ERROR_INVALID_VALUE : copy(to, true, 0, false, size, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream) {
  bool to_device = c->dstMemoryType == CU_MEMORYTYPE_DEVICE,
       from_device = c->srcMemoryType == CU_MEMORYTYPE_DEVICE;
  CUdeviceptr to = to_device ? c->dstDevice : (uintptr_t)c->dstHost,
              from = from_device ? c->srcDevice : (uintptr_t)c->srcHost;
  CUresult result = c->srcPitch < c->WidthInBytes || c->dstPitch < c->WidthInBytes
                        ? CUDA_ERROR_INVALID_VALUE
                        : CUDA_SUCCESS;
  for (size_t row = 0; row < c->Height && !result; row++)
    result = copy(to + row * c->dstPitch, to_device, from + row * c->srcPitch, from_device,
                  c->WidthInBytes, stream);
  return result;
}

static void take_arguments(ptx_launch *launch, void *const *parameters) {
  for (int i = 0; i < launch->kernel->parameters; i++)
    memcpy(&launch->arguments[i], parameters[i],
           launch->kernel->is_narrow[i] ? sizeof(uint32_t) : sizeof(uint64_t));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **parameters,
                          void **extra) {
  const ptx_kernel *kernel = (const ptx_kernel *)function;
  command next = {.launch = {.kernel = kernel,
                             .blocks = c->gridDimX,
                             .threads = c->blockDimX,
                             .dynamic_bytes = c->sharedMemBytes}};
  bool is_plain =
      c->gridDimY == 1 && c->gridDimZ == 1 && c->blockDimY == 1 && c->blockDimZ == 1 && !extra;
  /* Only a kernel that waits for the one before it may be started early. */
  bool waits = false;
  for (int i = 0; i < kernel->instruction_count; i++)
    waits |= kernel->instructions[i].op == PTX_GRIDDEPCONTROL;
  is_plain &=
      !c->numAttrs || (waits && c->numAttrs == 1 &&
                       c->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  if (!is_plain || c->gridDimX == 0 || c->blockDimX == 0 ||
      c->blockDimX > (unsigned)kernel->most_threads ||
      c->sharedMemBytes > kernel->allowed_dynamic_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  take_arguments(&next.launch, parameters);
  return append(c->hStream, &next, 1);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **latest, size_t *count) {
  if (!stream->capture || id || graph) return CUDA_ERROR_INVALID_VALUE;
  stream->latest = (CUgraphNode)stream->capture->count;
  *status = CU_STREAM_CAPTURE_STATUS_ACTIVE, *latest = &stream->latest, *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *given) {
  ptx_launch *launch = &((CUstream)executable)->commands[(size_t)node - 1].launch;
  if ((const ptx_kernel *)given->func != launch->kernel || given->gridDimX != launch->blocks ||
      given->blockDimX != launch->threads || given->sharedMemBytes != launch->dynamic_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  take_arguments(launch, given->kernelParams);
  return standin_obstacle();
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
