/* A stand-in for libcuda.so.1 that interprets PTX on the host. It is built against NVIDIA's cuda.h,
 * and holds its callers to the rules that the real driver documents: a call needs a current
 * context, work is done only when it is waited for, and a fault ruins the context for good.
 *
 *   KT_STANDIN_DEVICES        the number of GPUs; 1 by default. Each runs any PTX.
 *   KT_STANDIN_CAPABILITY     what they say that they are; 80 by default, for sm_80.
 *   KT_STANDIN_COUNTS         a file, to which each launch adds a line: its accesses to shared
 *                             memory, their bank conflicts, and its matrix instructions.
 *   KT_STANDIN_WRONG_MMA      if set, every matrix instruction leaves out a term.
 *   KT_STANDIN_RUIN           a file. The launch that manages to delete it faults.
 *   KT_STANDIN_RUINOUS_BLOCK  every launch with so many threads in a block faults.
 *
 * One thread at a time may call it. */
#ifndef KT_TESTS_GPU_STANDIN_STANDIN_H
#define KT_TESTS_GPU_STANDIN_STANDIN_H

#pragma GCC visibility push(default)
#include <cuda.h>
/* The header renames it to its second version, which older drivers lack. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
/* It no longer declares this one. */
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **latest, size_t *count);
#pragma GCC visibility pop

#include "tests/gpu/standin/ptx.h"

/* What any call within a context fails with now, if anything. */
CUresult standin_obstacle(void);

#define STANDIN_ENTER()                                                                            \
  do {                                                                                             \
    if (standin_obstacle()) return standin_obstacle();                                             \
  } while (0)

/* Objects are counted, and releasing a sound context with any left aborts. */
void *standin_create(size_t size);
CUresult standin_destroy(void *object);

/* Whether `size` bytes from there lie in one allocation on the device. */
bool standin_is_on_device(CUdeviceptr address, size_t size);

CUresult standin_execute(const ptx_launch *launch);

#endif
