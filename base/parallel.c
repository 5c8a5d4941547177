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

typedef struct worker {
  queue *jobs;
  kt_arena *arena;
  pthread_t thread;
  int index; /* of its latest job */
  kt_status status;
} worker;

static kt_status drain(kt_arena *arena, void *context) {
  worker *self = context;
  queue *jobs = self->jobs;
  while ((self->index = atomic_fetch_add(&jobs->next, 1)) < jobs->count) {
    KT_TRY(jobs->job(arena, self->index, jobs->context));
  }
  return NULL;
}

static void *serve(void *context) {
  worker *self = context;
  uselocale(self->jobs->locale);
  self->status = kt_arena_run_in(self->arena, drain, self);
  if (self->status) self->jobs->next = self->jobs->count;
  return NULL;
}

kt_status kt_parallel_for(kt_arena *arena, int count, int threads, kt_parallel_job *job,
                          void *context) {
  queue jobs = {
      .next = 0, .count = count, .job = job, .context = context, .locale = uselocale((locale_t)0)};
  int size = (int)kt_greater(1, kt_lesser(threads, count)), started = 1;
  worker *workers = KT_NEW(arena, worker, size), *earliest = workers;
  for (int i = 0; i < size; i++)
    workers[i] = (worker){.jobs = &jobs, .arena = kt_arena_child(arena)};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  while (started < size &&
         !pthread_create(&workers[started].thread, &attributes, serve, &workers[started]))
    started++;
  pthread_attr_destroy(&attributes);
  serve(workers);
  for (int i = 1; i < started; i++) {
    pthread_join(workers[i].thread, NULL);
    bool is_earlier =
        workers[i].status && (!earliest->status || workers[i].index < earliest->index);
    kt_status_free(is_earlier ? earliest->status : workers[i].status);
    if (is_earlier) earliest = &workers[i];
  }
  return earliest->status;
}
