/* Any bytes as a target string. One that parses must read back from its own text. */
#include "ir/target.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_target target, again;
  KT_TRY(kt_target_parse(arena, kt_string_of(arena, input.data, input.size), &target));
  const char *text = kt_target_text(arena, &target);
  fuzz_insist(kt_target_parse(arena, text, &again));
  if (strcmp(text, kt_target_text(arena, &again)) == 0) return NULL;
  return kt_fail(KT_INTERNAL, "%s reads back as %s", text, kt_target_text(arena, &again));
}
