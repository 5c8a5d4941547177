/* `kerntune devices`: the devices here, the named targets, and target files. */
#include "cli/command.h"
#include "cli/table.h"

static kt_status devices(kt_invocation *call) {
  return kt_job_devices(call->job);
}

static void add_devices(kt_table *table, kt_json_list list, const char *mark, const char *key) {
  for (int i = 0; i < list.count; i++) {
    kt_cell(table, "%s", kt_text_at(list.items[i], "name"));
    kt_cell(table, "%s%s", mark, kt_text_at(list.items[i], key));
  }
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_arena *arena = call->arena;
  if (kt_has_member(result, "target")) {
    puts(kt_text_at(result, "target"));
    return;
  }
  kt_table table = {.arena = arena, .alignments = "ll"};
  kt_cells(&table, "Device|Target");
  add_devices(&table, kt_list_at(arena, result, "devices"), "", "target");
  add_devices(&table, kt_list_at(arena, result, "unavailable"), "unavailable: ", "reason");
  kt_print_table(&table);
  kt_json_list names = kt_list_at(arena, result, "named_targets");
  for (int i = 0; i < names.count; i++) {
    printf("%s%s%s",
           i ? ", " : "\nNamed targets: ", kt_printable(arena, json_string_value(names.items[i])),
           i == names.count - 1 ? "\n" : "");
  }
}

const kt_command kt_devices_command = {
    .name = "devices",
    .synopsis = "",
    .summary = "List the devices here and the named targets",
    .description = "With --target, --device, --runner or --export, show just that one target.",
    .options = {KT_OPTION_EXPORT, KT_OPTION_TARGET, KT_OPTION_DEVICE, KT_OPTION_RUNNER,
                KT_COMMON_OPTIONS},
    .run = devices,
    .show = show,
};
