/* A target: the device that code is generated for, as one struct of facts.
 *
 * Its text is in TVM's style, and reads back to the same target:
 *
 *   llvm -mcpu=x86-64-v4 -model='Intel(R) Xeon(R) ...' -num-cores=2 -l1=49152 -l2=1310720 -l3=...
 *   cuda -arch=sm_80 -model='NVIDIA A100' -num-cores=108 -max_num_threads=1024
 *        -max_shared_memory_per_block=49152
 *
 * CPU code is generated for an instruction-set level, so -mcpu=haswell and -mcpu=znver3 are both
 * x86-64-v3. */
#ifndef KT_IR_TARGET_H
#define KT_IR_TARGET_H

#include "base/device.h"
#include "base/text.h"

typedef struct kt_target {
  kt_device_facts device; /* unknown caches and limits hold typical values; unknown cores, 0 */

  /* CPU */
  const char *triple, *llvm_cpu;
  int lanes;     /* float32 elements in the widest vector */
  int registers; /* vector registers; on a GPU, the registers that a thread may use */
  bool has_fma;
  bool has_masks;            /* partial vectors load and store as cheaply as whole ones */
  bool has_memory_broadcast; /* a multiplication can broadcast an operand from memory */

  /* Arm: which chips it stands for. The code is the same for all. */
  char processor[32];  /* the -mcpu that its threads run on, or "" */
  char core_types[96]; /* every -mcpu of the chip, with commas between them, or "" */
} kt_target;

kt_status kt_target_from_device(const kt_device_facts *device, kt_target *target);

/* Reads a TVM-style string. A GPU target without -arch gets a widely supported one. */
kt_status kt_target_parse(kt_arena *arena, const char *text, kt_target *target);

/* Whether code for `code` runs on `device`, as far as their architectures go. */
bool kt_target_runs(const kt_target *device, const kt_target *code);

/* Whether `device` has the model, or the Arm cores, that `wanted` names. */
bool kt_target_fits_model(const kt_target *wanted, const kt_target *device);

/* Whether Kerntune 0.1.0 may have described the device `present` as `former`. It named an Arm chip
 * after its cpu0, and took the CPUs of makers other than Intel and AMD for baseline x86-64. */
bool kt_target_was(const kt_target *present, const kt_target *former);

/* Whether `wanted` is a looser description of `device`, a target of the same back end. */
bool kt_target_may_mean(const kt_target *wanted, const kt_target *device);

const char *kt_target_text(kt_arena *arena, const kt_target *target);

/* The text without a CPU's count of cores or its processors: what a log record belongs to. */
const char *kt_target_identity(kt_arena *arena, const kt_target *target);

#endif
