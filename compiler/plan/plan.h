/* An artifact's plan: its steps, and where every operand of every kernel lies. */
#ifndef KT_COMPILER_PLAN_PLAN_H
#define KT_COMPILER_PLAN_PLAN_H

#include "compiler/codegen/build.h"
#include "compiler/layout/assignment.h"
#include "compiler/plan/weights.h"

/* Fills the artifact's steps and operands, and the sizes of its arena and weights. Returns where
 * the weights go. There is a build for each kernel instance of the assignment, and a step's note
 * has the number of its instance. */
kt_weight_list kt_plan_calls(kt_arena *arena, const kt_program *program,
                             const kt_layout_assignment *assignment, const kt_build *builds,
                             kt_artifact *artifact);

#endif
