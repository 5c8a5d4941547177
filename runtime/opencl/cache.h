/* Program binaries, kept in ${XDG_CACHE_HOME:-~/.cache}/kerntune/opencl. Any number of processes
 * may share the folder. Nothing here fails: what cannot be read or written is not cached. */
#ifndef KT_RUNTIME_OPENCL_CACHE_H
#define KT_RUNTIME_OPENCL_CACHE_H

#include "base/text.h"

typedef struct kt_cache_key {
  uint8_t digest[16];
} kt_cache_key;

/* The bytes under `key`, which the caller frees; NULL if they are missing or damaged. */
void *kt_cache_get(const kt_cache_key *key, size_t *size);

/* Stores `bytes`, then removes the entries used longest ago until the rest fit in `limit` bytes. */
void kt_cache_put(const kt_cache_key *key, kt_bytes bytes, int64_t limit);

#endif
