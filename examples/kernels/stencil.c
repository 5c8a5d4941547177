/* A stencil by tiles. Its parameters come from the tuner, or in a build from the tuned header. */
#include "stencil.h"

#ifndef KERNTUNE_TUNING
#include "stencil_tuned.h"
#endif

static inline int lesser(int a, int b) {
  return a < b ? a : b;
}

static inline float filter(const float *at, long step) {
  return (at[0] + at[4 * step] + 4 * (at[step] + at[3 * step]) + 6 * at[2 * step]) / 16;
}

static inline void blur_row(float *restrict output, const float *restrict input, int pitch,
                            int count) {
  float columns[TILE_WIDTH + 4];
  if (SEPARABLE) {
    for (int x = 0; x < count + 4; x++) columns[x] = filter(&input[x], pitch);
    for (int x = 0; x < count; x++) output[x] = filter(&columns[x], 1);
    return;
  }
  for (int x = 0; x < count; x++) {
    for (int k = 0; k < 5; k++) columns[k] = filter(&input[x + k], pitch);
    output[x] = filter(columns, 1);
  }
}

void blur(float *restrict output, const float *restrict input, int width, int height) {
#pragma omp parallel for collapse(2) schedule(SCHEDULE)
  for (int top = 0; top < height; top += TILE_HEIGHT) {
    for (int left = 0; left < width; left += TILE_WIDTH) {
      for (long y = top; y < lesser(top + TILE_HEIGHT, height); y++) {
        blur_row(&output[y * width + left], &input[y * (width + 4) + left], width + 4,
                 lesser(TILE_WIDTH, width - left));
      }
    }
  }
}
