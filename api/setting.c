/* The target, the threads and the logs that the options ask for. */
#include "api/setting.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/installation.h"
#include "api/targets.h"
#include "base/file.h"
#include "compiler/select/lookup.h"
#include "runtime/cpu/affinity.h"
#include "spec/record.h"

kt_words kt_log_paths(kt_arena *arena, const kt_job *job) {
  kt_words paths = {0}, given = job->logs;
  for (int i = 0; i < given.count; i++) KT_PUSH(arena, paths, given.items[i]);
  const char *usual = getenv("KERNTUNE_DB");
  if (!given.count) KT_PUSH(arena, paths, usual && *usual ? usual : "kerntune.db");
  return paths;
}

static bool is_usable(const kt_trial *trial) {
  return kt_is_kernel_text(trial->key.workload) || kt_is_usable_trial(trial);
}

kt_status kt_open_logs(kt_arena *arena, const kt_job *job, kt_log_mode mode, bool with_packs,
                       kt_log **log) {
  kt_words paths = kt_log_paths(arena, job), packs = kt_shipped_files(arena, "packs", ".jsonl");
  for (int i = 0; with_packs && i < packs.count; i++) KT_PUSH(arena, paths, packs.items[i]);
  KT_TRY(kt_log_open(arena, paths.items, paths.count, mode, &job->listener, log));
  kt_log_set_usable(*log, is_usable);
  return NULL;
}

static int threads_for(const kt_job *job, const kt_device_facts *device) {
  if (device->backend != KT_CPU) return 1;
  if (job->threads) return (int)job->threads;
  return device->cores ? (int)device->cores : kt_default_threads();
}

/* The default log is absent until the first tuning, but one that was named is likely misspelt. */
static void warn_of_absent_logs(kt_arena *arena, const kt_job *job, kt_log_mode mode) {
  const char *usual = getenv("KERNTUNE_DB");
  if (!job->logs.count && !(usual && *usual)) return;
  kt_words paths = kt_log_paths(arena, job);
  for (int i = mode == KT_LOG_WRITE; i < paths.count; i++) {
    if (access(paths.items[i], F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR)) continue;
    kt_tell(&job->listener, KT_WARNING, "the log %s does not exist, and counts as empty; check %s",
            paths.items[i], job->logs.count ? "--db" : "$KERNTUNE_DB");
  }
}

kt_status kt_begin_setting(kt_arena *arena, const kt_job *job, bool needs_device,
                           kt_setting *setting) {
  kt_target *target = KT_NEW(arena, kt_target, 1);
  KT_TRY(kt_resolve_target(arena, job, needs_device, target));
  target->allows_tf32 |= job->allows_tf32 && target->device.backend == KT_CUDA;
  *setting = (kt_setting){.target = target,
                          .threads = threads_for(job, &target->device),
                          .listener = job->listener,
                          .is_strict = job->is_strict};
  return NULL;
}

kt_status kt_open_setting_logs(kt_arena *arena, const kt_job *job, kt_log_mode mode,
                               kt_setting *setting) {
  KT_TRY(kt_open_logs(arena, job, mode, !job->no_packs, &setting->log));
  warn_of_absent_logs(arena, job, mode);
  return NULL;
}

kt_status kt_open_setting(kt_arena *arena, const kt_job *job, kt_setting *setting) {
  KT_TRY(kt_begin_setting(arena, job, false, setting));
  return kt_open_setting_logs(arena, job, KT_LOG_READ, setting);
}

kt_status kt_check_output(kt_arena *arena, const kt_job *job, const char *path) {
  kt_words inputs = kt_log_paths(arena, job);
  for (int i = 0; i < job->models.count; i++) {
    if (!job->models.items[i].is_in_memory) KT_PUSH(arena, inputs, job->models.items[i].name);
  }
  for (int i = 0; i < inputs.count; i++) {
    if (!kt_same_file(path, inputs.items[i]) || kt_same_file(path, "/dev/null")) continue;
    return kt_fail(KT_INVALID, "the output would replace %s, which is an input; name another file",
                   inputs.items[i]);
  }
  return NULL;
}

static kt_status check_first_path(const kt_job_call *call) {
  return kt_check_output(call->arena, call->job, call->paths.items[0]);
}

kt_status kt_job_check_output(kt_job *job, const char *path) {
  return kt_job_execute(job, check_first_path, (kt_words){.items = &path, .count = 1});
}
