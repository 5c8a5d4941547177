/* Code for a model's selected schedules. */
#ifndef KT_COMPILER_CODEGEN_GENERATE_H
#define KT_COMPILER_CODEGEN_GENERATE_H

#include "compiler/codegen/build.h"
#include "compiler/select/selection.h"

/* Gives `batch` a build for each kernel instance of the selection, and fails unless all were built.
 * Listings go to `dump_folder`, unless that is NULL, even if one was not. */
kt_status kt_generate_code(kt_arena *arena, const kt_program *program, const kt_target *target,
                           const kt_selection *selection, const char *dump_folder, kt_batch *batch);

#endif
