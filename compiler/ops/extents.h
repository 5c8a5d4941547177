/* Extents that have a range, as operators see them.
 *
 * In a node's shapes, such an extent is a number past KT_MAX_ELEMENTS that stands for a formula of
 * sizes; equal formulas have equal numbers. So an operator that only copies and compares extents
 * serves ranges as it is. One that computes with them goes through these functions, and what it
 * computes without them stands for nothing, and is refused as a shape. */
#ifndef KT_COMPILER_OPS_EXTENTS_H
#define KT_COMPILER_OPS_EXTENTS_H

#include "compiler/ops/node.h"

static inline bool kt_is_ranged(int64_t extent) {
  return extent > KT_MAX_ELEMENTS;
}

/* The greatest value of an extent that has been checked, and of each in a shape. */
int64_t kt_bound_of(int64_t extent);
kt_shape kt_bounds_of(const kt_shape *shape);
int64_t kt_most_elements(const kt_shape *shape);

/* A graph's tensor has its greatest extents and their formulas apart. These join and part them. */
kt_shape kt_join_extents(kt_graph *graph, const kt_tensor *tensor);
void kt_part_extents(kt_node *node, kt_tensor *stage);

/* From an extent to its formula, which may be a constant, and back. One that reads tensors becomes
 * a found size. */
const kt_expr *kt_size_of(kt_node *node, int64_t extent);
int64_t kt_extent_from(kt_node *node, const kt_expr *size);

/* extent * factor + offset */
int64_t kt_step_extent(kt_node *node, int64_t extent, int64_t factor, int64_t offset);

/* The product of the extents of `axes`. */
const kt_expr *kt_count_of(kt_node *node, const kt_shape *shape, kt_axis_set axes);

/* The elements of `whole` over those of `part`, with common factors cancelled; NULL if that is
 * never a whole number. */
const kt_expr *kt_ratio_of_counts(kt_node *node, const kt_shape *whole, const kt_shape *part);

/* Whether two extents are equal, or can be. If it depends on the sizes, a run requires it. */
bool kt_match_extents(kt_node *node, int64_t a, int64_t b);

/* Likewise, whether `size` is at least `least`. */
bool kt_require_at_least(kt_node *node, const kt_expr *size, int64_t least);

/* 0 <= index < extent */
const kt_expr *kt_within_extent(kt_node *node, const kt_expr *index, int64_t extent);

/* Refuse a range: in an extent, which is then returned, and on any of `axes`. */
int64_t kt_fixed(kt_node *node, int64_t extent);
void kt_need_fixed(kt_node *node, const kt_shape *shape, kt_axis_set axes);

/* For messages: "1x3x160..1280x160..1280". */
const char *kt_shape_words(kt_node *node, const kt_shape *shape);

typedef struct kt_size_list {
  const kt_expr **items;
  int count;
} kt_size_list;

/* As kt_constant_integers and kt_moved_integers, for a list that may be worked out from shapes, or
 * be known only in a run. */
kt_size_list kt_size_input(kt_node *node, int input);
kt_size_list kt_moved_sizes(kt_node *node, const char *name, int moved, int input);

#endif
