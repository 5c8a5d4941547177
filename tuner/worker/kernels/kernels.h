/* A user's kernel in the worker: its data, and a table of functions for each language. */
#ifndef KT_TUNER_WORKER_KERNELS_KERNELS_H
#define KT_TUNER_WORKER_KERNELS_KERNELS_H

#include "tuner/worker/worker.h"

typedef struct kt_held_argument {
  kt_kernel_argument facts;
  size_t bytes;
  const void *initial;     /* followed by a vector's guard zone */
  const void *expected;    /* NULL until it is known */
  const kt_memory *memory; /* of a vector */
} kt_held_argument;

/* One configuration, built. What it holds is released when its arena dies. */
typedef struct kt_built_kernel {
  kt_arena *arena;
  kt_kernel_launch launch;
  void *handle; /* the language's own; NULL in an empty slot */
} kt_built_kernel;

typedef struct kt_kernel_session {
  kt_worker *worker;
  int threads;
  kt_words options;
  KT_LIST(kt_held_argument) arguments;
  kt_built_kernel slots[KT_KERNEL_SLOTS];
} kt_kernel_session;

typedef struct kt_language {
  /* KT_UNAVAILABLE if no configuration can be built here. */
  kt_status (*build)(const kt_kernel_session *session, const char *name, kt_bytes code,
                     kt_built_kernel *built);

  /* Runs it once, to its end. */
  kt_status (*run)(const kt_kernel_session *session, const kt_built_kernel *built, double *seconds);
} kt_language;

extern const kt_language kt_c_language, kt_cuda_language, kt_opencl_language;

void kt_fill_elements(const kt_fill *fill, kt_dtype dtype, int64_t count, void *elements);

/* What is wrong with an output, or NULL. */
const char *kt_compare_output(kt_arena *arena, const kt_held_argument *argument,
                              const void *actual);

#endif
