/* Sequences, whose lengths are known at compile time. */
#ifndef KT_COMPILER_OPS_SEQUENCE_H
#define KT_COMPILER_OPS_SEQUENCE_H

#include "compiler/ops/stage.h"

/* Copies the list. Refuses an item that is no tensor of `dtype`. */
const kt_node_value *kt_sequence_of(kt_node *node, kt_dtype dtype, int count,
                                    const kt_node_value *const *items);

#endif
