/* The sizes of a GPU step's operands. A plan has only their offsets, so they are read off the text
 * of the step's note. */
#ifndef KT_RUNTIME_OPERAND_SIZES_H
#define KT_RUNTIME_OPERAND_SIZES_H

#include "runtime/artifact.h"

/* The operands are the workload's, then its output, then the partial totals of a split reduction.
 * Gives the most `bytes` that each of the `count` takes, and the position of the output. False if
 * the note does not describe so many. */
bool kt_operand_sizes(const kt_note *note, int count, size_t *bytes, int *output);

#endif
