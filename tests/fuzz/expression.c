/* Any text as an expression of a specification, which is parsed and evaluated. */
#include "spec/expression.h"

#include "base/numbers.h"
#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  const char *names[] = {"x", "y"};
  const kt_datum values[] = {{.integer = INT64_MIN}, {KT_TEXT_DATUM, .text = "a"}};
  const kt_python_formula *formula;
  int last_name;
  KT_TRY(kt_parse_formula(arena, kt_string_of(arena, input.data, input.size),
                          (kt_words){.items = names, .count = KT_COUNT(names)}, &formula,
                          &last_name));
  kt_datum result;
  return kt_evaluate_formula(arena, formula, values, &result);
}
