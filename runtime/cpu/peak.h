/* The two roofs of a CPU's roofline, measured. */
#ifndef KT_RUNTIME_CPU_PEAK_H
#define KT_RUNTIME_CPU_PEAK_H

#include "runtime/driver.h"

typedef struct kt_peak {
  double flops; /* float32 operations a second, a multiply-add counting as two */
  double bytes; /* read a second from beyond the cores' own caches */
} kt_peak;

/* `facts` are this machine's. It takes about 50 ms, and gives the best of several tries. */
kt_status kt_measure_peak(const kt_device_facts *facts, int threads, kt_peak *peak);

#endif
