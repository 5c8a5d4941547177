/* Coordinates and filter weights, as ONNX defines them for Resize. */
#include "compiler/ops/sampling.h"

#include <math.h>

static double coordinate(const kt_sampling *s, int64_t place) {
  double x = (double)place, inputs = (double)s->inputs, last = (double)s->outputs - 1;
  /* Multiplying first keeps a tie exact when the scale is a ratio of sizes. */
  double centred = (x + 0.5) * inputs / s->length;
  switch (s->alignment) {
    case KT_HALF_PIXEL: break;
    case KT_HALF_PIXEL_SYMMETRIC:
      return inputs / 2 * (1 - (double)s->outputs / s->length) + centred - 0.5;
    case KT_PYTORCH_HALF_PIXEL: return s->outputs > 1 ? centred - 0.5 : 0;
    case KT_ALIGN_CORNERS: return s->outputs > 1 ? x * (inputs - 1) / last : 0;
    case KT_ASYMMETRIC: return x * inputs / s->length;
    case KT_CROP: {
      double share = s->outputs > 1 ? x / last : 0.5;
      return (s->crop_from + share * (s->crop_to - s->crop_from)) * (inputs - 1);
    }
    case KT_PIXEL_CENTRE: return centred;
  }
  return centred - 0.5;
}

bool kt_is_extrapolated(const kt_sampling *s, int64_t place) {
  float x = (float)coordinate(s, place);
  return s->alignment == KT_CROP && !(x >= 0 && x <= (float)(s->inputs - 1));
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static double stretch(const kt_sampling *s) {
  return s->antialias ? fmax((double)s->inputs / s->length, 1) : 1;
}

int64_t kt_sampling_taps(const kt_sampling *s) {
  if (s->filter == KT_NEAREST) return 1;
  return 2 * (int64_t)ceil((s->filter == KT_CUBIC ? 2 : 1) * stretch(s));
}

static double response(const kt_sampling *s, double distance) {
  double a = s->cubic_coefficient, d = fabs(distance) / stretch(s);
  if (s->filter == KT_LINEAR) return fmax(1 - d, 0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static double nearest(const kt_sampling *s, double x) {
  /* A scale such as 1/3 is a float32, and is meant no more finely than that. */
  if (x < 0x1p22) x = (float)(x + 0.5) - 0.5;
  switch (s->rounding) {
    case KT_HALF_DOWN: return ceil(x - 0.5);
    case KT_HALF_UP: return floor(x + 0.5);
    case KT_DOWN: return floor(x);
    case KT_UP: break;
  }
  return ceil(x);
}

static int32_t held_inside(const kt_sampling *s, double index) {
  return (int32_t)fmin(fmax(index, 0), (double)(s->inputs - 1));
}

static double tap_weight(const kt_sampling *s, double index, double x) {
  return s->excludes_outside && index != held_inside(s, index) ? 0 : response(s, index - x);
}

void kt_sample(const kt_sampling *s, int64_t place, int32_t *indices, double *weights) {
  double x = kt_is_extrapolated(s, place) ? 0 : coordinate(s, place), total = 0;
  if (s->filter == KT_NEAREST) {
    *indices = held_inside(s, nearest(s, x));
    *weights = 1;
    return;
  }
  int64_t taps = kt_sampling_taps(s);
  double first = floor(x) + 1 - (double)taps / 2;
  for (int64_t k = 0; k < taps; k++) total += tap_weight(s, first + (double)k, x);
  for (int64_t k = 0; k < taps; k++) {
    indices[k] = held_inside(s, first + (double)k);
    weights[k] = total == 0 ? 0 : tap_weight(s, first + (double)k, x) / total;
  }
}
