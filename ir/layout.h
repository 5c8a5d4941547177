/* How an activation's elements lie in memory. Every layout is a permutation, with no padding, so a
 * tensor always takes exactly its own size. Axis 1 is the channel axis. */
#ifndef KT_IR_LAYOUT_H
#define KT_IR_LAYOUT_H

#include "ir/expr.h"

/* One of these two, or a block size B of 2 or more: N, C/B, H, W, B. */
typedef int kt_layout;
enum {
  KT_PLAIN = 0,         /* row-major: N, C, H, W */
  KT_CHANNELS_LAST = 1, /* N, H, W, C */
};

/* The layout that a tensor of `shape` takes when `wanted` is asked for: channels last if the block
 * does not divide them, and plain wherever that is the same order. */
kt_layout kt_legalize_layout(kt_layout wanted, const kt_shape *shape);

/* The position of an element, for a layout that is legal for `shape`. */
const kt_expr *kt_layout_position(kt_pool *pool, kt_layout layout, const kt_shape *shape,
                                  const kt_expr *const *indices);

/* Copies row-major elements into the layout. */
void kt_copy_to_layout(kt_layout layout, const kt_shape *shape, size_t element_size,
                       const void *plain, void *to);

/* "plain", "last" or such as "block16". */
const char *kt_layout_name(kt_arena *arena, kt_layout layout);

/* Reads such a name at `*text`, and moves past it. False if there is none. */
bool kt_read_layout(const char **text, kt_layout *layout);

#endif
