/* Sizes that depend on data. Each is a dimension with a range, which a directive sets in the run.
 */
#ifndef KT_COMPILER_OPS_FOUND_SIZES_H
#define KT_COMPILER_OPS_FOUND_SIZES_H

#include "compiler/ops/stage.h"

/* The bound where a graph implies none, for each of so many extents of one tensor. */
int64_t kt_default_bound(int extents);

/* Whether --dim can name a found dimension so. */
bool kt_is_found_name(const char *name);

/* Whether a formula of sizes depends on a found one. */
bool kt_is_found(kt_node *node, const kt_expr *size);

/* Adds a dimension of 0..most, or of what --dim says, and returns its number. */
int kt_add_found_dimension(kt_node *node, int64_t most);
const kt_expr *kt_size_numbered(kt_node *node, int dimension);

/* `value` if it reads no tensor. Otherwise a size that takes it, and that the run holds within
 * 0..most. */
const kt_expr *kt_found_size(kt_node *node, const kt_expr *value, int64_t most);

/* Element `position` of a tensor of a fixed shape. It loads only what is not known before a run. */
const kt_expr *kt_element_of(kt_node *node, const kt_node_value *x, int64_t position);

void kt_refuse_sequence(kt_node *node, const kt_node_value *x);

/* A variable for the host to read `x` from. */
int kt_computed_variable(kt_node *node, const kt_node_value *x);

#endif
