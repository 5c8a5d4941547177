/* kt_reshape. With ranges, the axes are first paired off into groups of equally many elements, so
 * that only a group which merges or splits a range divides by a size. */
#include "compiler/ops/stage.h"

/* Axes [first, end) of the source, and of the result. */
typedef struct group {
  int first[2], end[2];
} group;

typedef struct reshaping {
  kt_node *node;
  const kt_shape *shapes[2];
  kt_indices result, source;
} reshaping;

static const kt_expr *count_in(const reshaping *r, const group *g, int side) {
  return kt_count_of(r->node, r->shapes[side], kt_axis_range(g->first[side], g->end[side]));
}

static void map_group(reshaping *r, const group *g) {
  kt_pool *pool = r->node->pool;
  const kt_expr *position = kt_int(pool, 0);
  for (int axis = g->first[1]; axis < g->end[1]; axis++) {
    const kt_expr *extent = kt_size_of(r->node, r->shapes[1]->dims[axis]);
    position = kt_add(pool, kt_mul(pool, position, extent), r->result.at[axis]);
  }
  int outermost = g->first[0];
  while (outermost + 1 < g->end[0] && r->shapes[0]->dims[outermost] == 1)
    r->source.at[outermost++] = kt_int(pool, 0);
  for (int axis = g->end[0] - 1; axis >= outermost; axis--) {
    const kt_expr *extent = kt_size_of(r->node, r->shapes[0]->dims[axis]);
    r->source.at[axis] = axis > outermost ? kt_binary(pool, KT_MOD, position, extent) : position;
    position = kt_binary(pool, KT_DIV, position, extent);
  }
}

/* Maps the smallest group at one end of `rest`, and takes it off. False if there is none. */
static bool map_end(reshaping *r, group *rest, bool is_inner) {
  int lengths[2] = {rest->end[0] - rest->first[0], rest->end[1] - rest->first[1]};
  for (int both = 1; both < lengths[0] + lengths[1]; both++) {
    for (int own = (int)kt_greater(0, both - lengths[1]); own <= kt_lesser(both, lengths[0]);
         own++) {
      const int counts[] = {own, both - own};
      group g = *rest;
      for (int side = 0; side < 2; side++) {
        if (is_inner) g.first[side] = g.end[side] - counts[side];
        if (!is_inner) g.end[side] = g.first[side] + counts[side];
      }
      if (count_in(r, &g, 0) != count_in(r, &g, 1)) continue;
      map_group(r, &g);
      for (int side = 0; side < 2; side++) {
        if (is_inner) rest->end[side] = g.first[side];
        if (!is_inner) rest->first[side] = g.end[side];
      }
      return true;
    }
  }
  return false;
}

const kt_node_value *kt_reshape(kt_node *node, const kt_node_value *x, const kt_shape *shape) {
  reshaping r = {.node = node, .shapes = {&x->shape, shape}, .result = kt_axes(node, shape)};
  int64_t count = kt_extent_of(node, &x->shape, ~0U);
  if (!kt_match_extents(node, count, kt_extent_of(node, shape, ~0U))) {
    kt_invalid(node, "a tensor of shape %s cannot become %s; check the input shapes",
               kt_shape_words(node, &x->shape), kt_shape_words(node, shape));
  }
  if (kt_shape_equal(shape, &x->shape)) return x;
  kt_shape bounds = kt_bounds_of(shape);
  bool is_fixed = !kt_is_ranged(count) && kt_shape_equal(&bounds, shape);
  if (x->data && is_fixed) return kt_add_weight(node, x->dtype, shape, x->data);
  group rest = {.end = {x->shape.rank, shape->rank}};
  while (!is_fixed && (map_end(&r, &rest, true) || map_end(&r, &rest, false))) continue;
  map_group(&r, &rest);
  return kt_view(node, x, shape, r.source);
}
