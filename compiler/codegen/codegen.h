/* From routines to the code units that a driver loads (see runtime/driver.h). */
#ifndef KT_COMPILER_CODEGEN_CODEGEN_H
#define KT_COMPILER_CODEGEN_CODEGEN_H

#include "ir/loop.h"
#include "ir/target.h"
#include "runtime/driver.h"

/* What a back end makes of one routine, all in the caller's arena. */
typedef struct kt_object {
  kt_bytes bytes;
  int spilled_bytes;           /* GPU: of registers, where the device's compiler says */
  size_t dynamic_shared_bytes; /* CUDA: that a launch must give each of its kernels */
  const char *source;          /* if listings were asked for: LLVM IR, CUDA or OpenCL C */
  const char *assembly;        /* likewise: assembly or PTX; NULL if there is none */
} kt_object;

typedef struct kt_generator {
  const char *source_suffix, *assembly_suffix; /* for the files of a dump, such as "ll" and "s" */

  /* Loads what `compile` needs, and keeps it until `arena` dies. KT_UNAVAILABLE or KT_UNSUPPORTED,
   * with the remedy, if code for `target` cannot be generated here. */
  kt_status (*open)(kt_arena *arena, const kt_target *target, void **toolchain);

  /* Compiles `routine`, naming its kernels k<first_entry> and onward. Threads may call it at once
   * with one toolchain, each with its own arena and routine. */
  kt_status (*compile)(kt_arena *arena, void *toolchain, const kt_routine *routine, int first_entry,
                       bool wants_listings, kt_object *object);

  /* Joins objects whose kernels are among k0 to k<entries - 1> into one unit. NULL if each object
   * is a unit as it is; `first_entry` is then 0 for all. */
  kt_status (*link)(kt_arena *arena, void *toolchain, const kt_bytes *objects, int count,
                    int entries, kt_bytes *unit);
} kt_generator;

/* KT_UNAVAILABLE if this build has none for the back end. */
kt_status kt_generator_for(kt_backend backend, const kt_generator **generator);

#endif
