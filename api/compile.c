/* Compiling: from an ONNX model and the log to an artifact, with a warning of what fell back. */
#include "compiler/compile.h"

#include "api/coverage.h"
#include "api/programs.h"
#include "api/setting.h"
#include "api/tuning_command.h"
#include "base/clock.h"
#include "base/file.h"

/* NULL if nothing falls back. */
static const char *describe_fallbacks(const kt_job_call *call, const kt_selection *selection) {
  int similar = selection->counts[KT_SIMILAR], unknown = selection->counts[KT_DEFAULT];
  if (similar + unknown == 0) return NULL;
  kt_text text = {.arena = call->arena};
  kt_append(&text, "%d of %s fell back (", similar + unknown,
            kt_counted(call->arena, similar + unknown + selection->counts[KT_EXACT], "workload"));
  if (similar) kt_append(&text, "%d to a similar record%s", similar, unknown ? ", " : "");
  if (unknown) kt_append(&text, "%d to the default schedule", unknown);
  kt_append(&text, "%s), an estimated %.0f%% of the run time; ",
            call->job->verbose ? "" : "; -v lists them",
            selection->seconds > 0 ? 100 * selection->fallback_seconds / selection->seconds : 100);
  const char *command = kt_tuning_command(call->arena, call->job);
  if (command) {
    kt_append(&text, "tune with: %s%s", command,
              selection->lacks_strict_records && !call->job->is_strict ? " --strict" : "");
  } else {
    kt_append(&text, "tune the model first, with the same options");
  }
  return text.data;
}

static void list_fallbacks(const kt_job_call *call, const kt_program *program,
                           const kt_selection *selection) {
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    kt_origin origin = selection->workloads[i].origin;
    if (origin != KT_SIMILAR && origin != KT_DEFAULT) continue;
    kt_tell(&call->job->listener, KT_DETAIL, "%s: %s: %s", kt_origin_name(origin), workload->label,
            workload->text);
  }
}

/* GPU: the kernel instances that spill registers, where the device's compiler says so. */
static int count_spilling(const kt_batch *code) {
  int count = 0;
  for (int i = 0; i < code->builds.count; i++)
    count += code->builds.items[i].object.spilled_bytes > 0;
  return count;
}

static kt_status set_result(const kt_job_call *call, const char *path, const kt_coverage *coverage,
                            const kt_compilation *compilation) {
  const kt_selection *selection = compilation->selection;
  const kt_artifact *artifact = &compilation->artifact;
  const int *counts = selection->counts;
  json_t *schedules = json_pack("{si si si}", "exact", counts[KT_EXACT], "similar",
                                counts[KT_SIMILAR], "default", counts[KT_DEFAULT]);
  return kt_job_set_result(
      call->job,
      json_pack("{so sI ss ss so si so so si so sf}", "output", kt_json_text(call->arena, path),
                "bytes", (json_int_t)call->job->artifact.size, "device",
                kt_backend_name(artifact->backend), "architecture", artifact->architecture,
                "target", kt_json_text(call->arena, artifact->target), "threads", artifact->threads,
                "schedules", schedules, "unsearched", kt_json_coverage(coverage),
                "spilling_kernels", count_spilling(&compilation->code), "estimated_ms",
                kt_json_number(selection->seconds * 1e3), "seconds", kt_now() - call->started));
}

static kt_status check_interrupt(void *context, const kt_compilation *compilation) {
  (void)compilation;
  return kt_job_check_interrupt(((const kt_job_call *)context)->job);
}

static kt_status check_selection(void *context, const kt_compilation *compilation) {
  const kt_job_call *call = context;
  const char *fallbacks =
      call->job->requires_tuned ? describe_fallbacks(call, compilation->selection) : NULL;
  if (!fallbacks) return kt_job_check_interrupt(call->job);
  list_fallbacks(call, compilation->program, compilation->selection);
  return kt_fail(KT_NOT_FOUND, "--require-tuned: %s", fallbacks);
}

static kt_status compile(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  kt_job *job = call->job;
  if (job->models.count != 1) {
    return kt_fail(KT_INVALID, "compiling takes one model, and the job has %d", job->models.count);
  }
  const char *path = call->paths.count ? call->paths.items[0] : NULL;
  kt_setting setting;
  if (path) KT_TRY(kt_check_output(arena, job, path));
  KT_TRY(kt_open_setting(arena, job, &setting));
  setting.prefers_size = job->prefers_size;
  kt_compile_options options = {.import = kt_import_options_for(job, setting.target),
                                .level = (int)job->level,
                                .setting = &setting,
                                .dump_folder = job->dump_folder,
                                .before_select = check_interrupt,
                                .before_generate = check_selection,
                                .hook_context = (void *)call};
  kt_compilation compilation;
  KT_TRY(kt_compile(arena, &job->models.items[0], &options, &compilation));

  kt_coverage coverage = kt_begin_coverage(call);
  KT_TRY(kt_add_coverage(&coverage, &setting, compilation.selection));
  const char *fallbacks = describe_fallbacks(call, compilation.selection);
  if (fallbacks) kt_tell(&job->listener, KT_WARNING, "%s", fallbacks);
  list_fallbacks(call, compilation.program, compilation.selection);
  kt_bytes file = kt_artifact_encode(job->results, &compilation.artifact);
  KT_TRY(path ? kt_job_begin_writing(call) : kt_job_check_interrupt(job));
  if (path) KT_TRY(kt_write_file(arena, path, file));
  job->artifact = file;
  return set_result(call, path, &coverage, &compilation);
}

kt_status kt_job_compile(kt_job *job, const char *path) {
  return kt_job_execute(job, compile, (kt_words){.items = &path, .count = path != NULL});
}
