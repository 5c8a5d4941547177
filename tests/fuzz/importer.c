/* Any bytes as a model. One that imports must survive the passes, and its workloads' texts must
 * read back as themselves. */
#include <string.h>

#include "compiler/compile.h"
#include "tests/fuzz/fuzz.h"

/* The usual limit allows seconds of work on one input. */
enum { FOLDING_LIMIT = 1 << 20 };

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_model_source model = {.name = "model", .is_in_memory = true, .bytes = input};
  kt_compile_options options = {.import = {.folding_limit = FOLDING_LIMIT},
                                .level = KT_HIGHEST_LEVEL,
                                .stops_after_partition = true};
  kt_compilation compilation;
  KT_TRY(kt_compile(arena, &model, &options, &compilation));
  const kt_program *program = compilation.program;
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload, *parsed;
    if (program->workloads.items[i].workload->has_sizes)
      continue; /* Only its samples are stored. */
    fuzz_insist(
        kt_annotate(kt_workload_parse(arena, workload->text, &parsed), "%s", workload->text));
    if (strcmp(parsed->text, workload->text) == 0) continue;
    return kt_fail(KT_INTERNAL, "%s reads back as %s", workload->text, parsed->text);
  }
  return NULL;
}
