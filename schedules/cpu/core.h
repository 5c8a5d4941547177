/* The typical core that the analytic model describes: it issues four instructions a cycle, of which
 * two may be vector arithmetic and two loads. The model only has to rank schedules, so one set of
 * figures serves every CPU; the sizes of vectors, registers and caches come from the target. */
#ifndef KT_SCHEDULES_CPU_CORE_H
#define KT_SCHEDULES_CPU_CORE_H

#include <stdint.h>

#define KT_CYCLES_PER_SECOND 3e9
#define KT_ARITHMETIC_LATENCY 4.0
#define KT_BARRIER_CYCLES 1200.0

/* Bytes that reach one core in a cycle. */
#define KT_LEVEL_2_RATE 28.0
#define KT_SHARED_RATE 7.0
#define KT_MEMORY_RATE 3.8

/* The part of a working set that has to be fetched again each time round. */
static inline double kt_miss_rate(double bytes, int64_t cache) {
  double load = bytes / (double)cache;
  return load < 0.55 ? 0 : load > 1.05 ? 1 : (load - 0.55) * 2;
}

/* Two things that overlap, though never perfectly. */
static inline double kt_overlapped(double a, double b) {
  return a > b ? a + 0.15 * b : b + 0.15 * a;
}

#endif
