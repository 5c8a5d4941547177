/* Checking, pruning, merging and exporting logs. */
#include "db/maintenance.h"

#include <unistd.h>

#include "api/logs/schedule_syntax.h"
#include "api/logs/t4.h"
#include "api/setting.h"
#include "spec/results.h"

static kt_status require_files(kt_words paths) {
  for (int i = 0; i < paths.count; i++) {
    if (access(paths.items[i], F_OK) != 0) return kt_fail_errno("cannot open %s", paths.items[i]);
  }
  return NULL;
}

/* Without the packs. Work on it ends when the job is interrupted. */
static kt_status open_log(const kt_job_call *call, kt_log_mode mode, kt_log **log) {
  KT_TRY(kt_open_logs(call->arena, call->job, mode, false, log));
  kt_log_set_interrupt_flag(*log, &call->job->interrupted);
  kt_log_check_schedules(*log, kt_schedule_syntax_error);
  return NULL;
}

static kt_status open_existing_log(const kt_job_call *call, kt_log_mode mode, kt_log **log) {
  KT_TRY(require_files(kt_log_paths(call->arena, call->job)));
  return open_log(call, mode, log);
}

static json_t *written_log(const kt_job_call *call) {
  return kt_json_text(call->arena, kt_log_paths(call->arena, call->job).items[0]);
}

static kt_status check(const kt_job_call *call) {
  kt_log *log;
  kt_check_result result;
  KT_TRY(open_existing_log(call, KT_LOG_READ, &log));
  KT_TRY(kt_log_check(log, call->arena, &result));
  KT_TRY(kt_job_check_interrupt(call->job));
  KT_TRY(kt_job_set_result(call->job,
                           json_pack("{sI so}", "trials", (json_int_t)result.trials, "problems",
                                     kt_json_words(call->arena, result.problems))));
  if (result.problems.count == 0) return NULL;
  return kt_fail(
      KT_INVALID,
      "found %s; `kerntune db merge LOG --db NEW` copies all the sound trials to a new log, and "
      "`kerntune db prune` drops bad rows along with the trials that no lookup needs",
      kt_counted(call->arena, result.problems.count, "problem"));
}

kt_status kt_job_db_check(kt_job *job) {
  return kt_job_execute(job, check, (kt_words){0});
}

static kt_status prune(const kt_job_call *call) {
  kt_log *log;
  kt_prune_result result;
  KT_TRY(open_existing_log(call, KT_LOG_WRITE, &log));
  KT_TRY(kt_job_begin_writing(call));
  KT_TRY(kt_log_prune(log, &result));
  return kt_job_set_result(call->job, json_pack("{so sI sI}", "db", written_log(call), "kept",
                                                (json_int_t)result.kept, "removed",
                                                (json_int_t)result.removed));
}

kt_status kt_job_db_prune(kt_job *job) {
  return kt_job_execute(job, prune, (kt_words){0});
}

static kt_status merge(const kt_job_call *call) {
  kt_log *log;
  kt_merge_result result;
  if (call->paths.count < 1) return kt_fail(KT_INVALID, "there is nothing to merge; give a source");
  KT_TRY(require_files(call->paths));
  kt_words logs = {0};
  kt_trial_list imported = {0};
  for (int i = 0; i < call->paths.count; i++) {
    if (kt_looks_like_results(call->paths.items[i])) {
      KT_TRY(kt_import_results(call->arena, call->paths.items[i], &imported));
    } else {
      KT_PUSH(call->arena, logs, call->paths.items[i]);
    }
  }
  KT_TRY(open_log(call, KT_LOG_WRITE, &log));
  KT_TRY(kt_job_begin_writing(call));
  KT_TRY(kt_log_merge(log, logs, imported, &result));
  return kt_job_set_result(call->job,
                           json_pack("{so sI sI sI}", "db", written_log(call), "added",
                                     (json_int_t)result.added, "known", (json_int_t)result.known,
                                     "skipped", (json_int_t)result.skipped));
}

kt_status kt_job_db_merge(kt_job *job, const char *const *sources, int count) {
  return kt_job_execute(job, merge, (kt_words){.items = (const char **)sources, .count = count});
}

static kt_status export(const kt_job_call *call) {
  const char *path = call->paths.items[0];
  kt_log *log;
  kt_atomic_file *output;
  int64_t trials;

  KT_TRY(kt_check_output(call->arena, call->job, path));
  KT_TRY(open_existing_log(call, KT_LOG_READ, &log));
  KT_TRY(kt_job_begin_writing(call));
  KT_TRY(kt_atomic_file_open(call->arena, path, &output));
  KT_TRY(call->job->exports_t4 ? kt_export_t4(call, log, output, &trials)
                               : kt_log_export(log, call->job->best_only, output, &trials));
  KT_TRY(kt_atomic_file_commit(output));
  return kt_job_set_result(call->job,
                           json_pack("{so sI}", "output", kt_json_text(call->arena, path), "trials",
                                     (json_int_t)trials));
}

kt_status kt_job_db_export(kt_job *job, const char *path) {
  return kt_job_execute(job, export, (kt_words){.items = &path, .count = 1});
}
