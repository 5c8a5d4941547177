/* Windows and Fourier transforms. A transform is a product with a table of cosines, and so is tuned
 * as any other product is. */
#include <inttypes.h>
#include <math.h>

#include "compiler/ops/float64.h"
#include "compiler/ops/sum_of_products.h"

enum { HANN, HAMMING, BLACKMAN };
enum { LONGEST_TRANSFORM = 1 << 20, LARGEST_MATRIX = 1 << 23 };

static const kt_node_value *cosine_window(kt_node *node) {
  static const double terms[][3] = {
      [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
  const double *a = terms[node->row->variant];
  kt_need_scalar(node, "the size", node->inputs[0]);
  kt_shape shape = kt_shape_from(node, kt_size_input(node, 0));
  kt_dtype dtype = kt_type_attribute(node, "output_datatype", KT_FLOAT32);
  node->is_double = dtype == KT_FLOAT64;
  void *elements;
  const kt_node_value *window = kt_real_table(node, &shape, &elements);
  int64_t period = shape.dims[0] - !kt_flag_attribute(node, "periodic", true);
  for (int64_t n = 0; n < shape.dims[0]; n++) {
    double angle = 2 * M_PI * (double)n / (double)period;
    kt_set_real(node, elements, n, a[0] - a[1] * cos(angle) + a[2] * cos(2 * angle));
  }
  return kt_convert(node, window, dtype);
}

typedef struct transform {
  int64_t length;
  bool is_inverse, is_onesided;
} transform;

/* Of a turn in 4 * length steps, so that a sine is a cosine too. */
static const kt_node_value *cosines_of(kt_node *node, const transform *t) {
  int64_t steps = 4 * t->length;
  void *elements;
  const kt_node_value *table =
      kt_real_table(node, &(kt_shape){.rank = 1, .dims = {steps}}, &elements);
  for (int64_t k = 0; k < steps; k++) {
    double cosine = k % (steps / 2) == t->length ? 0 : cos(2 * M_PI * (double)k / (double)steps);
    kt_set_real(node, elements, k, t->is_inverse ? cosine / (double)t->length : cosine);
  }
  return table;
}

static int64_t result_parts(const transform *t) {
  return t->is_inverse && t->is_onesided ? 1 : 2;
}

/* What part at[1] of term at[0] counts in column at[2], which is a result and one of its parts. */
static const kt_expr *coefficient(kt_node *node, const transform *t, kt_indices i) {
  kt_pool *pool = node->pool;
  const kt_expr *term = i.at[0], *result = kt_quotient(pool, i.at[2], result_parts(t));
  const kt_expr *quarters = kt_sub(pool, kt_remainder(pool, i.at[2], result_parts(t)), i.at[1]);
  const kt_expr *angle = kt_step(pool, kt_mul(pool, term, result), t->is_inverse ? -4 : 4,
                                 kt_scale(pool, quarters, t->length));
  const kt_expr *cosine =
      kt_at(node, cosines_of(node, t), (kt_indices){{kt_remainder(pool, angle, 4 * t->length)}});
  if (result_parts(t) == 2) return cosine;
  /* A term stands for its conjugate too, unless that is itself. */
  const kt_expr *is_alone = kt_binary(
      pool, KT_EQUAL, kt_remainder(pool, kt_scale(pool, term, 2), t->length), kt_int(pool, 0));
  return kt_select(pool, is_alone, cosine, kt_times_real(pool, cosine, 2));
}

/* The last axis of `x` has the real part, and perhaps the imaginary one. */
static const kt_node_value *transformed(kt_node *node, const kt_node_value *x, int axis,
                                        const transform *t) {
  kt_pool *pool = node->pool;
  int last = x->shape.rank - 1;
  int64_t parts = kt_fixed(node, x->shape.dims[last]), half = t->length / 2 + 1;
  if (parts != 1 && parts != 2) kt_invalid(node, "its input's last axis must be 1 or 2");
  if (t->length < 1 || t->length > LONGEST_TRANSFORM) {
    kt_unsupported(node, "its length is %" PRId64 "; the limit is 1 to %d", t->length,
                   LONGEST_TRANSFORM);
  }
  int64_t results = t->is_onesided && !t->is_inverse ? half : t->length;
  int64_t terms = kt_lesser(kt_fixed(node, x->shape.dims[axis]),
                            t->is_onesided && t->is_inverse ? half : t->length);
  kt_products p = {.shape = kt_join_shapes(node, kt_shape_part(&x->shape, 0, axis),
                                           kt_shape_part(&x->shape, axis + 1, last)),
                   .reduction = {.rank = 2, .dims = {terms, parts}},
                   .input = {x}};
  kt_append_axis(node, &p.shape, results * result_parts(t));
  kt_indices i = kt_axes(node, &p.shape), r = kt_reduction_axes(node, &p.reduction);
  for (int k = 0; k < last; k++) p.input.at.at[k] = k == axis ? r.at[0] : i.at[k - (k > axis)];
  p.input.at.at[last] = r.at[1];
  p.weight.at = (kt_indices){{r.at[0], r.at[1], i.at[last - 1]}};
  kt_shape matrix = {.rank = 3, .dims = {terms, parts, p.shape.dims[last - 1]}};
  const kt_node_value *y;
  if (terms * parts * matrix.dims[2] <= LARGEST_MATRIX) {
    p.weight.tensor =
        kt_compute(node, KT_FLOAT32, &matrix, coefficient(node, t, kt_axes(node, &matrix)));
    y = kt_sum_of_products(node, &p);
  } else {
    y = kt_reduce(node, KT_REDUCE_SUM, KT_FLOAT32, &p.shape, &p.reduction,
                  kt_mul(pool, kt_at(node, x, p.input.at), coefficient(node, t, p.weight.at)),
                  NULL);
  }

  kt_shape shape = x->shape;
  shape.dims[axis] = results, shape.dims[last] = result_parts(t);
  kt_indices place = kt_axes(node, &shape), source = place;
  for (int k = axis; k < last - 1; k++) source.at[k] = place.at[k + 1];
  source.at[last - 1] = kt_step(pool, place.at[axis], result_parts(t), place.at[last]);
  return kt_view(node, y, &shape, source);
}

static const kt_node_value *dft(kt_node *node) {
  const kt_node_value *x = node->inputs[0];
  kt_need_rank(node, x, 2, KT_MAX_RANK);
  int64_t given = node->opset < 20 ? kt_integer_attribute(node, "axis", 1) : -2;
  int axis = kt_axis(node, kt_input(node, 2) ? kt_constant_integer(node, "the axis", 2) : given,
                     x->shape.rank);
  if (axis == x->shape.rank - 1)
    kt_invalid(node, "its axis is that of the real and imaginary parts");
  transform t = {.length = kt_fixed(node, x->shape.dims[axis]),
                 .is_inverse = kt_flag_attribute(node, "inverse", false),
                 .is_onesided = kt_flag_attribute(node, "onesided", false)};
  if (t.is_inverse && t.is_onesided) t.length = 2 * (t.length - 1);
  if (kt_input(node, 1)) t.length = kt_constant_integer(node, "the length", 1);
  return transformed(node, x, axis, &t);
}

static const kt_node_value *stft(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *x = node->inputs[0], *window = kt_input(node, 2);
  kt_need_rank(node, x, 2, 3);
  if (window) kt_need_rank(node, window, 1, 1);
  if (!window && !kt_input(node, 3)) kt_invalid(node, "it needs a window or a frame_length");
  int64_t step = kt_constant_integer(node, "frame_step", 1);
  transform t = {.length = kt_input(node, 3) ? kt_constant_integer(node, "frame_length", 3)
                                             : kt_fixed(node, window->shape.dims[0]),
                 .is_onesided = kt_flag_attribute(node, "onesided", true)};
  const kt_expr *samples = kt_size_of(node, x->shape.dims[1]);
  if (step < 1 || step > KT_MAX_ELEMENTS || t.length < 1 ||
      !kt_require_at_least(node, samples, t.length)) {
    kt_invalid(node,
               "frames of %" PRId64 " in steps of %" PRId64 " do not fit a signal of shape %s",
               t.length, step, kt_shape_words(node, &x->shape));
  }
  if (window) kt_need_shape(node, "the window", window, &(kt_shape){.rank = 1, .dims = {t.length}});
  const kt_expr *frames = kt_quotient(pool, kt_offset(pool, samples, step - t.length), step);
  kt_shape shape = {.rank = 4,
                    .dims = {x->shape.dims[0], kt_extent_from(node, frames), t.length,
                             x->shape.rank == 3 ? x->shape.dims[2] : 1}};
  kt_indices i = kt_axes(node, &shape);
  const kt_expr *sample =
      kt_at(node, x, (kt_indices){{i.at[0], kt_step(pool, i.at[1], step, i.at[2]), i.at[3]}});
  if (window) sample = kt_mul(pool, sample, kt_at(node, window, (kt_indices){{i.at[2]}}));
  return transformed(node, kt_compute(node, KT_FLOAT32, &shape, sample), 2, &t);
}

const kt_operator kt_signal_operators[] = {
    {"HannWindow", 1, "i", cosine_window, .variant = HANN},
    {"HammingWindow", 1, "i", cosine_window, .variant = HAMMING},
    {"BlackmanWindow", 1, "i", cosine_window, .variant = BLACKMAN},
    {"DFT", 1, "f|ii", dft},
    {"STFT", 1, "fi|si", stft},
    {0},
};
