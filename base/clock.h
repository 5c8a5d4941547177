/* Time, and the summary of timing samples. */
#ifndef KT_BASE_CLOCK_H
#define KT_BASE_CLOCK_H

#include <time.h>

/* Seconds, on any of the system's clocks, and on a monotonic one. */
double kt_read_clock(clockid_t clock);
double kt_now(void);

/* Sorts `values` and returns their median; `count` is at least 1. */
double kt_sort_for_median(double *values, int count);

#endif
