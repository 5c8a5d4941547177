/* Winograd's F(m, 3): m outputs of a 3-tap filter from m + 2 products.
 *
 * The polynomials are evaluated at points that come in pairs, p and -p, so that a pair shares its
 * even and odd parts. The order is: the pairs, each positive first; 0 if m is even; infinity.
 *
 * At a stride of 2, the even inputs meet taps 0 and 2, which is F(m, 2) at m + 1 points, and the
 * odd inputs meet tap 1 alone, which needs no product at infinity. The products of these two phases
 * are added at each point, so m outputs take 2m + 1 of them instead of 3m. */
#ifndef KT_IR_WINOGRAD_H
#define KT_IR_WINOGRAD_H

#include <stdbool.h>

enum { KT_WINOGRAD_TAPS = 3, KT_LARGEST_WINOGRAD = 6, KT_MOST_WINOGRAD_POINTS = 8 };

typedef struct kt_winograd {
  int outputs, points, pairs, stride;
  bool has_zero;
  double roots[KT_MOST_WINOGRAD_POINTS / 2]; /* the positive point of each pair */
} kt_winograd;

/* For 2 to KT_LARGEST_WINOGRAD outputs. For 1 there is no transform: the points are the taps. */
kt_winograd kt_winograd_of(int outputs);

/* The same at a stride of 1 or 2. */
kt_winograd kt_strided_winograd_of(int outputs, int stride);

/* The phases that have a product at a point, and the products at all of them. */
int kt_phases_at(const kt_winograd *w, int point);
int kt_winograd_products(const kt_winograd *w);

/* With a stride on both sides there are four pairs of phases. This gives one side's phase in each,
 * in an order that keeps together those with products at any point. */
enum { KT_PHASE_PAIRS = 4 };
static inline int kt_phase_in_pair(int pair, int side) {
  return (pair + side * (KT_PHASE_PAIRS - 1)) % KT_PHASE_PAIRS / 2;
}

/* The coefficients, lowest first, of the product of z - p * p over all the pairs but `skipped`,
 * which may be -1. Returns their number; the last is 1. */
int kt_winograd_polynomial(const kt_winograd *w, int skipped, double *coefficients);

/* Where the polynomials are evaluated; 0 for infinity too. */
double kt_winograd_point(const kt_winograd *w, int point);

/* What the product at a point is multiplied by, if the filter was not. */
double kt_lagrange_weight(const kt_winograd *w, int point);

/* What each tap of a filter is multiplied by to give its value at a point. */
void kt_winograd_filter_row(const kt_winograd *w, int point, double row[KT_WINOGRAD_TAPS]);

/* The same for a phase that has a product there. */
void kt_phase_filter_row(const kt_winograd *w, int point, int phase, double row[KT_WINOGRAD_TAPS]);

#endif
