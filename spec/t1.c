/* Reading a specification's parameters and conditions. */
#include "spec/t1.h"

#include <string.h>

#include "base/numbers.h"
#include "spec/record.h"

int kt_find_parameter_value(const kt_parameter *parameter, kt_datum value) {
  int position = parameter->values.count - 1;
  while (position >= 0 && !kt_same_datum(parameter->values.items[position], value)) position--;
  return position;
}

kt_status kt_add_parameter_value(kt_arena *arena, kt_parameter *parameter, kt_datum value,
                                 int *position) {
  if ((*position = kt_find_parameter_value(parameter, value)) >= 0) return NULL;
  *position = parameter->values.count;
  if (*position == KT_MOST_PARAMETER_VALUES)
    return kt_fail(KT_UNSUPPORTED, "'%s' is past the limit of %d values; drop some",
                   parameter->name, KT_MOST_PARAMETER_VALUES);
  KT_PUSH(arena, parameter->values, value);
  return NULL;
}

static kt_status listed_values(kt_arena *arena, const json_t *given, kt_datum *list) {
  if (json_is_string(given)) {
    const kt_python_formula *formula;
    int last_name;
    KT_TRY(kt_parse_formula(arena, json_string_value(given), (kt_words){0}, &formula, &last_name));
    return kt_evaluate_formula(arena, formula, NULL, list);
  }
  kt_datum *items = KT_NEW(arena, kt_datum, json_array_size(given));
  *list = (kt_datum){KT_LIST_DATUM, (int)json_array_size(given), .items = items};
  for (int i = 0; i < list->count; i++) {
    if (!kt_datum_of_json(json_array_get(given, (size_t)i), &items[i]))
      items[i].kind = KT_LIST_DATUM;
  }
  return NULL;
}

/* Some files put it in a list, spell a number as a string, or keep one that they no longer offer.
 * -1 if it is none of the values. */
static int default_of(kt_arena *arena, const json_t *given, const kt_parameter *parameter) {
  if (json_array_size(given) == 1) given = json_array_get(given, 0);
  kt_datum value;
  if (!kt_datum_of_json(given, &value)) return -1;
  int position = kt_find_parameter_value(parameter, value);
  if (position >= 0 || value.kind != KT_TEXT_DATUM) return position;
  kt_status status = listed_values(arena, given, &value);
  position = status ? -1 : kt_find_parameter_value(parameter, value);
  kt_status_free(status);
  return position;
}

static kt_status read_parameter(kt_arena *arena, const json_t *given, kt_parameter *parameter) {
  *parameter = (kt_parameter){.name = json_string_value(json_object_get(given, "Name"))};
  if (!parameter->name) return kt_fail(KT_INVALID, "a parameter has no \"Name\"; give it one");
  kt_datum list;
  KT_TRY(kt_annotate(listed_values(arena, json_object_get(given, "Values"), &list),
                     "the values of '%s'", parameter->name));
  bool is_flat = list.count > 0;
  for (int i = 0, position; is_flat && i < list.count; i++) {
    is_flat = list.items[i].kind != KT_LIST_DATUM;
    if (is_flat) KT_TRY(kt_add_parameter_value(arena, parameter, list.items[i], &position));
  }
  parameter->usual =
      (int)kt_greater(default_of(arena, json_object_get(given, "Default"), parameter), 0);
  if (is_flat) return NULL;
  return kt_fail(
      KT_INVALID,
      "the \"Values\" of '%s' must be a list of numbers or strings, such as \"[1, 2, 4]\"",
      parameter->name);
}

static kt_status add_condition(kt_arena *arena, const json_t *given, kt_specification *made) {
  kt_condition c = {.text = kt_json_string_at(given, "Expression", NULL)};
  if (!c.text)
    return kt_fail(KT_INVALID, "condition %d has no \"Expression\"; give it one",
                   made->conditions.count + 1);
  int last_name;
  KT_TRY(kt_annotate(kt_parse_formula(arena, c.text, made->names, &c.formula, &last_name),
                     "the condition '%.200s'", c.text));
  for (int i = 0; i <= last_name && i < made->parameters.count; i++) {
    if (kt_formula_reads(c.formula, i)) KT_PUSH(arena, c.parameters, i);
  }
  KT_PUSH(arena, made->conditions, c);
  return NULL;
}

static kt_status read_space(kt_arena *arena, const json_t *space, kt_specification *made) {
  const json_t *parameters = json_object_get(space, "TuningParameters"),
               *conditions = json_object_get(space, "Conditions");
  if (!json_array_size(parameters))
    return kt_fail(
        KT_INVALID,
        "it is no T1 specification: its \"ConfigurationSpace\" must list \"TuningParameters\"");
  if (json_array_size(parameters) > KT_MOST_PARAMETERS)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d parameters; drop some",
                   KT_MOST_PARAMETERS);
  if (conditions && !json_is_array(conditions))
    return kt_fail(KT_INVALID, "its \"Conditions\" must be a list");
  if (json_array_size(conditions) > KT_MOST_CONDITIONS)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d conditions; join some",
                   KT_MOST_CONDITIONS);
  for (size_t i = 0; i < json_array_size(parameters); i++) {
    kt_parameter parameter;
    KT_TRY(read_parameter(arena, json_array_get(parameters, i), &parameter));
    for (int k = 0; k < made->names.count; k++) {
      if (strcmp(made->names.items[k], parameter.name) == 0)
        return kt_fail(KT_INVALID, "two parameters are called '%s'; rename one", parameter.name);
    }
    KT_PUSH(arena, made->parameters, parameter);
    KT_PUSH(arena, made->names, parameter.name);
  }
  KT_PUSH(arena, made->names, "ProblemSize");
  for (size_t i = 0; i < json_array_size(conditions); i++)
    KT_TRY(add_condition(arena, json_array_get(conditions, i), made));
  return NULL;
}

kt_status kt_read_specification(kt_arena *arena, const json_t *root, kt_datum problem_size,
                                kt_specification *specification) {
  *specification = (kt_specification){.problem_size = problem_size};
  const json_t *own = json_object_get(json_object_get(root, "KernelSpecification"), "ProblemSize");
  if (!problem_size.count && !kt_problem_size_of_json(arena, own, &specification->problem_size))
    return kt_fail(KT_INVALID, "its \"ProblemSize\" must be a list of whole numbers above 0");
  return read_space(arena, json_object_get(root, "ConfigurationSpace"), specification);
}

void kt_bind_names(const kt_specification *specification, const int *choices, kt_datum *values) {
  for (int i = 0; i < specification->parameters.count; i++)
    values[i] = specification->parameters.items[i].values.items[choices[i]];
  values[specification->parameters.count] = specification->problem_size;
}
