/* The typical core that the analytic model describes. The model only has to rank schedules, so one
 * set of figures serves every CPU; the sizes of vectors, registers and caches come from the target.
 *
 * The figures are architectural, counted in the generated code, or empirical, and each says which.
 * An empirical one has no derivation. Its test is how near the defaults run to tuned schedules,
 * which `./dev bench cpu` measures. */
#ifndef KT_SCHEDULES_CPU_CORE_H
#define KT_SCHEDULES_CPU_CORE_H

#include "schedules/nest.h"

/* Architectural: what Intel's cores from Skylake on and AMD's from Zen 3 on have at the least. */
#define KT_CACHE_LINE 64
#define KT_ISSUE_WIDTH 4.0
#define KT_PORT_CYCLES 0.5 /* of a load or of vector arithmetic: each has two ports */
#define KT_ARITHMETIC_LATENCY 4.0
#define KT_SLOW_OPERATION_CYCLES 10.0 /* a division, a root or a function's polynomial */
#define KT_MISPREDICTION_CYCLES 12.0

/* Rounded rates of one server core. Only their ratios matter, and the clock cancels. */
#define KT_CYCLES_PER_SECOND 3e9
#define KT_LEVEL_2_RATE 28.0     /* bytes a cycle: a little under the bus's 32 */
#define KT_SHARED_RATE 7.0       /* from the last cache: 21 GB/s */
#define KT_MEMORY_RATE 3.8       /* 11 GB/s */
#define KT_BARRIER_CYCLES 1200.0 /* a few round trips of a cache line between cores: 0.4 us */

/* Empirical, for one step of a register tile. */
#define KT_LATENCY_MARGIN 1.15    /* a chain that just fills the pipeline does not keep it full */
#define KT_LOAD_INTERFERENCE 0.12 /* of the loads' time, which arithmetic fails to hide */
#define KT_LOOP_BRANCH_CYCLES 0.3 /* for each round */
#define KT_CODE_SIZE_CYCLES 0.004 /* for each operation in the loop's body, against unrolling */
#define KT_TILE_START_CYCLES 14.0 /* addresses, and the latency of the first loads */
#define KT_UNPREFETCHED_SLOWDOWN 1.15 /* of weights that only the hardware prefetches */

/* Empirical: a cache starts to miss well before it is full, since other data share it. */
#define KT_FIRST_MISSES_AT 0.55
#define KT_ALL_MISSES_AT 1.05

/* Empirical: of the shorter of two overlapping times, this much shows. */
#define KT_UNHIDDEN_SHARE 0.15

/* A count of 32-bit words, rounded up to an odd number of cache lines, so that strided accesses
 * spread over all the cache's sets. */
static inline int64_t kt_odd_lines(int64_t words) {
  int64_t line = KT_CACHE_LINE / sizeof(int32_t);
  return (kt_ceil_quotient(words, line) | 1) * line;
}

/* The part of a working set that has to be fetched again each time round. */
static inline double kt_miss_rate(double bytes, int64_t cache) {
  double load = bytes / (double)cache;
  return load < KT_FIRST_MISSES_AT ? 0
         : load > KT_ALL_MISSES_AT ? 1
                                   : (load - KT_FIRST_MISSES_AT) * 2;
}

/* Weights start in memory, as in any large model. What all the bands of a block read stays near. */
static inline double kt_weight_rate(const kt_problem *problem) {
  for (int i = 0; problem->slices && i < problem->workload->operand_count; i++) {
    if (problem->workload->tensors[i].role == KT_WEIGHT && problem->slices[i].extent)
      return KT_MEMORY_RATE;
  }
  return problem->is_repeated ? KT_LEVEL_2_RATE : KT_MEMORY_RATE;
}

/* Empirical: loads cost cores with 512-bit vectors twice as much, which favours squarer tiles. */
static inline double kt_load_interference(const kt_target *target) {
  return KT_LOAD_INTERFERENCE * (target->lanes >= 16 ? 2 : 1);
}

/* Their bus to the second cache is twice as wide too, which a panel that is read in order fills. */
static inline double kt_panel_rate(const kt_target *target) {
  return KT_LEVEL_2_RATE * (target->lanes >= 16 ? 2 : 1);
}

/* Empirical: with fewer than 3 of its 32 registers to spare, LLVM often spills a total in the loop.
 * With 16, no tile that is large enough leaves more. */
#define KT_CROWDED_SLOWDOWN 1.06
static inline bool kt_tile_is_crowded(const kt_target *target, int rows, int vectors) {
  return target->registers > 16 &&
         rows * vectors + kt_lesser(rows, vectors) + 3 > target->registers;
}

/* Two things that overlap, though never perfectly. */
static inline double kt_overlapped(double a, double b) {
  return a > b ? a + KT_UNHIDDEN_SHARE * b : b + KT_UNHIDDEN_SHARE * a;
}

#endif
