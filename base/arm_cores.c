/* Arm cores by their part numbers. A chip's name is part of the log's key, so a name here never
 * changes; a core that has no row goes by its number. */
#include "base/arm_cores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

static const struct core {
  kt_core_type type;
  const char *name;
  const char *processors; /* -mcpu names, with spaces between them */
  bool is_little;
} cores[] = {
    {0x41d02, "Cortex-A34", "cortex-a34", .is_little = true},
    {0x41d03, "Cortex-A53", "cortex-a53", .is_little = true},
    {0x41d04, "Cortex-A35", "cortex-a35", .is_little = true},
    {0x41d05, "Cortex-A55", "cortex-a55", .is_little = true},
    {0x41d06, "Cortex-A65", "cortex-a65", .is_little = true},
    {0x41d07, "Cortex-A57", "cortex-a57"},
    {0x41d08, "Cortex-A72", "cortex-a72"},
    {0x41d09, "Cortex-A73", "cortex-a73"},
    {0x41d0a, "Cortex-A75", "cortex-a75"},
    {0x41d0b, "Cortex-A76", "cortex-a76"},
    {0x41d0c, "Neoverse-N1", "neoverse-n1"},
    {0x41d0d, "Cortex-A77", "cortex-a77"},
    {0x41d0e, "Cortex-A76AE", "cortex-a76ae cortex-a76"},
    {0x41d14, "Cortex-R82AE", "cortex-r82ae cortex-r82", .is_little = true},
    {0x41d15, "Cortex-R82", "cortex-r82", .is_little = true},
    {0x41d40, "Neoverse-V1", "neoverse-v1 neoverse-512tvb"},
    {0x41d41, "Cortex-A78", "cortex-a78"},
    {0x41d42, "Cortex-A78AE", "cortex-a78ae cortex-a78"},
    {0x41d43, "Cortex-A65AE", "cortex-a65ae cortex-a65", .is_little = true},
    {0x41d44, "Cortex-X1", "cortex-x1"},
    {0x41d46, "Cortex-A510", "cortex-a510", .is_little = true},
    {0x41d47, "Cortex-A710", "cortex-a710"},
    {0x41d48, "Cortex-X2", "cortex-x2"},
    {0x41d49, "Neoverse-N2", "neoverse-n2 cobalt-100"},
    {0x41d4a, "Neoverse-E1", "neoverse-e1"},
    {0x41d4b, "Cortex-A78C", "cortex-a78c cortex-a78"},
    {0x41d4c, "Cortex-X1C", "cortex-x1c cortex-x1"},
    {0x41d4d, "Cortex-A715", "cortex-a715"},
    {0x41d4e, "Cortex-X3", "cortex-x3"},
    {0x41d4f, "Neoverse-V2", "neoverse-v2 neoverse-512tvb grace"},
    {0x41d80, "Cortex-A520", "cortex-a520", .is_little = true},
    {0x41d81, "Cortex-A720", "cortex-a720"},
    {0x41d82, "Cortex-X4", "cortex-x4"},
    {0x41d83, "Neoverse-V3AE", "neoverse-v3ae neoverse-v3"},
    {0x41d84, "Neoverse-V3", "neoverse-v3"},
    {0x41d85, "Cortex-X925", "cortex-x925 gb10"},
    {0x41d87, "Cortex-A725", "cortex-a725"},
    {0x41d88, "Cortex-A520AE", "cortex-a520ae cortex-a520", .is_little = true},
    {0x41d89, "Cortex-A720AE", "cortex-a720ae cortex-a720"},
    {0x41d8a, "C1-Nano", "c1-nano", .is_little = true},
    {0x41d8b, "C1-Pro", "c1-pro"},
    {0x41d8c, "C1-Ultra", "c1-ultra"},
    {0x41d8e, "Neoverse-N3", "neoverse-n3"},
    {0x41d8f, "Cortex-A320", "cortex-a320", .is_little = true},
    {0x41d90, "C1-Premium", "c1-premium"},
    {0x42100, "Brahma-B53", "cortex-a53", .is_little = true},
    {0x42516, "Vulcan", "thunderx2t99"},
    {0x430a0, "ThunderX", "thunderx"},
    {0x430a1, "ThunderX-88XX", "thunderxt88 thunderx"},
    {0x430a2, "ThunderX-81XX", "thunderxt81 thunderx"},
    {0x430a3, "ThunderX-83XX", "thunderxt83 thunderx"},
    {0x430af, "ThunderX2", "thunderx2t99"},
    {0x430b8, "ThunderX3", "thunderx3t110"},
    {0x46001, "A64FX", "a64fx"},
    {0x46003, "MONAKA", "fujitsu-monaka"},
    {0x48d01, "TaiShan-v110", "tsv110"},
    {0x48d02, "TaiShan-v120", ""},
    {0x48d40, "HiSilicon-A76", "cortex-a76"},
    {0x48d41, "HiSilicon-A77", "cortex-a77"},
    {0x4e000, "Denver", ""},
    {0x4e003, "Denver-2", ""},
    {0x4e004, "Carmel", "carmel"},
    {0x4e010, "Olympus", "olympus"},
    {0x51001, "Oryon", "oryon-1"},
    {0x51201, "Kryo-201", "kryo"},
    {0x51205, "Kryo-205", "kryo"},
    {0x51211, "Kryo-211", "kryo"},
    {0x51800, "Kryo-2XX-Gold", "cortex-a73"},
    {0x51801, "Kryo-2XX-Silver", "cortex-a53", .is_little = true},
    {0x51802, "Kryo-3XX-Gold", "cortex-a75"},
    {0x51803, "Kryo-3XX-Silver", "cortex-a55", .is_little = true},
    {0x51804, "Kryo-4XX-Gold", "cortex-a76"},
    {0x51805, "Kryo-4XX-Silver", "cortex-a55", .is_little = true},
    {0x51c00, "Falkor", "falkor"},
    {0x51c01, "Saphira", "saphira"},
    {0x53001, "Exynos-M1", ""},
    {0x53002, "Exynos-M3", "exynos-m3"},
    {0x53003, "Exynos-M4", "exynos-m4"},
    {0x53004, "Exynos-M5", "exynos-m5"},
    {0x61022, "Icestorm-M1", "apple-m1", .is_little = true},
    {0x61023, "Firestorm-M1", "apple-m1"},
    {0x61024, "Icestorm-M1-Pro", "apple-m1", .is_little = true},
    {0x61025, "Firestorm-M1-Pro", "apple-m1"},
    {0x61028, "Icestorm-M1-Max", "apple-m1", .is_little = true},
    {0x61029, "Firestorm-M1-Max", "apple-m1"},
    {0x61032, "Blizzard-M2", "apple-m2", .is_little = true},
    {0x61033, "Avalanche-M2", "apple-m2"},
    {0x61034, "Blizzard-M2-Pro", "apple-m2", .is_little = true},
    {0x61035, "Avalanche-M2-Pro", "apple-m2"},
    {0x61038, "Blizzard-M2-Max", "apple-m2", .is_little = true},
    {0x61039, "Avalanche-M2-Max", "apple-m2"},
    {0x6dd49, "Cobalt-100", "cobalt-100 neoverse-n2"},
    {0xc0ac3, "Ampere-1", "ampere1"},
    {0xc0ac4, "Ampere-1A", "ampere1a"},
    {0xc0ac5, "Ampere-1B", "ampere1b"},
};

static const char unnamed[] = "AArch64", unused[] = " (unused)", separator[] = " + ";

static const struct core *core_of(kt_core_type type) {
  for (int i = 0; i < KT_COUNT(cores); i++) {
    if (cores[i].type == type) return &cores[i];
  }
  return NULL;
}

bool kt_core_is_little(kt_core_type type) {
  const struct core *core = core_of(type);
  return core && core->is_little;
}

bool kt_core_is(kt_core_type type, const char *processor) {
  const struct core *core = core_of(type);
  for (const char *at = core ? core->processors : ""; *at; at += strspn(at, " ")) {
    size_t length = strcspn(at, " ");
    if (length == strlen(processor) && strncmp(at, processor, length) == 0) return true;
    at += length;
  }
  return false;
}

void kt_chip_name(const kt_chip *chip, char *name, size_t size) {
  snprintf(name, size, "%s", chip->count ? "" : unnamed);
  for (int i = 0; i < chip->count; i++) {
    const kt_cluster *cluster = &chip->clusters[i];
    const struct core *core = core_of(cluster->type);
    char number[16];
    snprintf(number, sizeof number, "0x%05x", (unsigned)cluster->type);
    size_t length = strlen(name);
    snprintf(name + length, size - length, "%s%s%s", i ? separator : "", core ? core->name : number,
             cluster->is_used ? "" : unused);
  }
}

/* Moves `*text` past `prefix`, if it starts so. */
static bool skip(const char **text, const char *prefix) {
  bool starts = strncasecmp(*text, prefix, strlen(prefix)) == 0;
  if (starts) *text += strlen(prefix);
  return starts;
}

static bool read_number(const char **text, const char *prefix, uint64_t *number) {
  if (!skip(text, prefix) || strncmp(*text, "0x", 2) != 0) return false;
  char *end;
  *number = strtoull(*text, &end, 16);
  *text = end;
  return true;
}

static kt_core_type read_type(const char **text) {
  uint64_t number;
  if (read_number(text, "", &number)) return kt_core_type_of(number >> 12, number);
  for (int i = 0; i < KT_COUNT(cores); i++) {
    if (strcspn(*text, " ") == strlen(cores[i].name) && skip(text, cores[i].name)) {
      return cores[i].type;
    }
  }
  return 0;
}

bool kt_parse_chip(const char *name, kt_chip *chip) {
  *chip = (kt_chip){.is_partial = skip(&name, unnamed)};
  if (chip->is_partial) {
    uint64_t implementer, part;
    if (!*name) return true;
    if (!read_number(&name, " (implementer ", &implementer) || !read_number(&name, " part ", &part))
      return false;
    chip->clusters[chip->count++] =
        (kt_cluster){.type = kt_core_type_of(implementer, part), .is_used = true};
    return strcmp(name, ")") == 0;
  }
  do {
    kt_core_type type = read_type(&name);
    if (!type || chip->count == KT_MOST_CLUSTERS) return false;
    chip->clusters[chip->count++] = (kt_cluster){.type = type, .is_used = !skip(&name, unused)};
  } while (skip(&name, separator));
  return !*name;
}
