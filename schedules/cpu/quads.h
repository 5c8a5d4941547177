/* Products of bytes by packed weights, whose inputs lie in runs of whole quads along the reduction:
 * what the templates that gather their inputs into scratch have in common. */
#ifndef KT_SCHEDULES_CPU_QUADS_H
#define KT_SCHEDULES_CPU_QUADS_H

#include "schedules/cpu/axis_mapping.h"

enum { KT_QUAD_BYTES = 4 };

/* NULL if the nest is not one. The runs are along the mapping's `grouped` axis. */
const kt_axis_mapping *kt_map_quads(kt_arena *arena, const kt_nest *nest);

/* The KT_READ that the panel multiplies. */
const kt_expr *kt_input_factor(const kt_axis_mapping *mapping);

kt_dtype kt_element_type(const kt_nest *nest, const kt_expr *read);

/* The input at `point`, and 0 where the guard does not hold: a KT_READ or that constant. */
const kt_expr *kt_guarded_input(kt_builder *b, const kt_axis_mapping *mapping,
                                const kt_point *point);

/* An axis of the panel's packing, whose points lie `step` apart along an axis of the nest. */
kt_packed_axis kt_panel_axis(const kt_axis_mapping *mapping, int axis, int64_t extent,
                             int64_t step);

/* Appends whole axes of the nest to the panel's packing. */
void kt_pack_along(const kt_axis_mapping *mapping, const kt_axis_list *axes, kt_packing *packing);

/* A thread's scratch buffer of 32-bit words. */
int kt_add_word_scratch(kt_builder *b, int64_t words);

#endif
