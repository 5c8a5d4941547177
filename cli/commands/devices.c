/* `kerntune devices`: the devices here, the named targets, and target files. */
#include "api/setting.h"
#include "api/targets.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "runtime/driver.h"

/* A device and its target, or a back end or device that cannot be used and the reason. */
typedef struct entry {
  kt_backend backend;
  const char *name, *target, *reason;
} entry;

typedef KT_LIST(entry) entry_list;

/* False once the back end has no more devices. */
static bool add_device(kt_arena *arena, kt_backend backend, int index, entry_list *entries) {
  const char *kind = kt_backend_name(backend);
  entry e = {backend, backend == KT_CPU ? kind : kt_format(arena, "%s:%d", kind, index)};
  kt_device_facts facts;
  kt_target target;
  kt_status status = kt_device_probe(backend, index, &facts);
  kt_code code = kt_status_code(status);
  bool is_last = code == KT_NOT_FOUND || code == KT_UNAVAILABLE;
  if (!status) status = kt_target_from_device(&facts, &target);
  if (status) {
    e.reason = kt_format(arena, "%s", kt_status_message(status));
    if (is_last) e.name = kind;
  } else {
    e.target = kt_target_text(arena, &target);
  }
  kt_status_free(status);
  if (index == 0 || !is_last) KT_PUSH(arena, *entries, e);
  return !is_last && backend != KT_CPU;
}

static kt_status print_json(kt_arena *arena, entry_list entries, kt_words names) {
  json_t *devices = json_array(), *unavailable = json_array(), *targets = json_array();
  for (const entry *e = entries.items; e != entries.items + entries.count; e++) {
    json_array_append_new(e->target ? devices : unavailable,
                          json_pack("{ss ss so}", "name", e->name, "device",
                                    kt_backend_name(e->backend), e->target ? "target" : "reason",
                                    kt_json_text(arena, e->target ? e->target : e->reason)));
  }
  for (int i = 0; i < names.count; i++) {
    json_array_append_new(targets, kt_json_text(arena, names.items[i]));
  }
  return kt_print_json(json_pack("{so so so}", "devices", devices, "unavailable", unavailable,
                                 "named_targets", targets));
}

static kt_status list_devices(const kt_invocation *call) {
  enum { MOST_OF_A_KIND = 64 };
  kt_arena *arena = call->arena;
  entry_list entries = {0};
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    int index = 0;
    while (index < MOST_OF_A_KIND && add_device(arena, backend, index, &entries)) index++;
  }
  kt_words names = kt_target_names(arena);
  if (call->arguments.json) return print_json(arena, entries, names);

  kt_table table = {arena, "ll"};
  kt_cells(&table, "Device|Target");
  for (const entry *e = entries.items; e != entries.items + entries.count; e++) {
    kt_cell(&table, "%s", e->name);
    kt_cell(&table, "%s%s", e->target ? "" : "unavailable: ", e->target ? e->target : e->reason);
  }
  kt_print_table(&table);
  for (int i = 0; i < names.count; i++) {
    printf("%s%s%s", i ? ", " : "\nNamed targets: ", kt_printable(arena, names.items[i]),
           i == names.count - 1 ? "\n" : "");
  }
  return NULL;
}

static kt_status describe_target(const kt_invocation *call) {
  kt_arena *arena = call->arena;
  kt_target target;
  KT_TRY(kt_resolve_target(call->arena, call->job, true, &target));
  const char *text = kt_target_text(arena, &target), *path = call->arguments.export_file;
  if (path) {
    kt_text file = {arena};
    kt_append(&file, "# A Kerntune target. Give this file to --target.\n%s\n", text);
    KT_TRY(kt_check_output(call->arena, call->job, path));
    kt_defer_interruption();
    KT_TRY(kt_write_file(arena, path, (kt_bytes){file.data, file.size}));
  }
  if (!call->arguments.json) {
    puts(text);
    return NULL;
  }
  return kt_print_json(json_pack("{ss so so}", "device", kt_backend_name(target.device.backend),
                                 "target", kt_json_text(arena, text), "file",
                                 kt_json_text(arena, path)));
}

static kt_status devices(kt_invocation *call) {
  const kt_arguments *given = &call->arguments;
  bool names_one =
      given->export_file || call->job->target || call->job->runners.count || call->job->device;
  return names_one ? describe_target(call) : list_devices(call);
}

const kt_command kt_devices_command = {
    .name = "devices",
    .synopsis = "",
    .summary = "List the devices here and the named targets",
    .description = "With --target, --device, --runner or --export, show just that one target.",
    .options = {KT_OPTION_EXPORT, KT_OPTION_TARGET, KT_OPTION_DEVICE, KT_OPTION_RUNNER,
                KT_COMMON_OPTIONS},
    .run = devices,
};
