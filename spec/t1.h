/* The space of a tuning specification in the T1 format. */
#ifndef KT_SPEC_T1_H
#define KT_SPEC_T1_H

#include "spec/expression.h"

enum { KT_MOST_PARAMETERS = 256, KT_MOST_PARAMETER_VALUES = 4096 };

typedef struct kt_parameter {
  const char *name;
  KT_LIST(kt_datum) values; /* distinct, and no lists */
} kt_parameter;

typedef KT_LIST(kt_parameter) kt_parameter_list;

/* The position of `value` among the parameter's, to which it is added if it is new. */
kt_status kt_add_parameter_value(kt_arena *arena, kt_parameter *parameter, kt_datum value,
                                 int *position);

typedef struct kt_condition {
  const char *text;
  const kt_python_formula *formula;
  int last_parameter; /* that it reads, or -1 */
} kt_condition;

typedef struct kt_specification {
  kt_parameter_list parameters;
  KT_LIST(kt_condition) conditions;
} kt_specification;

kt_status kt_read_specification(kt_arena *arena, const char *path, kt_specification *specification);

typedef struct kt_configuration_count {
  double all, legal;
  bool is_exact; /* or else `legal` is estimated from a sample */
} kt_configuration_count;

kt_status kt_count_configurations(kt_arena *arena, const kt_specification *specification,
                                  kt_configuration_count *count);

#endif
