/* `kerntune compile`: from an ONNX model and the log to an artifact. */
#include "api/setting.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"

/* The file is written here and not by the job, so that until then Ctrl-C ends the process at once.
 */
static kt_status compile(kt_invocation *call) {
  kt_arena *arena = call->arena;
  const char *path = call->arguments.output;
  KT_TRY(kt_job_add_model_file(call->job, call->arguments.operands.items[0]));
  KT_TRY(kt_check_output(arena, call->job, path));
  KT_TRY(kt_job_compile(call->job, NULL));
  kt_bytes file;
  file.data = kt_job_artifact(call->job, &file.size);
  kt_defer_interruption();
  KT_TRY(kt_write_file(arena, path, file));

  json_t *result;
  KT_TRY(kt_read_result(arena, call->job, &result));
  json_object_set_new(result, "output", kt_json_text(arena, path));
  if (call->arguments.json) return kt_print_json(json_incref(result));
  const json_t *counts = json_object_get(result, "schedules");
  printf("%s: %s for %s (%s); schedules: %.0f exact, %.0f similar, %.0f default\n",
         kt_printable(arena, path), kt_size_text(arena, file.size), kt_text_at(result, "device"),
         kt_text_at(result, "architecture"), kt_number_at(counts, "exact"),
         kt_number_at(counts, "similar"), kt_number_at(counts, "default"));
  return NULL;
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
