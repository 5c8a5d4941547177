/* A build that failed has the listings that were made before it did. */
#include "compiler/codegen/dump.h"

#include <string.h>

#include "base/file.h"
#include "compiler/graph/passes.h"
#include "compiler/layout/io_layouts.h"

static kt_status write_listing(kt_arena *arena, const char *stem, const char *suffix,
                               const char *text) {
  return text ? kt_write_file(arena, kt_format(arena, "%s.%s", stem, suffix),
                              (kt_bytes){text, strlen(text)})
              : NULL;
}

static const char *loops_listing(kt_arena *arena, const kt_build *build) {
  const kt_problem *problem = &build->space->nest->problem;
  kt_io_layouts layouts = kt_io_layouts_of(problem->workload, problem->layouts);
  return kt_format(arena, "# %s\n# %s\n# %s\n# %s\n%s", problem->workload->label,
                   problem->workload->text, kt_io_layouts_text(arena, &layouts),
                   kt_schedule_text(arena, &build->schedule), build->loops ? build->loops : "");
}

kt_status kt_dump_listings(kt_arena *arena, const char *folder, const kt_graph *graph,
                           const kt_generator *generator, const kt_batch *batch) {
  KT_TRY(kt_make_directories(arena, folder));
  KT_TRY(write_listing(arena, kt_format(arena, "%s/graph", folder), "txt",
                       kt_print_graph(arena, graph)));
  for (int i = 0; i < batch->builds.count; i++) {
    const kt_build *build = &batch->builds.items[i];
    const char *stem = kt_format(arena, "%s/%03d", folder, i);
    KT_TRY(write_listing(arena, stem, "loops", loops_listing(arena, build)));
    KT_TRY(write_listing(arena, stem, generator->source_suffix, build->object.source));
    KT_TRY(write_listing(arena, stem, generator->assembly_suffix, build->object.assembly));
  }
  return NULL;
}
