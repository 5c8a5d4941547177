/* The results of other tuners: Kernel Tuner's caches, and the T4 format. */
#ifndef KT_SPEC_RESULTS_H
#define KT_SPEC_RESULTS_H

#include "spec/record.h"

typedef struct kt_result {
  const int *choices;
  double milliseconds;    /* infinite if it failed */
  const char *invalidity; /* T4's word: "correct", "compile", "runtime" and so on */
  int64_t date;           /* microseconds since 1970; 0 if it is not known */
} kt_result;

/* Of one kernel at one size on one device. */
typedef struct kt_results {
  kt_kernel_identity kernel;
  const char *device; /* as the log names it */
  int threads;
  kt_parameter_list parameters; /* with the values that occur */
  KT_LIST(kt_result) all;       /* at least one */
} kt_results;

/* Only a file that Kerntune wrote has more than one. */
typedef KT_LIST(kt_results) kt_results_list;

kt_status kt_read_results(kt_arena *arena, const char *path, kt_results_list *list);

/* Whether the file starts as one of those does, and not as a log or an export. */
bool kt_looks_like_results(const char *path);

#endif
