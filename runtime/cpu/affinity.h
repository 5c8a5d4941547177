/* Where threads run. On a big.LITTLE chip a team that fits on the big cores is pinned to them
 * while it works:
 *
 *   cpu_set_t before;
 *   bool is_pinned = cores && kt_pin_thread(cores, &before);
 *   ...
 *   if (is_pinned) kt_unpin_thread(&before);
 */
#ifndef KT_RUNTIME_CPU_AFFINITY_H
#define KT_RUNTIME_CPU_AFFINITY_H

#include "runtime/cpu/topology.h"

/* This machine's; empty on x86-64. */
const kt_topology *kt_host_topology(void);

/* Makes every core count as a big one, for a program whose user has named the cores. Call it
 * before starting any thread. */
void kt_use_little_cores(void);

/* The cores that this process may use. */
void kt_allowed_cores(cpu_set_t *cores);

/* kt_usable_cores, without the little ones unless there are no others. */
int kt_default_threads(void);

/* The cores to pin a team of `threads` to, which live as long as the process. NULL if all cores
 * are alike, or if the team needs the little ones too. */
const cpu_set_t *kt_cores_for(int threads);

/* Narrows the calling thread's affinity to `cores`. False if it stays as it was: if it has none of
 * them, or no others. */
bool kt_pin_thread(const cpu_set_t *cores, cpu_set_t *before);
void kt_unpin_thread(const cpu_set_t *before);

#endif
