/* `kerntune compile`: from an ONNX model and the log to an artifact. */
#include "compiler/compile.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/shape.h"
#include "cli/json.h"
#include "cli/programs.h"
#include "cli/setting.h"
#include "cli/table.h"

static void add_option(kt_text *command, const char *name, const char *value) {
  if (value) kt_append(command, " %s %s", name, kt_shell_word(command->arena, value));
}

/* The command that tunes exactly what is being compiled. */
static const char *tuning_command(const kt_invocation *call) {
  kt_arena *arena = call->arena;
  const kt_arguments *given = &call->arguments;
  const char *model = given->operands.items[0];
  kt_text command = {arena};
  kt_append(&command, "kerntune tune %s%s", *model == '-' ? "./" : "", kt_shell_word(arena, model));
  add_option(&command, "--target", given->target);
  if (given->threads) kt_append(&command, " --threads %" PRId64, given->threads);
  if (given->level != KT_HIGHEST_LEVEL) kt_append(&command, " -O%" PRId64, given->level);
  for (int i = 0; i < given->import.shapes.count; i++) {
    const kt_fixed_shape *fixed = &given->import.shapes.items[i];
    add_option(&command, "--shape",
               kt_format(arena, "%s=%s", fixed->input, kt_shape_text(&fixed->shape).text));
  }
  for (int i = 0; i < given->import.dimensions.count; i++) {
    const kt_fixed_dimension *fixed = &given->import.dimensions.items[i];
    add_option(&command, "--dim", kt_format(arena, "%s=%" PRId64, fixed->name, fixed->extent));
  }
  for (int i = 0; i < given->logs.count; i++) add_option(&command, "--db", given->logs.items[i]);
  if (given->no_packs) kt_append(&command, " --no-packs");
  return command.data;
}

/* NULL if nothing falls back. */
static const char *describe_fallbacks(const kt_invocation *call, const kt_selection *selection) {
  int similar = selection->counts[KT_SIMILAR], unknown = selection->counts[KT_DEFAULT];
  if (similar + unknown == 0) return NULL;
  kt_text text = {call->arena};
  kt_append(&text, "%d of %s fell back (", similar + unknown,
            kt_counted(call->arena, similar + unknown + selection->counts[KT_EXACT], "workload"));
  if (similar) kt_append(&text, "%d to a similar record%s", similar, unknown ? ", " : "");
  if (unknown) kt_append(&text, "%d to the default schedule", unknown);
  kt_append(&text, "%s), an estimated %.0f%% of the run time; tune with: %s",
            call->arguments.verbose ? "" : "; -v lists them",
            selection->seconds > 0 ? 100 * selection->fallback_seconds / selection->seconds : 100,
            tuning_command(call));
  return text.data;
}

static void list_fallbacks(const kt_invocation *call, const kt_program *program,
                           const kt_selection *selection) {
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    kt_origin origin = selection->workloads[i].origin;
    if (origin != KT_SIMILAR && origin != KT_DEFAULT) continue;
    kt_tell(&call->listener, KT_DETAIL, "%s: %s: %s", kt_origin_name(origin), workload->label,
            workload->text);
  }
}

static kt_status print_result(const kt_invocation *call, const kt_selection *selection,
                              const kt_compilation *compilation, size_t bytes) {
  kt_arena *arena = call->arena;
  const kt_artifact *artifact = &compilation->artifact;
  const int *counts = selection->counts;
  if (!call->arguments.json) {
    printf("%s: %s for %s (%s); schedules: %d exact, %d similar, %d default\n",
           kt_printable(arena, call->arguments.output), kt_size_text(arena, bytes),
           kt_backend_name(artifact->backend), artifact->architecture, counts[KT_EXACT],
           counts[KT_SIMILAR], counts[KT_DEFAULT]);
    return NULL;
  }
  json_t *schedules = json_pack("{si si si}", "exact", counts[KT_EXACT], "similar",
                                counts[KT_SIMILAR], "default", counts[KT_DEFAULT]);
  return kt_print_json(
      json_pack("{so sI so si so si so sf}", "output", kt_json_text(arena, call->arguments.output),
                "bytes", (json_int_t)bytes, "target", kt_json_text(arena, artifact->target),
                "threads", artifact->threads, "schedules", schedules, "spilling_kernels",
                compilation->spilling_cases, "estimated_ms",
                kt_json_number(selection->seconds * 1e3), "seconds", kt_now() - call->started));
}

static kt_status compile(kt_invocation *call) {
  kt_arena *arena = call->arena;
  const kt_arguments *given = &call->arguments;
  kt_setting setting;
  const kt_program *program;
  const kt_selection *selection;
  KT_TRY(kt_check_output(call, given->output));
  KT_TRY(kt_open_setting(call, KT_LOG_READ, &setting));
  KT_TRY(kt_load_model(call, given->operands.items[0], &program));
  KT_TRY(kt_select_schedules(arena, program, &setting, &selection));
  const char *fallbacks = describe_fallbacks(call, selection);
  if (fallbacks && given->requires_tuned) {
    list_fallbacks(call, program, selection);
    return kt_fail(KT_NOT_FOUND, "--require-tuned: %s", fallbacks);
  }

  kt_compilation compilation;
  KT_TRY(kt_compile(arena, program, &setting, selection, given->dump_folder, &compilation));
  kt_bytes file = kt_artifact_encode(arena, &compilation.artifact);
  kt_defer_interruption();
  KT_TRY(kt_write_file(arena, given->output, file));
  if (fallbacks) kt_tell(&call->listener, KT_WARNING, "%s", fallbacks);
  list_fallbacks(call, program, selection);
  return print_result(call, selection, &compilation, file.size);
}

const kt_command kt_compile_command = {
    .name = "compile",
    .synopsis = "MODEL -o OUT.ktm",
    .summary = "Compile an ONNX model with the best logged schedules",
    .description = "A workload that was not tuned gets a similar one's schedule or the default, "
                   "with a warning. The log is only read.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_OUTPUT, KT_SETTING_OPTIONS, KT_OPTION_REQUIRE_TUNED, KT_OPTION_DUMP,
                KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = compile,
};
