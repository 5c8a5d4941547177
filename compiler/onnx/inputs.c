/* The model's inputs: from what the file declares and what the user gives, to their shapes. */
#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/model.h"
#include "compiler/onnx/tensor.h"
#include "compiler/ops/found_sizes.h"
#include "ir/rewrite.h"

typedef struct input {
  const Kt__Onnx__Declaration *declaration;
  const Kt__Onnx__Shape *declared; /* NULL: not even the rank is */
  const char *name;
  const kt_expr *given[KT_MAX_RANK]; /* by --shape */
  const kt_given_shape *option;
} input;

typedef struct fixing {
  kt_arena *arena;
  const kt_import_options *options;
  KT_LIST(input) inputs;
  kt_graph *graph;
  kt_map sizes; /* from a dimension's name to its constant or its KT_SIZE */
  kt_text unfixed, remedy, ranged_remedy;
  kt_map asked;           /* the names that the message has */
  int listed, not_listed; /* inputs that are not fixed */
} fixing;

/* NULL for one that is fixed, or has no name that could tie it to another. */
static const char *symbol_of(kt_arena *arena, const Kt__Onnx__Dimension *dimension) {
  kt_name name = dimension->name;
  if (kt_is_fixed_dimension(dimension) || name.len == 0 || kt_name_is(name, "?") ||
      kt_name_is(name, "-1") || kt_name_is(name, "None")) {
    return NULL;
  }
  return kt_name_text(arena, name);
}

static const kt_expr *size_named(const fixing *f, const char *symbol) {
  return symbol ? kt_map_get(&f->sizes, symbol, strlen(symbol)) : NULL;
}

static kt_status name_size(fixing *f, kt_dimension dimension) {
  kt_graph *graph = f->graph;
  const kt_expr *size = kt_size(graph->pool, graph->dimensions.count, &dimension);
  kt_map_put(&f->sizes, dimension.name, strlen(dimension.name), (void *)size);
  if (size->op == KT_CONSTANT) return NULL;
  if (graph->dimensions.count == KT_MOST_DIMENSIONS) {
    return kt_fail(KT_UNSUPPORTED, "'%s' is past the limit of %d dimensions with a range; fix some",
                   dimension.name, KT_MOST_DIMENSIONS);
  }
  dimension.name = kt_format(graph->arena, "%s", dimension.name);
  KT_PUSH(graph->arena, graph->dimensions, dimension);
  return NULL;
}

/* Old files list their initializers as inputs too. */
static kt_status list_inputs(fixing *f, const kt_onnx_model *model) {
  const Kt__Onnx__Graph *graph = model->proto->graph;
  kt_map weights = {.arena = f->arena}, names = {.arena = f->arena};
  for (int i = 0; i < model->constants.count; i++) {
    kt_name name = model->constants.items[i].name;
    kt_map_put(&weights, name.data, name.len, f);
  }
  for (size_t i = 0; i < graph->n_initializers; i++) {
    kt_name name = graph->initializers[i]->name;
    if (name.len) kt_map_put(&weights, name.data, name.len, f);
  }
  for (size_t i = 0; i < graph->n_inputs; i++) {
    const Kt__Onnx__Declaration *port = graph->inputs[i];
    if (port->name.len == 0) return kt_fail(KT_INVALID, "input %zu has no name", i + 1);
    if (kt_map_get(&weights, port->name.data, port->name.len)) continue;
    const char *name = kt_name_text(f->arena, port->name);
    if (kt_map_get(&names, name, strlen(name))) {
      return kt_fail(KT_INVALID, "two inputs are named '%s'; rename one", name);
    }
    kt_map_put(&names, name, strlen(name), f);
    if (!port->type || !port->type->tensor || !kt_is_dtype(port->type->tensor->dtype)) {
      return kt_fail(KT_INVALID, "the input '%s' has no type; export the model again", name);
    }
    const Kt__Onnx__Shape *declared = port->type->tensor->shape;
    if (declared && declared->n_dims > KT_MAX_RANK) {
      return kt_fail(KT_UNSUPPORTED, "the input '%s' has %zu axes, past the limit of %d", name,
                     declared->n_dims, KT_MAX_RANK);
    }
    KT_PUSH(f->arena, f->inputs, (input){.declaration = port, .declared = declared, .name = name});
  }
  return NULL;
}

/* In the order in which the inputs have them, whatever that of the options. Of two options for one
 * name, the last counts. */
static kt_status take_dimensions(fixing *f) {
  for (int i = 0; i < f->inputs.count; i++) {
    const Kt__Onnx__Shape *declared = f->inputs.items[i].declared;
    for (size_t axis = 0; declared && axis < declared->n_dims; axis++) {
      const char *symbol = symbol_of(f->arena, declared->dims[axis]);
      for (int at = f->options->dimensions.count - 1; at >= 0 && symbol && !size_named(f, symbol);
           at--) {
        const kt_dimension *given = &f->options->dimensions.items[at];
        if (strcmp(symbol, given->name) == 0) KT_TRY(name_size(f, *given));
      }
    }
  }
  return NULL;
}

static kt_status check_dimension(const fixing *f, const kt_dimension *fixed) {
  if (size_named(f, fixed->name) || kt_is_found_name(fixed->name)) return NULL;
  kt_text others = {.arena = f->arena};
  kt_map listed = {.arena = f->arena};
  for (int i = 0; i < f->inputs.count; i++) {
    const Kt__Onnx__Shape *declared = f->inputs.items[i].declared;
    for (size_t axis = 0; declared && axis < declared->n_dims; axis++) {
      const char *symbol = symbol_of(f->arena, declared->dims[axis]);
      if (!symbol || kt_map_get(&listed, symbol, strlen(symbol))) continue;
      kt_map_put(&listed, symbol, strlen(symbol), (void *)symbol);
      kt_append(&others, "%s'%s'", others.size ? ", " : "", symbol);
    }
  }
  return kt_fail(KT_NOT_FOUND, "--dim names '%s', but the inputs' named dimensions are: %s",
                 fixed->name, others.size ? others.data : "none");
}

/* A given extent overrides a declared one, and lends itself to the other inputs' names. A range
 * that has no name of its own is called after its input and its axis, as in "image.2". */
static kt_status take_extent(fixing *f, input *in, int axis) {
  kt_dimension given = {.name = in->declared ? symbol_of(f->arena, in->declared->dims[axis]) : NULL,
                        .least = in->option->least.dims[axis],
                        .most = in->option->most.dims[axis]};
  const kt_expr *known = size_named(f, given.name);
  if (!given.name || (known && (known->least != given.least || known->most != given.most)))
    given.name = kt_format(f->arena, "%s.%d", in->name, axis), known = NULL;
  if (!known) KT_TRY(name_size(f, given));
  in->given[axis] = size_named(f, given.name);
  return NULL;
}

static kt_status take_shape(fixing *f, const kt_given_shape *fixed) {
  kt_text others = {.arena = f->arena};
  for (int i = 0; i < f->inputs.count; i++) {
    input *in = &f->inputs.items[i];
    kt_append(&others, "%s'%s'", i ? ", " : "", in->name);
    if (strcmp(in->name, kt_printable(f->arena, fixed->input)) != 0) continue;
    if (in->declared && in->declared->n_dims != (size_t)fixed->most.rank) {
      return kt_fail(KT_INVALID, "--shape gives '%s' the shape %s, but it has %zu axes", in->name,
                     kt_shape_range_text(&fixed->least, &fixed->most).text, in->declared->n_dims);
    }
    if (in->option) return NULL;
    in->option = fixed;
    for (int axis = 0; axis < fixed->most.rank; axis++) KT_TRY(take_extent(f, in, axis));
    return NULL;
  }
  return kt_fail(KT_NOT_FOUND, "--shape names '%s', but the model's inputs are: %s", fixed->input,
                 others.size ? others.data : "none");
}

static const kt_given_shape *last_for_input(const kt_import_options *options, int option) {
  const kt_given_shape *last = options->shapes.items + options->shapes.count - 1;
  while (strcmp(last->input, options->shapes.items[option].input) != 0) last--;
  return last;
}

/* A name that also stands on a later axis, such as a sequence length, is no batch. */
static kt_map inner_symbols(const fixing *f) {
  kt_map inner = {.arena = f->arena};
  for (int i = 0; i < f->inputs.count; i++) {
    const Kt__Onnx__Shape *declared = f->inputs.items[i].declared;
    for (size_t axis = 1; declared && axis < declared->n_dims; axis++) {
      const char *symbol = symbol_of(f->arena, declared->dims[axis]);
      if (symbol) kt_map_put(&inner, symbol, strlen(symbol), (void *)symbol);
    }
  }
  return inner;
}

static void ask_for_shape(fixing *f, const input *in, const char *pattern, const char *ranged) {
  kt_append(&f->remedy, " --shape %s",
            kt_shell_word(f->arena, kt_format(f->arena, "%s=%s", in->name, pattern)));
  if (f->ranged_remedy.size) return;
  kt_append(&f->ranged_remedy, "--shape %s",
            kt_shell_word(f->arena, kt_format(f->arena, "%s=%s", in->name, ranged)));
}

static void append_extent(kt_tensor *tensor, const kt_expr *size) {
  if (size->op != KT_CONSTANT) tensor->extents[tensor->shape.rank] = size;
  tensor->shape.dims[tensor->shape.rank++] = size->most;
}

/* A decoder has dozens of inputs with the same open dimensions. */
static bool is_worth_listing(fixing *f, const input *in) {
  enum { MOST_ALIKE = 4 };
  bool has_new = false;
  for (size_t axis = 0; axis < in->declared->n_dims; axis++) {
    const char *symbol = symbol_of(f->arena, in->declared->dims[axis]);
    if (kt_is_fixed_dimension(in->declared->dims[axis]) || size_named(f, symbol)) continue;
    has_new |= !symbol || !kt_map_get(&f->asked, symbol, strlen(symbol));
    if (symbol) kt_map_put(&f->asked, symbol, strlen(symbol), f);
  }
  return has_new || f->listed < MOST_ALIKE;
}

/* Whatever stays unknown is added to the message in `f`. */
static void find_shape(fixing *f, const input *in, const kt_map *inner, kt_tensor *tensor) {
  for (int axis = 0; in->option && axis < in->option->most.rank; axis++)
    append_extent(tensor, in->given[axis]);
  if (in->option) return;
  if (!in->declared) {
    kt_append(&f->unfixed, "%sthe shape of '%s'", f->unfixed.size ? ", " : "", in->name);
    ask_for_shape(f, in, "AxBxC", "AxM..NxC");
    return;
  }
  kt_pool *pool = f->graph->pool;
  kt_text pattern = {.arena = f->arena}, ranged = {.arena = f->arena};
  kt_text axes = {.arena = f->arena};
  bool is_complete = true, assumes_batch = false;
  for (int axis = 0; axis < (int)in->declared->n_dims; axis++) {
    const Kt__Onnx__Dimension *dimension = in->declared->dims[axis];
    const char *symbol = symbol_of(f->arena, dimension), *times = axis ? "x" : "";
    const kt_expr *size =
        kt_is_fixed_dimension(dimension) ? kt_int(pool, dimension->extent) : size_named(f, symbol);
    append_extent(tensor, size ? size : kt_int(pool, 1));
    if (size || (axis == 0 && !(symbol && kt_map_get(inner, symbol, strlen(symbol))))) {
      assumes_batch |= !size;
      kt_shape least = {1, {size ? size->least : 1}}, most = {1, {size ? size->most : 1}};
      kt_append(&pattern, "%s%s", times, kt_shape_range_text(&least, &most).text);
      kt_append(&ranged, "%s%s", times, kt_shape_range_text(&least, &most).text);
      continue;
    }
    is_complete = false;
    kt_append(&pattern, "%sN", times);
    kt_append(&ranged, "%sM..N", times);
    kt_append(&axes, "%saxis %d of '%s'", axes.size || f->unfixed.size ? ", " : "", axis, in->name);
    if (symbol) kt_append(&axes, " (%s)", symbol);
  }
  if (!is_complete && !is_worth_listing(f, in)) {
    f->not_listed++;
  } else if (!is_complete) {
    f->listed++;
    kt_append(&f->unfixed, "%s", axes.data);
    ask_for_shape(f, in, kt_text_string(&pattern), kt_text_string(&ranged));
  } else if (assumes_batch) {
    kt_tell(
        &f->options->listener, KT_NOTE,
        "the batch size of '%s' is not fixed, so its shape is taken as %s; --shape sets another",
        in->name, kt_text_string(&pattern));
  }
}

static void take_definitions(kt_graph *graph, const kt_expr *const *definitions) {
  for (int i = 0; definitions && i < graph->dimensions.count; i++) {
    if (!definitions[i]) continue;
    kt_dimension *dimension = &graph->dimensions.items[i];
    graph->definitions[i] = kt_substitute(graph->pool, definitions[i], 0, NULL);
    kt_require(graph, (kt_size_requirement){
                          .left = kt_size(graph->pool, i, dimension),
                          .right = graph->definitions[i],
                          .is_equality = true,
                          .node = kt_format(graph->arena, "the dimension '%s'", dimension->name)});
    dimension->most = kt_lesser(dimension->most, definitions[i]->most);
  }
}

/* The port keeps the dimensions themselves, which a run takes from it. */
static void add_input(kt_graph *graph, const char *name, const kt_tensor *tensor) {
  int position = kt_graph_add(graph, tensor, name);
  KT_PUSH(graph->arena, graph->inputs, kt_port_of_tensor(graph, name, position));
  kt_tensor *added = &graph->tensors.items[position];
  for (int axis = 0; axis < added->shape.rank; axis++) {
    const kt_expr *size = added->extents[axis];
    if (!size || !graph->definitions[size->number]) continue;
    added->extents[axis] = graph->definitions[size->number];
    added->shape.dims[axis] = added->extents[axis]->most;
  }
}

kt_status kt_add_inputs(const kt_onnx_model *model, const kt_import_options *options,
                        kt_graph *graph, const Kt__Onnx__Declaration ***declarations) {
  kt_arena *arena = model->scratch;
  fixing f = {.arena = arena,
              .options = options,
              .graph = graph,
              .sizes = {.arena = arena},
              .asked = {.arena = arena},
              .ranged_remedy = {.arena = arena},
              .unfixed = {.arena = arena},
              .remedy = {.arena = arena}};
  KT_TRY(list_inputs(&f, model));
  KT_TRY(take_dimensions(&f));
  for (int i = 0; i < options->dimensions.count; i++)
    KT_TRY(check_dimension(&f, &options->dimensions.items[i]));
  for (int i = 0; i < options->shapes.count; i++)
    KT_TRY(take_shape(&f, last_for_input(options, i)));

  take_definitions(graph, model->definitions);
  kt_map inner = inner_symbols(&f);
  *declarations = KT_NEW(arena, const Kt__Onnx__Declaration *, f.inputs.count);
  for (int i = 0; i < f.inputs.count; i++) {
    const input *in = &f.inputs.items[i];
    kt_tensor tensor = {.role = KT_INPUT, .dtype = in->declaration->type->tensor->dtype};
    find_shape(&f, in, &inner, &tensor);
    if (!kt_shape_is_valid(&tensor.shape)) {
      return kt_fail(KT_UNSUPPORTED,
                     "the input '%s' of shape %s is past the limit of %" PRId64 " elements",
                     in->name, kt_shape_text(&tensor.shape).text, KT_MAX_ELEMENTS);
    }
    add_input(graph, kt_format(graph->arena, "%s", in->name), &tensor);
    (*declarations)[i] = in->declaration;
  }
  if (f.unfixed.size == 0) return NULL;
  if (f.not_listed) kt_append(&f.unfixed, ", and the same names in %d more inputs", f.not_listed);
  return kt_fail(KT_INVALID,
                 "not fixed: %s; add%s with numbers for the letters%s. For a range of sizes, write "
                 "%s%s",
                 kt_text_string(&f.unfixed), kt_text_string(&f.remedy),
                 inner.count ? ", or --dim NAME=N for a name in parentheses" : "",
                 kt_text_string(&f.ranged_remedy), inner.count ? " or --dim NAME=M..N" : "");
}
