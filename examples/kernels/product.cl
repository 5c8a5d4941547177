/* c = a b, for square matrices. A work item sums ROWS rows of a vector of WIDTH columns. */
#define PASTE(a, b) a##b
#define WITH_WIDTH(name, width) PASTE(name, width)
#if WIDTH == 1
typedef float vector;
#else
typedef WITH_WIDTH(float, WIDTH) vector;
#endif

__kernel void product(__global vector *c, __global const float *a, __global const vector *b, int n) {
  int column = get_global_id(0), top = get_global_id(1) * ROWS, columns = n / WIDTH;
  vector sums[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++) sums[row] = 0;
  for (int k = 0; k < n; k++) {
    vector factor = b[k * columns + column];
#pragma unroll
    for (int row = 0; row < ROWS; row++) sums[row] += a[(top + row) * n + k] * factor;
  }
#pragma unroll
  for (int row = 0; row < ROWS; row++) c[(top + row) * columns + column] = sums[row];
}
