/* What the files of the OpenCL driver share. A kt_memory's handle is a buffer, and a code handle is
 * a built program. */
#ifndef KT_RUNTIME_OPENCL_DEVICE_H
#define KT_RUNTIME_OPENCL_DEVICE_H

#include "runtime/driver.h"
#include "runtime/opencl/api.h"

typedef struct kt_opencl_device {
  kt_opencl_api api;
  kt_cl_device id;
  kt_cl_context context;
  kt_cl_queue copies; /* for uploads and downloads */
  kt_device_facts facts;
  uint64_t largest_buffer; /* in bytes */
  char version[256], driver_version[256];
  const char *build_options;
} kt_opencl_device;

kt_status kt_opencl_open(int index, kt_device_facts *facts, kt_device_handle **device);
void kt_opencl_close(kt_device_handle *device);
kt_status kt_opencl_accept(kt_device_handle *device, const char *architecture);

kt_status kt_opencl_build(kt_device_handle *device, kt_bytes source, kt_reuse reuse,
                          kt_code_handle **code);

kt_status kt_opencl_prepare(kt_device_handle *device, const kt_launch *launches, int count,
                            int threads, kt_sequence_handle **handle);
void kt_opencl_discard(kt_sequence_handle *handle);
kt_status kt_opencl_run(kt_sequence_handle *handle, kt_timing *timing);
kt_status kt_opencl_transfer(kt_sequence_handle *handle, const kt_transfer *transfer);
kt_status kt_opencl_start(kt_sequence_handle *handle, kt_timing *timing);
kt_status kt_opencl_finish(kt_sequence_handle *handle, kt_timing *timing);

#endif
