/* Tuning, lookup, compiling and all else that the command line does, for programs.
 *
 * A job holds models and options. Each of its calls does what the command of that name does, and
 * leaves the JSON that the command prints with --json. Nothing here prints or exits. One thread
 * uses a job at a time. */
#ifndef KERNTUNE_COMPILER_H
#define KERNTUNE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#include "kerntune/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kt_job kt_job;

KT_API kt_status kt_job_create(kt_job **job);

/* NULL is allowed. */
KT_API void kt_job_free(kt_job *job);

/* `name` is that of an option of the command line, without the dashes, and `value` is spelled as it
 * is there, or is NULL for a flag. Both are copied. A call ignores what does not apply to it.
 *
 *   all calls   target, threads, db*, no-packs, shape*, dim*, state*, constant*, opt-level, strict,
 *               tf32, runner*, device, problem-size, verbose
 *   tune        time, trials, preset, search, seed, shard, workload*, workloads*, typical*, replay
 *   compile     target*, require-tuned, optimize, dump, workload
 *   run, bench  input*; for bench also runs, profile, seed
 *   devices     export
 *   db          operator (list), best and format (export)
 *
 * Those with a star may be repeated; set each of the others once. */
KT_API kt_status kt_job_set(kt_job *job, const char *name, const char *value);

/* An ONNX file or a T1 specification; for tuning and lookup, also a list of workloads or an AutoTVM
 * log. Each call reads it anew. */
KT_API kt_status kt_job_add_model_file(kt_job *job, const char *path);

/* A serialised ONNX model that holds its own weights, or a specification, whose files lie beside
 * `name`. That is otherwise for messages and results. The bytes are not copied: keep them until the
 * job is freed. */
KT_API kt_status kt_job_add_model_memory(kt_job *job, const void *bytes, size_t size,
                                         const char *name);

/* `message` is one line, valid during the call. Falling back to an untuned schedule is a warning.
 * Details come only with the option "verbose". */
typedef void kt_message_handler(void *context, kt_severity severity, const char *message);
KT_API void kt_job_on_message(kt_job *job, kt_message_handler *handler, void *context);

/* Valid during the call. Later releases may add members at the end. */
typedef struct kt_job_progress {
  double seconds;      /* since the call began */
  double seconds_left; /* at most; infinite while that is not known */
  int64_t trials, failed;
  double default_ms, estimated_ms; /* of one run of every model, untuned and as tuned so far */
  const char *label;               /* of what was just worked on; NULL in the first call */
} kt_job_progress;

/* It is first called, with nothing yet known, just before a call begins to write a file or to add
 * to the log. Until then, ending the process leaves no partial file. Tuning calls it again whenever
 * it has saved a batch of trials. */
typedef void kt_progress_handler(void *context, const kt_job_progress *progress);
KT_API void kt_job_on_progress(kt_job *job, kt_progress_handler *handler, void *context);

/* Makes the call under way, or else the next one, end early with KT_INTERRUPTED. Tuning keeps what
 * it has measured, and leaves a result. This alone may be called from a handler, from another
 * thread or from a signal handler. */
KT_API void kt_job_interrupt(kt_job *job);

/* `kerntune workloads`: the workloads of the job's one model, and what the log holds for each. */
KT_API kt_status kt_job_workloads(kt_job *job);

/* `kerntune tune`: tunes all the job's models and workloads, appending to the log. */
KT_API kt_status kt_job_tune(kt_job *job);

/* `kerntune compile`: compiles the job's one model, or without one its one workload; for a
 * specification, it writes a header. The file appears whole or not at all. With NULL for `path`, no
 * file is written. */
KT_API kt_status kt_job_compile(kt_job *job, const char *path);

/* Looks up the configuration of the job's one specification, as compiling it does. */
KT_API kt_status kt_job_configuration(kt_job *job);

/* After either: a parameter's value, as its #define spells it; NULL if there is none of that name.
 * It is valid as long as the result is. */
KT_API const char *kt_job_parameter(const kt_job *job, const char *name);

/* `kerntune run` and `kerntune bench`, on a .ktm file. kerntune/runtime.h runs one on memory. */
KT_API kt_status kt_job_run(kt_job *job, const char *artifact, const char *output_folder);
KT_API kt_status kt_job_bench(kt_job *job, const char *artifact);

KT_API kt_status kt_job_inspect(kt_job *job, const char *artifact);
KT_API kt_status kt_job_devices(kt_job *job);

/* A model in the job limits the list to its workloads. */
KT_API kt_status kt_job_db_list(kt_job *job);

/* If it finds problems it fails, and the result lists them. */
KT_API kt_status kt_job_db_check(kt_job *job);

KT_API kt_status kt_job_db_prune(kt_job *job);

/* `kerntune db merge` and `db import`: a source is a log, an export, a cache of Kernel Tuner's or a
 * T4 file. */
KT_API kt_status kt_job_db_merge(kt_job *job, const char *const *sources, int count);
KT_API kt_status kt_job_db_export(kt_job *job, const char *path);

/* The figures that `kerntune report` draws for the job's one model; docs/embedding.md has the keys.
 */
KT_API kt_status kt_job_history(kt_job *job);

/* Fails if a file written at `path` would replace one of the job's models or logs. The calls above
 * check their own outputs. */
KT_API kt_status kt_job_check_output(kt_job *job, const char *path);

/* What the latest of those calls left, or NULL; valid until the next, or until the job is freed.
 * The result is a JSON object. The artifact is what kt_model_load_memory takes. */
KT_API const char *kt_job_result(const kt_job *job);
KT_API const void *kt_job_artifact(const kt_job *job, size_t *size);

#ifdef __cplusplus
}
#endif
#endif
