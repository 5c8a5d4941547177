/* The points, and Lagrange's weights, which go into the filter since it is transformed only once.
 */
#include "ir/winograd.h"

kt_winograd kt_winograd_of(int outputs) {
  if (outputs == 1) return (kt_winograd){.outputs = 1, .points = KT_WINOGRAD_TAPS};
  /* Points near 1 and each other's reciprocals round least. All are exact in a float. */
  static const double roots[][3] = {{1}, {0.5, 1.5}, {0.625, 1.5}, {0.375, 1, 2.125}, {0.5, 1, 2}};
  const double *own = roots[outputs - 2];
  return (kt_winograd){.outputs = outputs,
                       .points = outputs + 2,
                       .pairs = (outputs + 1) / 2,
                       .has_zero = outputs % 2 == 0,
                       .roots = {own[0], own[1], own[2]}};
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
    for (int tap = 0; tap < KT_WINOGRAD_TAPS; tap++) row[tap] = point + KT_WINOGRAD_TAPS == w->points + tap;
    return;
  }
  double at = kt_winograd_point(w, point), weight = kt_lagrange_weight(w, point);
  row[0] = weight, row[1] = at * weight, row[2] = at * at * weight;
}
