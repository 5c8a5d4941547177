/* Any bytes as a model. One that imports must survive the passes, and its workloads' texts must
 * read back as themselves. */
#include <string.h>

#include "compiler/onnx/import.h"
#include "compiler/partition/program.h"
#include "tests/fuzz/fuzz.h"

/* The usual limit allows seconds of work on one input. */
enum { FOLDING_LIMIT = 1 << 20 };

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_graph *graph;
  kt_import_options options = {.folding_limit = FOLDING_LIMIT};
  KT_TRY(kt_import_bytes(arena, input, "model", NULL, &options, &graph));
  const kt_program *program;
  KT_TRY(kt_program_create(graph, KT_HIGHEST_LEVEL, &program));
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload, *parsed;
    fuzz_insist(
        kt_annotate(kt_workload_parse(arena, workload->text, &parsed), "%s", workload->text));
    if (strcmp(parsed->text, workload->text) == 0) continue;
    return kt_fail(KT_INTERNAL, "%s reads back as %s", workload->text, parsed->text);
  }
  return NULL;
}
