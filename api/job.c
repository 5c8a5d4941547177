/* A job's life: its models, its handlers, and what its calls have in common. */
#include "api/job.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "runtime/cpu/host.h"

static void forward_message(void *context, kt_severity severity, const char *message) {
  const kt_job *job = context;
  if (!job->message_handler.on_message || (severity == KT_DETAIL && !job->verbose)) return;
  job->message_handler.on_message(job->message_handler.context, severity, message);
}

kt_status kt_job_create(kt_job **job) {
  kt_arena *arena = kt_arena_create();
  *job = arena ? malloc(sizeof **job) : NULL;
  if (!*job) {
    kt_arena_destroy(arena);
    return kt_out_of_memory();
  }
  kt_listener listener = {.on_message = forward_message, .context = *job};
  **job = (kt_job){
      .arena = arena, .import.listener = listener, .level = KT_HIGHEST_LEVEL, .listener = listener};
  return NULL;
}

void kt_job_free(kt_job *job) {
  if (job) kt_arena_destroy(job->arena);
  free(job);
}

typedef struct model_to_add {
  kt_job *job;
  kt_model_source source;
} model_to_add;

static kt_status add_model(kt_arena *arena, void *context) {
  model_to_add *a = context;
  if (!a->source.name) return kt_fail(KT_INVALID, "the model's path or name is null; give one");
  a->source.name = kt_format(arena, "%s", a->source.name);
  KT_PUSH(arena, a->job->models, a->source);
  return NULL;
}

kt_status kt_job_add_model_file(kt_job *job, const char *path) {
  return kt_arena_run_in(job->arena, add_model,
                         &(model_to_add){.job = job, .source = {.name = path}});
}

kt_status kt_job_add_model_memory(kt_job *job, const void *bytes, size_t size, const char *name) {
  if (!bytes && size) return kt_fail(KT_INVALID, "the model's bytes are null; give their address");
  return kt_arena_run_in(
      job->arena, add_model,
      &(model_to_add){.job = job,
                      .source = {.name = name, .is_in_memory = true, .bytes = {bytes, size}}});
}

void kt_job_on_message(kt_job *job, kt_message_handler *handler, void *context) {
  job->message_handler = (kt_listener){.on_message = handler, .context = context};
}

void kt_job_on_progress(kt_job *job, kt_progress_handler *handler, void *context) {
  job->on_progress = handler;
  job->progress_context = context;
}

void kt_job_interrupt(kt_job *job) {
  job->interrupted = 1;
}

kt_status kt_job_check_interrupt(const kt_job *job) {
  return job->interrupted ? kt_fail(KT_INTERRUPTED, "interrupted; nothing was written") : NULL;
}

kt_status kt_job_begin_writing(const kt_job_call *call) {
  const kt_job *job = call->job;
  kt_job_progress progress = {.seconds = kt_now() - call->started, .seconds_left = INFINITY};
  if (job->on_progress) job->on_progress(job->progress_context, &progress);
  return kt_job_check_interrupt(job);
}

typedef struct execution {
  kt_job_call call;
  kt_status (*work)(const kt_job_call *call);
} execution;

static kt_status execute(kt_arena *arena, void *context) {
  execution *p = context;
  p->call.job->results = kt_arena_child(arena);
  p->call.arena = kt_arena_child(arena);
  return p->work(&p->call);
}

kt_status kt_job_execute(kt_job *job, kt_status (*work)(const kt_job_call *call), kt_words paths) {
  kt_arena_destroy(job->results);
  job->results = NULL;
  job->result = NULL;
  job->artifact = (kt_bytes){0};
  job->parameters = (kt_map){0};
  for (int i = 0; i < paths.count; i++) {
    if (!paths.items || !paths.items[i])
      return kt_fail(KT_INVALID, "a path is null; name the file");
  }

  /* Workloads and generated code hold numbers, which the program's locale must not respell. */
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return kt_out_of_memory();
  locale_t programs = uselocale(plain);
  execution p = {.call = {.job = job, .started = kt_now(), .paths = paths}, .work = work};
  kt_unbind_thread(&p.call.cores);
  kt_status status = kt_arena_run_in(job->arena, execute, &p);
  kt_arena_destroy(p.call.arena);
  kt_rebind_thread(&p.call.cores);
  uselocale(programs);
  freelocale(plain);
  if (kt_status_code(status) == KT_INTERRUPTED) job->interrupted = 0;
  return status;
}

kt_status kt_job_set_result(kt_job *job, json_t *object) {
  char *text = object ? json_dumps(object, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
  json_decref(object);
  if (!text) return kt_out_of_memory();
  kt_arena_defer(job->results, free, text);
  job->result = text;
  return NULL;
}

const char *kt_job_result(const kt_job *job) {
  return job->result;
}

const void *kt_job_artifact(const kt_job *job, size_t *size) {
  *size = job->artifact.size;
  return job->artifact.data;
}
