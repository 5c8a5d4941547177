/* A driver runs compiled kernels on one kind of device. The executor and the tuning worker both go
 * through this table, so what is measured is what ships.
 *
 * Code comes in units, and a kernel is an entry in a unit, numbered from 0:
 *
 *   cpu     A flat position-independent image that starts with a 32-bit offset for each entry:
 *             int32_t entry(void *const *buffers, int64_t begin, int64_t end, void *scratch)
 *           It does tasks [begin, end), and returns non-zero if an index was out of range.
 *   cuda    Two byte strings of base/wire.h: a cubin, and PTX for the GPUs that cannot load it.
 * Then optionally whether each kernel waits by itself for the one before it to end. extern "C"
 * __global__ void k<entry>(T *buffer, ..., int *failed, unsigned *counters) A kernel may leave out
 * the last. There are KT_COUNTERS, which it finds and leaves 0. opencl  OpenCL C 1.2 source. Each
 * buffer is two parameters, so no sub-buffers are needed:
 *             __kernel void k<entry>(__global T *base, ulong byte_offset, ...,
 *                                    __global int *failed)
 *
 * A GPU kernel runs as `tasks` blocks of `block_threads` threads, both one-dimensional. It stores 1
 * in `failed` if an index was out of range.
 *
 * Threads may share a device, its memory and its code, but not a sequence. */
#ifndef KT_RUNTIME_DRIVER_H
#define KT_RUNTIME_DRIVER_H

#include "base/device.h"
#include "base/text.h"

/* Each driver gives these its own contents, under its own type names. */
typedef void kt_device_handle, kt_code_handle, kt_sequence_handle;

typedef struct kt_memory {
  void *handle; /* NULL: none. It may change between runs. But on OpenCL, it is the address. */
  size_t size;
} kt_memory;

typedef struct kt_argument {
  const kt_memory *memory;
  size_t offset;
} kt_argument;

typedef struct kt_kernel_entry {
  int unit, entry;
  int64_t tasks;
  int block_threads;    /* GPU */
  size_t scratch_bytes; /* CPU: private to each thread. CUDA: a block's dynamic shared memory */
} kt_kernel_entry;

typedef struct kt_launch {
  kt_code_handle *code;
  kt_kernel_entry kernel;
  int argument_count;
  const kt_argument *arguments;
} kt_launch;

/* Times in seconds, on the device's clock. */
typedef struct kt_timing {
  double total;
  double *launches; /* if not NULL, gets the time of each launch, at some cost to the total */
} kt_timing;

/* Whether a unit is likely to be loaded again, so that a driver which compiles it should cache the
 * result. A model's are; a tuning candidate's are not. */
typedef enum kt_reuse { KT_LOADED_ONCE, KT_LOADED_OFTEN } kt_reuse;

/* Rows of bytes, `pitch` apart, in host memory or in a device's. */
typedef struct kt_rows {
  void *handle;
  bool is_on_host;
  size_t offset, pitch;
} kt_rows;

/* At least one side is on the device. Without a handle to copy from, one row is set to zero. */
typedef struct kt_transfer {
  kt_rows to, from;
  size_t row_bytes, rows;
} kt_transfer;

typedef struct kt_driver {
  bool uses_host_memory; /* any host address serves as a kt_memory's handle */

  /* KT_UNAVAILABLE, with the cause and the remedy, if the back end cannot be used here at all;
   * KT_NOT_FOUND, listing the devices, if there is none at `index`. */
  kt_status (*open)(int index, kt_device_facts *facts, kt_device_handle **device);
  void (*close)(kt_device_handle *device);

  /* KT_WRONG_DEVICE, with just the reason, unless code for `architecture` runs on this device. */
  kt_status (*accept)(kt_device_handle *device, const char *architecture);

  /* The most bytes that `allocate` gives at once. NULL if only the device's memory limits that. */
  size_t (*largest_allocation)(kt_device_handle *device);

  /* Memory is aligned to at least 64 bytes; a size of 0 is allowed. Copies are complete when they
   * return. Releasing a zeroed kt_memory, and unloading or discarding NULL, does nothing. */
  kt_status (*allocate)(kt_device_handle *device, size_t size, kt_memory *memory);
  void (*release)(kt_device_handle *device, kt_memory *memory);
  kt_status (*upload)(kt_device_handle *device, const kt_memory *to, kt_bytes from);
  kt_status (*download)(kt_device_handle *device, const kt_memory *from, void *to, size_t size);

  /* `unit` is not needed after the call. */
  kt_status (*load)(kt_device_handle *device, kt_bytes unit, kt_reuse reuse, kt_code_handle **code);
  void (*unload)(kt_device_handle *device, kt_code_handle *code);

  /* Readies `count` launches, possibly none, to be run in order many times. They, and what they
   * point to, must outlive the sequence. `threads` is for the CPU. */
  kt_status (*prepare)(kt_device_handle *device, const kt_launch *launches, int count, int threads,
                       kt_sequence_handle **sequence);
  void (*discard)(kt_sequence_handle *sequence);

  /* Runs to completion, allocating nothing. `timing` may be NULL. A kernel's failure is
   * kt_index_failure(), and the sequence stays usable; after KT_DEVICE_FAILED nothing may be. */
  kt_status (*run)(kt_sequence_handle *sequence, kt_timing *timing);

  /* GPU: the same in two halves, both with the same `timing`. Transfers and starts are queued in
   * order, and `finish` waits for all that were, even if some failed. */
  kt_status (*transfer)(kt_sequence_handle *sequence, const kt_transfer *transfer);
  kt_status (*start)(kt_sequence_handle *sequence, kt_timing *timing);
  kt_status (*finish)(kt_sequence_handle *sequence, kt_timing *timing);

  /* CUDA: host memory that the GPU copies to and from by itself; a CUstream of the caller's for the
   * queue; and KT_INVALID, with just the reason, unless an address is in this GPU's memory. */
  kt_status (*allocate_pinned)(kt_device_handle *device, size_t size, kt_memory *memory);
  void (*release_pinned)(kt_device_handle *device, kt_memory *memory);
  void (*set_stream)(kt_sequence_handle *sequence, void *stream);
  kt_status (*check_address)(kt_device_handle *device, const void *address);
} kt_driver;

extern const kt_driver kt_cpu_driver, kt_cuda_driver, kt_opencl_driver;

/* An open device. */
typedef struct kt_device {
  const kt_driver *driver; /* NULL when closed */
  kt_device_handle *handle;
  int index;
  kt_device_facts facts;
  size_t largest_allocation; /* in bytes; SIZE_MAX if the driver has no such limit */
} kt_device;

kt_status kt_device_open(kt_backend backend, int index, kt_device *device);
void kt_device_close(kt_device *device);

/* The facts of a device that is opened just for this. */
kt_status kt_device_probe(kt_backend backend, int index, kt_device_facts *facts);

/* Finishes what a GPU's sequence has queued, since that must be over before its memory is freed.
 * Gives `queueing`, the status so far, if that is a failure. */
kt_status kt_finish_after(const kt_driver *driver, kt_sequence_handle *sequence, kt_timing *timing,
                          kt_status queueing);

kt_status kt_index_failure(void);

/* KT_WRONG_DEVICE: a GPU kernel's block has more threads than the `limit` that it may have here. */
kt_status kt_block_failure(const kt_kernel_entry *kernel, int64_t limit, kt_backend backend);

/* KT_OUT_OF_MEMORY: a tensor of `size` bytes is beyond the device's largest allocation. */
kt_status kt_size_failure(size_t size, size_t limit);

#endif
