/* Building a batch of schedules, on all cores, into code that a driver loads. */
#ifndef KT_COMPILER_CODEGEN_BUILD_H
#define KT_COMPILER_CODEGEN_BUILD_H

#include <signal.h>

#include "base/map.h"
#include "compiler/codegen/codegen.h"
#include "schedules/schedule.h"

typedef struct kt_toolchain {
  const kt_generator *generator;
  void *handle;
} kt_toolchain;

/* It stays open until `arena` dies. */
kt_status kt_toolchain_open(kt_arena *arena, const kt_target *target, kt_toolchain *toolchain);

typedef struct kt_build {
  const kt_space *space;
  kt_schedule schedule;
  const kt_map *known; /* fingerprints of code that is not wanted again; may be NULL */

  /* kt_build_batch fills the rest. */
  uint64_t fingerprint;
  bool is_known;       /* and so was not compiled */
  const char *failure; /* NULL if it was built */
  kt_code failure_code;
  KT_LIST(kt_buffer) arguments;     /* of every kernel: the operands, the output, temporaries */
  KT_LIST(kt_kernel_entry) kernels; /* in the batch's units */
  kt_cpu_features features;         /* that its routine needs */
  bool extends_launches;            /* beyond the basic ones of kt_target */
  kt_object object;
  const char *loops; /* if listings were asked for */
} kt_build;

typedef struct kt_batch {
  KT_LIST(kt_build) builds;
  bool wants_listings;
  double deadline; /* on kt_now()'s clock; 0: none. Builds not begun by then leave the list. */
  const volatile sig_atomic_t *interrupted; /* likewise once this is set; may be NULL */

  KT_LIST(kt_bytes) units; /* filled by kt_build_batch */
} kt_batch;

/* A schedule that cannot be built gets a `failure`, and the others are still linked. */
kt_status kt_build_batch(kt_arena *arena, const kt_toolchain *toolchain, kt_batch *batch);

#endif
