/* The sliding window of a convolution or a pool over a tensor [n, c, spatial axes...]. */
#ifndef KT_COMPILER_OPS_WINDOW_H
#define KT_COMPILER_OPS_WINDOW_H

#include "compiler/ops/stage.h"

enum { KT_FIRST_SPATIAL = 2, KT_MAX_SPATIAL = 3 };

typedef enum kt_padding {
  KT_PAD_GIVEN,
  KT_PAD_SAME_UPPER,
  KT_PAD_SAME_LOWER,
  KT_PAD_NONE
} kt_padding;

typedef struct kt_window {
  int rank;
  kt_padding padding;
  kt_shape kernel;
  int64_t stride[KT_MAX_SPATIAL], dilation[KT_MAX_SPATIAL];
  int64_t before[KT_MAX_SPATIAL], after[KT_MAX_SPATIAL];
  /* Where automatic padding depends on a size; the two above are then the most that it can be. */
  const kt_expr *ranged_before[KT_MAX_SPATIAL];
  bool rounds_up; /* a last window may hang over the padding */
} kt_window;

/* Reads the node's attributes. A convolution takes its kernel from `weight`; a pool passes NULL. */
kt_window kt_read_window(kt_node *node, const kt_node_value *x, const kt_node_value *weight);

/* Reads a list attribute of `count` values, each at least `least`. False, with `values` untouched,
 * if it is absent. */
bool kt_read_extents(kt_node *node, const char *name, int count, int64_t least, int64_t *values);

/* How far the dilated kernel reaches along spatial axis `axis`. */
int64_t kt_window_span(const kt_window *window, int axis);

/* Settles any automatic padding, and returns the shape of the result for an input of `shape`. With
 * `round_up`, a last window may hang over the end. */
kt_shape kt_slide(kt_node *node, kt_window *window, const kt_shape *shape, bool round_up);

const kt_expr *kt_padding_before(kt_pool *pool, const kt_window *window, int axis);

/* Sets the spatial indices of `source` to where tap `taps` of the window at `places` falls, and
 * returns the condition that this is inside `shape`. */
const kt_expr *kt_window_tap(kt_node *node, const kt_window *window, const kt_shape *shape,
                             const kt_expr *const *places, const kt_expr *const *taps,
                             kt_indices *source);

#endif
