/* The cores that this process may use, and pinning threads to the big ones. */
#include "runtime/cpu/affinity.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/sysfs.h"

#ifdef __ANDROID__
/* LLVM's OpenMP aborts when it cannot bind a thread, as when a phone has taken a core offline. It
 * reads this variable at its first call, which may come from another constructor. */
__attribute__((constructor(101))) static void disable_openmp_affinity(void) {
  setenv("KMP_AFFINITY", "disabled", 0);
}
#endif

/* Reading it takes three files a core, so it is read once. It is a fact about the process, which
 * is why it is global. */
static kt_topology topology;

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>

static void read_topology(void) {
  kt_read_topology("", &topology);
  if (topology.type_count || !(getauxval(AT_HWCAP) & HWCAP_CPUID)) return;
  /* Without /sys and /proc, as under QEMU, the register tells of this core alone. */
  uint64_t midr;
  __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
  topology.types[0] = kt_core_type_of(midr >> 24, midr >> 4);
  topology.type_count = 1;
}
#else
/* The small cores of an x86 CPU are worth using. */
static void read_topology(void) {
}
#endif

const kt_topology *kt_host_topology(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_topology);
  return &topology;
}

void kt_use_little_cores(void) {
  kt_host_topology();
  topology.uses_little_cores = true;
}

int kt_usable_cores(void) {
  cpu_set_t masks[8];
  int64_t cores = sched_getaffinity(0, sizeof masks, masks) == 0 ? CPU_COUNT_S(sizeof masks, masks)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
  /* Under OMP_PROC_BIND, OpenMP has narrowed this thread's mask, and remembers the process's. */
  if (omp_get_proc_bind() != omp_proc_bind_false) cores = omp_get_num_procs();
  int limit = kt_cgroup_core_limit("/proc/self/cgroup", "/sys/fs/cgroup");
  return (int)kt_greater(limit ? kt_lesser(cores, limit) : cores, 1);
}

/* Under OMP_PROC_BIND, the thread's own mask is narrower. */
static void add_places(cpu_set_t *all) {
  for (int place = 0, cores[CPU_SETSIZE]; place < omp_get_num_places(); place++) {
    int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) continue;
    omp_get_place_proc_ids(place, cores);
    for (int i = 0; i < count; i++) CPU_SET(cores[i], all);
  }
}

void kt_unbind_thread(cpu_set_t *before) {
  CPU_ZERO(before);
  sched_getaffinity(0, sizeof *before, before);
  cpu_set_t all = *before;
  add_places(&all);
  if (!CPU_EQUAL(&all, before)) sched_setaffinity(0, sizeof all, &all);
}

void kt_rebind_thread(const cpu_set_t *before) {
  if (omp_get_num_places()) sched_setaffinity(0, sizeof *before, before);
}

void kt_allowed_cores(cpu_set_t *cores) {
  CPU_ZERO(cores);
  sched_getaffinity(0, sizeof *cores, cores);
  add_places(cores);
}

/* The big cores that this process may use; none unless the chip has little ones too. */
static int count_big_cores(void) {
  const cpu_set_t *big = &kt_host_topology()->big;
  if (!CPU_COUNT(big) || topology.uses_little_cores) return 0;
  cpu_set_t cores;
  kt_allowed_cores(&cores);
  CPU_AND(&cores, &cores, big);
  return CPU_COUNT(&cores);
}

int kt_default_threads(void) {
  int usable = kt_usable_cores(), big = count_big_cores();
  return big ? (int)kt_lesser(usable, big) : usable;
}

const cpu_set_t *kt_cores_for(int threads) {
  return threads <= count_big_cores() ? &kt_host_topology()->big : NULL;
}

/* The kernel leaves offline cores out of the mask that it reports, so restoring that mask would
 * bar the thread from them for good. A thread that had every online core gets them all. */
static void add_offline_cores(cpu_set_t *mask) {
  char line[256];
  cpu_set_t online;
  if (CPU_COUNT(mask) >= kt_host_topology()->count ||
      !kt_read_sysfs("/sys/devices/system/cpu", "online", line, sizeof line) ||
      !kt_parse_cores(line, &online) || !CPU_EQUAL(&online, mask)) {
    return;
  }
  memset(mask, 0xff, sizeof *mask);
}

bool kt_pin_thread(const cpu_set_t *cores, cpu_set_t *before) {
  cpu_set_t narrower;
  if (sched_getaffinity(0, sizeof *before, before) != 0) return false;
  CPU_AND(&narrower, before, cores);
  if (!CPU_COUNT(&narrower) || CPU_EQUAL(&narrower, before)) return false;
  add_offline_cores(before);
  return sched_setaffinity(0, sizeof narrower, &narrower) == 0;
}

void kt_unpin_thread(const cpu_set_t *before) {
  sched_setaffinity(0, sizeof *before, before);
}
