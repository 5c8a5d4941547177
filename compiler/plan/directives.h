/* A graph's directives, as the runtime has them. */
#ifndef KT_COMPILER_PLAN_DIRECTIVES_H
#define KT_COMPILER_PLAN_DIRECTIVES_H

#include "compiler/partition/program.h"
#include "runtime/artifact.h"

/* Adds the segments of a plan. `first_steps` has one for each call, and then the plan's end. */
void kt_add_segments(kt_arena *arena, const kt_program *program, const int *first_steps,
                     kt_control *control);

/* Puts a directive that runs them into each slot that has calls. */
void kt_interleave_segments(kt_arena *arena, const kt_program *program, kt_control *control);

#endif
