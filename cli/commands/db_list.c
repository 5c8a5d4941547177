/* `kerntune db list`: the best of what the log holds for each workload. */
#include <string.h>

#include "cli/command.h"
#include "cli/table.h"

static kt_status list(kt_invocation *call) {
  if (call->arguments.model) KT_TRY(kt_job_add_model_file(call->job, call->arguments.model));
  return kt_job_db_list(call->job);
}

static void print_target(const kt_invocation *call, const json_t *const *entries, int count) {
  bool verbose = call->arguments.given[KT_OPTION_VERBOSE];
  kt_table table = {.arena = call->arena, .alignments = "llrrrrll"};
  kt_cells(&table, "Workload|Layouts|Threads|Rows|Best ms|Speed-up");
  kt_cells(&table, verbose ? "Schedule|Text" : "|");
  for (int i = 0; i < count; i++) {
    const json_t *entry = entries[i];
    kt_cell(&table, "%s", kt_text_at(entry, "label"));
    kt_cell(&table, "%s", kt_text_at(entry, "layouts"));
    kt_cell(&table, "%.0f", kt_number_at(entry, "threads"));
    kt_cell(&table, "%.0f", kt_number_at(entry, "trials"));
    if (kt_number_at(entry, "best_ms")) {
      kt_cell(&table, "%s", kt_time_at(call->arena, entry, "best_ms"));
      kt_cell(&table, "%.2fx", kt_number_at(entry, "speedup"));
    } else {
      kt_cells(&table, "-|-");
    }
    kt_cell(&table, "%s", verbose ? kt_text_at(entry, "schedule") : "");
    kt_cell(&table, "%s", verbose ? kt_text_at(entry, "text") : "");
  }
  printf("Target: %s\n", kt_printable(call->arena, kt_text_at(*entries, "target")));
  kt_print_table(&table);
  putchar('\n');
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_json_list entries = kt_list_at(call->arena, result, "workloads");
  double listed = 0;
  for (int first = 0, end = 0; first < entries.count; first = end) {
    const char *target = kt_text_at(entries.items[first], "target");
    for (; end < entries.count && !strcmp(target, kt_text_at(entries.items[end], "target"));
         end++) {
      listed += kt_number_at(entries.items[end], "trials");
    }
    print_target(call, &entries.items[first], end - first);
  }
  const bool *given = call->arguments.given;
  if (given[KT_OPTION_ONLY_TARGET] || given[KT_OPTION_OPERATOR] || given[KT_OPTION_MODEL]) {
    printf("%.0f of ", listed);
  }
  printf("%s: trials, and their confirmations\n",
         kt_count_at(call->arena, result, "trials", "row"));
}

const kt_command kt_db_list_command = {
    .name = "db list",
    .synopsis = "",
    .summary = "Show the best result for each workload in the log",
    .description = "The packs are not included.",
    .options = {KT_OPTION_DB, KT_OPTION_ONLY_TARGET, KT_OPTION_OPERATOR, KT_OPTION_MODEL,
                KT_OPTION_SHAPE, KT_OPTION_DIM, KT_OPTION_STATE, KT_OPTION_CONSTANT,
                KT_OPTION_PROBLEM_SIZE, KT_OPTION_LEVEL, KT_COMMON_OPTIONS},
    .run = list,
    .show = show,
};
