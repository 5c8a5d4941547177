/* `kerntune inspect`: what an artifact holds, whatever device it is for. */
#include <string.h>

#include "cli/command.h"
#include "cli/summary.h"
#include "cli/table.h"

static kt_status inspect(kt_invocation *call) {
  return kt_job_inspect(call->job, call->arguments.operands.items[0]);
}

static void add_tensors(kt_table *table, const char *role, kt_json_list tensors) {
  for (int i = 0; i < tensors.count; i++) {
    const json_t *tensor = tensors.items[i];
    kt_cell(table, "%s", role);
    kt_cell(table, "%s: %s %s", kt_text_at(tensor, "name"), kt_text_at(tensor, "dtype"),
            kt_shape_of(table->arena, tensor));
  }
}

static void add_target(kt_table *table, const char *device, const json_t *target) {
  kt_cell(table, "Target");
  kt_cell(table, "%s", kt_text_at(target, "target"));
  kt_cell(table, "Requires");
  kt_json_list features = kt_list_at(table->arena, target, "features");
  kt_text more = {.arena = table->arena};
  for (int i = 0; i < features.count; i++) {
    kt_append(&more, ", %s", json_string_value(features.items[i]));
  }
  kt_cell(table, "%s (%s%s)", device, kt_text_at(target, "architecture"), kt_text_string(&more));
}

static void add_ranges_and_states(kt_table *table, const json_t *result) {
  kt_json_list dimensions = kt_list_at(table->arena, result, "dimensions");
  kt_json_list states = kt_list_at(table->arena, result, "states");
  for (int i = 0; i < dimensions.count; i++) {
    kt_cell(table, "Range");
    kt_cell(table, "%s: %.0f..%.0f", kt_text_at(dimensions.items[i], "name"),
            kt_number_at(dimensions.items[i], "least"), kt_number_at(dimensions.items[i], "most"));
  }
  for (int i = 0; i < states.count; i++) {
    const json_t *state = states.items[i];
    kt_cell(table, "State");
    kt_cell(table, "%s: %s %s, from %s%s", kt_text_at(state, "name"), kt_text_at(state, "dtype"),
            kt_shape_of(table->arena, state), kt_text_at(state, "output"),
            kt_flag_at(state, "in_place") ? ", appended in place" : "");
  }
}

static void print_facts(kt_arena *arena, const json_t *result) {
  const json_t *bytes = kt_object_at(result, "bytes");
  kt_table table = {.arena = arena, .alignments = "ll"};
  kt_cell(&table, "Format");
  kt_cell(&table, "version %.0f, from Kerntune %s", kt_number_at(result, "format_version"),
          kt_text_at(result, "compiler_version"));
  const char *device = kt_text_at(result, "device");
  kt_json_list alternatives = kt_list_at(arena, result, "alternatives");
  add_target(&table, device, result);
  for (int i = 0; i < alternatives.count; i++) add_target(&table, device, alternatives.items[i]);
  if (strcmp(device, "cpu") == 0) {
    kt_cell(&table, "Threads");
    kt_cell(&table, "%.0f", kt_number_at(result, "threads"));
  } else {
    kt_cell(&table, "Launches");
    kt_cell(&table, "%.0f", kt_number_at(result, "launches"));
  }
  kt_cell(&table, "Strict");
  kt_cell(&table, "%s",
          kt_flag_at(result, "strict")
              ? "yes: each output depends on its own inputs alone"
              : "no: under Winograd an outlier spoils the outputs near it; --strict avoids that");
  kt_cell(&table, "Memory");
  kt_cell(&table, "%s of code, %s of weights, %s for each context",
          kt_size_text(arena, kt_number_at(bytes, "code")),
          kt_size_text(arena, kt_number_at(bytes, "weights")),
          kt_size_text(arena, kt_number_at(bytes, "arena")));
  add_tensors(&table, "Input", kt_list_at(arena, result, "inputs"));
  add_tensors(&table, "Output", kt_list_at(arena, result, "outputs"));
  add_ranges_and_states(&table, result);
  kt_print_table(&table);
}

static void print_kernels(const kt_invocation *call, const json_t *result, bool is_one_of_several) {
  kt_json_list kernels = kt_list_at(call->arena, result, "kernels");
  if (!kernels.count) return;
  bool verbose = call->arguments.given[KT_OPTION_VERBOSE];
  kt_table table = {.arena = call->arena, .alignments = "lllll"};
  kt_cells(&table, "Workload|Layouts|Origin|Schedule");
  kt_cells(&table, verbose ? "Text" : "");
  for (int i = 0; i < kernels.count; i++) {
    const json_t *kernel = kernels.items[i];
    kt_cell(&table, "%s", kt_text_at(kernel, "label"));
    kt_cell(&table, "%s", kt_text_at(kernel, "layouts"));
    kt_cell(&table, "%s", kt_text_at(kernel, "origin"));
    kt_cell(&table, "%s", kt_text_at(kernel, "schedule"));
    kt_cell(&table, "%s", verbose ? kt_text_at(kernel, "text") : "");
    kt_add_calls(&table, kernel, verbose, false);
  }
  putchar('\n');
  if (is_one_of_several)
    printf("For %s:\n", kt_printable(call->arena, kt_text_at(result, "target")));
  kt_print_table(&table);
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_json_list alternatives = kt_list_at(call->arena, result, "alternatives");
  print_facts(call->arena, result);
  print_kernels(call, result, alternatives.count > 0);
  for (int i = 0; i < alternatives.count; i++) print_kernels(call, alternatives.items[i], true);
}

const kt_command kt_inspect_command = {
    .name = "inspect",
    .synopsis = "MODEL.ktm",
    .summary = "Show what a compiled model needs and holds",
    .description = "It works on any machine, and runs none of the model's code.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_COMMON_OPTIONS},
    .run = inspect,
    .show = show,
};
