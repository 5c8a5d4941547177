/* Work stealing over contiguous shares. OpenMP's own schedules and barriers wait for every thread,
 * and make a system call to do so. */
#include "runtime/cpu/team.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"

/* A share is handed out in at most so many pieces. Its state is the launch that it was last touched
 * in, and then a byte each for the first and the end of the pieces that are left. */
enum { PIECES = 16 };

/* In pauses. A short wait is cheaper than moving data to another core's cache, and after a long one
 * the thread that is waited for may need this core. */
enum { SPINS_BEFORE_STEALING = 64, SPINS_BEFORE_YIELDING = 2048 };

bool kt_create_team(kt_team *team, int threads) {
  size_t count = (size_t)threads;
  team->shares = aligned_alloc(_Alignof(kt_share), count * sizeof *team->shares);
  team->slices = aligned_alloc(_Alignof(kt_time_slice), count * sizeof *team->slices);
  if (team->slices) memset(team->slices, 0, count * sizeof *team->slices);
  return team->shares && team->slices;
}

void kt_free_team(kt_team *team) {
  free(team->shares);
  free(team->slices);
}

void kt_reset_team(kt_team *team, int threads) {
  atomic_store_explicit(&team->done, 0, memory_order_relaxed);
  atomic_store_explicit(&team->arrivals, 0, memory_order_relaxed);
  for (int i = 0; i < threads; i++) {
    atomic_store_explicit(&team->shares[i].state, 0, memory_order_relaxed);
  }
}

kt_team_thread kt_join_team(kt_team *team, int thread, int threads) {
  return (kt_team_thread){.team = team, .thread = thread, .threads = threads};
}

static void wait_a_moment(int *spins) {
  if (*spins == SPINS_BEFORE_YIELDING) {
    sched_yield();
    return;
  }
  ++*spins;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

double kt_wait_for_team(const kt_team_thread *self) {
  kt_team *team = self->team;
  if (++team->arrivals == self->threads) team->start = kt_now(), team->arrivals++;
  for (int spins = 0; team->arrivals <= self->threads;) wait_a_moment(&spins);
  return team->start;
}

void kt_begin_launch(kt_team_thread *self, int64_t tasks) {
  self->launch++, self->tasks = tasks, self->goal += tasks;
}

/* Half of what is left of a share: its owner takes from the front, and others from the back. */
static bool take(kt_team_thread *self, int owner, int64_t *begin, int64_t *end) {
  int64_t first = kt_ceil_quotient(self->tasks * owner, self->threads);
  int64_t count = kt_ceil_quotient(self->tasks * (owner + 1), self->threads) - first;
  int64_t pieces = kt_lesser(count, PIECES), from, to;
  _Atomic uint64_t *shared = &self->team->shares[owner].state;
  uint64_t state = atomic_load_explicit(shared, memory_order_relaxed), rest;
  do {
    bool is_fresh = state >> 16 < self->launch;
    int64_t front = is_fresh ? 0 : (uint8_t)(state >> 8), back = is_fresh ? pieces : (uint8_t)state;
    if (front == back || state >> 16 > self->launch) return false;
    int64_t half = (back - front + 1) / 2;
    if (owner == self->thread) {
      from = front, to = front += half;
    } else {
      to = back, from = back -= half;
    }
    rest = self->launch << 16 | (uint64_t)front << 8 | (uint64_t)back;
  } while (!atomic_compare_exchange_weak_explicit(shared, &state, rest, memory_order_relaxed,
                                                  memory_order_relaxed));
  *begin = first + count * from / pieces, *end = first + count * to / pieces;
  self->unreported += *end - *begin;
  return true;
}

static void report_done(kt_team_thread *self) {
  if (self->unreported)
    atomic_fetch_add_explicit(&self->team->done, self->unreported, memory_order_release);
  self->unreported = 0;
}

bool kt_next_tasks(kt_team_thread *self, int64_t *begin, int64_t *end) {
  if (kt_is_time_to_offer(&self->team->slices[self->thread])) {
    report_done(self);
    kt_offer_core(self->team->slices, self->thread, self->threads);
  }
  if (take(self, self->thread, begin, end)) return true;
  bool is_stealing = self->last_steal == self->launch;
  report_done(self);
  for (int spins = is_stealing ? SPINS_BEFORE_STEALING : 0;
       atomic_load_explicit(&self->team->done, memory_order_acquire) < self->goal;
       wait_a_moment(&spins)) {
    for (int i = 1; spins == SPINS_BEFORE_STEALING && i < self->threads; i++) {
      if (!take(self, (self->thread + i) % self->threads, begin, end)) continue;
      self->last_steal = self->launch;
      return true;
    }
  }
  return false;
}
