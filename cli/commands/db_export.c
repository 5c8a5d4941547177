/* `kerntune db export`: the log as JSON Lines. */
#include "api/setting.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "db/upkeep.h"

static kt_status export(kt_invocation *call) {
  const char *path = call->arguments.output;
  kt_log *log;
  kt_draft *draft;
  int64_t trials;
  KT_TRY(kt_require_files(kt_log_paths(call->arena, call->job)));
  KT_TRY(kt_check_output(call->arena, call->job, path));
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_READ, false, &log));
  kt_log_watch(log, kt_defer_interruption());
  KT_TRY(kt_draft_open(call->arena, path, &draft));
  KT_TRY(kt_log_export(log, call->arguments.best_only, draft, &trials));
  bool is_piped = kt_same_file(path, "/dev/stdout");
  KT_TRY(kt_draft_commit(draft));
  if (is_piped) return NULL;
  if (call->arguments.json) {
    return kt_print_json(json_pack("{so sI}", "output", kt_json_text(call->arena, path), "trials",
                                   (json_int_t)trials));
  }
  printf("%s: %s\n", kt_printable(call->arena, path), kt_counted(call->arena, trials, "trial"));
  return NULL;
}

const kt_command kt_db_export_command = {
    .name = "db export",
    .synopsis = "-o FILE",
    .summary = "Write the log as sorted JSON Lines",
    .description = "The same trials always give the same bytes. Several --db files give their "
                   "union.",
    .options = {KT_OPTION_OUTPUT, KT_OPTION_BEST, KT_OPTION_DB, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = export,
};
