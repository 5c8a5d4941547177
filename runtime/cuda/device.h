/* What the files of the CUDA driver share. A kt_memory's handle is a device address, and a code
 * handle a kt_cuda_code. */
#ifndef KT_RUNTIME_CUDA_DEVICE_H
#define KT_RUNTIME_CUDA_DEVICE_H

#include "runtime/cuda/api.h"
#include "runtime/driver.h"

typedef struct kt_cuda_device {
  kt_cuda_api api;
  int id;
  int capability;            /* 86 for sm_86 */
  int64_t most_shared_bytes; /* of a block */
  bool overlaps_launches;    /* a graph can start a kernel before the one before it has ended */
  kt_cu_context context;
} kt_cuda_device;

typedef struct kt_cuda_code {
  kt_cu_module module;
  bool awaits_inputs; /* so its kernels may be started that early */
} kt_cuda_code;

kt_status kt_cuda_open(int index, kt_device_facts *facts, kt_device_handle **device);
void kt_cuda_close(kt_device_handle *device);
kt_status kt_cuda_accept(kt_device_handle *device, const char *architecture);

/* Makes the device's context current on this thread, and puts back the one that the application
 * had there. Leave only after entering succeeded. */
kt_cu_result kt_cuda_enter(const kt_cuda_device *device);
void kt_cuda_leave(const kt_cuda_device *device);

kt_status kt_cuda_prepare(kt_device_handle *device, const kt_launch *launches, int count,
                          int threads, kt_sequence_handle **handle);
void kt_cuda_discard(kt_sequence_handle *handle);
kt_status kt_cuda_run(kt_sequence_handle *handle, kt_timing *timing);
kt_status kt_cuda_transfer(kt_sequence_handle *handle, const kt_transfer *transfer);
kt_status kt_cuda_start(kt_sequence_handle *handle, kt_timing *timing);
kt_status kt_cuda_finish(kt_sequence_handle *handle, kt_timing *timing);
void kt_cuda_set_stream(kt_sequence_handle *handle, void *stream);

/* With the context current. */
kt_cu_result kt_cuda_queue_transfer(const kt_cuda_api *api, const kt_transfer *transfer,
                                    kt_cu_stream stream);

#endif
