/* The subset of Python that tuning specifications are written in: numbers, strings, lists and their
 * comprehensions, arithmetic, chained comparisons, logic, conditionals, indexing, and the functions
 * abs, ceil, float, floor, int, len, list, log2, max, min, range and sum. Integers have 64 bits. */
#ifndef KT_SPEC_EXPRESSION_H
#define KT_SPEC_EXPRESSION_H

#include "base/text.h"

enum {
  KT_LONGEST_FORMULA = 1 << 16,
  KT_DEEPEST_FORMULA = 64,
  KT_MOST_FORMULA_STEPS = 1 << 20, /* of one evaluation: operations, and items of lists */
};

typedef struct kt_datum {
  enum {
    KT_INTEGER_DATUM,
    KT_REAL_DATUM,
    KT_TEXT_DATUM,
    KT_LIST_DATUM
  } kind; /* a bool is 0 or 1 */
  int count;
  union {
    int64_t integer;
    double real;
    const char *text;
    const struct kt_datum *items;
  };
} kt_datum;

bool kt_is_true(kt_datum datum);

/* As Python's ==. */
bool kt_same_datum(kt_datum a, kt_datum b);

typedef struct kt_formula_node kt_python_formula;

/* It may use `names`. `last_name` gets the position of the last of them that it does, or -1. */
kt_status kt_parse_formula(kt_arena *arena, const char *text, kt_words names,
                           const kt_python_formula **formula, int *last_name);

bool kt_formula_reads(const kt_python_formula *formula, int name);

/* `values` has one for each of those names, up to that last. Lists are made in `arena`. */
kt_status kt_evaluate_formula(kt_arena *arena, const kt_python_formula *formula,
                              const kt_datum *values, kt_datum *result);

#endif
