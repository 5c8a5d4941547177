/* The features that -mcpu and -mattr stand for. */
#ifndef KT_IR_PROCESSORS_H
#define KT_IR_PROCESSORS_H

#include "base/cpu_features.h"
#include "base/status.h"

typedef struct kt_cpu {
  const kt_cpu_level *level;
  kt_cpu_features features; /* the level's among them */
} kt_cpu;

/* By a level's name or a processor's, as LLVM spells it; false if there is none. */
bool kt_find_processor(const char *name, kt_cpu *cpu);

/* KT_UNSUPPORTED, with the nearest name and the valid choices. */
kt_status kt_unknown_processor(kt_arena *arena, const char *name);

/* Applies a list such as "+avxvnni,-avx512f" from left to right. Adding a level's key feature
 * raises the level, and removing any of its features lowers it. Additions that are unknown, or of
 * another architecture, are ignored: TVM's targets have many that no kernel here uses. */
kt_status kt_apply_mattr(kt_arena *arena, const char *mattr, kt_cpu *cpu);

#endif
