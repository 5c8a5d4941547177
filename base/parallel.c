/* Threads that draw jobs from one counter. */
#include "base/parallel.h"

#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/numbers.h"

enum { STACK_BYTES = 8 << 20 };

typedef struct queue {
  atomic_int next;
  int count;
  kt_parallel_job *job;
  void *context;
  locale_t locale; /* the caller's */
} queue;

typedef struct member {
  queue *jobs;
  kt_arena *arena;
  pthread_t thread;
  int index; /* of its latest job */
  kt_status status;
} member;

static kt_status drain(kt_arena *arena, void *context) {
  member *self = context;
  queue *jobs = self->jobs;
  while ((self->index = atomic_fetch_add(&jobs->next, 1)) < jobs->count) {
    KT_TRY(jobs->job(arena, self->index, jobs->context));
  }
  return NULL;
}

static void *serve(void *context) {
  member *self = context;
  uselocale(self->jobs->locale);
  self->status = kt_arena_lend(self->arena, drain, self);
  if (self->status) self->jobs->next = self->jobs->count;
  return NULL;
}

kt_status kt_parallel_for(kt_arena *arena, int count, int threads, kt_parallel_job *job,
                          void *context) {
  queue jobs = {
      .next = 0, .count = count, .job = job, .context = context, .locale = uselocale((locale_t)0)};
  int size = (int)kt_greater(1, kt_lesser(threads, count)), started = 1;
  member *team = KT_NEW(arena, member, size), *earliest = team;
  for (int i = 0; i < size; i++) team[i] = (member){.jobs = &jobs, .arena = kt_arena_child(arena)};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  while (started < size &&
         !pthread_create(&team[started].thread, &attributes, serve, &team[started]))
    started++;
  pthread_attr_destroy(&attributes);
  serve(team);
  for (int i = 1; i < started; i++) {
    pthread_join(team[i].thread, NULL);
    bool is_earlier = team[i].status && (!earliest->status || team[i].index < earliest->index);
    kt_status_free(is_earlier ? earliest->status : team[i].status);
    if (is_earlier) earliest = &team[i];
  }
  return earliest->status;
}
