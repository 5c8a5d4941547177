/* Any bytes as an artifact, with the size and the checksum put right. Its code is never run. */
#include <string.h>

#include "base/hash.h"
#include "runtime/artifact.h"
#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  char *file = kt_duplicate(arena, input.data, input.size);
  if (input.size >= KT_ARTIFACT_HEADER_BYTES) {
    const uint64_t seals[] = {input.size, kt_hash(file + KT_ARTIFACT_HEADER_BYTES,
                                                  input.size - KT_ARTIFACT_HEADER_BYTES)};
    memcpy(file + KT_ARTIFACT_HEADER_BYTES - sizeof seals, seals, sizeof seals);
  }
  kt_artifact artifact;
  kt_status status = kt_artifact_read_bytes((kt_bytes){file, input.size}, "model", &artifact);
  if (!status) {
    kt_artifact again;
    fuzz_insist(kt_artifact_read_bytes(kt_artifact_encode(arena, &artifact), "copy", &again));
    kt_artifact_release(&again);
  }
  kt_artifact_release(&artifact);
  return status;
}
