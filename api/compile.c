/* Compiling: from an ONNX model and the log to an artifact, with a warning of what fell back. */
#include "compiler/compile.h"

#include "api/coverage.h"
#include "api/kernels/specification.h"
#include "api/programs.h"
#include "api/setting.h"
#include "api/tuning_command.h"
#include "base/clock.h"
#include "base/file.h"
#include "compiler/plan/merge.h"

enum { MOST_TARGETS = 16 };

/* The compilation for one of the job's targets. */
typedef struct target_build {
  const kt_job_call *whole;
  kt_job job; /* with that target alone */
  kt_job_call call;
  kt_setting setting;
  kt_compilation compilation;
  kt_coverage coverage;
} target_build;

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

static void list_fallbacks(const kt_job_call *call, const kt_selection *selection) {
  const kt_program *program = selection->assignment->program;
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

static json_t *json_build(kt_arena *arena, const target_build *build) {
  const kt_selection *selection = build->compilation.selection;
  const kt_artifact *artifact = &build->compilation.artifact;
  const int *counts = selection->counts;
  json_t *schedules = json_pack("{si si si}", "exact", counts[KT_EXACT], "similar",
                                counts[KT_SIMILAR], "default", counts[KT_DEFAULT]);
  bool has_ranges = artifact->sizes.dimension_count > 0;
  return json_pack("{ss ss so si so so si so}", "device", kt_backend_name(artifact->backend),
                   "architecture", artifact->architecture, "target",
                   kt_json_text(arena, artifact->target), "threads", artifact->threads, "schedules",
                   schedules, "unsearched", kt_json_coverage(&build->coverage), "spilling_kernels",
                   count_spilling(&build->compilation.code), "estimated_ms",
                   has_ranges ? json_null() : kt_json_number(selection->seconds * 1e3));
}

static kt_status set_result(const kt_job_call *call, const char *path, const target_build *builds,
                            int count) {
  json_t *targets = json_array();
  for (int i = 0; i < count; i++)
    json_array_append_new(targets, json_build(call->arena, &builds[i]));
  json_t *object = json_pack("{so sI}", "output", kt_json_text(call->arena, path), "bytes",
                             (json_int_t)call->job->artifact.size);
  json_object_update_new(object, json_build(call->arena, builds));
  json_object_update_new(
      object, json_pack("{sf so}", "seconds", kt_now() - call->started, "targets", targets));
  return kt_job_set_result(call->job, object);
}

static kt_status check_interrupt(void *context, const kt_compilation *compilation) {
  (void)compilation;
  return kt_job_check_interrupt(((const target_build *)context)->whole->job);
}

static kt_status check_selection(void *context, const kt_compilation *compilation) {
  const kt_job_call *call = &((const target_build *)context)->call;
  const char *fallbacks =
      call->job->requires_tuned ? describe_fallbacks(call, compilation->selection) : NULL;
  if (!fallbacks) return check_interrupt(context, compilation);
  list_fallbacks(call, compilation->selection);
  return kt_fail(KT_NOT_FOUND, "--require-tuned: %s", fallbacks);
}

static kt_status open_target(const kt_job_call *call, int index, target_build *build) {
  const kt_job *job = call->job;
  *build = (target_build){.whole = call, .job = *job, .call = *call};
  build->call.job = &build->job;
  if (job->targets.count > 1) build->job.target = job->targets.items[index];
  if (job->targets.count > 1 && job->dump_folder)
    build->job.dump_folder = kt_format(call->arena, "%s/target%d", job->dump_folder, index);
  KT_TRY(kt_open_setting(call->arena, job->targets.count > 1 ? &build->job : job, &build->setting));
  build->setting.prefers_size = job->prefers_size;
  if (job->targets.count < 2 || build->setting.target->device.backend == KT_CPU) return NULL;
  return kt_fail(KT_UNSUPPORTED,
                 "only CPUs can share a file, and '%s' is none; compile for it on its own",
                 build->job.target);
}

static kt_status build_target(target_build *build) {
  const kt_job_call *call = &build->call;
  const kt_job *job = &build->job;
  kt_compile_options options = {.import = kt_import_options_for(job, build->setting.target),
                                .level = (int)job->level,
                                .setting = &build->setting,
                                .dump_folder = job->dump_folder,
                                .before_select = check_interrupt,
                                .before_generate = check_selection,
                                .hook_context = build};
  kt_model_source source =
      job->models.count ? job->models.items[0] : (kt_model_source){.name = "--workload"};
  if (!job->models.count)
    KT_TRY(kt_read_workload(call->arena, job->workloads.items[0], &source.workload));
  KT_TRY(kt_compile(call->arena, &source, &options, &build->compilation));
  const kt_selection *selection = build->compilation.selection;
  build->coverage = kt_begin_coverage(call);
  KT_TRY(kt_add_coverage(&build->coverage, &build->setting, selection));
  const char *fallbacks = describe_fallbacks(call, selection);
  if (fallbacks) kt_tell(&job->listener, KT_WARNING, "%s", fallbacks);
  list_fallbacks(call, selection);
  return NULL;
}

static kt_status compile(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  kt_job *job = call->job;
  if (kt_job_has_specification(job)) return kt_compile_specification(call);
  if (job->models.count != 1 && (job->models.count || job->workloads.count != 1)) {
    return kt_fail(KT_INVALID, "compiling takes one model or one workload, and the job has %d",
                   job->models.count + job->workloads.count);
  }
  int count = (int)kt_greater(job->targets.count, 1);
  if (count > MOST_TARGETS) {
    return kt_fail(KT_UNSUPPORTED, "%d targets are past the limit of %d in one file; drop some",
                   count, MOST_TARGETS);
  }
  const char *path = call->paths.count ? call->paths.items[0] : NULL;
  if (path) KT_TRY(kt_check_output(arena, job, path));
  target_build *builds = KT_NEW(arena, target_build, count);
  kt_artifact_part *parts = KT_NEW(arena, kt_artifact_part, count);
  for (int i = 0; i < count; i++) KT_TRY(open_target(call, i, &builds[i]));
  for (int i = 0; i < count; i++) {
    KT_TRY(build_target(&builds[i]));
    parts[i] = (kt_artifact_part){.artifact = builds[i].compilation.artifact,
                                  .weights = builds[i].compilation.weights};
  }
  kt_artifact artifact = kt_merge_artifacts(arena, parts, count);
  kt_bytes file = kt_artifact_encode(job->results, &artifact);
  KT_TRY(path ? kt_job_begin_writing(call) : kt_job_check_interrupt(job));
  if (path) KT_TRY(kt_write_file(arena, path, file));
  job->artifact = file;
  return set_result(call, path, builds, count);
}

kt_status kt_job_compile(kt_job *job, const char *path) {
  return kt_job_execute(job, compile, (kt_words){.items = &path, .count = path != NULL});
}
