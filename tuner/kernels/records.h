/* What the log knows of a user's kernel. */
#ifndef KT_TUNER_KERNELS_RECORDS_H
#define KT_TUNER_KERNELS_RECORDS_H

#include "compiler/select/selection.h"
#include "spec/kernel.h"
#include "tuner/kernels/parameter_space.h"

kt_record_key kt_kernel_key(kt_arena *arena, const kt_kernel_identity *identity, const char *device,
                            int threads);

/* The space of a kernel's legal configurations. With several shards, of those in `shard`. */
kt_status kt_kernel_space(kt_arena *arena, const kt_own_kernel *kernel, int shard, int shards,
                          const kt_parameter_space **space);

/* Gives the history what the log has of the same kernel under other keys than `own`. `others` is as
 * for kt_schedule_of_record. */
kt_status kt_add_priors(kt_log *log, const kt_record_key *own, const kt_parameter_space *space,
                        const int *others, const kt_listener *listener, kt_history *history);

typedef struct kt_found_configuration {
  kt_origin origin; /* exact, similar or default */
  const int *choices;
  kt_record_key own_key;
  kt_record_key key; /* that it was found under, and its record; zeros for the default */
  kt_record record;
  bool has_other_sources; /* the log has records of the kernel from before its source changed */
} kt_found_configuration;

/* The best for the setting, or else that of the nearest size or device. A record of another source
 * is never taken, and one whose source is not known is never exact. */
kt_status kt_look_up_configuration(kt_arena *arena, const kt_own_kernel *kernel,
                                   const kt_setting *setting, kt_found_configuration *found);

#endif
