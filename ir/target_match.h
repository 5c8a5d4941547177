/* Which devices a target stands for, and which can run its code. */
#ifndef KT_IR_TARGET_MATCH_H
#define KT_IR_TARGET_MATCH_H

#include "ir/target.h"

/* Whether all code for `code` runs on `device`, as far as architectures and features go. */
bool kt_target_runs(const kt_target *device, const kt_target *code);

/* Whether `device` has the model, or the Arm cores, that `wanted` names. */
bool kt_target_fits_model(const kt_target *wanted, const kt_target *device);

/* Whether Kerntune 0.1.0 may have described the device `present` as `former`. It named an Arm chip
 * after its cpu0, and took the CPUs of makers other than Intel and AMD for baseline x86-64. */
bool kt_target_was_known_as(const kt_target *present, const kt_target *former);

/* Whether `wanted` is a looser description of `device`, a target of the same back end. */
bool kt_target_may_mean(const kt_target *wanted, const kt_target *device);

#endif
