/* Counting legal configurations by backtracking, or where that would take too long, by sampling. */
#include <math.h>

#include "base/numbers.h"
#include "spec/t1.h"

enum { MOST_TESTS = 4000000, TESTS_OF_AN_ARENA = 1024 };

typedef struct counter {
  kt_arena *arena, *scratch;
  const kt_specification *of;
  int constrained; /* no condition reads a parameter from this one on */
  kt_datum values[KT_MOST_PARAMETERS + 1];
  int64_t tests;
  double legal;
} counter;

static int last_parameter_of(const kt_condition *condition) {
  return condition->parameters.count ? condition->parameters.items[condition->parameters.count - 1]
                                     : 0;
}

/* Tries the conditions that `parameter` is the last to decide. */
static kt_status passes(counter *c, int parameter, bool *holds) {
  *holds = true, c->tests++;
  for (int i = 0; *holds && i < c->of->conditions.count; i++) {
    const kt_condition *condition = &c->of->conditions.items[i];
    if (last_parameter_of(condition) != parameter) continue;
    if (++c->tests % TESTS_OF_AN_ARENA < 2)
      kt_arena_destroy(c->scratch), c->scratch = kt_arena_child(c->arena);
    kt_datum result;
    KT_TRY(kt_annotate(kt_evaluate_formula(c->scratch, condition->formula, c->values, &result),
                       "the condition '%.200s'", condition->text));
    *holds = kt_is_true(result);
  }
  return NULL;
}

static kt_status count_from(counter *c, int parameter) {
  if (parameter == c->constrained) {
    c->legal++;
    return NULL;
  }
  const kt_parameter *own = &c->of->parameters.items[parameter];
  for (int i = 0; i < own->values.count && c->tests < MOST_TESTS; i++) {
    bool holds;
    c->values[parameter] = own->values.items[i];
    KT_TRY(passes(c, parameter, &holds));
    if (holds) KT_TRY(count_from(c, parameter + 1));
  }
  return NULL;
}

static kt_status sample(counter *c, double *share) {
  kt_random random = {0};
  int samples = 0;
  for (c->tests = 0, c->legal = 0; c->tests < MOST_TESTS; samples++) {
    bool holds = true;
    for (int i = 0; holds && i < c->constrained; i++) {
      const kt_parameter *own = &c->of->parameters.items[i];
      c->values[i] = own->values.items[kt_random_below(&random, own->values.count)];
      KT_TRY(passes(c, i, &holds));
    }
    c->legal += holds;
  }
  *share = c->legal / samples;
  return NULL;
}

kt_status kt_count_configurations(kt_arena *arena, const kt_specification *specification,
                                  kt_configuration_count *count) {
  counter c = {
      .arena = arena, .scratch = kt_arena_child(arena), .of = specification, .constrained = 1};
  for (int i = 0; i < specification->conditions.count; i++)
    c.constrained =
        (int)kt_greater(c.constrained, last_parameter_of(&specification->conditions.items[i]) + 1);
  c.values[specification->parameters.count] = specification->problem_size;
  KT_TRY(count_from(&c, 0));
  *count = (kt_configuration_count){.all = 1, .legal = c.legal, .is_exact = c.tests < MOST_TESTS};
  for (int i = 0; i < specification->parameters.count; i++) {
    count->all *= specification->parameters.items[i].values.count;
    if (i >= c.constrained) count->legal *= specification->parameters.items[i].values.count;
  }
  if (count->is_exact) return NULL;
  double share;
  KT_TRY(sample(&c, &share));
  count->legal = round(share * count->all);
  return NULL;
}
