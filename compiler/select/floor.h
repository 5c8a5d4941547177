/* The floor under a compiled kernel's time. */
#ifndef KT_COMPILER_SELECT_FLOOR_H
#define KT_COMPILER_SELECT_FLOOR_H

#include "ir/target.h"

/* kt_roofline_seconds for a workload's text, in whichever layout allows the least. */
kt_status kt_floor_seconds(kt_arena *arena, const char *text, const kt_target *target, int threads,
                           const kt_peak *peak, double *seconds);

#endif
