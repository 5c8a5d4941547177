/* Making programs from files and options. */
#include "cli/programs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "cli/autotvm.h"
#include "cli/lines.h"
#include "cli/table.h"

kt_status kt_load_model(const kt_invocation *call, const char *path, const kt_program **program) {
  kt_graph *graph;
  KT_TRY(kt_import_file(call->arena, path, &call->arguments.import, &graph));
  return kt_annotate(kt_program_create(graph, (int)call->arguments.level, program), "%s", path);
}

/* Distinct workloads, in the order in which they were met. */
typedef struct collection {
  kt_map seen; /* their texts, and the layers that they came from */
  KT_LIST(const kt_workload *) workloads;
} collection;

static bool is_new(collection *c, const char *key) {
  if (kt_map_get(&c->seen, key, strlen(key))) return false;
  kt_map_put(&c->seen, key, strlen(key), c);
  return true;
}

static const char *key_of(kt_arena *arena, const kt_layer *layer) {
  kt_text key = {arena};
  kt_append(&key, "%s %s %s", layer->operator_name, kt_shape_text(&layer->input).text,
            kt_shape_text(&layer->weights).text);
  for (int i = 0; i < KT_MOST_LAYER_ATTRIBUTES; i++) {
    const kt_layer_attribute *attribute = &layer->attributes[i];
    for (int j = 0; j < KT_COUNT(attribute->values); j++) {
      kt_append(&key, " %" PRId64, attribute->values[j]);
    }
  }
  return key.data;
}

/* An AutoTVM log repeats each layer thousands of times: `*workload` is NULL after the first. */
static kt_status read_layer(collection *c, const char *text, const kt_workload **workload) {
  kt_arena *scratch = kt_arena_child(c->seen.arena);
  kt_layer layer;
  kt_status status = kt_read_autotvm(scratch, text, &layer);
  if (!status && is_new(c, key_of(scratch, &layer))) {
    status = kt_layer_workload(c->seen.arena, &layer, workload);
  }
  kt_arena_destroy(scratch);
  return status;
}

static kt_status collect(collection *c, const char *text) {
  kt_arena *arena = c->seen.arena;
  const kt_workload *workload = NULL;
  KT_TRY(kt_is_autotvm(text) ? read_layer(c, text, &workload)
                             : kt_workload_parse(arena, text, &workload));
  if (workload && is_new(c, workload->text)) KT_PUSH(arena, c->workloads, workload);
  return NULL;
}

kt_status kt_load_list(kt_invocation *call, const char *path, const kt_program **program) {
  kt_line_list lines;
  KT_TRY(kt_read_lines(call->arena, path, &lines));
  collection c = {{call->arena}};
  int skipped = 0;
  for (const kt_line *line = lines.items; line != lines.items + lines.count; line++) {
    kt_status status = kt_annotate(collect(&c, line->text), "%s, line %d", path, line->number);
    if (!status) continue;
    if (kt_status_code(status) != KT_UNSUPPORTED || !kt_is_autotvm(line->text)) return status;
    kt_tell(&call->listener, KT_DETAIL, "skipped %s", kt_status_message(status));
    kt_status_free(status);
    skipped++;
  }
  call->skipped_records += skipped;
  const char *skips =
      kt_format(call->arena, "skipped %s, as only float32 convolutions and dense layers are read%s",
                kt_counted(call->arena, skipped, "AutoTVM record"),
                call->arguments.verbose ? "" : " (-v lists them)");
  if (!c.workloads.count) {
    return kt_fail(KT_INVALID, "%s has no workloads; %s", path,
                   skipped ? skips : "give one a line");
  }
  if (skipped) kt_tell(&call->listener, KT_NOTE, "%s: %s", path, skips);
  *program = kt_program_of_workloads(call->arena, c.workloads.items, c.workloads.count);
  return NULL;
}

kt_status kt_load_given_workloads(const kt_invocation *call, const kt_program **program) {
  collection c = {{call->arena}};
  for (int i = 0; i < call->arguments.workloads.count; i++) {
    KT_TRY(kt_annotate(collect(&c, call->arguments.workloads.items[i]), "--workload"));
  }
  *program = kt_program_of_workloads(call->arena, c.workloads.items, c.workloads.count);
  return NULL;
}

/* A list starts with text that has a comment or a bracket in it. A model has control characters
 * from its first bytes on. A pipe cannot be read twice, and is taken for a model. */
static bool is_list(const char *path) {
  struct stat facts;
  if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode)) return false;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  unsigned char start[1024] = {0};
  int64_t size = kt_read_all(descriptor, start, sizeof start - 1);
  close(descriptor);
  for (int64_t i = 0; i < size; i++) {
    if (start[i] < ' ' && start[i] != '\t' && start[i] != '\r' && start[i] != '\n') return false;
  }
  return strpbrk((const char *)start, "#[(") != NULL;
}

kt_status kt_load_program(kt_invocation *call, const char *path, const kt_program **program) {
  return is_list(path) ? kt_load_list(call, path, program) : kt_load_model(call, path, program);
}
