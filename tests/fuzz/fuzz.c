/* libFuzzer's entry point. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzz_insist(kt_status status) {
  if (!status) return;
  fprintf(stderr, "error: %s\n", kt_status_message(status));
  abort();
}

static kt_status run(kt_arena *arena, void *input) {
  return fuzz_one(arena, *(const kt_bytes *)input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  kt_status status = kt_arena_run(run, &(kt_bytes){data, size});
  if (kt_status_code(status) == KT_INTERNAL) fuzz_insist(status);
  kt_status_free(status);
  return 0;
}
