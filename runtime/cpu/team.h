/* How a team of threads shares the tasks of one launch after another.
 *
 * Each thread starts on the same contiguous share of every launch, so that it finds in its cache
 * what it wrote before. One that runs out takes over the far end of another's. A launch is over
 * when its tasks are done, whoever did them: nobody waits for a thread that holds none.
 *
 *   kt_team_thread self = kt_join_team(team, thread, threads);
 *   for each launch:
 *     kt_begin_launch(&self, tasks);
 *     while (kt_next_tasks(&self, &begin, &end)) do tasks [begin, end) */
#ifndef KT_RUNTIME_CPU_TEAM_H
#define KT_RUNTIME_CPU_TEAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/cpu/preemption.h"

/* What is left of one thread's share. */
typedef struct kt_share {
  _Alignas(64) _Atomic uint64_t state;
} kt_share;

typedef struct kt_team {
  _Alignas(64) _Atomic int64_t done; /* tasks, of all the launches so far */
  _Alignas(64) atomic_int arrivals;
  double start;
  kt_share *shares; /* one for each thread */
  kt_time_slice *slices;
} kt_team;

/* False if there is no memory. Free it either way. */
bool kt_create_team(kt_team *team, int threads);
void kt_free_team(kt_team *team);

/* Before each run, while no thread works. */
void kt_reset_team(kt_team *team, int threads);

/* A thread's own view of the work. */
typedef struct kt_team_thread {
  kt_team *team;
  int thread, threads;
  uint64_t launch;     /* counts from 1 */
  int64_t tasks;       /* of that launch */
  int64_t goal;        /* what `done` is when it is over */
  int64_t unreported;  /* tasks that were taken, and are not yet counted as done */
  uint64_t last_steal; /* the latest launch in which it stole tasks */
} kt_team_thread;

kt_team_thread kt_join_team(kt_team *team, int thread, int threads);

/* Returns when every thread has called it; once in a run. Gives the time at which the last did: a
 * thread that lost its core while it waited may return after the others have done all the work. */
double kt_wait_for_team(const kt_team_thread *self);

void kt_begin_launch(kt_team_thread *self, int64_t tasks);

/* Takes more tasks, those from before being done. False once the whole launch is. */
bool kt_next_tasks(kt_team_thread *self, int64_t *begin, int64_t *end);

#endif
