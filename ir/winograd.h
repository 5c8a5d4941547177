/* Winograd's F(m, 3): m outputs of a 3-tap filter from m + 2 products.
 *
 * The polynomials are evaluated at points that come in pairs, p and -p, so that a pair shares its
 * even and odd parts. The order is: the pairs, each positive first; 0 if m is even; infinity. */
#ifndef KT_IR_WINOGRAD_H
#define KT_IR_WINOGRAD_H

#include <stdbool.h>

enum { KT_WINOGRAD_TAPS = 3, KT_LARGEST_WINOGRAD = 6, KT_MOST_WINOGRAD_POINTS = 8 };

typedef struct kt_winograd {
  int outputs, points, pairs;
  bool has_zero;
  double roots[KT_MOST_WINOGRAD_POINTS / 2]; /* the positive point of each pair */
} kt_winograd;

/* For 2 to KT_LARGEST_WINOGRAD outputs. For 1 there is no transform: the points are the taps. */
kt_winograd kt_winograd_of(int outputs);

/* The coefficients, lowest first, of the product of z - p * p over all the pairs but `skipped`,
 * which may be -1. Returns their number; the last is 1. */
int kt_winograd_polynomial(const kt_winograd *w, int skipped, double *coefficients);

/* Where the polynomials are evaluated; 0 for infinity too. */
double kt_winograd_point(const kt_winograd *w, int point);

/* What the product at a point is multiplied by, if the filter was not. */
double kt_lagrange_weight(const kt_winograd *w, int point);

/* What each tap of a filter is multiplied by to give its value at a point. */
void kt_winograd_filter_row(const kt_winograd *w, int point, double row[KT_WINOGRAD_TAPS]);

#endif
