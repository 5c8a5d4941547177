/* XXH3, for keys and checksums. Stored files depend on its values. */
#ifndef KT_BASE_HASH_H
#define KT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t kt_hash(const void *bytes, size_t size);
uint64_t kt_hash_string(const char *string);

/* The 128-bit hash, in xxHash's canonical (big-endian) byte order. */
void kt_hash_wide(const void *bytes, size_t size, uint8_t digest[16]);

#endif
