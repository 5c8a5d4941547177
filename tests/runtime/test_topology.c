/* Arm chips as their kernels describe them: their names, their big cores and those cores' caches.
 */
#include <string.h>

#include "base/file.h"
#include "runtime/cpu/affinity.h"
#include "tests/support/check.h"

enum { A53 = 0x41d03, A55 = 0x41d05, A72 = 0x41d08, A73 = 0x41d09, A76 = 0x41d0b };
enum { A510 = 0x41d46, A710 = 0x41d47, X2 = 0x41d48, ORYON = 0x51001 };

/* A fact that is 0 has no file; without a type, the cores are offline. */
typedef struct cluster {
  int cores, type, capacity, megahertz, l2_kib;
} cluster;

typedef struct machine {
  cluster clusters[4];
  bool hides_midr;
  const char *allowed; /* NULL for all */
  const char *model, *big;
  int l2_kib;
} machine;

static const machine machines[] = {
    /* Raspberry Pi 4 */
    {{{4, A72, 1024, 1800, 1024}}, .model = "Cortex-A72", .l2_kib = 1024},
    /* RK3399; then held to its little cores; then with a kernel that has only /proc/cpuinfo */
    {{{4, A53, 381, 1416, 512}, {2, A72, 1024, 1800, 1024}},
     .model = "Cortex-A53 (unused) + Cortex-A72",
     .big = "4-5",
     .l2_kib = 1024},
    {{{4, A53, 381, 1416, 512}, {2, A72, 1024, 1800, 1024}},
     .allowed = "0-3",
     .model = "Cortex-A53 + Cortex-A72 (unused)",
     .big = "4-5",
     .l2_kib = 512},
    {{{4, A53}, {2, A72}},
     .hides_midr = true,
     .model = "Cortex-A53 (unused) + Cortex-A72",
     .big = "4-5"},
    /* RK3588, whose big pairs differ a little */
    {{{4, A55, 414, 1800, 128}, {2, A76, 1002, 2256, 512}, {2, A76, 1024, 2304, 512}},
     .model = "Cortex-A55 (unused) + Cortex-A76",
     .big = "4-7",
     .l2_kib = 512},
    /* A phone of three tiers; then with its fastest core offline */
    {{{4, A510, 261, 1785}, {3, A710, 861, 2496}, {1, X2, 1024, 2995}},
     .model = "Cortex-A510 (unused) + Cortex-A710 + Cortex-X2",
     .big = "4-7"},
    {{{4, A510, 261, 1785}, {3, A710, 861, 2496}, {1}},
     .model = "Cortex-A510 (unused) + Cortex-A710",
     .big = "4-6"},
    /* No capacities in the device tree, and little cores with the higher clock */
    {{{2, A53, 1024, 1896}, {4, A73, 1024, 1800}},
     .model = "Cortex-A53 (unused) + Cortex-A73",
     .big = "2-5"},
    /* One type at two clocks, far apart and close together */
    {{{4, A53, 0, 1500}, {4, A53, 0, 1000}},
     .model = "Cortex-A53 + Cortex-A53 (unused)",
     .big = "0-3"},
    {{{8, ORYON, 0, 3400}, {4, ORYON, 0, 4000}}, .model = "Oryon"},
    /* Cores that have no name yet, and no facts at all */
    {{{2, 0x41ffe, 300}, {2, 0x41fff, 1024}}, .model = "0x41ffe (unused) + 0x41fff", .big = "2-3"},
    {{{4}}, .model = "AArch64"},
};

static void put(kt_arena *arena, const char *folder, const char *name, const char *text) {
  char *path = kt_format(arena, "%s/%s", folder, name);
  assert_ok(kt_make_directories(arena, kt_string_of(arena, path, strrchr(path, '/') - path)));
  assert_ok(kt_write_file(arena, path, (kt_bytes){text, strlen(text)}));
}

static void put_core(kt_arena *arena, const char *folder, const cluster *c, bool hides_midr) {
  put(arena, folder, "online", c->type ? "1\n" : "0\n");
  if (c->type && !hides_midr) {
    put(arena, folder, "regs/identification/midr_el1",
        kt_format(arena, "0x00000000%02x1f%03x2\n", c->type >> 12, c->type & 0xfff));
  }
  if (c->capacity) put(arena, folder, "cpu_capacity", kt_format(arena, "%d\n", c->capacity));
  if (c->megahertz) {
    put(arena, folder, "cpufreq/cpuinfo_max_freq", kt_format(arena, "%d000\n", c->megahertz));
  }
  if (!c->l2_kib) return;
  put(arena, folder, "cache/index0/level", "2\n");
  put(arena, folder, "cache/index0/type", "Unified\n");
  put(arena, folder, "cache/index0/size", kt_format(arena, "%dK\n", c->l2_kib));
}

static const char *write_tree(kt_arena *arena, const machine *m) {
  const char *root = kt_temporary_folder(arena);
  kt_text cpuinfo = {.arena = arena};
  int core = 0;
  for (const cluster *c = m->clusters; c->cores; c++) {
    for (int i = 0; i < c->cores; i++, core++) {
      put_core(arena, kt_format(arena, "%s/sys/devices/system/cpu/cpu%d", root, core), c,
               m->hides_midr);
      if (!c->type || !m->hides_midr) continue;
      kt_append(&cpuinfo,
                "processor\t: %d\nBogoMIPS\t: 48.00\nFeatures\t: fp asimd evtstrm crc32\n"
                "CPU implementer\t: 0x%02x\nCPU architecture: 8\nCPU variant\t: 0x0\n"
                "CPU part\t: 0x%03x\nCPU revision\t: 4\n\n",
                core, c->type >> 12, c->type & 0xfff);
    }
  }
  put(arena, root, "proc/cpuinfo", kt_text_string(&cpuinfo));
  return root;
}

static void each_chip_is_seen_from_its_big_cores(void **state) {
  for (const machine *m = machines; m < machines + KT_COUNT(machines); m++) {
    const char *root = write_tree(*state, m);
    kt_topology topology;
    kt_device_facts facts = {.backend = KT_CPU};
    cpu_set_t allowed, big = {0};
    assert_true(kt_parse_cores(m->allowed ? m->allowed : "0-63", &allowed));
    assert_true(!m->big || kt_parse_cores(m->big, &big));
    kt_read_topology(root, &topology);
    kt_describe_chip(root, &topology, &allowed, &facts);
    assert_string_equal(facts.model, m->model);
    assert_true(CPU_EQUAL(&topology.big, &big));
    assert_int_equal(facts.caches[1], m->l2_kib * 1024);

    kt_chip chip;
    char again[sizeof facts.model];
    assert_true(kt_parse_chip(facts.model, &chip));
    kt_chip_name(&chip, again, sizeof again);
    assert_string_equal(again, facts.model);
  }
}

static void a_pinned_thread_gets_its_cores_back(void **state) {
  (void)state;
  cpu_set_t all, one = {0}, none = {0}, before, now;
  assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
  if (CPU_COUNT(&all) < 2) skip();
  CPU_SET(sched_getcpu(), &one);
  assert_false(kt_pin_thread(&all, &before));
  assert_false(kt_pin_thread(&none, &before));
  assert_true(kt_pin_thread(&one, &before));
  sched_getaffinity(0, sizeof now, &now);
  assert_true(CPU_EQUAL(&now, &one));
  kt_unpin_thread(&before);
  sched_getaffinity(0, sizeof now, &now);
  assert_true(CPU_EQUAL(&now, &all));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_chip_is_seen_from_its_big_cores),
      cmocka_unit_test(a_pinned_thread_gets_its_cores_back),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
