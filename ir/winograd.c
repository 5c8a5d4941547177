/* The points, and Lagrange's weights, which go into the filter since it is transformed only once.
 */
#include "ir/winograd.h"

kt_winograd kt_strided_winograd_of(int outputs, int stride) {
  /* Points near 1 and each other's reciprocals round least. All are exact in a float. */
  static const double roots[][3] = {{1},        {1}, {0.5, 1.5}, {0.625, 1.5}, {0.375, 1, 2.125},
                                    {0.5, 1, 2}};
  int points = outputs + KT_WINOGRAD_TAPS - stride;
  const double *own = roots[points - 3];
  return (kt_winograd){.outputs = outputs,
                       .points = points,
                       .pairs = (points - 1) / 2,
                       .stride = stride,
                       .has_zero = points % 2 == 0,
                       .roots = {own[0], own[1], own[2]}};
}

kt_winograd kt_winograd_of(int outputs) {
  return kt_strided_winograd_of(outputs, 1);
}

int kt_phases_at(const kt_winograd *w, int point) {
  return point == w->points - 1 ? 1 : w->stride;
}

int kt_winograd_products(const kt_winograd *w) {
  return (w->points - 1) * w->stride + 1;
}

int kt_winograd_polynomial(const kt_winograd *w, int skipped, double *coefficients) {
  int count = 1;
  coefficients[0] = 1;
  for (int pair = 0; pair < w->pairs; pair++) {
    if (pair == skipped) continue;
    coefficients[count++] = 0;
    for (int i = count - 1; i >= 0; i--) {
      coefficients[i] =
          (i ? coefficients[i - 1] : 0) - coefficients[i] * w->roots[pair] * w->roots[pair];
    }
  }
  return count;
}

double kt_winograd_point(const kt_winograd *w, int point) {
  return point >= 2 * w->pairs ? 0 : point % 2 ? -w->roots[point / 2] : w->roots[point / 2];
}

double kt_lagrange_weight(const kt_winograd *w, int point) {
  double at = kt_winograd_point(w, point), distances = 1;
  for (int other = 0; other < w->points - 1 && point < w->points - 1; other++) {
    if (other != point) distances *= at - kt_winograd_point(w, other);
  }
  return 1 / distances;
}

void kt_winograd_filter_row(const kt_winograd *w, int point, double row[KT_WINOGRAD_TAPS]) {
  if (w->outputs == 1 || point == w->points - 1) {
    for (int tap = 0; tap < KT_WINOGRAD_TAPS; tap++)
      row[tap] = point + KT_WINOGRAD_TAPS == w->points + tap;
    return;
  }
  double at = kt_winograd_point(w, point), weight = kt_lagrange_weight(w, point);
  row[0] = weight, row[1] = at * weight, row[2] = at * at * weight;
}

void kt_phase_filter_row(const kt_winograd *w, int point, int phase, double row[KT_WINOGRAD_TAPS]) {
  kt_winograd_filter_row(w, point, row);
  if (w->stride == 1 || point == w->points - 1) return;
  double weight = row[0];
  row[0] = phase ? 0 : weight, row[2] = phase ? 0 : row[1], row[1] = phase ? weight : 0;
}
