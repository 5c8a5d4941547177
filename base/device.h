/* What the runtime finds out about a device, and what the compiler needs to know of one. */
#ifndef KT_BASE_DEVICE_H
#define KT_BASE_DEVICE_H

#include "base/cpu_features.h"

typedef enum kt_backend { KT_CPU, KT_CUDA, KT_OPENCL, KT_BACKEND_COUNT } kt_backend;

enum {
  KT_STATIC_SHARED_BYTES = 48 * 1024, /* CUDA: the most that a kernel can declare */
  KT_COUNTERS = 4096,                 /* CUDA: that a kernel's blocks can count their arrivals on */
};

typedef struct kt_device_facts {
  kt_backend backend;
  /* What all code for it may use: a kt_cpu_level's name, "sm_80" or the like, or "opencl-1.2". */
  char architecture[32];
  kt_cpu_features features; /* CPU: the level's, and any more that it has */
  char model[128];          /* the maker's name for it; "" if it is not a particular device */
  int64_t cores;            /* CPU: those that this process may use; GPU: its multiprocessors */
  int64_t caches[3];    /* CPU: bytes of data cache that a core sees at levels 1 to 3; 0: none */
  int64_t block_limit;  /* GPU: threads in a block */
  int64_t shared_bytes; /* GPU: statically declared shared memory in a block */
} kt_device_facts;

/* The ceilings of a device's roofline, each per second; all 0 if they are not known. */
typedef struct kt_peak {
  double flops;        /* float32 operations, a multiply-add counting as two */
  double bytes;        /* read from beyond the cores' own caches */
  double weight_bytes; /* read by a model that goes round all its weights */
} kt_peak;

/* "cpu", "cuda" or "opencl". */
const char *kt_backend_name(kt_backend backend);

/* The --target that means this machine's device: "host", "cuda" or "opencl". */
const char *kt_backend_target(kt_backend backend);

/* Reads "cpu", "cuda", "cuda:1" and the like; the index defaults to 0. */
bool kt_parse_device_name(const char *name, kt_backend *backend, int *index);

/* Sets `model` to `name`, cut to fit, without outer spaces, quotes or unprintable bytes. */
void kt_set_device_model(kt_device_facts *facts, const char *name);

#endif
