/* The types of Arm cores, and the name of a chip that is made of them. */
#ifndef KT_BASE_ARM_CORES_H
#define KT_BASE_ARM_CORES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The implementer and the part number of MIDR_EL1, as in 0x41d08; 0 if they are not known. */
typedef uint32_t kt_core_type;

static inline kt_core_type kt_core_type_of(uint64_t implementer, uint64_t part) {
  return (kt_core_type)((implementer & 0xff) << 12 | (part & 0xfff));
}

/* Whether it is designed to be the little core of a big.LITTLE chip. */
bool kt_core_is_little(kt_core_type type);

/* Whether LLVM's -mcpu=`processor` stands for it, or for the design that it derives from. */
bool kt_core_is(kt_core_type type, const char *processor);

enum { KT_MOST_CLUSTERS = 6 };

typedef struct kt_cluster {
  kt_core_type type;
  bool is_used; /* threads run there by default */
} kt_cluster;

/* Its clusters are in the order of their first cores. */
typedef struct kt_chip {
  kt_cluster clusters[KT_MOST_CLUSTERS];
  int count;
  bool is_partial; /* only cpu0's type is known, or none if `count` is 0 */
} kt_chip;

/* Such as "Neoverse-N1" or "Cortex-A53 (unused) + Cortex-A72"; "AArch64" for no clusters. */
void kt_chip_name(const kt_chip *chip, char *name, size_t size);

/* Reads such a name, or the "AArch64 (implementer 0x41 part 0xd03)" by which Kerntune 0.1.0 named
 * a chip after its cpu0. False for anything else. */
bool kt_parse_chip(const char *name, kt_chip *chip);

#endif
