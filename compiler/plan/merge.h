/* One artifact from those of a model for several CPUs. */
#ifndef KT_COMPILER_PLAN_MERGE_H
#define KT_COMPILER_PLAN_MERGE_H

#include "compiler/plan/weights.h"

typedef struct kt_artifact_part {
  kt_artifact artifact;
  kt_weight_list weights;
} kt_artifact_part;

/* The least demanding, which a runtime that knows nothing of alternatives loads, with the others as
 * its alternatives. Weights with the same bytes are stored once. The parts' operands are changed.
 */
kt_artifact kt_merge_artifacts(kt_arena *arena, kt_artifact_part *parts, int count);

#endif
