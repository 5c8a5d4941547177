/* `kerntune db check`: finds damage in the log's files, and rows that were edited. */
#include "api/setting.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "db/upkeep.h"

static kt_status print_json(kt_arena *arena, const kt_findings *findings) {
  json_t *problems = json_array();
  for (int i = 0; i < findings->problems.count; i++) {
    json_array_append_new(problems, kt_json_text(arena, findings->problems.items[i]));
  }
  return kt_print_json(
      json_pack("{sI so}", "trials", (json_int_t)findings->trials, "problems", problems));
}

static kt_status check(kt_invocation *call) {
  kt_arena *arena = call->arena;
  kt_log *log;
  kt_findings findings;
  KT_TRY(kt_require_files(kt_log_paths(call->arena, call->job)));
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_READ, false, &log));
  KT_TRY(kt_log_check(log, arena, &findings));
  const char *problems = kt_counted(arena, findings.problems.count, "problem");
  if (call->arguments.json) {
    KT_TRY(print_json(arena, &findings));
  } else {
    for (int i = 0; i < findings.problems.count; i++) puts(findings.problems.items[i]);
    printf("%s, %s\n", kt_counted(arena, findings.trials, "sound trial"), problems);
  }
  if (findings.problems.count == 0) return NULL;
  return kt_fail(KT_INVALID, "found %s; `kerntune db merge` into a new log keeps the sound trials",
                 problems);
}

const kt_command kt_db_check_command = {
    .name = "db check",
    .synopsis = "",
    .summary = "Verify the log",
    .description = "It lists damage to the file and rows that were edited, and fails if there are "
                   "any. The log is only read.",
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = check,
};
