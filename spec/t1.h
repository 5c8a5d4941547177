/* The space of a tuning specification in the T1 format. */
#ifndef KT_SPEC_T1_H
#define KT_SPEC_T1_H

#include "spec/json_file.h"

enum { KT_MOST_PARAMETERS = 256, KT_MOST_PARAMETER_VALUES = 4096, KT_MOST_CONDITIONS = 1024 };

typedef struct kt_parameter {
  const char *name;
  KT_LIST(kt_datum) values; /* distinct, and no lists */
  int usual;                /* the position of its default */
} kt_parameter;

typedef KT_LIST(kt_parameter) kt_parameter_list;

/* The position of `value` among the parameter's, or -1. */
int kt_find_parameter_value(const kt_parameter *parameter, kt_datum value);

/* The same, but a new one is added. */
kt_status kt_add_parameter_value(kt_arena *arena, kt_parameter *parameter, kt_datum value,
                                 int *position);

typedef struct kt_condition {
  const char *text;
  const kt_python_formula *formula;
  KT_LIST(int) parameters; /* that it reads, rising */
} kt_condition;

typedef struct kt_specification {
  kt_parameter_list parameters;
  KT_LIST(kt_condition) conditions;
  kt_words names;        /* that formulas may use: the parameters', and then ProblemSize */
  kt_datum problem_size; /* a list of integers, which may be empty */
} kt_specification;

/* `problem_size` replaces the file's own unless it is empty. */
kt_status kt_read_specification(kt_arena *arena, const json_t *root, kt_datum problem_size,
                                kt_specification *specification);

/* A configuration is given by its choices: for each parameter, the position of its value. This
 * gives the values of the specification's names there, with room for KT_MOST_PARAMETERS + 1. */
void kt_bind_names(const kt_specification *specification, const int *choices, kt_datum *values);

/* Changes choices, few and by little, until all conditions hold. False if that takes more than
 * `tests` tests of one. A condition that cannot be evaluated does not hold. */
bool kt_satisfy_conditions(kt_arena *arena, const kt_specification *specification, int tests,
                           int *choices);

/* The defaults, or if they break a condition, a legal configuration near them. */
kt_status kt_default_configuration(kt_arena *arena, const kt_specification *specification,
                                   const int **choices);

typedef struct kt_configuration_count {
  double all, legal;
  bool is_exact; /* or else `legal` is estimated from a sample */
} kt_configuration_count;

kt_status kt_count_configurations(kt_arena *arena, const kt_specification *specification,
                                  kt_configuration_count *count);

#endif
