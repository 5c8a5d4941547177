/* The results of other tuners: Kernel Tuner's caches, and the T4 format. */
#ifndef KT_SPEC_RESULTS_H
#define KT_SPEC_RESULTS_H

#include "spec/t1.h"

typedef struct kt_result {
  const int *choices;  /* for each parameter, the position of its value */
  double milliseconds; /* infinite if it failed */
} kt_result;

typedef struct kt_results {
  kt_parameter_list parameters; /* with the values that occur */
  KT_LIST(kt_result) all;       /* at least one */
} kt_results;

kt_status kt_read_results(kt_arena *arena, const char *path, kt_results *results);

#endif
