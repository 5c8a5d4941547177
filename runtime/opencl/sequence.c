/* An OpenCL sequence: an in-order queue of its own, and a kernel object for each launch, whose
 * arguments are set again only when they move. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/opencl/device.h"

typedef struct step {
  kt_cl_kernel kernel;
  kt_cl_event event;   /* during a timed run */
  kt_cl_buffer *bases; /* that its arguments have */
} step;

typedef struct sequence {
  const kt_opencl_device *device;
  const kt_opencl_api *api;
  const kt_launch *launches;
  int count;
  kt_cl_queue queue;
  kt_cl_buffer failed;
  step steps[];
} sequence;

static kt_status check_limits(const sequence *s, const kt_kernel_entry *entry,
                              kt_cl_kernel kernel) {
  const kt_device_facts *facts = &s->device->facts;
  if (entry->block_threads > facts->block_limit) {
    return kt_block_failure(entry, facts->block_limit, KT_OPENCL);
  }
  uint64_t shared = 0;
  s->api->clGetKernelWorkGroupInfo(kernel, s->device->id, KT_CL_KERNEL_LOCAL_MEM_SIZE,
                                   sizeof shared, &shared, NULL);
  if ((int64_t)shared <= facts->shared_bytes) return NULL;
  return kt_fail(KT_WRONG_DEVICE,
                 "kernel %d needs %" PRIu64 " bytes of local memory, but this device has %" PRId64
                 "; compile the model on this machine with --target opencl",
                 entry->entry, shared, facts->shared_bytes);
}

static kt_cl_result set_bases(const sequence *s, const kt_launch *launch, step *own) {
  kt_cl_result result = 0;
  for (int i = 0; i < launch->argument_count && !result; i++) {
    if (own->bases[i] == launch->arguments[i].memory->handle) continue;
    own->bases[i] = launch->arguments[i].memory->handle;
    result =
        s->api->clSetKernelArg(own->kernel, 2 * (uint32_t)i, sizeof(kt_cl_buffer), &own->bases[i]);
  }
  return result;
}

static kt_status create_kernel(const sequence *s, const kt_launch *launch, step *own) {
  const kt_opencl_api *api = s->api;
  kt_cl_kernel *kernel = &own->kernel;
  char name[16];
  snprintf(name, sizeof name, "k%d", launch->kernel.entry);
  kt_cl_result result;
  *kernel = api->clCreateKernel(launch->code, name, &result);
  if (result == KT_CL_INVALID_KERNEL_NAME) {
    return kt_fail(KT_INVALID, "the code has no kernel %d; compile the model again",
                   launch->kernel.entry);
  }
  if (!result && !(own->bases = calloc((size_t)launch->argument_count + 1, sizeof(kt_cl_buffer))))
    return kt_out_of_memory();
  if (!result) result = set_bases(s, launch, own);
  uint32_t count = (uint32_t)launch->argument_count;
  for (uint32_t i = 0; i < count && !result; i++) {
    uint64_t offset = launch->arguments[i].offset;
    result = api->clSetKernelArg(*kernel, 2 * i + 1, sizeof offset, &offset);
  }
  if (!result) result = api->clSetKernelArg(*kernel, 2 * count, sizeof(kt_cl_buffer), &s->failed);
  KT_TRY(kt_opencl_check(result, "ready a kernel"));
  return check_limits(s, &launch->kernel, *kernel);
}

static kt_status fill_sequence(sequence *s) {
  const kt_opencl_device *device = s->device;
  int32_t zero = 0;
  kt_cl_result result;
  s->queue = s->api->clCreateCommandQueue(device->context, device->id, KT_CL_QUEUE_PROFILING_ENABLE,
                                          &result);
  if (!result) {
    s->failed =
        s->api->clCreateBuffer(device->context, KT_CL_MEM_READ_WRITE | KT_CL_MEM_COPY_HOST_PTR,
                               sizeof zero, &zero, &result);
  }
  KT_TRY(kt_opencl_check(result, "make a queue"));
  for (int i = 0; i < s->count; i++) KT_TRY(create_kernel(s, &s->launches[i], &s->steps[i]));
  return NULL;
}

kt_status kt_opencl_prepare(kt_device_handle *device, const kt_launch *launches, int count,
                            int threads, kt_sequence_handle **handle) {
  (void)threads;
  const kt_opencl_device *opened = device;
  sequence *s = calloc(1, sizeof *s + (size_t)count * sizeof(step));
  *handle = NULL;
  if (!s) return kt_out_of_memory();
  *s = (sequence){.device = opened, .api = &opened->api, .launches = launches, .count = count};
  kt_status status = fill_sequence(s);
  if (status) kt_opencl_discard(s);
  *handle = status ? NULL : s;
  return status;
}

void kt_opencl_discard(kt_sequence_handle *handle) {
  sequence *s = handle;
  if (!s) return;
  for (int i = 0; i < s->count && s->steps[i].kernel; i++) {
    s->api->clReleaseKernel(s->steps[i].kernel);
    free(s->steps[i].bases);
  }
  if (s->failed) s->api->clReleaseMemObject(s->failed);
  if (s->queue) s->api->clReleaseCommandQueue(s->queue);
  free(s);
}

/* A kernel's own limit on its block is consulted only once a launch has failed, because drivers
 * may report a cautious figure and launch larger blocks all the same. */
static kt_status enqueue(sequence *s, int index, bool is_timed) {
  const kt_kernel_entry *entry = &s->launches[index].kernel;
  step *next = &s->steps[index];
  size_t block = (size_t)entry->block_threads, all = block * (size_t)entry->tasks, limit = block;
  KT_TRY(kt_opencl_check(set_bases(s, &s->launches[index], next), "ready a kernel"));
  kt_cl_result result = s->api->clEnqueueNDRangeKernel(
      s->queue, next->kernel, 1, NULL, &all, &block, 0, NULL, is_timed ? &next->event : NULL);
  if (!result) return NULL;
  s->api->clGetKernelWorkGroupInfo(next->kernel, s->device->id, KT_CL_KERNEL_WORK_GROUP_SIZE,
                                   sizeof limit, &limit, NULL);
  if (block > limit &&
      (result == KT_CL_INVALID_WORK_GROUP_SIZE || result == KT_CL_OUT_OF_RESOURCES)) {
    return kt_block_failure(entry, (int64_t)limit, KT_OPENCL);
  }
  return kt_opencl_check(result, "launch a kernel");
}

/* From the start of launch `first` to the end of launch `last`. */
static kt_status time_span(const sequence *s, int first, int last, double *seconds) {
  uint64_t start = 0, end = 0;
  kt_cl_result result = s->api->clGetEventProfilingInfo(
      s->steps[first].event, KT_CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
  if (!result) {
    result = s->api->clGetEventProfilingInfo(s->steps[last].event, KT_CL_PROFILING_COMMAND_END,
                                             sizeof end, &end, NULL);
  }
  *seconds = end > start ? (double)(end - start) * 1e-9 : 0;
  return kt_opencl_check(result, "time a kernel");
}

/* A row alone has no pitch to give. */
static kt_cl_result queue_transfer(const sequence *s, const kt_transfer *t) {
  const kt_rows *to = &t->to, *from = &t->from;
  if (!from->handle) {
    return s->api->clEnqueueFillBuffer(s->queue, to->handle, &(char){0}, 1, to->offset,
                                       t->row_bytes, 0, NULL, NULL);
  }
  const size_t region[] = {t->row_bytes, t->rows, 1}, start[] = {0, 0, 0};
  const size_t to_origin[] = {to->offset, 0, 0}, from_origin[] = {from->offset, 0, 0};
  size_t to_pitch = t->rows > 1 ? to->pitch : 0, from_pitch = t->rows > 1 ? from->pitch : 0;
  if (from->is_on_host) {
    return s->api->clEnqueueWriteBufferRect(s->queue, to->handle, false, to_origin, start, region,
                                            to_pitch, 0, from_pitch, 0,
                                            (char *)from->handle + from->offset, 0, NULL, NULL);
  }
  if (to->is_on_host) {
    return s->api->clEnqueueReadBufferRect(s->queue, from->handle, false, from_origin, start,
                                           region, from_pitch, 0, to_pitch, 0,
                                           (char *)to->handle + to->offset, 0, NULL, NULL);
  }
  /* Within one buffer, a rectangle must have one pitch. */
  kt_cl_result result = 0;
  for (size_t row = 0; to->handle == from->handle && row < t->rows && !result; row++) {
    result = s->api->clEnqueueCopyBuffer(s->queue, from->handle, to->handle,
                                         from->offset + row * from_pitch,
                                         to->offset + row * to_pitch, t->row_bytes, 0, NULL, NULL);
  }
  if (to->handle == from->handle) return result;
  return s->api->clEnqueueCopyBufferRect(s->queue, from->handle, to->handle, from_origin, to_origin,
                                         region, from_pitch, 0, to_pitch, 0, 0, NULL, NULL);
}

kt_status kt_opencl_transfer(kt_sequence_handle *handle, const kt_transfer *transfer) {
  return kt_opencl_check(queue_transfer(handle, transfer), "copy a tensor");
}

kt_status kt_opencl_start(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  for (int i = 0; i < s->count; i++) {
    KT_TRY(enqueue(s, i, timing && (timing->launches || i == 0 || i == s->count - 1)));
  }
  return NULL;
}

static kt_status wait_and_time(sequence *s, kt_timing *timing, int32_t *failed) {
  kt_cl_result result = s->api->clEnqueueReadBuffer(s->queue, s->failed, true, 0, sizeof *failed,
                                                    failed, 0, NULL, NULL);
  if (result) s->api->clFinish(s->queue);
  KT_TRY(kt_opencl_check(result, "run the kernels"));
  if (!timing || !s->count) return NULL;
  for (int i = 0; timing->launches && i < s->count; i++) {
    KT_TRY(time_span(s, i, i, &timing->launches[i]));
  }
  return time_span(s, 0, s->count - 1, &timing->total);
}

kt_status kt_opencl_finish(kt_sequence_handle *handle, kt_timing *timing) {
  sequence *s = handle;
  if (timing) timing->total = 0;
  int32_t failed = 0;
  kt_status status = wait_and_time(s, timing, &failed);
  for (int i = 0; i < s->count; i++) {
    if (s->steps[i].event) s->api->clReleaseEvent(s->steps[i].event);
    s->steps[i].event = NULL;
  }
  if (status || !failed) return status;
  failed = 0;
  kt_cl_result result = s->api->clEnqueueWriteBuffer(s->queue, s->failed, true, 0, sizeof failed,
                                                     &failed, 0, NULL, NULL);
  KT_TRY(kt_opencl_check(result, "run the kernels"));
  return kt_index_failure();
}

kt_status kt_opencl_run(kt_sequence_handle *handle, kt_timing *timing) {
  return kt_finish_after(&kt_opencl_driver, handle, timing, kt_opencl_start(handle, timing));
}
