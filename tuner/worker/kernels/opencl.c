/* OpenCL kernels: the device builds the source, and times each run by its event. */
#include "runtime/opencl/device.h"
#include "tuner/worker/kernels/kernels.h"

typedef struct program {
  const kt_opencl_api *api;
  kt_cl_program program;
  kt_cl_kernel kernel;
  kt_cl_queue queue;
} program;

static void release(void *resource) {
  const program *p = resource;
  if (p->queue) p->api->clReleaseCommandQueue(p->queue);
  if (p->kernel) p->api->clReleaseKernel(p->kernel);
  if (p->program) p->api->clReleaseProgram(p->program);
}

static kt_status compile(const kt_kernel_session *session, kt_arena *arena, kt_bytes code,
                         program *p) {
  const kt_opencl_device *device = session->worker->device.handle;
  kt_text options = {.arena = arena};
  for (int i = 0; i < session->options.count; i++)
    kt_append(&options, "%s ", session->options.items[i]);
  kt_cl_result result;
  p->program = p->api->clCreateProgramWithSource(device->context, 1, (const char *[]){code.data},
                                                 NULL, &result);
  KT_TRY(kt_opencl_check(result, "take the source"));
  result = p->api->clBuildProgram(p->program, 1, &device->id, kt_text_string(&options), NULL, NULL);
  if (!result) return NULL;
  size_t size = 0;
  p->api->clGetProgramBuildInfo(p->program, device->id, KT_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = KT_NEW(arena, char, size + 1);
  p->api->clGetProgramBuildInfo(p->program, device->id, KT_CL_PROGRAM_BUILD_LOG, size, log, NULL);
  if (*log) return kt_fail(KT_INVALID, "%s", kt_first_error(arena, log));
  return kt_opencl_check(result, "build it with its \"CompilerOptions\"");
}

static kt_status set_argument(const program *p, int position, const kt_held_argument *own,
                              int64_t local_bytes) {
  bool is_local = own->facts.memory == KT_LOCAL_ARGUMENT;
  size_t size = is_local ? (size_t)local_bytes : own->memory ? sizeof(kt_cl_buffer) : own->bytes;
  const void *value = is_local ? NULL : own->memory ? &own->memory->handle : own->initial;
  return kt_annotate(
      kt_opencl_check(p->api->clSetKernelArg(p->kernel, (uint32_t)position, size, value),
                      "pass it"),
      "the argument '%s' does not fit the kernel's", own->facts.name);
}

static kt_status build(const kt_kernel_session *session, const char *name, kt_bytes code,
                       kt_built_kernel *built) {
  const kt_opencl_device *device = session->worker->device.handle;
  program *p = kt_duplicate(built->arena, &(program){.api = &device->api}, sizeof *p);
  kt_arena_defer(built->arena, release, p);
  KT_TRY(compile(session, built->arena, code, p));
  kt_cl_result result;
  p->kernel = p->api->clCreateKernel(p->program, name, &result);
  if (result == KT_CL_INVALID_KERNEL_NAME)
    return kt_fail(KT_INVALID, "the source has no kernel '%s'", name);
  if (!result)
    p->queue = p->api->clCreateCommandQueue(device->context, device->id,
                                            KT_CL_QUEUE_PROFILING_ENABLE, &result);
  KT_TRY(kt_opencl_check(result, "ready the kernel"));
  for (int i = 0; i < session->arguments.count; i++)
    KT_TRY(set_argument(p, i, &session->arguments.items[i], built->launch.local_bytes[i]));
  built->handle = p;
  return NULL;
}

/* A launch that is refused leaves the device as it was. */
static kt_status refusal(kt_cl_result result) {
  kt_status cause = kt_opencl_check(result, "launch it"),
            status = kt_fail(KT_INVALID, "%s", kt_status_message(cause));
  kt_status_free(cause);
  return status;
}

static kt_status run(const kt_kernel_session *session, const kt_built_kernel *built,
                     double *seconds) {
  (void)session;
  const program *p = built->handle;
  size_t all[3], block[3];
  for (int axis = 0; axis < KT_COUNT(all); axis++) {
    block[axis] = (size_t)built->launch.threads[axis];
    all[axis] = block[axis] * (size_t)built->launch.blocks[axis];
  }
  kt_cl_event event;
  kt_cl_result result = p->api->clEnqueueNDRangeKernel(p->queue, p->kernel, KT_COUNT(all), NULL,
                                                       all, block, 0, NULL, &event);
  if (result) return refusal(result);
  uint64_t start = 0, end = 0;
  result = p->api->clFinish(p->queue);
  if (!result)
    result = p->api->clGetEventProfilingInfo(event, KT_CL_PROFILING_COMMAND_START, sizeof start,
                                             &start, NULL);
  if (!result)
    result =
        p->api->clGetEventProfilingInfo(event, KT_CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  p->api->clReleaseEvent(event);
  *seconds = end > start ? (double)(end - start) * 1e-9 : 0;
  return kt_opencl_check(result, "run it");
}

const kt_language kt_opencl_language = {.build = build, .run = run};
