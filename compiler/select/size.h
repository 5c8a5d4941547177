/* Keeping an artifact near the size of its model's weights. */
#ifndef KT_COMPILER_SELECT_SIZE_H
#define KT_COMPILER_SELECT_SIZE_H

#include "compiler/select/lookup.h"

/* Replaces `choices` that enlarge their weights, as Winograd's do, until the rest are within a
 * small allowance. Those that gain most time for each byte stay. */
kt_status kt_limit_size(kt_arena *arena, kt_lookup *lookup, const kt_layout_assignment *assignment,
                        kt_choice *choices);

#endif
