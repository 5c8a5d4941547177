/* Meeting the conditions by the min-conflicts heuristic, which finds legal configurations where far
 * too few are legal for sampling to. */
#include "base/hash.h"
#include "base/numbers.h"
#include "spec/t1.h"

typedef struct solver {
  kt_arena *arena;
  const kt_specification *of;
  kt_datum values[KT_MOST_PARAMETERS + 1];
  int tests_left;
} solver;

static bool holds(solver *s, const kt_condition *condition) {
  kt_datum result;
  kt_status status = kt_evaluate_formula(s->arena, condition->formula, s->values, &result);
  bool is_true = !status && kt_is_true(result);
  kt_status_free(status);
  s->tests_left--;
  return is_true;
}

static bool reads(const kt_condition *condition, int parameter) {
  for (int i = 0; i < condition->parameters.count; i++) {
    if (condition->parameters.items[i] == parameter) return true;
  }
  return false;
}

static int conflicts_of(solver *s, int parameter) {
  int count = 0;
  for (int i = 0; i < s->of->conditions.count; i++) {
    const kt_condition *condition = &s->of->conditions.items[i];
    count += reads(condition, parameter) && !holds(s, condition);
  }
  return count;
}

/* The nearest value with the fewest conflicts among those that meet `broken`, or else any. */
static int mend(solver *s, const kt_condition *broken, int parameter, int from, kt_random *random) {
  const kt_parameter *own = &s->of->parameters.items[parameter];
  int best = kt_random_below(random, own->values.count), fewest = INT32_MAX;
  for (int step = 1; step < 2 * own->values.count && fewest && s->tests_left > 0; step++) {
    int choice = from + (step % 2 ? -(step + 1) / 2 : step / 2);
    if (choice < 0 || choice >= own->values.count) continue;
    s->values[parameter] = own->values.items[choice];
    int conflicts = holds(s, broken) ? conflicts_of(s, parameter) : INT32_MAX;
    if (conflicts < fewest) best = choice, fewest = conflicts;
  }
  s->values[parameter] = own->values.items[best];
  return best;
}

bool kt_satisfy_conditions(kt_arena *arena, const kt_specification *specification, int tests,
                           int *choices) {
  int count = specification->conditions.count, met = 0;
  solver s;
  s.arena = kt_arena_child(arena), s.of = specification, s.tests_left = tests;
  kt_bind_names(specification, choices, s.values);
  kt_random random = {kt_hash(choices, (size_t)specification->parameters.count * sizeof *choices)};
  for (int i = 0; met < count; i = (i + 1) % count) {
    const kt_condition *condition = &specification->conditions.items[i];
    met = holds(&s, condition) ? met + 1 : 0;
    if (met) continue;
    if (s.tests_left <= 0 || !condition->parameters.count) break;
    int parameter =
        condition->parameters.items[kt_random_below(&random, condition->parameters.count)];
    choices[parameter] = mend(&s, condition, parameter, choices[parameter], &random);
  }
  kt_arena_destroy(s.arena);
  return met == count;
}

/* One that cannot be evaluated does not hold, so its fault shows only when nothing is legal. */
static kt_status check_conditions(kt_arena *arena, const kt_specification *specification,
                                  const int *choices) {
  kt_datum values[KT_MOST_PARAMETERS + 1], result;
  kt_bind_names(specification, choices, values);
  for (int i = 0; i < specification->conditions.count; i++) {
    const kt_condition *own = &specification->conditions.items[i];
    KT_TRY(kt_annotate(kt_evaluate_formula(arena, own->formula, values, &result),
                       "the condition '%.200s'", own->text));
  }
  return NULL;
}

kt_status kt_default_configuration(kt_arena *arena, const kt_specification *specification,
                                   const int **choices) {
  enum { STARTS = 40, TESTS = 50000 };
  int *found = KT_NEW(arena, int, specification->parameters.count);
  *choices = found;
  for (int i = 0; i < specification->parameters.count; i++)
    found[i] = specification->parameters.items[i].usual;
  kt_random random = {0};
  for (int start = 0; start < STARTS; start++) {
    if (kt_satisfy_conditions(arena, specification, TESTS, found)) return NULL;
    for (int i = 0; i < specification->parameters.count; i++)
      found[i] = kt_random_below(&random, specification->parameters.items[i].values.count);
  }
  KT_TRY(check_conditions(arena, specification, found));
  return kt_fail(KT_INVALID,
                 "no configuration was found that meets all the conditions; loosen them, "
                 "or give each parameter a \"Default\" that does");
}
