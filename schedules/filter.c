/* A filter is known by this: moving a tap changes the input just as moving its pixel does. */
#include "schedules/filter.h"

/* With a stride, the taps go on past their own axis for as far as the pixels would take them. */
static bool slides_by(kt_pool *pool, const kt_nest *nest, const kt_expr *input, int tap, int pixel,
                      int stride) {
  kt_point apart = {0}, together = {0};
  apart.at[tap] = kt_variable(pool, KT_MOST_AXES, 0, nest->extents[tap] - 1);
  apart.at[pixel] = kt_variable(pool, KT_MOST_AXES + 1, 0, nest->bounds[pixel] - 1);
  together.at[stride == 1 ? tap : pixel] = kt_int(pool, 0);
  together.at[stride == 1 ? pixel : tap] = kt_step(pool, apart.at[pixel], stride, apart.at[tap]);
  const kt_expr *parts[] = {input, nest->guard};
  for (int i = 0; i < KT_COUNT(parts); i++) {
    if (kt_substitute(pool, parts[i], KT_MOST_AXES, apart.at) !=
        kt_substitute(pool, parts[i], KT_MOST_AXES, together.at)) {
      return false;
    }
  }
  return kt_uses(input->operands[0], tap);
}

bool kt_slides_along(kt_pool *pool, const kt_nest *nest, const kt_expr *input, int tap, int pixel) {
  return slides_by(pool, nest, input, tap, pixel, 1);
}

static bool find_windows(kt_arena *arena, kt_filter *f) {
  const kt_nest *nest = f->nest;
  kt_pool *pool = kt_pool_create(arena);
  int sides = 0;
  for (int tap = nest->spatial_count; tap < nest->axis_count; tap++) {
    if (!nest->is_window[tap]) {
      kt_add_axis(nest, &f->channels, tap);
      if (kt_uses(nest->guard, tap) || kt_uses(f->input->operands[1], tap)) return false;
      continue;
    }
    int pixel = 0;
    while (pixel < nest->spatial_count && !slides_by(pool, nest, f->input, tap, pixel, f->stride))
      pixel++;
    if (sides == 2 || pixel == nest->spatial_count || kt_uses(f->weight, pixel)) return false;
    if (nest->extents[tap] != KT_WINOGRAD_TAPS) return false;
    f->taps[sides] = tap, f->pixels[sides++] = pixel;
  }
  return sides == 2 && f->pixels[0] != f->pixels[1] && f->channels.count > 0;
}

bool kt_find_strided_filter(kt_arena *arena, const kt_nest *nest, int stride, kt_filter *f) {
  bool is_product = kt_nest_is_product(nest) || kt_nest_is_integer_product(nest);
  if (!is_product || (nest->guard->flags & KT_READS)) return false;
  int side = kt_nest_can_pack(arena, nest, nest->term->operands[1]);
  *f = (kt_filter){.nest = nest,
                   .input = nest->term->operands[!side],
                   .weight = nest->term->operands[side],
                   .stride = stride,
                   .column = -1,
                   .images.points = 1,
                   .channels.points = 1};
  if (!kt_nest_can_pack(arena, nest, f->weight) || f->input->op != KT_READ) return false;
  if (!kt_is_affine(f->input->operands[0]) || !find_windows(arena, f)) return false;
  for (int axis = 0; axis < nest->spatial_count; axis++) {
    if (axis == f->pixels[0] || axis == f->pixels[1]) continue;
    if (!kt_uses(f->weight, axis)) {
      kt_add_axis(nest, &f->images, axis);
    } else if (f->column >= 0 || kt_uses(f->input, axis) || kt_uses(nest->guard, axis)) {
      return false;
    } else {
      f->column = axis;
    }
  }
  /* The inside of the image must be a box, for its corners to tell whether a tile lies in it. */
  kt_expr_list conditions = {0};
  kt_collect_conjuncts(arena, nest->guard, &conditions);
  kt_collect_conjuncts(arena, f->input->operands[1], &conditions);
  for (int i = 0; i < conditions.count; i++) {
    const kt_expr *condition = conditions.items[i];
    if (condition->op != KT_INSIDE || !kt_is_affine(condition->operands[0])) return false;
    if (kt_uses(condition, f->pixels[0]) && kt_uses(condition, f->pixels[1])) return false;
  }
  return f->column >= 0;
}

bool kt_find_filter(kt_arena *arena, const kt_nest *nest, kt_filter *f) {
  return kt_find_strided_filter(arena, nest, 1, f);
}

static void place_taps(kt_pool *pool, const kt_filter *f, kt_point *point) {
  for (int side = 0; side < 2; side++) {
    if (!point->at[f->taps[side]]) point->at[f->taps[side]] = kt_int(pool, 0);
  }
}

const kt_expr *kt_filter_covers(kt_builder *b, const kt_filter *f, kt_point point) {
  place_taps(b->pool, f, &point);
  const kt_expr *all = kt_and(b->pool, kt_at_point(b, f->nest->guard, &point),
                              kt_at_point(b, f->input->operands[1], &point));
  for (int side = 0; side < 2; side++) {
    const kt_expr *reach = kt_step(b->pool, kt_run_extent(b->pool, f->nest, f->pixels[side]),
                                   f->stride, kt_int(b->pool, KT_WINOGRAD_TAPS - f->stride));
    const kt_expr *at =
        kt_step(b->pool, point.at[f->pixels[side]], f->stride, point.at[f->taps[side]]);
    all = kt_and(b->pool, all, kt_binary(b->pool, KT_INSIDE, at, reach));
  }
  return all;
}

const kt_expr *kt_filter_input(kt_builder *b, const kt_filter *f, kt_point point, bool is_inside) {
  place_taps(b->pool, f, &point);
  return kt_read(b, (int)f->input->number, kt_at_point(b, f->input->operands[0], &point),
                 is_inside ? NULL : kt_filter_covers(b, f, point));
}

static int64_t weight_stride(const kt_filter *f, int axis) {
  int64_t stride;
  kt_stride_of(f->weight->operands[0], axis, &stride);
  return stride;
}

kt_packing kt_filter_packing(const kt_filter *f, const kt_winograd sides[2], int width) {
  kt_packing packing =
      kt_panels_along(f->nest, f->weight->operands[0], f->column, &f->channels, width);
  /* The points of the transform go between the tiles and the channels. */
  for (int i = packing.rank++; i > 1; i--) packing.axes[i] = packing.axes[i - 1];
  packing.axes[1] = (kt_packed_axis){.extent = (int64_t)kt_winograd_products(&sides[0]) *
                                               kt_winograd_products(&sides[1])};
  packing.filter =
      (kt_filter_transform){.outputs = {sides[0].outputs, sides[1].outputs},
                            .strides = {weight_stride(f, f->taps[0]), weight_stride(f, f->taps[1])},
                            .axis = 1};
  return packing;
}

kt_packing kt_compact_filter_packing(const kt_filter *f, int width) {
  kt_axis_list axes = f->channels;
  for (int side = 0; side < 2; side++) kt_add_axis(f->nest, &axes, f->taps[side]);
  return kt_panels_along(f->nest, f->weight->operands[0], f->column, &axes, width);
}

const kt_expr *kt_by_point(kt_pool *pool, const kt_winograd *w,
                           double (*fact)(const kt_winograd *w, int point), const kt_expr *point) {
  const kt_expr *value = kt_float(pool, 0);
  for (int i = 0; i < w->points; i++) {
    value = kt_select(pool, kt_binary(pool, KT_EQUAL, point, kt_int(pool, i)),
                      kt_float(pool, (float)fact(w, i)), value);
  }
  return value;
}

/* a * factor + b, where `b` may be NULL. */
static const kt_expr *add_scaled(kt_pool *pool, const kt_expr *a, double factor, const kt_expr *b) {
  if (!b) return factor == 1 ? a : kt_mul(pool, a, kt_float(pool, (float)factor));
  if (factor == 1 || factor == -1) return kt_binary(pool, factor > 0 ? KT_ADD : KT_SUB, b, a);
  return kt_fused(pool, a, kt_float(pool, (float)factor), b);
}

/* The polynomial of all pairs but `skipped`, applied to every second input from `first` on. */
static const kt_expr *apply(kt_pool *pool, const kt_winograd *w, int skipped,
                            const kt_expr *const *first) {
  double coefficients[KT_MOST_WINOGRAD_POINTS];
  const kt_expr *sum = NULL;
  for (ptrdiff_t i = kt_winograd_polynomial(w, skipped, coefficients) - 1; i >= 0; i--) {
    sum = add_scaled(pool, first[2 * i], coefficients[i], sum);
  }
  return sum;
}

void kt_transform_taps(kt_pool *pool, const kt_winograd *w, const kt_expr *const *taps,
                       const kt_expr **values) {
  for (int pair = 0; pair < w->pairs; pair++) {
    const kt_expr *even = add_scaled(pool, taps[2], w->roots[pair] * w->roots[pair], taps[0]);
    *values++ = add_scaled(pool, taps[1], w->roots[pair], even);
    *values++ = add_scaled(pool, taps[1], -w->roots[pair], even);
  }
  if (w->has_zero) *values++ = taps[0];
  *values = taps[2];
}

void kt_transform_inputs(kt_pool *pool, const kt_winograd *w, const kt_expr *const *inputs,
                         const kt_expr **values) {
  const kt_expr *const *first = inputs + w->has_zero;
  for (int pair = 0; pair < w->pairs; pair++) {
    const kt_expr *low = apply(pool, w, pair, first), *high = apply(pool, w, pair, first + 1);
    *values++ = add_scaled(pool, low, w->roots[pair], high);
    *values++ = add_scaled(pool, low, -w->roots[pair], high);
  }
  if (w->has_zero) *values++ = apply(pool, w, -1, inputs);
  *values = apply(pool, w, -1, first);
}

void kt_transform_products(kt_pool *pool, const kt_winograd *w, const kt_expr *const *products,
                           const kt_expr **results) {
  for (int i = 0; i < w->outputs; i++) results[i] = NULL;
  if (w->has_zero) results[0] = products[w->points - 2];
  results[w->outputs - 1] = products[w->points - 1];
  for (int pair = 0; pair < w->pairs; pair++, products += 2) {
    const kt_expr *parts[] = {kt_add(pool, products[0], products[1]),
                              kt_sub(pool, products[0], products[1])};
    double power = 1;
    for (int i = 0; i < w->outputs; i++) {
      results[i] = add_scaled(pool, parts[i % 2], power, results[i]);
      power *= w->roots[pair];
    }
  }
}
