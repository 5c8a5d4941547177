/* The ceilings of a CPU's roofline, measured. */
#ifndef KT_RUNTIME_CPU_PEAK_H
#define KT_RUNTIME_CPU_PEAK_H

#include "runtime/driver.h"

/* `facts` are this machine's, and `model_bytes` the size of the weights. It takes 50 to 300 ms, and
 * gives the best of several tries. */
kt_status kt_measure_peak(const kt_device_facts *facts, int threads, size_t model_bytes,
                          kt_peak *peak);

#endif
