/* What each node is, and one list of everything in a model that is not supported. */
#include <string.h>

#include "compiler/onnx/model.h"
#include "compiler/onnx/tensor.h"

static const char *function_key(kt_arena *arena, kt_name domain, kt_name name, kt_name overload) {
  return kt_format(arena, "%s\n%s\n%s", kt_domain_text(arena, domain), kt_name_text(arena, name),
                   kt_name_text(arena, overload));
}

void kt_index_functions(kt_onnx_model *model) {
  model->functions = (kt_map){.arena = model->scratch};
  for (size_t i = 0; i < model->proto->n_functions; i++) {
    Kt__Onnx__Function *function = model->proto->functions[i];
    const char *key =
        function_key(model->scratch, function->domain, function->name, function->overload);
    kt_map_put(&model->functions, key, strlen(key), function);
  }
}

const Kt__Onnx__Function *kt_function_of(const kt_onnx_model *model, const Kt__Onnx__Node *node) {
  if (model->functions.count == 0) return NULL;
  const char *key = function_key(model->scratch, node->domain, node->operator_name, node->overload);
  return kt_map_get(&model->functions, key, strlen(key));
}

const kt_operator *kt_operator_of(const kt_onnx_model *model, const Kt__Onnx__Node *node) {
  return kt_find_operator(kt_domain_text(model->scratch, node->domain),
                          kt_name_text(model->scratch, node->operator_name));
}

bool kt_is_branching(const Kt__Onnx__Node *node) {
  return kt_name_is(node->operator_name, "If") &&
         (node->domain.len == 0 || kt_name_is(node->domain, "ai.onnx"));
}

enum { PLACES_NAMED = 3 };

/* An operator or a type, and where it occurs. */
typedef struct obstacle {
  const char *what;
  int count;
  kt_text places;
} obstacle;

typedef struct survey {
  const kt_onnx_model *model;
  kt_arena *arena;
  bool in_branches;
  kt_map by_name;
  KT_LIST(obstacle *) obstacles;
  kt_map
      odd_weights; /* the initializers of unsupported types, which matter only if they are used */
  kt_map functions_seen;
  KT_LIST(const Kt__Onnx__Function *) functions;
} survey;

static void record(survey *s, const char *what, const char *place) {
  obstacle *found = kt_map_get(&s->by_name, what, strlen(what));
  if (!found) {
    found =
        kt_duplicate(s->arena, &(obstacle){.what = what, .count = 0, .places = {.arena = s->arena}},
                     sizeof *found);
    kt_map_put(&s->by_name, what, strlen(what), found);
    KT_PUSH(s->arena, s->obstacles, found);
  }
  if (found->count < PLACES_NAMED)
    kt_append(&found->places, "%s%s", found->count ? ", " : "", place);
  found->count++;
}

/* NULL for one that is supported. */
static const char *lacking_type(const survey *s, int64_t type) {
  if (type == KT_FLOAT64 && s->model->is_for_gpu) return "float64 on a GPU";
  return kt_is_dtype(type) ? NULL : kt_onnx_type_name(type);
}

static void check_type(survey *s, int64_t type, const Kt__Onnx__Node *node) {
  const char *name = lacking_type(s, type);
  if (name) record(s, kt_format(s->arena, "type %s", name), kt_node_text(s->arena, node));
}

static void check_declaration(survey *s, const char *role, const Kt__Onnx__Declaration *port) {
  const Kt__Onnx__Type *type = port->type;
  if (!type) return;
  const char *name = NULL;
  if (type->has_sequence) name = "sequence";
  if (type->has_map) name = "map";
  if (type->has_sparse) name = "sparse tensor";
  if (type->has_maybe) name = "optional";
  if (type->tensor && type->tensor->dtype) name = lacking_type(s, type->tensor->dtype);
  if (!name) return;
  record(s, kt_format(s->arena, "type %s", name),
         kt_format(s->arena, "%s '%s'", role, kt_name_text(s->arena, port->name)));
}

static void check_graph(survey *s, const Kt__Onnx__Graph *graph);

static void check_operator(survey *s, const Kt__Onnx__Node *node) {
  if (kt_operator_of(s->model, node)) return;
  const Kt__Onnx__Function *function = kt_function_of(s->model, node);
  if (!function) {
    const char *domain = kt_domain_text(s->arena, node->domain);
    const char *name = kt_name_text(s->arena, node->operator_name);
    record(s, kt_format(s->arena, "operator %s%s%s", domain, *domain ? "." : "", name),
           kt_node_text(s->arena, node) + strlen(name) + 1);
  } else if (!kt_map_get(&s->functions_seen, &function, sizeof(void *))) {
    kt_map_put(&s->functions_seen, &function, sizeof(void *), s);
    KT_PUSH(s->arena, s->functions, function);
  }
}

static bool takes_4_bits(const Kt__Onnx__Node *node) {
  return kt_name_is(node->operator_name, "DequantizeLinear") ||
         kt_name_is(node->operator_name, "QuantizeLinear") ||
         kt_name_is(node->operator_name, "GatherBlockQuantized");
}

static void check_node(survey *s, const Kt__Onnx__Node *node) {
  check_operator(s, node);
  for (size_t i = 0; i < node->n_inputs; i++) {
    const Kt__Onnx__Tensor *weight =
        node->inputs[i].len ? kt_map_get(&s->odd_weights, node->inputs[i].data, node->inputs[i].len)
                            : NULL;
    if (weight && !(kt_is_4_bit_type(weight->dtype) && takes_4_bits(node)))
      check_type(s, weight->dtype, node);
  }
  for (size_t i = 0; i < node->n_attributes; i++) {
    const Kt__Onnx__Attribute *attribute = node->attributes[i];
    if (attribute->tensor) check_type(s, attribute->tensor->dtype, node);
    if (attribute->graph && (s->in_branches || !kt_is_branching(node)))
      check_graph(s, attribute->graph);
  }
  const Kt__Onnx__Attribute *to = kt_attribute_named(node, "to");
  if (to && to->has_integer && kt_name_is(node->operator_name, "Cast"))
    check_type(s, to->integer, node);
}

static void check_graph(survey *s, const Kt__Onnx__Graph *graph) {
  for (size_t i = 0; i < graph->n_initializers; i++) {
    Kt__Onnx__Tensor *weight = graph->initializers[i];
    if (kt_is_dtype(weight->dtype) || weight->name.len == 0) continue;
    kt_map_put(&s->odd_weights, weight->name.data, weight->name.len, weight);
  }
  if (graph->n_sparse_initializers) record(s, "type sparse tensor", "an initializer");
  for (size_t i = 0; i < graph->n_nodes; i++) check_node(s, graph->nodes[i]);
  if (graph != s->model->proto->graph) return; /* An inner graph's values are what it is given. */
  for (size_t i = 0; i < graph->n_inputs; i++) {
    kt_name name = graph->inputs[i]->name;
    if (name.len && kt_map_get(&s->odd_weights, name.data, name.len)) continue;
    check_declaration(s, "input", graph->inputs[i]);
  }
  for (size_t i = 0; i < graph->n_outputs; i++) check_declaration(s, "output", graph->outputs[i]);
}

kt_status kt_survey(const kt_onnx_model *model, bool in_branches) {
  kt_arena *arena = model->scratch;
  survey s = {.model = model,
              .arena = arena,
              .in_branches = in_branches,
              .by_name = {.arena = arena},
              .odd_weights = {.arena = arena},
              .functions_seen = {.arena = arena}};
  check_graph(&s, model->proto->graph);
  s.odd_weights = (kt_map){.arena = arena}; /* A function's names are its own. */
  for (int i = 0; i < s.functions.count; i++) {
    const Kt__Onnx__Function *function = s.functions.items[i];
    for (size_t k = 0; k < function->n_nodes; k++) check_node(&s, function->nodes[k]);
  }
  if (s.obstacles.count == 0) return NULL;

  kt_text list = {.arena = arena};
  for (int i = 0; i < s.obstacles.count; i++) {
    const obstacle *found = s.obstacles.items[i];
    kt_append(&list, "%s%s (%s", i ? ", " : "", found->what, kt_text_string(&found->places));
    if (found->count > PLACES_NAMED) kt_append(&list, " and %d more", found->count - PLACES_NAMED);
    kt_append(&list, ")");
  }
  return kt_fail(KT_UNSUPPORTED,
                 "not supported: %s; export the model with only the operators and types in "
                 "docs/operators.md",
                 kt_text_string(&list));
}
