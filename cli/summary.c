/* What was never searched, and which nodes a kernel computes, in words. */
#include "cli/summary.h"

#include <stdio.h>

enum { USUAL_CALLS = 8 };

const char *kt_unsearched_text(kt_arena *arena, const json_t *result) {
  const json_t *facts = kt_object_at(result, "unsearched");
  if (!facts) return NULL; /* An emulator's times say nothing of what was searched. */
  double count = kt_number_at(facts, "workloads"), share = 100 * kt_number_at(facts, "share");
  if (count == 0) return NULL;
  kt_text text = {.arena = arena};
  kt_append(&text, "%.0f of %s %s never searched", count,
            kt_count_at(arena, facts, "tunable", "workload"), count == 1 ? "was" : "were");
  if (kt_number_at(facts, "default_only") > 0) {
    kt_append(&text, " (%.0f had only the default measured)", kt_number_at(facts, "default_only"));
  }
  kt_append(&text, ", %.*f%% of the kernels' time", share < 10 ? 1 : 0, share);
  return text.data;
}

void kt_print_unsearched(kt_arena *arena, const json_t *result) {
  const char *text = kt_unsearched_text(arena, result);
  if (!text) return;
  const char *command = kt_text_at(kt_object_at(result, "unsearched"), "command");
  printf("%s; search with: %s\n", text, kt_printable(arena, command));
}

const char *kt_nodes_text(kt_arena *arena, const json_t *call) {
  kt_json_list nodes = kt_list_at(arena, call, "nodes");
  kt_text text = {.arena = arena};
  for (int i = 0; i < nodes.count; i++) {
    kt_append(&text, "%s%s '%s'", i ? ", " : "", kt_text_at(nodes.items[i], "operator"),
              kt_text_at(nodes.items[i], "name"));
  }
  if (kt_flag_at(call, "has_more_nodes")) kt_append(&text, " and more");
  return kt_text_string(&text);
}

void kt_add_calls(kt_table *table, const json_t *kernel, bool in_full, bool has_times) {
  kt_arena *arena = table->arena;
  kt_json_list calls = kt_list_at(arena, kernel, "calls");
  int shown = in_full || calls.count <= USUAL_CALLS + 1 ? calls.count : USUAL_CALLS;
  for (int i = 0; i < shown; i++) {
    const json_t *call = calls.items[i];
    const char *nodes = kt_nodes_text(arena, call);
    if (!*nodes) continue;
    bool has_own_time = has_times && calls.count > 1;
    kt_add_remark(table, has_own_time
                             ? kt_format(arena, "%s ms: %s", kt_time_at(arena, call, "ms"), nodes)
                             : nodes);
  }
  if (shown == calls.count) return;
  kt_add_remark(table, kt_format(arena, "and %d more calls; -v lists them", calls.count - shown));
}
