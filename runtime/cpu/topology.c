/* The type, speed and caches of each core, from sysfs and /proc/cpuinfo. */
#include "runtime/cpu/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/cpu/sysfs.h"

/* Clusters of one tier differ a little, since chips are binned by their clocks. The slowest tier is
 * left out only if the fastest core is well above it. */
static const double tier_spread = 1.15, least_gain = 1.4;

typedef struct path {
  char text[4096];
} path;

static path folder_of(const char *root, int core) {
  path folder;
  snprintf(folder.text, sizeof folder.text, "%s/sys/devices/system/cpu/cpu%d", root, core);
  return folder;
}

/* 0 if the file is missing, as it may be for a core that is offline. */
static uint64_t read_number(const char *root, int core, const char *name) {
  char line[32];
  path folder = folder_of(root, core);
  return kt_read_sysfs(folder.text, name, line, sizeof line) ? strtoull(line, NULL, 0) : 0;
}

static void set_type(kt_topology *topology, uint64_t core, kt_core_type type) {
  if (core >= CPU_SETSIZE || !type || topology->types[core]) return;
  topology->types[core] = type;
  topology->type_count++;
  topology->count = (int)kt_greater(topology->count, (int64_t)core + 1);
}

static bool read_field(const char *line, const char *name, uint64_t *value) {
  if (strncmp(line, name, strlen(name)) != 0 || !strchr(line, ':')) return false;
  *value = strtoull(strchr(line, ':') + 1, NULL, 0);
  return true;
}

/* For the kernels that have no MIDR in sysfs, and the phones that hide it. */
static void read_cpuinfo(const char *root, kt_topology *topology) {
  char line[4096];
  snprintf(line, sizeof line, "%s/proc/cpuinfo", root);
  FILE *file = fopen(line, "re");
  if (!file) return;
  for (uint64_t core = 0, implementer = 0, part; fgets(line, sizeof line, file);) {
    read_field(line, "processor", &core);
    read_field(line, "CPU implementer", &implementer);
    if (read_field(line, "CPU part", &part)) {
      set_type(topology, core, kt_core_type_of(implementer, part));
    }
  }
  fclose(file);
}

typedef uint64_t speed_function(const char *root, const kt_topology *topology, int core);

static uint64_t capacity_of(const char *root, const kt_topology *topology, int core) {
  (void)topology;
  return read_number(root, core, "cpu_capacity");
}

static uint64_t class_of(const char *root, const kt_topology *topology, int core) {
  (void)root;
  return !topology->types[core] ? 0 : kt_core_is_little(topology->types[core]) ? 1 : 2;
}

static uint64_t frequency_of(const char *root, const kt_topology *topology, int core) {
  (void)topology;
  return read_number(root, core, "cpufreq/cpuinfo_max_freq");
}

/* False if the cores are alike by this measure, which is 0 where it is not known. */
static bool find_big_cores(const char *root, kt_topology *topology, speed_function *speed_of) {
  double speeds[CPU_SETSIZE], slowest = 0, fastest = 0;
  for (int core = 0; core < topology->count; core++) {
    double speed = speeds[core] = (double)speed_of(root, topology, core);
    if (speed > 0 && (slowest == 0 || speed < slowest)) slowest = speed;
    if (speed > fastest) fastest = speed;
  }
  if (fastest <= slowest * least_gain) return false;
  for (int core = 0; core < topology->count; core++) {
    if (speeds[core] > slowest * tier_spread) CPU_SET(core, &topology->big);
  }
  return true;
}

void kt_read_topology(const char *root, kt_topology *topology) {
  *topology = (kt_topology){0};
  for (int core = 0; core < CPU_SETSIZE; core++) {
    path folder = folder_of(root, core);
    if (access(folder.text, F_OK) != 0) break;
    topology->count++;
    uint64_t midr = read_number(root, core, "regs/identification/midr_el1");
    set_type(topology, (uint64_t)core, kt_core_type_of(midr >> 24, midr >> 4));
  }
  if (!topology->type_count) read_cpuinfo(root, topology);
  /* The part comes before the clock, since a chip's little cores may have the higher one. */
  speed_function *const measures[] = {capacity_of, class_of, frequency_of};
  for (int i = 0; i < KT_COUNT(measures); i++) {
    if (find_big_cores(root, topology, measures[i])) break;
  }
}

void kt_read_caches(const char *root, int core, kt_device_facts *facts) {
  path cpu = folder_of(root, core);
  for (int index = 0; index < 8; index++) {
    char folder[sizeof cpu.text + 32], level[16], type[16], size[32], *unit;
    snprintf(folder, sizeof folder, "%s/cache/index%d", cpu.text, index);
    if (!kt_read_sysfs(folder, "level", level, sizeof level) ||
        !kt_read_sysfs(folder, "type", type, sizeof type) ||
        !kt_read_sysfs(folder, "size", size, sizeof size)) {
      break;
    }
    if (level[0] < '1' || level[0] > '3' || strcmp(type, "Instruction") == 0) continue;
    int64_t amount = strtoll(size, &unit, 10);
    facts->caches[level[0] - '1'] = amount << (*unit == 'M' ? 20 : *unit == 'K' ? 10 : 0);
  }
}

/* Cores of one type and tier are one cluster. */
static kt_chip chip_of(const kt_topology *topology, const cpu_set_t *used) {
  kt_chip chip = {0};
  bool is_big[KT_MOST_CLUSTERS] = {0};
  for (int core = 0; core < CPU_SETSIZE; core++) {
    kt_core_type type = topology->types[core];
    bool big = CPU_ISSET(core, &topology->big);
    int i = 0;
    while (i < chip.count && (chip.clusters[i].type != type || is_big[i] != big)) i++;
    if (!type || i == KT_MOST_CLUSTERS) continue;
    if (i == chip.count) chip.count++;
    is_big[i] = big;
    chip.clusters[i].type = type;
    chip.clusters[i].is_used |= CPU_ISSET(core, used) != 0;
  }
  if (chip.count == 1) chip.clusters[0].is_used = true; /* one core's type may stand for all */
  return chip;
}

void kt_describe_chip(const char *root, const kt_topology *topology, const cpu_set_t *allowed,
                      kt_device_facts *facts) {
  cpu_set_t used;
  CPU_AND(&used, allowed, &topology->big);
  if (!CPU_COUNT(&used) || topology->uses_little_cores) used = *allowed;
  kt_chip chip = chip_of(topology, &used);
  kt_chip_name(&chip, facts->model, sizeof facts->model);
  /* Chips number their slower cores first as a rule, and a tile should fit their caches too. */
  int first = 0;
  while (chip.count > 1 && first + 1 < topology->count && !CPU_ISSET(first, &used)) first++;
  kt_read_caches(root, first, facts);
}

bool kt_parse_cores(const char *list, cpu_set_t *cores) {
  CPU_ZERO(cores);
  for (const char *at = list;;) {
    char *end;
    long first = strtol(at, &end, 10), last = first;
    if (end > at && *end == '-') last = strtol(at = end + 1, &end, 10);
    if (end == at || first < 0 || last < first || last >= CPU_SETSIZE || (*end && *end != ',')) {
      return false;
    }
    for (long core = first; core <= last; core++) CPU_SET(core, cores);
    if (!*end) return true;
    at = end + 1;
  }
}
