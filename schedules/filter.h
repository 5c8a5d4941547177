/* A nest seen as a 3x3 filter, which Winograd's algorithm can compute, and its transforms. */
#ifndef KT_SCHEDULES_FILTER_H
#define KT_SCHEDULES_FILTER_H

#include "ir/winograd.h"
#include "schedules/nest.h"

/* A dense convolution with a dilation of 1. Side 0 is down the image, and side 1 along it. */
typedef struct kt_filter {
  const kt_nest *nest;
  const kt_expr *input, *weight; /* the two KT_READs */
  int taps[2], pixels[2];        /* the axes of the window, and those that it slides along */
  int stride;                    /* on both sides */
  int column;                    /* the axis of the output channels */
  kt_axis_list images, channels; /* the other spatial axes, and the other reduction axes */
} kt_filter;

/* Whether the KT_READ `input` and the nest's guard depend on these two axes only through their sum.
 */
bool kt_slides_along(kt_pool *pool, const kt_nest *nest, const kt_expr *input, int tap, int pixel);

/* False if the nest is not one. */
bool kt_find_filter(kt_arena *arena, const kt_nest *nest, kt_filter *filter);

/* The same with any stride; the former wants 1. */
bool kt_find_strided_filter(kt_arena *arena, const kt_nest *nest, int stride, kt_filter *filter);

/* The input at `point`, under the first tap unless that sets them, whose pixels may lie past the
 * output's; 0 outside the image. With `is_inside` the caller knows that it is not. */
const kt_expr *kt_filter_input(kt_builder *b, const kt_filter *filter, kt_point point,
                               bool is_inside);

/* Whether that input is within the image. */
const kt_expr *kt_filter_covers(kt_builder *b, const kt_filter *filter, kt_point point);

/* [column tile][point][channel][a tile's `width` columns] */
kt_packing kt_filter_packing(const kt_filter *filter, const kt_winograd sides[2], int width);

/* [column tile][channel][tap][a tile's `width` columns], with no transform. */
kt_packing kt_compact_filter_packing(const kt_filter *filter, int width);

/* What `fact` gives for a point whose number a run decides. */
const kt_expr *kt_by_point(kt_pool *pool, const kt_winograd *w,
                           double (*fact)(const kt_winograd *w, int point), const kt_expr *point);

/* From three taps to their polynomial's value at each point, without Lagrange's weights. */
void kt_transform_taps(kt_pool *pool, const kt_winograd *w, const kt_expr *const *taps,
                       const kt_expr **values);

/* From `points` inputs to as many values, and from `points` products to `outputs` results. */
void kt_transform_inputs(kt_pool *pool, const kt_winograd *w, const kt_expr *const *inputs,
                         const kt_expr **values);
void kt_transform_products(kt_pool *pool, const kt_winograd *w, const kt_expr *const *products,
                           const kt_expr **results);

#endif
