/* `kerntune db check`: finds damage in the log's files, and rows that were edited. */
#include "cli/command.h"

static kt_status check(kt_invocation *call) {
  return kt_job_db_check(call->job);
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_json_list problems = kt_list_at(call->arena, result, "problems");
  for (int i = 0; i < problems.count; i++) puts(json_string_value(problems.items[i]));
  printf("%s, %s\n", kt_count_at(call->arena, result, "trials", "sound trial"),
         kt_counted(call->arena, problems.count, "problem"));
}

const kt_command kt_db_check_command = {
    .name = "db check",
    .synopsis = "",
    .summary = "Verify the log",
    .description = "It lists damage to the file, rows that were edited, and schedules that are "
                   "empty or malformed, and fails if there are any. The log is only read.",
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = check,
    .show = show,
};
