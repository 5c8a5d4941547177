/* `kerntune db prune`: drops the trials that no lookup needs. */
#include "cli/command.h"

static kt_status prune(kt_invocation *call) {
  return kt_job_db_prune(call->job);
}

static void show(const kt_invocation *call, const json_t *result) {
  printf("%s: %s kept, %.0f removed\n", kt_printable(call->arena, kt_text_at(result, "db")),
         kt_count_at(call->arena, result, "kept", "trial"), kt_number_at(result, "removed"));
}

const kt_command kt_db_prune_command = {
    .name = "db prune",
    .synopsis = "",
    .summary = "Shrink the log without changing what it compiles to",
    .description = "For each workload and layout it keeps the default, the best schedules and "
                   "those that crashed or were wrong. Tuning may then try the others again.",
    .options = {KT_OPTION_DB, KT_COMMON_OPTIONS},
    .run = prune,
    .show = show,
};
