/* Presets: how to search. Those in configs/presets are built in; docs/tuning.md gives the keys. */
#ifndef KT_TUNER_SEARCH_PRESET_H
#define KT_TUNER_SEARCH_PRESET_H

#include "base/text.h"

typedef struct kt_preset {
  const struct kt_strategy *strategy;
  double seconds;      /* the ceiling, where the user gives none */
  int batch;           /* candidates in a batch */
  int patience;        /* batches without a gain that finish a workload; 0: it is never finished */
  double exploration;  /* the part of each batch that is random */
  double bayesian;     /* the part that is chosen by expected improvement */
  double model_timing; /* the share of the time that is kept for timing whole models */
  bool analytic_start, transfer, learning, descent;
} kt_preset;

/* `name` is a built-in preset's, a JSON file's, or NULL for "default". What a file leaves out is as
 * in the default. */
kt_status kt_load_preset(kt_arena *arena, const char *name, kt_preset *preset);

#endif
