/* "Did you mean": the valid name that is nearest to a mistyped one. */
#ifndef KT_BASE_SUGGESTION_H
#define KT_BASE_SUGGESTION_H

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
  if (distance < limit)
    *suggestion =
        (kt_suggestion){.given = suggestion->given, .nearest = name, .distance = distance};
}

/* Suggests each of `words`, which are between spaces. */
static inline void kt_suggest_words(kt_arena *arena, kt_suggestion *suggestion, const char *words) {
  while (*(words += strspn(words, " "))) {
    size_t length = strcspn(words, " ");
    kt_suggest(suggestion, kt_string_of(arena, words, length));
    words += length;
  }
}

/* " (did you mean <prefix><nearest>?)", or "" if nothing is near. */
static inline const char *kt_did_you_mean(kt_arena *arena, const kt_suggestion *suggestion,
                                          const char *prefix) {
  if (!suggestion->nearest) return "";
  return kt_format(arena, " (did you mean %s%s?)", prefix, suggestion->nearest);
}

#endif
