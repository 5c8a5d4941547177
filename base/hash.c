/* xxHash is compiled in, so that the runtime needs no library for it. */
#include "base/hash.h"

#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

uint64_t kt_hash(const void *bytes, size_t size) {
  return XXH3_64bits(bytes, size);
}

uint64_t kt_hash_string(const char *string) {
  return kt_hash(string, strlen(string));
}

void kt_hash_wide(const void *bytes, size_t size, uint8_t digest[16]) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes, size));
  memcpy(digest, canonical.digest, sizeof canonical.digest);
}
