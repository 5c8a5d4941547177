/* What the project's own code sees of a job, beyond the public interface. */
#ifndef KT_API_JOB_H
#define KT_API_JOB_H

#include <sched.h>
#include <signal.h>

#include "api/json.h"
#include "compiler/compile.h"
#include "compiler/select/sample_sizes.h"
#include "kerntune/compiler.h"

typedef struct kt_shard {
  int index, count;
} kt_shard;

/* An option that was not set is zero, except `level`. */
struct kt_job {
  kt_arena *arena;
  KT_LIST(kt_model_source) models;
  kt_words targets; /* all that were given; `target` is the last */
  kt_typical_list typical;
  kt_words logs, runners, workloads, workload_files, inputs;
  kt_import_options import;
  const char *target, *preset, *search, *device, *dump_folder, *export_file, *replay_file,
      *operator_name, *problem_size;
  int64_t level, threads, trials, seed, runs;
  double seconds;
  kt_shard shard;
  bool no_packs, is_strict, allows_tf32, requires_tuned, prefers_size, profiles, best_only,
      exports_t4, verbose;

  kt_listener listener; /* passes on to `message_handler` the messages that the options ask for */
  kt_listener message_handler;
  kt_progress_handler *on_progress;
  void *progress_context;
  volatile sig_atomic_t interrupted;

  kt_arena *results; /* holds the three below */
  const char *result;
  kt_bytes artifact;
  kt_map parameters; /* of a kernel's configuration: each one's value, by its name */
};

/* One call of a job. */
typedef struct kt_job_call {
  kt_job *job;
  kt_arena *arena; /* dies with the call */
  double started;
  kt_words paths;  /* the call's arguments */
  cpu_set_t cores; /* that its thread had before the call */
} kt_job_call;

/* Drops the last results, and carries out `work` in the C locale. */
kt_status kt_job_execute(kt_job *job, kt_status (*work)(const kt_job_call *call), kt_words paths);

/* Makes `object` the job's result, and frees it. NULL means that memory ran out. */
kt_status kt_job_set_result(kt_job *job, json_t *object);

/* KT_INTERRUPTED if the job has been. */
kt_status kt_job_check_interrupt(const kt_job *job);

/* The same, after telling the progress handler that from here on there is something to clean up. */
kt_status kt_job_begin_writing(const kt_job_call *call);

#endif
