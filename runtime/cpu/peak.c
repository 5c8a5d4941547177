/* Twelve independent multiply-adds fill any core's ports, and a sum of four streams its loads. */
#include "runtime/cpu/peak.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "runtime/cpu/affinity.h"
#include "runtime/cpu/host.h"

enum { CHAINS = 12, STEPS = 100000, TRIES = 16, CACHE_LINE = 64, STREAMS = 4 };
enum { MOST_READ_BYTES = 256 << 20 };

#if defined(__x86_64__)
#define EACH_CHAIN(step) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr\n"
#define RUN_CHAINS(clear, step, end)                                                               \
  __asm__ volatile(clear "\n1:\n" EACH_CHAIN(step) "dec %0\njnz 1b\n" end                          \
                   : "+r"(left)                                                                    \
                   :                                                                               \
                   : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                     "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

/* Returns the operations done. */
static double multiply_and_add(const char *architecture) {
  int64_t left = STEPS;
  int lanes = !strcmp(architecture, "x86-64-v4") ? 16 : !strcmp(architecture, "x86-64-v3") ? 8 : 4;
  if (lanes == 16) {
    RUN_CHAINS("vzeroall", "vfmadd231ps %%zmm15, %%zmm15, %%zmm\\n", "vzeroupper");
  } else if (lanes == 8) {
    RUN_CHAINS("vzeroall", "vfmadd231ps %%ymm15, %%ymm15, %%ymm\\n", "vzeroupper");
  } else {
    RUN_CHAINS(EACH_CHAIN("xorps %%xmm\\n, %%xmm\\n") "xorps %%xmm15, %%xmm15",
               "xorps %%xmm14, %%xmm14\nmulps %%xmm15, %%xmm14\naddps %%xmm14, %%xmm\\n", "");
  }
  return 2.0 * lanes * CHAINS * STEPS;
}
#else
/* Cores with four NEON pipes need sixteen chains. */
static double multiply_and_add(const char *architecture) {
  (void)architecture;
  int64_t left = STEPS;
  __asm__ volatile(".irp n,0,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                   "movi v\\n\\().4s, #0\n.endr\n1:\n"
                   ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                   "fmla v\\n\\().4s, v0.4s, v0.4s\n.endr\nsubs %0, %0, #1\nb.ne 1b"
                   : "+r"(left)
                   :
                   : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",
                     "v25", "v26", "v27", "v28", "v29", "v30", "v31");
  return 2.0 * 4 * 16 * STEPS;
}
#endif

static void read_lines(const volatile char *memory, size_t size) {
  size_t stream = size / STREAMS;
  for (size_t at = 0; at < stream; at += CACHE_LINE) {
    for (size_t i = 0; i < STREAMS; i++) (void)memory[i * stream + at];
  }
}

static double measure_flops(const char *architecture, int threads) {
  double flops = 0;
  const cpu_set_t *cores = kt_cores_for(threads);
#pragma omp parallel num_threads(threads) if (threads > 1) reduction(+ : flops)
  {
    cpu_set_t before;
    bool is_pinned = cores && kt_pin_thread(cores, &before);
    for (int try = 0; try < TRIES; try++) {
#pragma omp barrier
      double start = kt_now(), operations = multiply_and_add(architecture);
      flops = fmax(flops, operations / (kt_now() - start));
    }
    if (is_pinned) kt_unpin_thread(&before);
  }
  return flops;
}

/* Each thread reads `share` bytes again and again. */
static kt_status measure_reading(size_t share, int threads, double *rate) {
  kt_memory memory;
  KT_TRY(kt_host_allocate(share * (size_t)threads, &memory));
  memset(memory.handle, 1, memory.size);
  double best = 0;
  const cpu_set_t *cores = kt_cores_for(threads);
#pragma omp parallel num_threads(threads) if (threads > 1)
  {
    cpu_set_t before;
    bool is_pinned = cores && kt_pin_thread(cores, &before);
    for (int try = 0; try < TRIES; try++) {
#pragma omp barrier
      double start = kt_now();
      read_lines((char *)memory.handle + share * (size_t)omp_get_thread_num(), share);
#pragma omp barrier
#pragma omp master
      best = fmax(best, (double)share * omp_get_num_threads() / (kt_now() - start));
    }
    if (is_pinned) kt_unpin_thread(&before);
  }
  kt_host_release(&memory);
  *rate = best;
  return NULL;
}

kt_status kt_measure_peak(const kt_device_facts *facts, int threads, size_t model_bytes,
                          kt_peak *peak) {
  size_t near = (size_t)kt_greater(4 * facts->caches[1], 4 << 20);
  size_t far = (size_t)kt_lesser((int64_t)model_bytes, MOST_READ_BYTES) / (size_t)threads;
  peak->flops = measure_flops(facts->architecture, threads);
  KT_TRY(measure_reading(near, threads, &peak->bytes));
  peak->weight_bytes = peak->bytes;
  return far > near ? measure_reading(far, threads, &peak->weight_bytes) : NULL;
}
