/* Any bytes as a target string, or as TVM's JSON. One that parses must read back from its own text.
 */
#include "ir/target_match.h"

#include <string.h>

#include "api/tvm_target.h"
#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_target target, again;
  const char *text;
  KT_TRY(kt_target_string(arena, kt_string_of(arena, input.data, input.size), &text));
  KT_TRY(kt_target_parse(arena, text, &target));
  text = kt_target_text(arena, &target);
  fuzz_insist(kt_target_parse(arena, text, &again));
  kt_target_may_mean(&target, &again); /* It reads a model as a list of cores. */
  if (strcmp(text, kt_target_text(arena, &again)) == 0) return NULL;
  return kt_fail(KT_INTERNAL, "%s reads back as %s", text, kt_target_text(arena, &again));
}
