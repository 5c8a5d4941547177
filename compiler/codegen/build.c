/* Each schedule is lowered and compiled on its own, and then all are linked at once. */
#include "compiler/codegen/build.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "ir/print.h"
#include "runtime/cpu/host.h"

/* Where a batch is one unit, each build has this many entries of it to itself. */
enum { MOST_KERNELS = 4 };

typedef struct job {
  const kt_toolchain *toolchain;
  kt_batch *batch;
} job;

kt_status kt_toolchain_open(kt_arena *arena, const kt_target *target, kt_toolchain *toolchain) {
  KT_TRY(kt_generator_for(target->device.backend, &toolchain->generator));
  return toolchain->generator->open(arena, target, &toolchain->handle);
}

static const char *keep(kt_arena *arena, const char *listing) {
  return listing ? kt_format(arena, "%s", listing) : NULL;
}

static kt_status generate(kt_arena *arena, kt_arena *scratch, const job *j, int index) {
  const kt_generator *generator = j->toolchain->generator;
  kt_build *build = &j->batch->builds.items[index];
  const kt_routine *routine;
  KT_TRY(kt_lower(scratch, build->space, &build->schedule, &routine));
  if (routine->kernels.count > MOST_KERNELS) {
    return kt_fail(KT_INTERNAL, "a schedule made more than %d kernels", MOST_KERNELS);
  }
  build->features = routine->features;
  build->fingerprint = kt_routine_fingerprint(routine);
  build->is_known =
      build->known && kt_map_get(build->known, &build->fingerprint, sizeof build->fingerprint);
  if (build->is_known) return NULL;
  if (j->batch->wants_listings) build->loops = keep(arena, kt_print_routine(scratch, routine));
  int first_entry = generator->link ? index * MOST_KERNELS : 0;
  kt_object made = {0};
  KT_TRY(generator->compile(scratch, j->toolchain->handle, routine, first_entry,
                            j->batch->wants_listings, &made));
  build->object =
      (kt_object){.bytes = {kt_duplicate(arena, made.bytes.data, made.bytes.size), made.bytes.size},
                  .spilled_bytes = made.spilled_bytes,
                  .source = keep(arena, made.source),
                  .assembly = keep(arena, made.assembly)};

  build->extends_launches = routine->has_counters || made.dynamic_shared_bytes;
  for (int i = 0; i < kt_routine_argument_count(routine); i++) {
    KT_PUSH(arena, build->arguments, routine->buffers.items[i]);
  }
  for (int i = 0; i < routine->kernels.count; i++) {
    const kt_kernel *kernel = routine->kernels.items[i];
    size_t scratch_bytes = kernel->block_threads
                               ? made.dynamic_shared_bytes
                               : kt_shared_offset(routine, routine->buffers.count);
    KT_PUSH(arena, build->kernels,
            (kt_kernel_entry){.unit = 0,
                              .entry = first_entry + i,
                              .tasks = kernel->tasks,
                              .block_threads = kernel->block_threads,
                              .scratch_bytes = scratch_bytes});
  }
  return NULL;
}

static kt_status build_one(kt_arena *arena, int index, void *context) {
  const job *j = context;
  if (j->batch->deadline > 0 && kt_now() > j->batch->deadline) return NULL;
  if (j->batch->interrupted && *j->batch->interrupted) return NULL;
  kt_arena *scratch = kt_arena_child(arena);
  kt_status status = generate(arena, scratch, j, index);
  kt_arena_destroy(scratch);
  if (!status || kt_status_code(status) == KT_OUT_OF_MEMORY) return status;
  kt_build *build = &j->batch->builds.items[index];
  build->failure_code = kt_status_code(status);
  build->failure = keep(arena, kt_status_message(status));
  kt_status_free(status);
  return NULL;
}

kt_status kt_build_batch(kt_arena *arena, const kt_toolchain *toolchain, kt_batch *batch) {
  const kt_generator *generator = toolchain->generator;
  int asked = batch->builds.count;
  KT_TRY(kt_parallel_for(arena, asked, kt_usable_cores(), build_one,
                         &(job){.toolchain = toolchain, .batch = batch}));
  batch->builds.count = 0;
  for (int i = 0; i < asked; i++) {
    kt_build build = batch->builds.items[i];
    if (build.failure || build.is_known || build.kernels.count)
      batch->builds.items[batch->builds.count++] = build;
    if (!build.kernels.count) continue;
    for (int k = 0; k < build.kernels.count && !generator->link; k++)
      build.kernels.items[k].unit = batch->units.count;
    KT_PUSH(arena, batch->units, build.object.bytes);
  }
  if (!generator->link || !batch->units.count) return NULL;
  kt_bytes image;
  KT_TRY(generator->link(arena, toolchain->handle, batch->units.items, batch->units.count,
                         asked * MOST_KERNELS, &image));
  batch->units.items[0] = image;
  batch->units.count = 1;
  return NULL;
}
