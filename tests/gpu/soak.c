/* soak MODEL.ktm: prints how many bytes the heap grew in 1,000 runs, after 100 to warm up. It is
 * the least of three tries: a leak shows in all, unlike what a driver's threads have yet to free.
 */
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "runtime/model.h"

static long heap_bytes(void) {
#ifdef __SANITIZE_ADDRESS__
  extern size_t __sanitizer_get_current_allocated_bytes(void);
  return (long)__sanitizer_get_current_allocated_bytes();
#else
  struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd);
#endif
}

static kt_status run(kt_context *context, int runs) {
  /* Every other run is timed, as that makes events. */
  for (int i = 0; i < runs; i++)
    KT_TRY(kt_context_run_timed(context, i % 2 ? &(kt_timing){0} : NULL));
  return NULL;
}

static void free_model(void *model) {
  kt_model_free(model);
}

static void free_context(void *context) {
  kt_context_free(context);
}

static kt_status soak(kt_arena *arena, void *path) {
  kt_model *model;
  kt_context *context;
  KT_TRY(kt_model_load_file(path, NULL, &model));
  kt_arena_defer(arena, free_model, model);
  KT_TRY(kt_context_create(model, &context));
  kt_arena_defer(arena, free_context, context);
  size_t in = kt_model_input(model, 0)->bytes, out = kt_model_output(model, 0)->bytes;
  KT_TRY(kt_context_bind_input(context, 0, KT_NEW(arena, char, in), in));
  KT_TRY(kt_context_bind_output(context, 0, KT_NEW(arena, char, out), out));
  KT_TRY(run(context, 100));
  long least = LONG_MAX;
  for (int i = 0; i < 3 && least > 0; i++) {
    long before = heap_bytes();
    KT_TRY(run(context, 1000));
    long growth = heap_bytes() - before;
    if (growth < least) least = growth;
  }
  printf("%ld\n", least);
  return NULL;
}

int main(int count, char **arguments) {
  kt_status status =
      count == 2 ? kt_arena_run(soak, arguments[1]) : kt_fail(KT_INVALID, "no model");
  if (status) fprintf(stderr, "%s\n", kt_status_message(status));
  return status != NULL;
}
