/* Sharing a core with another program. A thread that is preempted amid its tasks holds up its team
 * for a whole time slice, so it offers its core now and then while it holds none. */
#ifndef KT_RUNTIME_CPU_PREEMPTION_H
#define KT_RUNTIME_CPU_PREEMPTION_H

#include <stdatomic.h>
#include <stdbool.h>

/* One thread's time on its core. It starts as zeros. */
typedef struct kt_time_slice {
  _Alignas(64) double start, last_offer;
  double used;     /* the thread's processor time at that offer */
  atomic_int core; /* that it was on then, from 1; 0: not known */
} kt_time_slice;

bool kt_is_time_to_offer(const kt_time_slice *slice);

/* `slices` has one for each thread of the team. */
void kt_offer_core(kt_time_slice *slices, int thread, int threads);

#endif
