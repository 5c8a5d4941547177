/* Concatenation and transposition in place. Where each operand is one run of the result's memory,
 * the operands' producers write there, and no kernel runs. */
#ifndef KT_COMPILER_LAYOUT_ALIASES_H
#define KT_COMPILER_LAYOUT_ALIASES_H

#include "compiler/partition/program.h"
#include "ir/target.h"

/* Whether the workload only copies its operands, and in these layouts whole and end to end. If so,
 * fills `offsets` with where each starts, in bytes. `layouts` ends with the output's. */
bool kt_can_be_in_place(const kt_workload *workload, const kt_layout *layouts,
                        const kt_target *target, size_t *offsets);

/* Where a tensor that owns its memory lies within another such. */
typedef struct kt_alias {
  int base; /* the tensor itself, if it lies within none */
  size_t offset;
} kt_alias;

/* Returns an alias for each tensor, whose base lies within no other. Marks the calls that are left
 * with nothing to do in `is_in_place`. */
const kt_alias *kt_find_aliases(kt_arena *arena, const kt_program *program,
                                const kt_layout *layouts, const kt_target *target,
                                bool *is_in_place);

/* Of each tensor's start in a device's memory. */
size_t kt_tensor_alignment(kt_backend backend);

#endif
