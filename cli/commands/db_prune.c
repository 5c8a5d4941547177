/* `kerntune db prune`: drops the trials that no lookup needs. */
#include <inttypes.h>

#include "api/setting.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "db/upkeep.h"

static kt_status prune(kt_invocation *call) {
  kt_words paths = kt_log_paths(call->arena, call->job);
  kt_log *log;
  kt_pruning pruning;
  KT_TRY(kt_require_files(paths));
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_WRITE, false, &log));
  kt_log_watch(log, kt_defer_interruption());
  KT_TRY(kt_log_prune(log, &pruning));
  if (call->arguments.json) {
    return kt_print_json(json_pack("{sI sI}", "kept", (json_int_t)pruning.kept, "removed",
                                   (json_int_t)pruning.removed));
  }
  printf("%s: %s kept, %" PRId64 " removed\n", kt_printable(call->arena, paths.items[0]),
         kt_counted(call->arena, pruning.kept, "trial"), pruning.removed);
  return NULL;
}

const kt_command kt_db_prune_command = {
    .name = "db prune",
    .synopsis = "",
    .summary = "Shrink the log without changing what it compiles to",
    .description = "For each workload and layout it keeps the default, the best schedules and "
                   "those that crashed or were wrong. Tuning may then try the others again.",
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = prune,
};
