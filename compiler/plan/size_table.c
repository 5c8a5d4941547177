/* From formulas of sizes to the runtime's few kinds of terms. */
#include "compiler/plan/size_table.h"

typedef struct tabulation {
  kt_arena *arena;
  kt_size_table *table;
  kt_map terms, formulas; /* the position of each that was added */
} tabulation;

static int add_term(tabulation *t, kt_term_op op, int64_t first, int64_t second) {
  const int64_t key[] = {op, first, second};
  const int *known = kt_map_get(&t->terms, key, sizeof key);
  if (known) return *known;
  int position = t->table->terms.count;
  kt_map_put(&t->terms, key, sizeof key, kt_duplicate(t->arena, &position, sizeof position));
  KT_PUSH(t->arena, t->table->terms, (kt_term){.op = op, .first = first, .second = second});
  return position;
}

static int constant(tabulation *t, int64_t value) {
  return add_term(t, KT_TERM_CONSTANT, value, 0);
}

static int scaled(tabulation *t, int term, int64_t factor) {
  return factor == 1 ? term : add_term(t, KT_TERM_MUL, term, constant(t, factor));
}

static int negation(tabulation *t, int condition) {
  return add_term(t, KT_TERM_LESS, condition, constant(t, 1));
}

static int term_of(tabulation *t, const kt_expr *e);

/* A condition is 0 or 1. The importer refuses a size with any other operation than these. */
static int translate(tabulation *t, const kt_expr *e) {
  if (e->op == KT_CONSTANT) return constant(t, e->number);
  if (e->op == KT_SIZE) return add_term(t, KT_TERM_SIZE, e->number, 0);
  if (e->op == KT_SUM) {
    int total = constant(t, e->number);
    for (int i = 0; i < e->count; i++)
      total = add_term(t, KT_TERM_ADD, total, scaled(t, term_of(t, e->operands[i]), e->factors[i]));
    return total;
  }
  int a = term_of(t, e->operands[0]), b = e->count > 1 ? term_of(t, e->operands[1]) : a;
  switch (e->op) {
    case KT_MUL: return add_term(t, KT_TERM_MUL, a, b);
    case KT_DIV: return add_term(t, KT_TERM_DIV, a, b);
    case KT_MOD: return add_term(t, KT_TERM_MOD, a, b);
    case KT_AND:
    case KT_MIN: return add_term(t, KT_TERM_MIN, a, b);
    case KT_OR:
    case KT_MAX: return add_term(t, KT_TERM_MAX, a, b);
    case KT_LESS: return add_term(t, KT_TERM_LESS, a, b);
    case KT_LESS_EQUAL: return negation(t, add_term(t, KT_TERM_LESS, b, a));
    case KT_NOT: return negation(t, a);
    case KT_EQUAL: {
      int less = add_term(t, KT_TERM_LESS, a, b);
      return negation(t, add_term(t, KT_TERM_MAX, less, add_term(t, KT_TERM_LESS, b, a)));
    }
    default: break;
  }
  int chosen = add_term(t, KT_TERM_MUL, a, b), otherwise = term_of(t, e->operands[2]);
  return add_term(t, KT_TERM_ADD, chosen, add_term(t, KT_TERM_MUL, negation(t, a), otherwise));
}

static int term_of(tabulation *t, const kt_expr *e) {
  if (!e) return KT_NO_TERM;
  const int *known = kt_map_get(&t->formulas, &e->id, sizeof e->id);
  if (known) return *known;
  int position = translate(t, e);
  kt_map_put(&t->formulas, &e->id, sizeof e->id,
             kt_duplicate(t->arena, &position, sizeof position));
  return position;
}

static kt_port_extents extents_of(tabulation *t, const kt_graph *graph, const kt_graph_port *port) {
  kt_port_extents extents = {.is_appended = graph->tensors.items[port->tensor].appended_at};
  for (int axis = 0; axis < KT_MAX_RANK; axis++)
    extents.terms[axis] = term_of(t, port->extents[axis]);
  return extents;
}

static void add_ports(tabulation *t, const kt_graph *graph, const kt_graph_port *ports, int count) {
  for (int i = 0; i < count; i++)
    KT_PUSH(t->arena, t->table->ports, extents_of(t, graph, &ports[i]));
}

static void add_control(tabulation *t, const kt_graph *graph, kt_control *control) {
  const kt_graph_control *own = &graph->control;
  for (int i = 0; i < own->found.count; i++)
    control->finders[kt_given_count(graph) + i] = own->found.items[i].node;
  for (int i = 0; i < own->variables.count; i++) {
    const kt_graph_port *port = &own->variables.items[i].port;
    const kt_tensor *tensor = &graph->tensors.items[port->tensor];
    KT_PUSH(t->arena, control->variables,
            (kt_control_variable){tensor->dtype, tensor->shape, extents_of(t, graph, port)});
  }
  for (int i = 0; i < own->directives.count; i++) {
    kt_graph_directive d = own->directives.items[i];
    if (d.term) d.directive.second = term_of(t, d.term);
    KT_PUSH(t->arena, control->directives, d.directive);
  }
}

bool kt_needs_size_table(const kt_graph *graph) {
  return graph->dimensions.count || graph->state_count || graph->control.directives.count;
}

void kt_tabulate_sizes(kt_arena *arena, const kt_graph *graph, kt_size_table *table,
                       kt_control *control) {
  *table = (kt_size_table){.dimension_count = graph->dimensions.count,
                           .found_count = graph->control.found.count,
                           .state_count = graph->state_count};
  if (!kt_needs_size_table(graph)) return;
  tabulation t = {
      .arena = arena, .table = table, .terms = {.arena = arena}, .formulas = {.arena = arena}};
  for (int i = 0; i < graph->dimensions.count; i++) {
    table->dimensions[i] = graph->dimensions.items[i];
    table->definitions[i] = term_of(&t, graph->definitions[i]);
  }
  for (int i = 0; i < graph->requirements.count; i++) {
    const kt_size_requirement *requirement = &graph->requirements.items[i];
    kt_size_check check = {.is_equality = requirement->is_equality,
                           .is_deferred = requirement->is_deferred,
                           .node = requirement->node};
    check.left = term_of(&t, requirement->left);
    check.right = term_of(&t, requirement->right);
    KT_PUSH(arena, table->checks, check);
  }
  add_ports(&t, graph, graph->inputs.items, graph->inputs.count);
  add_ports(&t, graph, graph->outputs.items, graph->outputs.count);
  add_control(&t, graph, control);
}
