/* The OpenCL generator. A unit is source text, which the device's own compiler builds. */
#include "compiler/codegen/codegen.h"
#include "compiler/codegen/gpu/dialect.h"

static kt_status open_toolchain(kt_arena *arena, const kt_target *target, void **toolchain) {
  (void)arena, (void)target;
  *toolchain = NULL;
  return NULL;
}

static kt_status link_objects(kt_arena *arena, void *toolchain, const kt_bytes *objects, int count,
                              int entries, kt_bytes *unit) {
  (void)toolchain, (void)entries;
  kt_text source = {.arena = arena};
  kt_print_prelude(&source, &kt_opencl_dialect);
  for (int i = 0; i < count; i++) kt_append_bytes(&source, objects[i].data, objects[i].size);
  *unit = (kt_bytes){source.data, source.size};
  return NULL;
}

static kt_status compile(kt_arena *arena, void *toolchain, const kt_routine *routine,
                         int first_entry, bool wants_listings, kt_object *object) {
  kt_text kernels = {.arena = arena};
  kt_print_kernels(&kernels, &kt_opencl_dialect, routine, first_entry);
  *object = (kt_object){.bytes = {kt_text_string(&kernels), kernels.size}};
  if (!wants_listings) return NULL;
  kt_bytes whole;
  KT_TRY(link_objects(arena, toolchain, &object->bytes, 1, routine->kernels.count, &whole));
  object->source = whole.data;
  return NULL;
}

const kt_generator kt_opencl_generator = {.source_suffix = "cl",
                                          .assembly_suffix = NULL,
                                          .open = open_toolchain,
                                          .compile = compile,
                                          .link = link_objects};
