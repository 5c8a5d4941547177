/* `kerntune compile`: from an ONNX model and the log to an artifact. */
#include "cli/command.h"
#include "cli/summary.h"
#include "cli/table.h"

static kt_status compile(kt_invocation *call) {
  kt_words models = call->arguments.operands;
  if (models.count == call->arguments.given[KT_OPTION_COMPILED_WORKLOAD]) {
    call->is_misuse = true;
    return kt_fail(KT_INVALID, "`compile` needs MODEL or --workload, and not both");
  }
  if (models.count) KT_TRY(kt_job_add_model_file(call->job, models.items[0]));
  return kt_job_compile(call->job, call->arguments.output);
}

static void show(const kt_invocation *call, const json_t *result) {
  if (kt_has_member(result, "parameters")) {
    printf("%s: the %s configuration\n", kt_printable(call->arena, call->arguments.output),
           kt_text_at(result, "origin"));
    return;
  }
  kt_json_list targets = kt_list_at(call->arena, result, "targets");
  printf("%s: %s", kt_printable(call->arena, call->arguments.output),
         kt_size_text(call->arena, kt_number_at(result, "bytes")));
  for (int i = 0; i < targets.count; i++) {
    const json_t *target = targets.items[i], *counts = kt_object_at(target, "schedules");
    printf("%s for %s (%s); schedules: %.0f exact, %.0f similar, %.0f default\n", i ? "  and" : "",
           kt_text_at(target, "device"), kt_text_at(target, "architecture"),
           kt_number_at(counts, "exact"), kt_number_at(counts, "similar"),
           kt_number_at(counts, "default"));
    /* The warning has told of those that fell back. */
    if (kt_number_at(kt_object_at(target, "unsearched"), "default_only") > 0) {
      kt_print_unsearched(call->arena, target);
    }
  }
}

const kt_command kt_compile_command = {
    .name = "compile",
    .synopsis = "MODEL -o OUT.ktm",
    .summary = "Compile an ONNX model with the best logged schedules",
    .description = "A workload that was not tuned gets a similar one's schedule or the default, "
                   "with a warning. The log is only read. For a T1 specification, the output is a "
                   "header with a #define for each parameter.",
    .most_operands = 1,
    .options = {KT_OPTION_OUTPUT, KT_SETTING_OPTIONS, KT_OPTION_REQUIRE_TUNED, KT_OPTION_OPTIMIZE,
                KT_OPTION_COMPILED_WORKLOAD, KT_OPTION_DUMP, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = compile,
    .show = show,
};
