/* What a log says of a model's tuning. */
#ifndef KT_CLI_REPORT_FINDINGS_H
#define KT_CLI_REPORT_FINDINGS_H

#include "compiler/selection.h"

typedef struct kt_case_findings {
  const kt_workload *workload;
  const kt_case *c;
  const kt_choice *choice;
  kt_trial_list trials;   /* the oldest first, without emulated ones */
  int tried, failed;      /* candidates among them */
  double default_seconds; /* of one call; an estimate unless the choice is exact */
  double bytes;           /* of its operands and its output */
} kt_case_findings;

/* The sum of the kernels, had tuning stopped after so many seconds. */
typedef struct kt_milestone {
  double tuning_seconds, seconds;
} kt_milestone;

typedef struct kt_model_findings {
  const char *name;
  const kt_setting *setting;
  const kt_selection *selection;
  KT_LIST(kt_case_findings) cases; /* the costliest first */
  KT_LIST(kt_milestone) history;   /* empty if nothing was tuned */
  double default_seconds, seconds; /* sums of the kernels */
  int tried, failed;
  kt_peak peak; /* measured now, if the target is this machine's CPU */
} kt_model_findings;

kt_status kt_gather_findings(kt_arena *arena, const char *name, const kt_program *program,
                             const kt_setting *setting, kt_model_findings *findings);

#endif
