/* This machine's CPU: its facts, and memory suited to it. */
#ifndef KT_RUNTIME_CPU_HOST_H
#define KT_RUNTIME_CPU_HOST_H

#include <sched.h>

#include "runtime/driver.h"

void kt_probe_cpu(kt_device_facts *facts);

/* KT_WRONG_DEVICE, naming what is missing, unless code for `architecture` runs here. */
kt_status kt_cpu_accepts(const char *architecture);

/* Linux lets a process use AMX only once it has asked, and from then on refuses small signal
 * stacks. So this is called just before code that needs `features` is loaded. */
kt_status kt_enable_cpu_features(kt_cpu_features features);

/* The cores in the affinity mask, or fewer under a cgroup quota. */
int kt_usable_cores(void);

/* Under OMP_PROC_BIND, OpenMP pins the first thread to one core, and all that it starts would
 * inherit that. Between these calls it may use all of OpenMP's cores. */
void kt_unbind_thread(cpu_set_t *before);
void kt_rebind_thread(const cpu_set_t *before);

/* The whole cores that the cgroups of a process allow, or 0 for no limit. `membership` is its
 * /proc/PID/cgroup file and `root` is where cgroups are mounted; versions 1 and 2 are read. */
int kt_cgroup_core_limit(const char *membership, const char *root);

/* Calls `work` once for each of some shares, at most `threads`, on as many of OpenMP's threads. */
typedef void kt_share_of_work(void *context, int share, int shares);
void kt_share_work(int threads, kt_share_of_work *work, void *context);

/* Zeroed, page-aligned memory, on huge pages when it is large enough to gain from them. */
kt_status kt_host_allocate(size_t size, kt_memory *memory);
void kt_host_release(kt_memory *memory);

#endif
