/* A target: the device that code is generated for, as one struct of facts.
 *
 * Its text is in TVM's style, and reads back to the same target:
 *
 *   llvm -mcpu=x86-64-v4 -mattr=+avx512vnni -model='Intel(R) Xeon(R) ...' -num-cores=2 -l1=49152
 *   cuda -arch=sm_80 -model='NVIDIA A100' -num-cores=108 -max_num_threads=1024
 *        -max_shared_memory_per_block=49152
 *
 * CPU code is generated for a level, so -mcpu=haswell and -mcpu=znver3 are both x86-64-v3. Features
 * beyond the level are printed as -mattr, and serve only the routines that ask for them. */
#ifndef KT_IR_TARGET_H
#define KT_IR_TARGET_H

#include "base/device.h"
#include "base/text.h"

typedef struct kt_target {
  kt_device_facts device; /* unknown caches and limits hold typical values; unknown cores, 0 */

  /* CPU. These follow from the level alone, whatever more features there are. */
  const kt_cpu_level *level;
  const char *triple, *llvm_cpu;
  int lanes;     /* float32 elements in the widest vector */
  int registers; /* vector registers; on a GPU, the registers that a thread may use */
  bool has_fma;
  bool has_masks;            /* partial vectors load and store as cheaply as whole ones */
  bool has_memory_broadcast; /* a multiplication can broadcast an operand from memory */

  bool has_basic_packing; /* the worker that measures on it has only the first release's packings */

  /* GPU. But for the last two, these follow from the device's facts. */
  int capability;            /* CUDA: 86 for sm_86; otherwise 0 */
  int64_t most_shared_bytes; /* of a block, with what a launch may add to the static limit */
  bool has_basic_launches;   /* its runtime gives a kernel neither that nor counters */
  bool allows_tf32;          /* the user lets float32 factors be rounded to 10 bits of mantissa */

  /* Arm: which chips it stands for. The code is the same for all. */
  char processor[32];  /* the -mcpu that its threads run on, or "" */
  char core_types[96]; /* every -mcpu of the chip, with commas between them, or "" */
} kt_target;

kt_status kt_target_from_device(const kt_device_facts *device, kt_target *target);

/* Reads a TVM-style string. A GPU target without -arch gets a widely supported one. */
kt_status kt_target_parse(kt_arena *arena, const char *text, kt_target *target);

/* Whether a routine for this target may use all of `features`. */
static inline bool kt_target_has(const kt_target *target, kt_cpu_features features) {
  return !(features & ~target->device.features);
}

/* Whether whole vectors are added in ports that multiply-adds do not use. That has been measured
 * on Zen 5, the only CPU that has AVX-512 and AVX-VNNI without AVX512-FP16. */
static inline bool kt_has_vector_adders(const kt_target *target) {
  return kt_target_has(target, KT_CPU_AVX512F | KT_CPU_AVX_VNNI) &&
         !kt_target_has(target, KT_CPU_AVX512_FP16);
}

/* Those of `features` that are beyond the target's level. */
kt_cpu_features kt_target_extensions(const kt_target *target, kt_cpu_features features);

/* The same target, with only those features beyond its level that are among `features`. */
kt_target kt_target_limited_to(const kt_target *target, kt_cpu_features features);

/* Limits a GPU's target to what OpenCL, and the first release's CUDA driver, can launch. */
void kt_limit_to_basic_launches(kt_target *target);

const char *kt_target_text(kt_arena *arena, const kt_target *target);

/* The text without a CPU's count of cores, its processors or its features beyond the level: what a
 * log record belongs to. */
const char *kt_target_identity(kt_arena *arena, const kt_target *target);

#endif
