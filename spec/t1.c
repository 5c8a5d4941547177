/* Reading a specification's parameters and conditions. */
#include "spec/t1.h"

#include <string.h>

#include "spec/json_file.h"

kt_status kt_add_parameter_value(kt_arena *arena, kt_parameter *parameter, kt_datum value,
                                 int *position) {
  for (*position = 0; *position < parameter->values.count; ++*position) {
    if (kt_same_datum(parameter->values.items[*position], value)) return NULL;
  }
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
  if (is_flat) return NULL;
  return kt_fail(
      KT_INVALID,
      "the \"Values\" of '%s' must be a list of numbers or strings, such as \"[1, 2, 4]\"",
      parameter->name);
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
  kt_words names = {0};
  for (size_t i = 0; i < json_array_size(parameters); i++) {
    kt_parameter parameter;
    KT_TRY(read_parameter(arena, json_array_get(parameters, i), &parameter));
    for (int k = 0; k < names.count; k++) {
      if (strcmp(names.items[k], parameter.name) == 0)
        return kt_fail(KT_INVALID, "two parameters are called '%s'; rename one", parameter.name);
    }
    KT_PUSH(arena, made->parameters, parameter);
    KT_PUSH(arena, names, parameter.name);
  }
  for (size_t i = 0; i < json_array_size(conditions); i++) {
    kt_condition c = {
        .text = json_string_value(json_object_get(json_array_get(conditions, i), "Expression"))};
    if (!c.text)
      return kt_fail(KT_INVALID, "condition %zu has no \"Expression\"; give it one", i + 1);
    KT_TRY(kt_annotate(kt_parse_formula(arena, c.text, names, &c.formula, &c.last_parameter),
                       "the condition '%.200s'", c.text));
    KT_PUSH(arena, made->conditions, c);
  }
  return NULL;
}

kt_status kt_read_specification(kt_arena *arena, const char *path,
                                kt_specification *specification) {
  json_t *root;
  *specification = (kt_specification){0};
  KT_TRY(kt_load_json_file(arena, path, &root));
  return kt_annotate(read_space(arena, json_object_get(root, "ConfigurationSpace"), specification),
                     "%s", path);
}
