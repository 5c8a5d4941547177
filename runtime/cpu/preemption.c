/* Reading its own processor time makes Linux, from 6.6 on, see whether a thread's slice is up.
 * Older versions need a yield, which the newest charge as a whole slice; so that comes only when a
 * slice has lasted nearly to the next tick, which is commonly every 4 ms. */
#include "runtime/cpu/preemption.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "runtime/cpu/affinity.h"

static const double offer_interval = 250e-6, longest_slice = 3e-3;

bool kt_is_time_to_offer(const kt_time_slice *slice) {
  return kt_now() - slice->last_offer >= offer_interval;
}

/* To the system, two of the team on one core and another program on the next is as fair as any
 * other placement. The team gets more with a part of that next core. */
static void leave_shared_core(kt_time_slice *slices, int thread, int threads) {
  int own = sched_getcpu();
  bool is_shared = false;
  cpu_set_t vacant, before;
  memset(&vacant, 0xff, sizeof vacant);
  for (int i = 0; i < threads; i++) {
    int core = atomic_load_explicit(&slices[i].core, memory_order_relaxed) - 1;
    if (core < 0) continue;
    CPU_CLR(core, &vacant);
    is_shared |= i != thread && core == own;
  }
  if (!is_shared) return;
  atomic_store_explicit(&slices[thread].core, 0, memory_order_relaxed);
  if (kt_pin_thread(&vacant, &before)) kt_unpin_thread(&before);
}

void kt_offer_core(kt_time_slice *slices, int thread, int threads) {
  kt_time_slice *own = &slices[thread];
  double used = kt_read_clock(CLOCK_THREAD_CPUTIME_ID), now = kt_now();
  bool was_away = now - own->last_offer > used - own->used + offer_interval;
  atomic_store_explicit(&own->core, sched_getcpu() + 1, memory_order_relaxed);
  if (was_away) {
    leave_shared_core(slices, thread, threads);
    own->start = now = kt_now();
  } else if (now - own->start > longest_slice) {
    sched_yield();
    own->start = now = kt_now();
  }
  own->last_offer = now, own->used = used;
}
