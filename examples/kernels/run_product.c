/* run_product product.cl: builds the kernel with the tuned header's values on the first OpenCL
 * device, checks it, and prints its least time. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "product_tuned.h"

enum { N = 256, RUNS = 30 };

static float matrices[3][N][N]; /* c, a and b */

static void check(cl_int result, const char *action) {
  if (result == CL_SUCCESS) return;
  fprintf(stderr, "error: OpenCL could not %s: error %d\n", action, result);
  exit(1);
}

static cl_kernel build(cl_context context, const char *path) {
  static char source[1 << 16];
  FILE *file = fopen(path, "r");
  if (!file || !fread(source, 1, sizeof source - 1, file)) perror(path), exit(1);
  fclose(file);
  char options[64];
  snprintf(options, sizeof options, "-DWIDTH=%d -DROWS=%d", WIDTH, ROWS);
  cl_int result;
  cl_program program =
      clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &result);
  check(result ? result : clBuildProgram(program, 0, NULL, options, NULL, NULL),
        "build the source");
  cl_kernel kernel = clCreateKernel(program, "product", &result);
  check(result, "find the kernel");
  return kernel;
}

static double run(cl_command_queue queue, cl_kernel kernel) {
  cl_event event;
  cl_ulong start, end;
  check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){N / WIDTH, N / ROWS},
                               (size_t[]){GROUP_X, GROUP_Y}, 0, NULL, &event),
        "launch");
  check(clFinish(queue), "finish");
  check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL),
        "time");
  check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL), "time");
  clReleaseEvent(event);
  return (double)(end - start) / 1e6;
}

static int count_wrong(void) {
  int wrong = 0;
  for (int i = 0; i < N * N; i++) {
    double sum = 0;
    for (int k = 0; k < N; k++) sum += matrices[1][i / N][k] * matrices[2][k][i % N];
    wrong += matrices[0][i / N][i % N] != sum;
  }
  return wrong;
}

int main(int count, char **words) {
  if (count != 2) return fputs("usage: run_product product.cl\n", stderr), 2;
  cl_platform_id platform;
  cl_device_id device;
  cl_int result;
  check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &result);
  check(result, "use the device");
  cl_command_queue queue =
      clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &result);
  check(result, "make a queue");
  cl_kernel kernel = build(context, words[1]);

  cl_mem buffers[3];
  for (int m = 0; m < 3; m++) {
    for (int i = 0; i < N * N; i++) matrices[m][i / N][i % N] = (float)(i % (7 + 2 * m) - 4);
    buffers[m] =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof *matrices, matrices[m], &result);
    check(result ? result : clSetKernelArg(kernel, (cl_uint)m, sizeof(cl_mem), &buffers[m]),
          "pass a matrix");
  }
  check(clSetKernelArg(kernel, 3, sizeof(int), &(int){N}), "pass the size");
  double least = INFINITY;
  for (int i = 0; i < RUNS; i++) least = fmin(least, run(queue, kernel));
  check(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, sizeof *matrices, matrices[0], 0, NULL,
                            NULL),
        "read the product");
  if (count_wrong()) return fputs("error: the product is wrong\n", stderr), 1;
  printf("%.4f ms\n", least);
  return 0;
}
