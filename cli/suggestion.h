/* "Did you mean": the valid name that is nearest to a mistyped one. */
#ifndef KT_CLI_SUGGESTION_H
#define KT_CLI_SUGGESTION_H

#include <string.h>

#include "base/text.h"

/* Starts as `{given}`. */
typedef struct kt_suggestion {
  const char *given;
  const char *nearest; /* NULL while none is near enough to be a slip */
  int distance;
} kt_suggestion;

static inline void kt_suggest(kt_suggestion *suggestion, const char *name) {
  int distance = kt_edit_distance(suggestion->given, name);
  int limit = suggestion->nearest ? suggestion->distance : 2 + (int)strlen(name) / 3;
  if (distance < limit) *suggestion = (kt_suggestion){suggestion->given, name, distance};
}

#endif
