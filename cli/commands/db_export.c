/* `kerntune db export`: the log as JSON Lines. */
#include <strings.h>

#include "base/file.h"
#include "cli/command.h"

static kt_status export(kt_invocation *call) {
  const bool *given = call->arguments.given;
  const char *format = given[KT_OPTION_FORMAT] ? call->arguments.format : "jsonl";
  kt_status status = kt_job_set(call->job, "format", format);
  call->is_misuse = status != NULL;
  KT_TRY(status);
  if (strcasecmp(format, "t4") != 0 &&
      (given[KT_OPTION_MODEL] || given[KT_OPTION_ONLY_TARGET] || given[KT_OPTION_PROBLEM_SIZE])) {
    call->is_misuse = true;
    return kt_fail(KT_INVALID, "JSON Lines hold the whole log; add --format t4 to choose a part");
  }
  if (call->arguments.model) KT_TRY(kt_job_add_model_file(call->job, call->arguments.model));
  if (kt_same_file(call->arguments.output, "/dev/stdout")) call->result = "";
  return kt_job_db_export(call->job, call->arguments.output);
}

static void show(const kt_invocation *call, const json_t *result) {
  printf("%s: %s\n", kt_printable(call->arena, call->arguments.output),
         kt_count_at(call->arena, result, "trials", "trial"));
}

const kt_command kt_db_export_command = {
    .name = "db export",
    .synopsis = "-o FILE",
    .summary = "Write the log as sorted JSON Lines, or as T4 results",
    .description = "The same trials always give the same bytes. Several --db files give their "
                   "union. With --format t4, --model and --target choose a part.",
    .options = {KT_OPTION_OUTPUT, KT_OPTION_BEST, KT_OPTION_FORMAT, KT_OPTION_MODEL,
                KT_OPTION_PROBLEM_SIZE, KT_OPTION_ONLY_TARGET, KT_OPTION_DB, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = export,
    .show = show,
};
