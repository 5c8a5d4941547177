/* One walk from the inputs on, which lists the live tensors anew.
 *
 * - A stage that repeats an earlier one is that one.
 * - A view of a view is one view, so that transposes cancel; and a load that falls within one part
 *   of a concatenation reads that part.
 * - Element-wise work moves ahead of a view where it can then be a reduction's epilogue:
 *   relu(transpose(conv)) becomes transpose(relu(conv)).
 * - A factor that is the same for all the terms of a product becomes its epilogue, as attention's
 *   scales and its softmax's division do: sum((x / s) * w) becomes sum(x * w) / s. So does a mask
 *   that turns all the terms to 0, or none. */
#include <math.h>

#include "base/map.h"
#include "compiler/graph/views.h"
#include "ir/workload.h"

typedef struct walk {
  kt_arena *arena;
  kt_graph *graph;
  int *moved; /* from an old position to the new one */
  kt_map stages;
  KT_LIST(bool) is_open; /* for each new tensor: work on it could still join an epilogue */
  bool reads_in_view;    /* the stage in hand is a view */
  kt_node_set nodes;     /* whose work it does */
} walk;

static const kt_tensor *tensor_at(const walk *w, int64_t position) {
  return &w->graph->tensors.items[position];
}

static int add(walk *w, const kt_tensor *tensor, const char *origin, bool is_open) {
  KT_PUSH(w->arena, w->is_open, is_open);
  return kt_graph_add(w->graph, tensor, origin);
}

/* The stage in hand now does the work of `tensor` too. */
static void take_over(walk *w, int64_t tensor) {
  w->nodes = kt_unite_nodes(w->graph->arena, w->nodes, w->graph->node_sets.items[tensor]);
}

static bool reads_own_position(const walk *w, const kt_tensor *stage, const kt_expr *load) {
  return kt_is_own_position(stage, tensor_at(w, load->number), load);
}

static int add_stage(walk *w, const kt_tensor *stage, const char *origin, bool is_open) {
  if (kt_is_view(w->graph, stage) && reads_own_position(w, stage, stage->value)) {
    return (int)stage->value->number;
  }
  int64_t key[6 + 2 * KT_AXIS_NAMES] = {stage->dtype,      stage->reducer,
                                        stage->value->id,  stage->guard ? stage->guard->id : -1,
                                        stage->shape.rank, stage->reduction.rank};
  size_t size = 6;
  for (int i = 0; i < stage->shape.rank; i++) key[size++] = stage->shape.dims[i];
  for (int i = 0; i < stage->reduction.rank; i++) key[size++] = stage->reduction.dims[i];
  for (int name = 0; name < KT_AXIS_NAMES; name++) {
    if (stage->extents[name])
      key[size++] = (int64_t)stage->extents[name]->id * KT_AXIS_NAMES + name;
  }
  /* One that two branches shared would run before both, whether or not either does. */
  bool is_own = w->graph->control.regions.count && (stage->value->flags & KT_MAY_FAIL);
  const int *known = is_own ? NULL : kt_map_get(&w->stages, key, size * sizeof *key);
  int position = known ? *known : add(w, stage, origin, is_open);
  kt_graph_credit(w->graph, position, w->nodes);
  if (known) return position;
  kt_map_put(&w->stages, key, size * sizeof *key,
             kt_duplicate(w->arena, &position, sizeof position));
  return position;
}

/* Views are left for kt_inline_stages to weigh, except within other views. */
static const kt_expr *renumber(kt_pool *pool, const kt_expr *load, void *context) {
  walk *w = context;
  load = kt_graph_load(w->graph, w->moved[load->number], load->operands);
  const kt_tensor *source = tensor_at(w, load->number);
  if (!kt_is_data_movement(w->graph, source) || !kt_stays_inside(w->graph, load) ||
      (kt_is_view(w->graph, source) && !w->reads_in_view)) {
    return load;
  }
  const kt_expr *direct = kt_substitute(pool, source->value, load->count, load->operands);
  if (direct->op != KT_LOAD || direct->size > KT_LARGEST_EXPRESSION / 4) return load;
  take_over(w, load->number);
  return direct;
}

/* The latest open tensor that `stage` reads at its own position, or -1. */
static int open_operand(kt_arena *arena, const walk *w, const kt_tensor *stage) {
  int latest = -1;
  kt_expr_list loads = kt_loads_of(arena, stage);
  for (int i = 0; i < loads.count; i++) {
    const kt_expr *load = loads.items[i];
    if (w->is_open.items[load->number] && reads_own_position(w, stage, load)) {
      latest = (int)kt_greater(latest, load->number);
    }
  }
  return latest;
}

typedef struct passage {
  const walk *w;
  const kt_tensor *stage, *view;
  const kt_expr *inverse[KT_MAX_RANK], *source_axes[KT_MAX_RANK];
  bool is_blocked;
  kt_node_set nodes; /* of the views that it passes */
} passage;

/* Whether `other` shows its source just as the view does its own. */
static bool is_like_view(const passage *p, const kt_tensor *other) {
  const kt_expr *load = p->view->value;
  if (!kt_is_view(p->w->graph, other)) return false;
  return kt_shape_equal(&tensor_at(p->w, other->value->number)->shape,
                        &tensor_at(p->w, load->number)->shape) &&
         other->value == kt_graph_load(p->w->graph, (int)other->value->number, load->operands);
}

/* `e` over the axes of the view's source. An index that would need a division blocks the move. */
static const kt_expr *pass_through(kt_arena *arena, passage *p, kt_map *done, const kt_expr *e) {
  const kt_expr *known = kt_map_get(done, &e->id, sizeof e->id);
  if (known) return known;
  if (e->op == KT_VARIABLE) {
    const kt_expr *index = p->inverse[e->number];
    p->is_blocked |= !index || !kt_is_affine(index);
    return index ? index : e;
  }
  const kt_tensor *source = e->op == KT_LOAD ? tensor_at(p->w, e->number) : NULL;
  if (source && reads_own_position(p->w, p->stage, e) && is_like_view(p, source)) {
    const kt_graph *graph = p->w->graph;
    p->nodes = kt_unite_nodes(graph->arena, p->nodes, graph->node_sets.items[e->number]);
    return kt_graph_load(p->w->graph, (int)source->value->number, p->source_axes);
  }
  kt_expr model = *e;
  const kt_expr **operands = KT_NEW(arena, const kt_expr *, e->count);
  for (int i = 0; i < e->count; i++) operands[i] = pass_through(arena, p, done, e->operands[i]);
  model.operands = operands;
  known = kt_make(p->w->graph->pool, &model);
  kt_map_put(done, &e->id, sizeof e->id, (void *)known);
  return known;
}

/* If it can, adds `stage` ahead of view `through`, and leaves in `stage` the view of that. */
static bool move_ahead(kt_arena *arena, walk *w, int through, kt_tensor *stage,
                       const char *origin) {
  kt_tensor view = *tensor_at(w, through);
  kt_tensor ahead = kt_stage_like(tensor_at(w, view.value->number));
  ahead.dtype = stage->dtype;
  passage p = {.w = w, .stage = stage, .view = &view};
  kt_invert_view(w->graph, &view, p.inverse);
  kt_axes_of(w->graph->pool, &ahead.shape, 0, p.source_axes);
  ahead.value = pass_through(arena, &p, &(kt_map){.arena = arena}, stage->value);
  if (p.is_blocked) return false;
  stage->value = kt_graph_load(w->graph, add_stage(w, &ahead, origin, true), view.value->operands);
  w->nodes = p.nodes;
  return true;
}

/* A view may drop a few elements, as a transposed convolution's does, but not most. */
static bool shows_most(const walk *w, const kt_tensor *view) {
  int64_t own = kt_shape_elements(&view->shape);
  int64_t all = kt_shape_elements(&tensor_at(w, view->value->number)->shape);
  return own <= all && all < 2 * own && kt_stays_inside(w->graph, view->value);
}

/* A sum of squares does not count: it may be scaled so as not to overflow. */
static bool is_product(const kt_tensor *stage) {
  const kt_expr *term = stage->value;
  return stage->reducer == KT_REDUCE_SUM && stage->dtype == KT_FLOAT32 && term->op == KT_MUL &&
         term->operands[0] != term->operands[1];
}

/* The element-wise stage that `operand` loads, if it is an `op`; otherwise NULL. */
static const kt_tensor *stage_behind(const walk *w, const kt_expr *operand, kt_op op) {
  const kt_tensor *source = operand->op == KT_LOAD ? tensor_at(w, operand->number) : NULL;
  return source && source->role == KT_STAGE && !source->reducer && source->value->op == op ? source
                                                                                           : NULL;
}

/* Whether `x`, a part of `stage`, is a whole tensor that has no epilogue to take `stage` in. */
static bool is_stored_anyway(const walk *w, const kt_tensor *stage, const kt_expr *x) {
  return x->op == KT_LOAD && reads_own_position(w, stage, x) && !w->is_open.items[x->number];
}

/* `part` of the stage that `operand` loads, at the operand's indices, if it is the same for all the
 * terms and safe to compute once; otherwise NULL. */
static const kt_expr *common_part(const walk *w, const kt_expr *operand, const kt_expr *part) {
  kt_pool *pool = w->graph->pool;
  part = kt_substitute(pool, part, operand->count, operand->operands);
  if (part->op == KT_CONSTANT) return isnormal(part->real) ? part : NULL;
  if (part->op != KT_LOAD || part->flags & KT_MAY_FAIL || !kt_stays_inside(w->graph, part)) {
    return NULL;
  }
  const kt_tensor *source = tensor_at(w, part->number);
  if (source->role == KT_STAGE && source->dtype == KT_BOOL &&
      !(source->value->flags & KT_MAY_FAIL)) {
    part = kt_substitute(pool, source->value, part->count, part->operands);
  }
  for (int axis = KT_FIRST_REDUCTION; axis < KT_AXIS_NAMES; axis++) {
    if (kt_uses(part, axis)) return NULL;
  }
  return part;
}

/* If `operand` of a product's term loads x * f or x / f, where f is the same for all the terms and
 * is not already free as an epilogue: that operation at the operand's indices. Otherwise NULL. */
static const kt_expr *scaling_of(const walk *w, const kt_expr *operand) {
  const kt_tensor *source = stage_behind(w, operand, KT_MUL);
  if (!source) source = stage_behind(w, operand, KT_DIV);
  if (!source) return NULL;
  const kt_expr *e = source->value, *x = e->operands[0];
  const kt_expr *factor = common_part(w, operand, e->operands[1]);
  if (!factor || !is_stored_anyway(w, source, x)) return NULL;
  x = kt_graph_load(w->graph, (int)x->number, operand->operands);
  return kt_binary(w->graph->pool, e->op, x, factor);
}

static const kt_expr *load_whole(const walk *w, int tensor) {
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(w->graph->pool, &tensor_at(w, tensor)->shape, 0, axes);
  return kt_graph_load(w->graph, tensor, axes);
}

static int add_scaled_product(walk *w, kt_tensor stage, const char *origin, bool stays_open) {
  kt_pool *pool = w->graph->pool;
  const kt_expr *term = stage.value, *scalings[2], *operands[2];
  for (int i = 0; i < 2; i++) {
    scalings[i] = scaling_of(w, term->operands[i]);
    if (scalings[i]) take_over(w, term->operands[i]->number);
    operands[i] = scalings[i] ? scalings[i]->operands[0] : term->operands[i];
  }
  if (!scalings[0] && !scalings[1]) return add_stage(w, &stage, origin, stays_open);
  stage.value = kt_mul(pool, operands[0], operands[1]);
  kt_tensor scaled = kt_stage_like(&stage);
  scaled.value = load_whole(w, add_stage(w, &stage, origin, true));
  for (int i = 0; i < 2; i++) {
    if (!scalings[i]) continue;
    scaled.value = kt_binary(pool, scalings[i]->op, scaled.value, scalings[i]->operands[1]);
  }
  return add_stage(w, &scaled, origin, stays_open);
}

/* sum(select(c, 0, x) * w) becomes select(c, 0, sum(x * w)). */
static int add_product(walk *w, kt_tensor stage, const char *origin, bool stays_open) {
  kt_pool *pool = w->graph->pool;
  const kt_expr *operand = stage.value->operands[0], *zero = kt_float(pool, 0), *mask = NULL;
  const kt_tensor *source = stage_behind(w, operand, KT_SELECT);
  const kt_expr *const *parts = source ? source->value->operands : NULL;
  if (parts && parts[1] == zero && is_stored_anyway(w, source, parts[2])) {
    mask = common_part(w, operand, parts[0]);
  }
  if (!mask) return add_scaled_product(w, stage, origin, stays_open);
  take_over(w, operand->number);
  stage.value = kt_mul(pool, kt_graph_load(w->graph, (int)parts[2]->number, operand->operands),
                       stage.value->operands[1]);
  kt_tensor masked = kt_stage_like(&stage);
  masked.value =
      kt_select(pool, mask, zero, load_whole(w, add_scaled_product(w, stage, origin, true)));
  return add_stage(w, &masked, origin, stays_open);
}

static int visit_stage(kt_arena *arena, walk *w, kt_tensor stage, const char *origin,
                       bool stays_open, bool is_only_reader) {
  kt_pool *pool = w->graph->pool;
  stage.value = kt_rewrite(pool, stage.value, KT_LOAD, renumber, w);
  stage.guard = kt_rewrite(pool, stage.guard, KT_LOAD, renumber, w);
  if (is_product(&stage)) return add_product(w, stage, origin, stays_open);
  if (stage.reducer) return add_stage(w, &stage, origin, stays_open);
  if (kt_is_view(w->graph, &stage)) {
    bool is_open = is_only_reader && w->is_open.items[stage.value->number] &&
                   !kt_is_view(w->graph, tensor_at(w, stage.value->number)) &&
                   shows_most(w, &stage);
    return add_stage(w, &stage, origin, stays_open && is_open);
  }
  int operand = stage.value->flags & KT_MAY_FAIL ? -1 : open_operand(arena, w, &stage);
  bool is_open = operand >= 0 && (!kt_is_view(w->graph, tensor_at(w, operand)) ||
                                  move_ahead(arena, w, operand, &stage, origin));
  return add_stage(w, &stage, origin, stays_open && is_open);
}

void kt_simplify_graph(kt_graph *graph) {
  kt_arena *arena = kt_arena_child(graph->arena);
  const kt_graph old = *graph;
  const kt_usage *usage = kt_find_usage(arena, &old);
  walk w = {.arena = arena,
            .graph = graph,
            .moved = KT_NEW(arena, int, old.tensors.count),
            .stages = {.arena = arena}};
  graph->tensors.items = NULL, graph->tensors.count = 0;
  graph->origins.items = NULL, graph->origins.count = 0;
  graph->node_sets.items = NULL, graph->node_sets.count = 0;
  for (int at = 0; at < old.tensors.count; at++) {
    const kt_tensor *tensor = &old.tensors.items[at];
    if (!usage[at].is_live && tensor->role != KT_INPUT) continue;
    if (tensor->role != KT_STAGE) {
      w.moved[at] = add(&w, tensor, old.origins.items[at], false);
      continue;
    }
    w.reads_in_view = kt_is_view(&old, tensor);
    w.nodes = old.node_sets.items[at];
    bool is_only_reader = w.reads_in_view && usage[tensor->value->number].readers == 1;
    kt_arena *scratch = kt_arena_child(arena);
    w.moved[at] = visit_stage(scratch, &w, *tensor, old.origins.items[at],
                              !usage[at].is_output && !usage[at].is_reduced, is_only_reader);
    kt_arena_destroy(scratch);
  }
  for (int i = 0; i < graph->inputs.count; i++) {
    graph->inputs.items[i].tensor = w.moved[graph->inputs.items[i].tensor];
  }
  for (int i = 0; i < graph->control.variables.count; i++) {
    kt_graph_port *port = &graph->control.variables.items[i].port;
    port->tensor = w.moved[port->tensor];
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    graph->outputs.items[i].tensor = w.moved[graph->outputs.items[i].tensor];
  }
  kt_arena_destroy(arena);
}
