/* The typical core that the analytic model describes: it issues four instructions a cycle, of which
 * two may be vector arithmetic and two loads. The model only has to rank schedules, so one set of
 * figures serves every CPU; the sizes of vectors, registers and caches come from the target. */
#ifndef KT_SCHEDULES_CPU_CORE_H
#define KT_SCHEDULES_CPU_CORE_H

#define KT_CYCLES_PER_SECOND 3e9
#define KT_ARITHMETIC_LATENCY 4.0
#define KT_BARRIER_CYCLES 1200.0

/* Bytes that reach one core in a cycle. */
#define KT_LEVEL_2_RATE 28.0
#define KT_SHARED_RATE 7.0
#define KT_MEMORY_RATE 3.8

#endif
