/* `kerntune db merge` and `kerntune db import`: both add other files' trials to the log. */
#include <limits.h>

#include "cli/command.h"

static kt_status merge(kt_invocation *call) {
  return kt_job_db_merge(call->job, call->arguments.operands.items, call->arguments.operands.count);
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_arena *arena = call->arena;
  printf("%s: %s added, %.0f there already", kt_printable(arena, kt_text_at(result, "db")),
         kt_count_at(arena, result, "added", "trial"), kt_number_at(result, "known"));
  if (kt_number_at(result, "skipped")) {
    printf(", %s skipped", kt_count_at(arena, result, "skipped", "damaged row"));
  }
  putchar('\n');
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
    .show = show,
};

const kt_command kt_db_import_command = {
    .name = "db import",
    .synopsis = "FILE...",
    .summary = "Add the trials of exports, or other tuners' results, to the log",
    .description = "A file may also be a cache of Kernel Tuner's or T4 results, gzipped or not. "
                   "Trials that are there already are not repeated. If any line is wrong, the "
                   "error names it and nothing is added.",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = merge,
    .show = show,
};
