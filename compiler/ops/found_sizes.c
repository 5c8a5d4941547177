/* Found dimensions are called found1, found2 and so on, in the order of the model's nodes. */
#include "compiler/ops/found_sizes.h"

#include <math.h>
#include <string.h>

#include "ir/rewrite.h"

static const char prefix[] = "found";

int64_t kt_default_bound(int extents) {
  enum { LONGEST = 16384, ALL_BITS = 26 };
  return kt_lesser(LONGEST, llround(exp2((double)ALL_BITS / fmax(extents, 1))));
}

bool kt_is_found_name(const char *name) {
  if (strncmp(name, prefix, strlen(prefix)) != 0) return false;
  name += strlen(prefix);
  return *name && !name[strspn(name, "0123456789")];
}

bool kt_is_found(kt_node *node, const kt_expr *size) {
  kt_expr_list sizes = {0};
  kt_collect(node->scratch, size, KT_SIZE, &sizes);
  for (int i = 0; i < sizes.count; i++) {
    if (sizes.items[i]->number >= kt_given_count(node->builder->graph)) return true;
  }
  return false;
}

int kt_add_found_dimension(kt_node *node, int64_t most) {
  kt_graph *graph = node->builder->graph;
  kt_graph_control *control = &graph->control;
  if (graph->dimensions.count == KT_MOST_DIMENSIONS) {
    kt_unsupported(node,
                   "the model is past the limit of %d sizes that vary or depend on data; "
                   "give what decides some with --constant",
                   KT_MOST_DIMENSIONS);
  }
  kt_dimension dimension = {.name =
                                kt_format(graph->arena, "%s%d", prefix, control->found.count + 1),
                            .most = kt_lesser(most, KT_MAX_ELEMENTS)};
  for (int i = 0; i < node->builder->bound_count; i++) {
    const kt_dimension *given = &node->builder->bounds[i];
    if (strcmp(given->name, dimension.name) == 0)
      dimension.least = given->least, dimension.most = given->most;
  }
  KT_PUSH(graph->arena, graph->dimensions, dimension);
  KT_PUSH(graph->arena, control->found,
          (kt_found_dimension){.node = node->origin,
                               .region = control->open_region,
                               .first_slot = control->directives.count + 1});
  return graph->dimensions.count - 1;
}

const kt_expr *kt_size_numbered(kt_node *node, int dimension) {
  return kt_size(node->pool, dimension, &node->builder->graph->dimensions.items[dimension]);
}

void kt_refuse_sequence(kt_node *node, const kt_node_value *x) {
  if (!x->is_sequence) return;
  kt_unsupported(node, "a sequence cannot leave a branch or a trip that is decided at run time; "
                       "give what decides it with --constant, or export the model with tensors");
}

int kt_computed_variable(kt_node *node, const kt_node_value *x) {
  kt_graph *graph = node->builder->graph;
  kt_graph_control *control = &graph->control;
  kt_refuse_sequence(node, x);
  for (int i = 0; i < control->variables.count; i++) {
    const kt_graph_variable *known = &control->variables.items[i];
    if (known->is_computed && known->port.tensor == x->tensor &&
        graph->tensors.items[x->tensor].role == KT_STAGE)
      return i;
  }
  kt_graph_variable variable = {.port = kt_port_of_tensor(graph, node->origin, x->tensor),
                                .is_computed = true,
                                .memory = control->variables.count};
  variable.port.nodes = node->self;
  KT_PUSH(graph->arena, control->variables, variable);
  return variable.memory;
}

const kt_expr *kt_found_size(kt_node *node, const kt_expr *value, int64_t most) {
  if (!(value->flags & KT_READS)) return value;
  kt_graph *graph = node->builder->graph;
  kt_graph_control *control = &graph->control;
  for (int i = 0; i < control->found.count; i++) {
    const kt_found_dimension *known = &control->found.items[i];
    if (known->value == value && kt_is_within_region(graph, known->region))
      return kt_size_numbered(node, kt_given_count(graph) + i);
  }
  int source = kt_computed_variable(node, kt_compute(node, KT_INT64, &(kt_shape){0}, value));
  int dimension = kt_add_found_dimension(node, kt_bounded(value->most, 0, most));
  control->found.items[control->found.count - 1].value = value;
  kt_add_directive(graph, (kt_graph_directive){{KT_DO_READ_SIZE, dimension, source},
                                               .source_slot = control->directives.count});
  return kt_size_numbered(node, dimension);
}

typedef struct expansion {
  kt_graph *graph;
  int loads_left;
} expansion;

static const kt_expr *expand_load(kt_pool *pool, const kt_expr *load, void *context) {
  expansion *e = context;
  const kt_tensor *source = &e->graph->tensors.items[load->number];
  if (source->role != KT_STAGE) return kt_load_as_literal(pool, load, e->graph);
  if (source->reducer || source->dtype == KT_FLOAT64 || (source->value->flags & KT_MAY_FAIL) ||
      --e->loads_left < 0)
    return load;
  for (int i = 0; i < load->count; i++) {
    const kt_expr *index = load->operands[i];
    if (index->op != KT_CONSTANT || index->number < 0 || index->number >= source->shape.dims[i])
      return load;
  }
  const kt_expr *value = kt_substitute(pool, source->value, load->count, load->operands);
  value = kt_cast(pool, kt_rewrite(pool, value, KT_LOAD, expand_load, e), source->dtype);
  return value->flags & KT_READS ? kt_graph_load(e->graph, (int)load->number, load->operands)
                                 : value;
}

const kt_expr *kt_element_of(kt_node *node, const kt_node_value *x, int64_t position) {
  enum { MOST_LOADS = 64 };
  kt_graph *graph = node->builder->graph;
  const kt_expr *known = kt_element_formula(graph, x->tensor, position);
  if (known) return known;
  kt_need_fixed(node, &x->shape, ~0U);
  kt_indices i;
  kt_unflatten(node->pool, kt_int(node->pool, position), x->shape.rank, x->shape.dims, i.at);
  return kt_rewrite(node->pool, kt_at(node, x, i), KT_LOAD, expand_load,
                    &(expansion){graph, MOST_LOADS});
}
