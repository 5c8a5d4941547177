/* Values pass between trips, and out of branches, in variables that the host copies. The copies at
 * the end of a region all have one slot, so they happen as if at once. */
#include "compiler/ops/control_flow.h"

#include "compiler/ops/found_sizes.h"

enum { NO_SOURCE = -1, NO_DIMENSION = -1 };

static kt_graph_control *control_of(const kt_node *node) {
  return &node->builder->graph->control;
}

static int next_slot(const kt_node *node) {
  return control_of(node)->directives.count;
}

static int emit(kt_node *node, kt_directive directive, int source_slot) {
  return kt_add_directive(node->builder->graph,
                          (kt_graph_directive){directive, .source_slot = source_slot});
}

static int emit_with_term(kt_node *node, kt_directive directive, const kt_expr *term) {
  return kt_add_directive(node->builder->graph, (kt_graph_directive){directive, term, NO_SOURCE});
}

static void aim(kt_node *node, int jump) {
  control_of(node)->directives.items[jump].directive.first = next_slot(node);
}

kt_checkpoint kt_take_checkpoint(const kt_node *node) {
  const kt_graph_control *c = control_of(node);
  return (kt_checkpoint){c->directives.count,
                         c->variables.count,
                         c->regions.count,
                         c->found.count,
                         node->builder->graph->requirements.count,
                         c->open_region};
}

void kt_return_to(kt_node *node, kt_checkpoint checkpoint) {
  kt_graph *graph = node->builder->graph;
  kt_graph_control *c = &graph->control;
  graph->dimensions.count -= c->found.count - checkpoint.found;
  graph->requirements.count = checkpoint.requirements;
  c->directives.count = checkpoint.directives, c->variables.count = checkpoint.variables;
  c->regions.count = checkpoint.regions, c->found.count = checkpoint.found;
  c->open_region = checkpoint.open_region;
}

static int host_variable(kt_node *node, kt_dtype dtype, const kt_shape *shape) {
  kt_graph *graph = node->builder->graph;
  kt_tensor input = {.role = KT_INPUT, .dtype = dtype, .shape = *shape};
  kt_check_shape(node, shape);
  kt_part_extents(node, &input);
  int tensor = kt_graph_add(graph, &input, node->origin), number = graph->control.variables.count;
  KT_PUSH(graph->arena, graph->control.variables,
          (kt_graph_variable){.port = kt_port_of_tensor(graph, node->origin, tensor),
                              .memory = number});
  return number;
}

/* Its value, from the next slot on. */
static const kt_node_value *publish(kt_node *node, int number) {
  kt_graph_variable *variable = &control_of(node)->variables.items[number];
  variable->first_slot = next_slot(node);
  return kt_node_value_of(node->builder->graph, variable->port.tensor);
}

static void publish_size(kt_node *node, int dimension) {
  if (dimension == NO_DIMENSION) return;
  kt_graph_control *control = control_of(node);
  kt_found_dimension *found =
      &control->found.items[dimension - kt_given_count(node->builder->graph)];
  found->first_slot = next_slot(node), found->region = control->open_region;
}

static void open_region(kt_node *node, int slot_before, bool is_loop) {
  kt_graph_control *control = control_of(node);
  kt_control_region region = {.outer = control->open_region,
                              .slot_before = slot_before,
                              .first_slot = next_slot(node),
                              .is_loop = is_loop,
                              .marker = host_variable(node, KT_BOOL, &(kt_shape){.rank = 1})};
  KT_PUSH(node->builder->graph->arena, control->regions, region);
  control->open_region = control->regions.count;
}

/* After the directive that ends it. */
static void close_region(kt_node *node) {
  kt_graph_control *control = control_of(node);
  kt_control_region *region = kt_region_at(control, control->open_region);
  region->last_slot = next_slot(node) - 1;
  control->open_region = region->outer;
}

static void need_alike(kt_node *node, const char *what, const kt_node_value *a,
                       const kt_node_value *b) {
  if (a->dtype == b->dtype && a->shape.rank == b->shape.rank) return;
  kt_unsupported(node,
                 "%s is %s of %d axes and then %s of %d, which a run cannot choose between; "
                 "give what decides it with --constant, or fix the dimension that does",
                 what, kt_dtype_name(a->dtype), a->shape.rank, kt_dtype_name(b->dtype),
                 b->shape.rank);
}

/* A variable whose extents differ from one assignment to another. */
typedef struct varying {
  int variable;
  int dimensions[KT_MAX_RANK]; /* NO_DIMENSION where they do not */
} varying;

/* `bounds` is 0 where the extent is always that of `shape`. */
static varying add_varying(kt_node *node, kt_dtype dtype, kt_shape shape, const int64_t *bounds) {
  varying v;
  for (int axis = 0; axis < KT_MAX_RANK; axis++) {
    v.dimensions[axis] = bounds[axis] ? kt_add_found_dimension(node, bounds[axis]) : NO_DIMENSION;
    if (bounds[axis])
      shape.dims[axis] = kt_extent_from(node, kt_size_numbered(node, v.dimensions[axis]));
  }
  v.variable = host_variable(node, dtype, &shape);
  return v;
}

static void set_sizes(kt_node *node, const varying *v, const kt_shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (v->dimensions[axis] == NO_DIMENSION) continue;
    emit_with_term(node, (kt_directive){KT_DO_SET_SIZE, v->dimensions[axis]},
                   kt_size_of(node, shape->dims[axis]));
  }
}

static const kt_node_value *publish_varying(kt_node *node, const varying *v) {
  for (int axis = 0; axis < KT_MAX_RANK; axis++) publish_size(node, v->dimensions[axis]);
  return publish(node, v->variable);
}

static void assign(kt_node *node, const varying *to, const kt_node_value *x, int slot) {
  set_sizes(node, to, &x->shape);
  emit(node, (kt_directive){KT_DO_COPY, to->variable, kt_computed_variable(node, x)}, slot);
}

/* Room for the directives that give a branch's results, which are known once both are built. */
static int reserve_assignments(kt_node *node, const kt_node_value *const *results) {
  int slot = next_slot(node);
  for (int k = 0; k < node->output_count; k++) {
    for (int i = 0; i <= results[k]->shape.rank; i++)
      emit(node, (kt_directive){KT_DO_NOTHING}, NO_SOURCE);
  }
  return slot;
}

void kt_branch(kt_node *node, const kt_node_value *condition, const kt_body *const bodies[2]) {
  kt_graph_control *control = control_of(node);
  int before = next_slot(node), ends[2];
  int jump = emit(node, (kt_directive){KT_DO_JUMP_UNLESS, 0, kt_computed_variable(node, condition)},
                  before);
  const kt_node_value **results[2];
  for (int side = 0; side < 2; side++) {
    results[side] = KT_NEW(node->scratch, const kt_node_value *, node->output_count);
    open_region(node, before, false);
    kt_insist(node, bodies[side]->build(bodies[side], NULL, results[side]));
    ends[side] = reserve_assignments(node, results[side]);
    int leave = emit(node, (kt_directive){KT_DO_JUMP, next_slot(node) + 1}, NO_SOURCE);
    close_region(node);
    aim(node, jump);
    jump = leave;
  }
  varying *chosen = KT_NEW(node->scratch, varying, node->output_count);
  for (int k = 0; k < node->output_count; k++) {
    const kt_node_value *a = results[0][k], *b = results[1][k];
    need_alike(node, "an output of its branches", a, b);
    int64_t bounds[KT_MAX_RANK] = {0};
    for (int axis = 0; axis < a->shape.rank; axis++) {
      if (a->shape.dims[axis] != b->shape.dims[axis])
        bounds[axis] =
            kt_greater(kt_bound_of(a->shape.dims[axis]), kt_bound_of(b->shape.dims[axis]));
    }
    chosen[k] = add_varying(node, a->dtype, a->shape, bounds);
  }
  for (int side = 0, end = next_slot(node); side < 2; side++) {
    for (int k = 0; k < node->output_count; k++)
      assign(node, &chosen[k], results[side][k], ends[side]);
    for (int i = end; i < control->directives.count; i++)
      control->directives.items[ends[side] + i - end] = control->directives.items[i];
    control->directives.count = end;
  }
  for (int k = 0; k < node->output_count; k++) node->outputs[k] = publish_varying(node, &chosen[k]);
}

/* After the loop a carried value has another name and other sizes, so that no pass takes a stage of
 * the body for one that follows it. */
typedef struct carried {
  int64_t bounds[KT_MAX_RANK];
  varying within, after;
} carried;

typedef struct repeater {
  kt_node *node;
  const kt_repetition *loop;
  int depth, before;
  carried *carried;
  const kt_node_value **arguments, **results;
  int exits[2], exit_count;
  int trips; /* the dimension that counts them, if their number is not known before the loop */
  int *collected;
} repeater;

static bool has_known_trips(const kt_repetition *loop) {
  return !loop->has_condition && loop->most_trips && !(loop->most_trips->flags & KT_READS);
}

static void start_loop(repeater *r) {
  kt_node *node = r->node;
  const kt_repetition *loop = r->loop;
  for (int k = 0; k < loop->carried_count; k++) {
    const kt_node_value *x = loop->inputs[k];
    carried *c = &r->carried[k];
    c->after = add_varying(node, x->dtype, x->shape, c->bounds);
    c->within = add_varying(node, x->dtype, x->shape, c->bounds);
    control_of(node)->variables.items[c->within.variable].memory = c->after.variable;
  }
  r->trips = NO_DIMENSION;
  if (loop->collected_count && !has_known_trips(loop)) {
    int64_t most = loop->most_trips ? kt_greater(loop->most_trips->most, 0) : INT64_MAX;
    r->trips =
        kt_add_found_dimension(node, most <= KT_LARGEST_IMPLIED_BOUND ? most : kt_default_bound(1));
  }
  r->before = next_slot(node);
  for (int k = 0; k < loop->carried_count; k++) {
    assign(node, &r->carried[k].within, loop->inputs[k], r->before);
    set_sizes(node, &r->carried[k].after, &loop->inputs[k]->shape);
  }
  if (r->trips != NO_DIMENSION) {
    int64_t least = node->builder->graph->dimensions.items[r->trips].least;
    if (least) kt_invalid(node, "--dim must let the number of its trips start from 0");
    emit_with_term(node, (kt_directive){KT_DO_SET_SIZE, r->trips}, kt_int(node->pool, 0));
  }
  emit(node, (kt_directive){KT_DO_LOOP, .loop = r->depth}, NO_SOURCE);
}

static void test_for_end(repeater *r) {
  kt_node *node = r->node;
  const kt_expr *most = r->loop->most_trips;
  r->exit_count = 0;
  if (r->loop->has_condition) {
    r->exits[r->exit_count++] =
        emit(node, (kt_directive){KT_DO_JUMP_UNLESS, 0, r->carried[0].within.variable}, NO_SOURCE);
  }
  if (!most) return;
  kt_directive test = {KT_DO_JUMP_AT, .loop = r->depth};
  if (most->flags & KT_READS) {
    test.op = KT_DO_JUMP_AT_LIMIT;
    test.second = kt_computed_variable(node, kt_compute(node, KT_INT64, &(kt_shape){0}, most));
  }
  r->exits[r->exit_count++] =
      most->flags & KT_READS ? emit(node, test, r->before) : emit_with_term(node, test, most);
}

static void build_trip(repeater *r) {
  kt_node *node = r->node;
  const kt_repetition *loop = r->loop;
  int counter = loop->counts_trips ? host_variable(node, KT_INT64, &(kt_shape){0}) : -1;
  if (loop->counts_trips)
    emit(node, (kt_directive){KT_DO_STORE_TRIP, counter, .loop = r->depth}, NO_SOURCE);
  for (int k = loop->carried_count; k < loop->carried_count + loop->scanned_count; k++) {
    const kt_node_value *x = loop->inputs[k];
    kt_shape shape = kt_shape_part(&x->shape, 1, x->shape.rank);
    int slice = host_variable(node, x->dtype, &shape);
    emit(node, (kt_directive){KT_DO_TAKE_SLICE, slice, kt_computed_variable(node, x), r->depth},
         r->before);
    r->arguments[k] = publish(node, slice);
  }
  for (int k = 0; k < loop->carried_count; k++)
    r->arguments[k] = publish_varying(node, &r->carried[k].within);
  int random_nodes = node->builder->random_nodes;
  loop->trip(node, loop->context, loop->counts_trips ? publish(node, counter) : NULL, r->arguments,
             r->results);
  if (node->builder->random_nodes != random_nodes) {
    kt_unsupported(node,
                   "its body draws random numbers, which would be the same in every trip; draw "
                   "them before the loop, or fix the number of trips");
  }
}

/* Gives a range to each extent that a trip changes. False if there is no new one. */
static bool widen(repeater *r) {
  bool has_new = false;
  for (int k = 0; k < r->loop->carried_count; k++) {
    const kt_node_value *before = r->arguments[k], *after = r->results[k];
    kt_refuse_sequence(r->node, after);
    need_alike(r->node, "a value that it carries", before, after);
    for (int axis = 0; axis < before->shape.rank; axis++) {
      int64_t *bound = &r->carried[k].bounds[axis];
      if (*bound || before->shape.dims[axis] == after->shape.dims[axis]) continue;
      *bound = kt_greater(kt_default_bound(before->shape.rank > 2 ? 2 : 1),
                          kt_bound_of(before->shape.dims[axis]));
      has_new = true;
    }
  }
  return has_new;
}

static void add_collections(repeater *r) {
  kt_node *node = r->node;
  const kt_repetition *loop = r->loop;
  if (!loop->collected_count) return;
  const kt_expr *trips = r->trips != NO_DIMENSION ? kt_size_numbered(node, r->trips)
                                                  : kt_binary(node->pool, KT_MAX, loop->most_trips,
                                                              kt_int(node->pool, 0));
  kt_shape first = {.rank = 1, .dims = {kt_extent_from(node, trips)}};
  for (int k = 0; k < loop->collected_count; k++) {
    const kt_node_value *x = r->results[loop->carried_count + k];
    for (int axis = 0; axis < x->shape.rank; axis++) {
      if (kt_slot_of_sizes(node->scratch, node->builder->graph,
                           kt_size_of(node, x->shape.dims[axis])) > r->before)
        kt_unsupported(
            node,
            "a value that it collects may change its shape between trips; pad it to one shape");
    }
    kt_shape shape = kt_join_shapes(node, first, x->shape);
    r->collected[k] = host_variable(node, x->dtype, &shape);
  }
}

static void end_trip(repeater *r) {
  kt_node *node = r->node;
  const kt_repetition *loop = r->loop;
  add_collections(r);
  int end = next_slot(node);
  if (r->trips != NO_DIMENSION)
    emit(node, (kt_directive){KT_DO_COUNT_TRIPS, r->trips, .loop = r->depth}, NO_SOURCE);
  for (int k = 0; k < loop->carried_count; k++) {
    assign(node, &r->carried[k].within, r->results[k], end);
    set_sizes(node, &r->carried[k].after, &r->results[k]->shape);
  }
  for (int k = 0; k < loop->collected_count; k++) {
    int source = kt_computed_variable(node, r->results[loop->carried_count + k]);
    emit(node, (kt_directive){KT_DO_PUT_SLICE, r->collected[k], source, r->depth}, end);
  }
  int top = kt_region_at(control_of(node), control_of(node)->open_region)->first_slot;
  emit(node, (kt_directive){KT_DO_REPEAT, top, .loop = r->depth}, NO_SOURCE);
  close_region(node);
  for (int i = 0; i < r->exit_count; i++) aim(node, r->exits[i]);
}

void kt_repeat(kt_node *node, const kt_repetition *loop) {
  int carried_count = loop->carried_count;
  repeater r = {.node = node,
                .loop = loop,
                .depth = kt_loops_around(control_of(node), control_of(node)->open_region),
                .carried = KT_NEW(node->scratch, carried, carried_count),
                .arguments = KT_NEW(node->scratch, const kt_node_value *,
                                    carried_count + loop->scanned_count),
                .results = KT_NEW(node->scratch, const kt_node_value *,
                                  carried_count + loop->collected_count),
                .collected = KT_NEW(node->scratch, int, loop->collected_count)};
  kt_checkpoint start = kt_take_checkpoint(node);
  do {
    kt_return_to(node, start);
    start_loop(&r);
    open_region(node, r.before, true);
    test_for_end(&r);
    build_trip(&r);
  } while (widen(&r));
  end_trip(&r);
  publish_size(node, r.trips);
  for (int k = 0; k < carried_count; k++)
    loop->outputs[k] = publish_varying(node, &r.carried[k].after);
  for (int k = 0; k < loop->collected_count; k++)
    loop->outputs[carried_count + k] = publish(node, r.collected[k]);
}

const kt_node_value *kt_move_axis(kt_node *node, const kt_node_value *x, int from, int to,
                                  bool reverses) {
  int order[KT_MAX_RANK];
  kt_shape shape = {.rank = x->shape.rank};
  for (int axis = 0, next = 0; axis < shape.rank; axis++) {
    if (axis != to) next += next == from;
    order[axis] = axis == to ? from : next++;
    shape.dims[axis] = x->shape.dims[order[axis]];
  }
  kt_indices i = kt_axes(node, &shape), source = {0};
  for (int axis = 0; axis < shape.rank; axis++) source.at[order[axis]] = i.at[axis];
  if (reverses) {
    source.at[from] =
        kt_sub(node->pool, kt_offset(node->pool, kt_size_of(node, shape.dims[to]), -1), i.at[to]);
  }
  return kt_view(node, x, &shape, source);
}
