/* What an artifact says of itself: its target, its inputs and outputs, and where each kernel came
 * from. */
#ifndef KT_COMPILER_PLAN_DESCRIBE_H
#define KT_COMPILER_PLAN_DESCRIBE_H

#include "compiler/codegen/build.h"
#include "compiler/select/selection.h"
#include "runtime/artifact.h"

/* Fills in all but the plan and the weights. `batch` has a build for each kernel instance
 * of the selection, and the artifact gets a note for each, in the same order. */
void kt_start_artifact(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                       const kt_selection *selection, const kt_batch *batch, kt_artifact *artifact);

#endif
