/* Checks the stencil as it was built, and prints its least time. */
#include <math.h>
#include <omp.h>
#include <stdio.h>

#include "stencil.h"

enum { WIDTH = 1000, HEIGHT = 750, RUNS = 200 };

static float input[HEIGHT + 4][WIDTH + 4], output[HEIGHT][WIDTH];

static double blurred(int y, int x) {
  static const double weights[] = {1, 4, 6, 4, 1};
  double sum = 0;
  for (int i = 0; i < 25; i++) sum += weights[i / 5] * weights[i % 5] * input[y + i / 5][x + i % 5];
  return sum / 256;
}

int main(void) {
  for (int y = 0; y < HEIGHT + 4; y++) {
    for (int x = 0; x < WIDTH + 4; x++) input[y][x] = (float)((x * x + 7 * y) % 101) / 100;
  }
  double least = INFINITY;
  for (int run = 0; run < RUNS; run++) {
    double start = omp_get_wtime();
    blur(output[0], input[0], WIDTH, HEIGHT);
    least = fmin(least, omp_get_wtime() - start);
  }
  for (int i = 0; i < HEIGHT * WIDTH; i++) {
    if (fabs(output[i / WIDTH][i % WIDTH] - blurred(i / WIDTH, i % WIDTH)) < 1e-5) continue;
    fprintf(stderr, "error: pixel %d is wrong\n", i);
    return 1;
  }
  printf("%.4f ms\n", least * 1e3);
  return 0;
}
