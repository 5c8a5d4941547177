/* Making programs from files and options. */
#include "cli/programs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "cli/lines.h"

kt_status kt_load_model(const kt_invocation *call, const char *path, const kt_program **program) {
  kt_graph *graph;
  KT_TRY(kt_import_file(call->arena, path, &call->arguments.import, &graph));
  return kt_annotate(kt_program_create(graph, (int)call->arguments.level, program), "%s", path);
}

/* Distinct workloads, in the order in which they were met. */
typedef struct collection {
  kt_map seen;
  KT_LIST(const kt_workload *) workloads;
} collection;

static kt_status collect(collection *c, const char *text) {
  kt_arena *arena = c->seen.arena;
  const kt_workload *workload;
  KT_TRY(kt_workload_parse(arena, text, &workload));
  if (kt_map_get(&c->seen, workload->text, strlen(workload->text))) return NULL;
  kt_map_put(&c->seen, workload->text, strlen(workload->text), c);
  KT_PUSH(arena, c->workloads, workload);
  return NULL;
}

kt_status kt_load_list(const kt_invocation *call, const char *path, const kt_program **program) {
  kt_line_list lines;
  KT_TRY(kt_read_lines(call->arena, path, &lines));
  collection c = {{call->arena}};
  for (int i = 0; i < lines.count; i++) {
    KT_TRY(
        kt_annotate(collect(&c, lines.items[i].text), "%s, line %d", path, lines.items[i].number));
  }
  if (!c.workloads.count) return kt_fail(KT_INVALID, "%s has no workloads; give one a line", path);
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

kt_status kt_load_program(const kt_invocation *call, const char *path, const kt_program **program) {
  return is_list(path) ? kt_load_list(call, path, program) : kt_load_model(call, path, program);
}
