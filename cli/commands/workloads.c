/* `kerntune workloads`: a model's distinct workloads, and what the log holds for each. */
#include <string.h>

#include "cli/command.h"
#include "cli/summary.h"
#include "cli/table.h"

static void show_space(kt_arena *arena, const json_t *result) {
  kt_json_list parameters = kt_list_at(arena, result, "parameters");
  kt_table table = {.arena = arena, .alignments = "ll"};
  kt_cells(&table, "Parameter|Values");
  for (int i = 0; i < parameters.count; i++) {
    kt_json_list values = kt_list_at(arena, parameters.items[i], "values");
    kt_text all = {.arena = arena};
    for (int k = 0; k < values.count; k++)
      kt_append(&all, "%s%s", k ? ", " : "", kt_scalar_text(arena, values.items[k]));
    kt_cell(&table, "%s", kt_text_at(parameters.items[i], "name"));
    kt_cell(&table, "%s", kt_text_string(&all));
  }
  kt_print_table(&table);
  printf("\n%s%.0f of %.0f combinations are legal\n",
         kt_flag_at(result, "is_exact") ? "" : "About ", kt_number_at(result, "configurations"),
         kt_number_at(result, "combinations"));
}

static void show_workloads(const kt_invocation *call, const json_t *result) {
  kt_arena *arena = call->arena;
  kt_json_list list = kt_list_at(arena, result, "workloads");
  bool verbose = call->arguments.given[KT_OPTION_VERBOSE];
  kt_table table = {.arena = arena, .alignments = "lrrllrrl"};
  kt_cells(&table, "Workload|Count|MFLOP|Schedule|Searched|Trials|Best ms");
  kt_cell(&table, "%s", verbose ? "Text" : "");
  double flops = 0;
  int tuned = 0, tunable = 0;
  for (int i = 0; i < list.count; i++) {
    const json_t *entry = list.items[i];
    const char *origin = kt_text_at(entry, "origin");
    bool is_tuned = strcmp(origin, "exact") == 0;
    tuned += is_tuned;
    bool has_knobs = strcmp(origin, "fixed") != 0;
    tunable += has_knobs;
    flops += kt_number_at(entry, "count") * kt_number_at(entry, "flops");
    kt_cell(&table, "%s", kt_text_at(entry, "label"));
    kt_cell(&table, "%.0f", kt_number_at(entry, "count"));
    kt_cell(&table, "%.2f", kt_number_at(entry, "flops") / 1e6);
    kt_cell(&table, "%s", origin);
    kt_cell(&table, "%s", !has_knobs ? "-" : kt_flag_at(entry, "unsearched") ? "no" : "yes");
    kt_cell(&table, "%.0f", kt_number_at(entry, "all_trials"));
    kt_cell(&table, "%s", is_tuned ? kt_time_at(arena, entry, "best_ms") : "-");
    kt_cell(&table, "%s", verbose ? kt_text_at(entry, "text") : "");
    kt_add_calls(&table, entry, verbose, false);
  }
  kt_print_table(&table);
  printf("\n%s, %.2f MFLOP in all; %d of the %d that can be tuned have a measured schedule\n",
         kt_counted(arena, list.count, "workload"), flops / 1e6, tuned, tunable);
  kt_print_unsearched(arena, result);
  kt_json_list fallbacks = kt_list_at(arena, result, "float_fallbacks");
  if (fallbacks.count) printf("\nThese nodes have quantised operands, but multiply in float32:\n");
  for (int i = 0; i < fallbacks.count; i++) {
    printf("  %s: %s\n", kt_text_at(fallbacks.items[i], "node"),
           kt_text_at(fallbacks.items[i], "reason"));
  }
}

static void show(const kt_invocation *call, const json_t *result) {
  json_object_get(result, "parameters") ? show_space(call->arena, result)
                                        : show_workloads(call, result);
}

static kt_status workloads(kt_invocation *call) {
  KT_TRY(kt_job_add_model_file(call->job, call->arguments.operands.items[0]));
  return kt_job_workloads(call->job);
}

const kt_command kt_workloads_command = {
    .name = "workloads",
    .synopsis = "MODEL",
    .summary = "List a model's workloads and what is logged for them",
    .description = "MODEL is an ONNX file, a list of workloads, an AutoTVM log or a T1 "
                   "specification. -v adds each "
                   "workload's text, which `kerntune tune --workload` takes.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_SETTING_OPTIONS, KT_COMMON_OPTIONS},
    .run = workloads,
    .show = show,
};
