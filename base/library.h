/* Shared libraries that are opened at run time, so that a machine without them loses one back end
 * and nothing else. A library's functions are a struct of pointers, named after their symbols. */
#ifndef KT_BASE_LIBRARY_H
#define KT_BASE_LIBRARY_H

#include <stddef.h>

#include "base/status.h"

typedef struct kt_symbol {
  const char *name;
  size_t offset; /* of its pointer in the struct */
} kt_symbol;

#define KT_SYMBOL(type, member)                                                                    \
  { #member, offsetof(type, member) }

/* Opens `library`, a path or a name for the loader to find, and fills the struct at `functions`.
 * KT_UNAVAILABLE, in the loader's words, if the library or a symbol is missing. The library stays
 * until the process ends, because GPU drivers leave threads and exit handlers behind. */
kt_status kt_load_library(const char *library, const kt_symbol *symbols, int count,
                          void *functions);

/* An environment variable that says where to load code from. NULL if it is unset or empty, or if
 * the program has more rights than its user. Android's C library has no secure_getenv. */
const char *kt_trusted_variable(const char *name);

#endif
