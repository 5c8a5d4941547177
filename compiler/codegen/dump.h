/* The listings that `compile --dump` writes. */
#ifndef KT_COMPILER_CODEGEN_DUMP_H
#define KT_COMPILER_CODEGEN_DUMP_H

#include "compiler/codegen/build.h"
#include "compiler/graph/graph.h"

/* Creates `folder`, and writes graph.txt and, for each build, its loop nest, source and assembly.
 * The batch was built with listings. */
kt_status kt_dump_listings(kt_arena *arena, const char *folder, const kt_graph *graph,
                           const kt_generator *generator, const kt_batch *batch);

#endif
