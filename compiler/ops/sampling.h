/* The arithmetic of Resize along one axis: where each output falls in the input, and how much each
 * input near that point counts. The enumerations follow the order of the attributes' choices. */
#ifndef KT_COMPILER_OPS_SAMPLING_H
#define KT_COMPILER_OPS_SAMPLING_H

#include <stdbool.h>
#include <stdint.h>

typedef enum kt_interpolation { KT_NEAREST, KT_LINEAR, KT_CUBIC } kt_interpolation;

typedef enum kt_alignment {
  KT_HALF_PIXEL,
  KT_HALF_PIXEL_SYMMETRIC,
  KT_PYTORCH_HALF_PIXEL,
  KT_ALIGN_CORNERS,
  KT_ASYMMETRIC,
  KT_CROP,
  KT_PIXEL_CENTRE,
} kt_alignment;

typedef enum kt_rounding {
  KT_HALF_DOWN,
  KT_HALF_UP,
  KT_DOWN,
  KT_UP,
} kt_rounding;

typedef struct kt_sampling {
  kt_interpolation filter;
  kt_alignment alignment;
  kt_rounding rounding;
  bool antialias, excludes_outside;
  double cubic_coefficient;
  int64_t inputs, outputs;
  double length;             /* inputs * scale, before it is rounded to `outputs` */
  double crop_from, crop_to; /* as fractions of the input */
} kt_sampling;

/* Whether output `place` lies outside the crop, and so takes the extrapolation value. */
bool kt_is_extrapolated(const kt_sampling *sampling, int64_t place);

/* How many inputs an output draws on. */
int64_t kt_sampling_taps(const kt_sampling *sampling);

/* Gives each tap of output `place` an index within the input, and a weight. */
void kt_sample(const kt_sampling *sampling, int64_t place, int32_t *indices, double *weights);

#endif
