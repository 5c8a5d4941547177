/* Some algorithms apply only in some layouts, so each uniform arrangement is asked. */
#include "compiler/floor.h"

#include <math.h>

#include "compiler/arrangement.h"

kt_status kt_floor_seconds(kt_arena *arena, const char *text, const kt_target *target, int threads,
                           const kt_peak *peak, double *seconds) {
  kt_arrangement_list arrangements;
  KT_TRY(kt_arrange_workload(arena, text, target, threads, &arrangements));
  *seconds = INFINITY;
  for (int i = 0; i < arrangements.count; i++) {
    *seconds = fmin(*seconds, kt_roofline_seconds(arrangements.items[i]->cases.items->space, peak));
  }
  return NULL;
}
