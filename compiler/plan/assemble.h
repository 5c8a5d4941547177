/* An artifact's plan and weights: where every operand of every kernel lies. */
#ifndef KT_COMPILER_PLAN_ASSEMBLE_H
#define KT_COMPILER_PLAN_ASSEMBLE_H

#include "compiler/codegen/build.h"
#include "compiler/layout/assignment.h"
#include "runtime/artifact.h"

/* Fills the artifact's steps, operands, arena size and weights. There is a build for each case of
 * the layout assignment, and each case's note is to have the same number. */
kt_status kt_assemble(kt_arena *arena, const kt_program *program,
                      const kt_layout_assignment *assignment, const kt_build *builds,
                      kt_artifact *artifact);

/* The same, but of the weights only their size. */
void kt_plan_calls(kt_arena *arena, const kt_program *program,
                   const kt_layout_assignment *assignment, const kt_build *builds,
                   kt_artifact *artifact);

#endif
