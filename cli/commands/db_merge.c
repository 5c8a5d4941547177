/* `kerntune db merge` and `kerntune db import`: both add other files' trials to the log. */
#include <inttypes.h>
#include <limits.h>

#include "api/setting.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "db/upkeep.h"

static kt_status merge(kt_invocation *call) {
  kt_words sources = call->arguments.operands;
  kt_log *log;
  kt_merger merger;
  KT_TRY(kt_require_files(sources));
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_WRITE, false, &log));
  kt_log_watch(log, kt_defer_interruption());
  KT_TRY(kt_log_merge(log, sources.items, sources.count, &merger));
  if (call->arguments.json) {
    return kt_print_json(json_pack("{sI sI sI}", "added", (json_int_t)merger.added, "known",
                                   (json_int_t)merger.known, "skipped",
                                   (json_int_t)merger.skipped));
  }
  printf("%s: %s added, %" PRId64 " there already",
         kt_printable(call->arena, kt_log_paths(call->arena, call->job).items[0]),
         kt_counted(call->arena, merger.added, "trial"), merger.known);
  if (merger.skipped)
    printf(", %s skipped", kt_counted(call->arena, merger.skipped, "damaged row"));
  putchar('\n');
  return NULL;
}

const kt_command kt_db_merge_command = {
    .name = "db merge",
    .synopsis = "SOURCE...",
    .summary = "Add the trials of other logs to the log",
    .description = "This is a set union: the order does not matter, and merging again changes "
                   "nothing. If any source cannot be read, nothing is added.",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = merge,
};

const kt_command kt_db_import_command = {
    .name = "db import",
    .synopsis = "FILE...",
    .summary = "Add the trials of exports to the log",
    .description = "Trials that are there already are not repeated. If any line is wrong, the "
                   "error names it and nothing is added.",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = merge,
};
