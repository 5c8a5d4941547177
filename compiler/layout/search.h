/* Choosing a layout for each feature map, so that the calls take least in all. */
#ifndef KT_COMPILER_LAYOUT_SEARCH_H
#define KT_COMPILER_LAYOUT_SEARCH_H

#include "compiler/layout/assignment.h"

/* The seconds that a call takes in `layouts`; may be infinite. A call that reads one layout and
 * writes another is the conversion, so that is in its time. */
typedef double kt_call_cost(void *context, int call, const kt_io_layouts *layouts);

/* A layout for each tensor, in `arena`, and the total. It is the least that there is unless more
 * than six feature maps are alive at once. The program is a model. */
const kt_layout *kt_search_layouts(kt_arena *arena, const kt_program *program,
                                   const kt_target *target, kt_call_cost *call_cost, void *context,
                                   double *seconds);

#endif
