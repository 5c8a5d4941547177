/* Finding the CPU's name, instruction set, caches and usable cores. */
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/cpu/host.h"

/* Reads the first line of folder/name without its newline; false if there is none. */
static bool read_line(const char *folder, const char *name, char *line, int size) {
  char path[4352];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool found = fgets(line, size, file) != NULL;
  fclose(file);
  if (found) line[strcspn(line, "\n")] = '\0';
  return found;
}

static int64_t quota_in(const char *folder) {
  char line[64], *end;
  int64_t quota = 0, period = 0;
  if (read_line(folder, "cpu.max", line, sizeof line)) {
    quota = strtoll(line, &end, 10);
    period = strtoll(end, NULL, 10);
  } else if (read_line(folder, "cpu.cfs_quota_us", line, sizeof line)) {
    quota = strtoll(line, NULL, 10);
    if (read_line(folder, "cpu.cfs_period_us", line, sizeof line)) period = strtoll(line, NULL, 10);
  }
  /* Rounded down: a thread that is throttled stalls all the others at the next barrier. */
  return quota > 0 && period > 0 ? kt_greater(quota / period, 1) : INT32_MAX;
}

/* The tightest quota from `group` up to the mount point, which is all that a container may see. */
static int64_t quota_along(const char *root, const char *controller, char *group) {
  int64_t limit = INT32_MAX;
  for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
    char folder[4096];
    *cut = '\0';
    snprintf(folder, sizeof folder, "%s%s%s", root, controller, group);
    limit = kt_lesser(limit, quota_in(folder));
  }
  return limit;
}

int kt_cgroup_core_limit(const char *membership, const char *root) {
  FILE *file = fopen(membership, "re");
  if (!file) return 0;
  int64_t limit = INT32_MAX;
  char line[2048];
  while (fgets(line, sizeof line, file)) { /* id:controller,...:/group */
    char *rest = line;
    line[strcspn(line, "\n")] = '\0';
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    if (!rest) continue;
    if (!*controllers) limit = kt_lesser(limit, quota_along(root, "", rest));
    while (controllers) {
      if (strcmp(strsep(&controllers, ","), "cpu") != 0) continue;
      limit = kt_lesser(limit, quota_along(root, "/cpu", rest));
    }
  }
  fclose(file);
  return limit == INT32_MAX ? 0 : (int)limit;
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

void kt_unbind_thread(cpu_set_t *before) {
  cpu_set_t all;
  CPU_ZERO(before);
  sched_getaffinity(0, sizeof *before, before);
  all = *before;
  for (int place = 0, cores[CPU_SETSIZE]; place < omp_get_num_places(); place++) {
    int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) continue;
    omp_get_place_proc_ids(place, cores);
    for (int i = 0; i < count; i++) CPU_SET(cores[i], &all);
  }
  if (!CPU_EQUAL(&all, before)) sched_setaffinity(0, sizeof all, &all);
}

void kt_rebind_thread(const cpu_set_t *before) {
  if (omp_get_num_places()) sched_setaffinity(0, sizeof *before, before);
}

static void probe_caches(kt_device_facts *facts) {
  for (int index = 0; index < 8; index++) {
    char folder[96], level[16], type[16], size[32], *unit;
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
    if (!read_line(folder, "level", level, sizeof level) ||
        !read_line(folder, "type", type, sizeof type) ||
        !read_line(folder, "size", size, sizeof size)) {
      break;
    }
    if (level[0] < '1' || level[0] > '3' || strcmp(type, "Instruction") == 0) continue;
    int64_t amount = strtoll(size, &unit, 10);
    facts->caches[level[0] - '1'] = amount << (*unit == 'M' ? 20 : *unit == 'K' ? 10 : 0);
  }
}

#if defined(__x86_64__)
#include <cpuid.h>

static const char *const levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

/* The first feature of the psABI's levels up to `level` that this CPU or its kernel lacks. */
static const char *missing_feature(int level) {
  unsigned ignored, basic = 0, extended = 0;
  __get_cpuid(1, &ignored, &ignored, &basic, &ignored);
  __get_cpuid(0x80000001, &ignored, &ignored, &extended, &ignored);
  __builtin_cpu_init();
  const struct {
    int level;
    bool present;
    const char *name;
  } features[] = {
      {1, __builtin_cpu_supports("ssse3"), "ssse3"},
      {1, __builtin_cpu_supports("sse4.2"), "sse4.2"},
      {1, __builtin_cpu_supports("popcnt"), "popcnt"},
      {2, __builtin_cpu_supports("avx2"), "avx2"},
      {2, __builtin_cpu_supports("fma"), "fma"},
      {2, __builtin_cpu_supports("bmi"), "bmi"},
      {2, __builtin_cpu_supports("bmi2"), "bmi2"},
      {2, basic & bit_MOVBE, "movbe"},
      {2, basic & bit_F16C, "f16c"},
      {2, extended & bit_LZCNT, "lzcnt"},
      {3, __builtin_cpu_supports("avx512f"), "avx512f"},
      {3, __builtin_cpu_supports("avx512bw"), "avx512bw"},
      {3, __builtin_cpu_supports("avx512cd"), "avx512cd"},
      {3, __builtin_cpu_supports("avx512dq"), "avx512dq"},
      {3, __builtin_cpu_supports("avx512vl"), "avx512vl"},
  };
  for (int i = 0; i < KT_COUNT(features); i++) {
    if (features[i].level <= level && !features[i].present) return features[i].name;
  }
  return NULL;
}

/* Hypervisors give different generations one brand string, so the family and model follow it. */
static void probe_model(kt_device_facts *facts) {
  unsigned brand[13] = {0}, signature = 0, ignored;
  for (size_t i = 0; i < 3; i++) {
    unsigned *part = &brand[4 * i];
    __get_cpuid(0x80000002 + (unsigned)i, &part[0], &part[1], &part[2], &part[3]);
  }
  __get_cpuid(1, &signature, &ignored, &ignored, &ignored);
  char name[96];
  snprintf(name, sizeof name, "%s (family %u model %u)", (const char *)brand,
           (signature >> 8 & 15) + (signature >> 20 & 255),
           (signature >> 4 & 15) | (signature >> 12 & 240));
  kt_set_device_model(facts, name);
}

#elif defined(__aarch64__)

static const char *const levels[] = {"armv8-a"};

/* NEON and FMA are part of every AArch64 CPU. */
static const char *missing_feature(int level) {
  (void)level;
  return NULL;
}

static void probe_model(kt_device_facts *facts) {
  char identity[32], name[64] = "AArch64";
  if (read_line("/sys/devices/system/cpu/cpu0/regs/identification", "midr_el1", identity,
                sizeof identity)) {
    unsigned long midr = strtoul(identity, NULL, 16);
    snprintf(name, sizeof name, "AArch64 (implementer 0x%02lx part 0x%03lx)", midr >> 24 & 0xff,
             midr >> 4 & 0xfff);
  }
  kt_set_device_model(facts, name);
}

#else
#error "Kerntune runs on x86-64 and AArch64"
#endif

void kt_probe_cpu(kt_device_facts *facts) {
  *facts = (kt_device_facts){KT_CPU, .cores = kt_usable_cores()};
  int level = KT_COUNT(levels) - 1;
  while (level > 0 && missing_feature(level)) level--;
  snprintf(facts->architecture, sizeof facts->architecture, "%s", levels[level]);
  probe_model(facts);
  probe_caches(facts);
}

kt_status kt_cpu_accepts(const char *architecture) {
  for (int level = 0; level < KT_COUNT(levels); level++) {
    if (strcmp(architecture, levels[level]) != 0) continue;
    const char *missing = missing_feature(level);
    return missing ? kt_fail(KT_WRONG_DEVICE, "this CPU lacks %s", missing) : NULL;
  }
  return kt_fail(KT_WRONG_DEVICE, "this CPU is %s", levels[0]);
}
