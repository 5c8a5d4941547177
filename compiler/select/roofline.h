/* The least time that a compiled kernel could take on a device. */
#ifndef KT_COMPILER_SELECT_ROOFLINE_H
#define KT_COMPILER_SELECT_ROOFLINE_H

#include "ir/target.h"

/* kt_roofline_seconds for a workload's text, in whichever layout allows the least. */
kt_status kt_workload_roofline_seconds(kt_arena *arena, const char *text, const kt_target *target,
                                       int threads, const kt_peak *peak, double *seconds);

#endif
