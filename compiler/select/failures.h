/* Schedules that the log says fail on a device, and what to compile in their place. */
#ifndef KT_COMPILER_SELECT_FAILURES_H
#define KT_COMPILER_SELECT_FAILURES_H

#include "base/map.h"
#include "compiler/select/selection.h"

typedef struct kt_failures {
  kt_arena *arena;
  const kt_space *space;
  kt_map fingerprints;      /* of the code that failed, which other knobs may give too */
  int block_threads;        /* of the smallest GPU block that could not be launched; 0: none */
  bool doubts_tensor_cores; /* a schedule on them was wrong */
} kt_failures;

/* A schedule has failed if it ever crashed or was wrong, or if its latest trial failed. */
kt_status kt_find_failures(kt_arena *arena, kt_log *log, const char *device,
                           const kt_kernel_instance *instance, kt_failures *failures);

/* The earlier, the better. */
typedef enum kt_risk {
  KT_NO_KNOWN_RISK,
  KT_SUSPECT, /* on such tensor cores, or with over half the block of one that could not be launched
               */
  KT_KNOWN_TO_FAIL,
} kt_risk;

kt_risk kt_risk_of(const kt_failures *failures, const kt_schedule *schedule);

/* Finds the analytic model's best among the schedules of the least risk, and returns that. */
kt_risk kt_find_safest(const kt_failures *failures, kt_schedule *schedule);

#endif
