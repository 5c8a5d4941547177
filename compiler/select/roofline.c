/* Some algorithms apply only in some layouts, so each uniform layout assignment is asked. */
#include "compiler/select/roofline.h"

#include <math.h>

#include "compiler/layout/assignment.h"

kt_status kt_workload_roofline_seconds(kt_arena *arena, const char *text, const kt_target *target,
                                       int threads, const kt_peak *peak, double *seconds) {
  kt_assignment_list assignments;
  KT_TRY(kt_workload_assignments(arena, text, target, threads, &assignments));
  *seconds = INFINITY;
  for (int i = 0; i < assignments.count; i++) {
    *seconds =
        fmin(*seconds, kt_roofline_seconds(assignments.items[i]->instances.items->space, peak));
  }
  return NULL;
}
