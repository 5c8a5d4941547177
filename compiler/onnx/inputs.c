/* The model's inputs: from what the file declares and what the user gives, to fixed shapes. */
#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/model.h"
#include "compiler/onnx/tensor.h"

typedef struct input {
  const Kt__Onnx__Declaration *declaration;
  const Kt__Onnx__Shape *declared; /* NULL: not even the rank is */
  const char *name;
  const kt_shape *given;
} input;

typedef struct fixing {
  kt_arena *arena;
  const kt_import_options *options;
  KT_LIST(input) inputs;
  kt_map extents; /* from a dimension's name to its int64_t */
  kt_text unfixed, remedy;
} fixing;

static bool is_fixed(const Kt__Onnx__Dimension *dimension) {
  return dimension->has_extent && dimension->extent >= 0;
}

/* NULL for one that is fixed, or has no name that could tie it to another. */
static const char *symbol_of(kt_arena *arena, const Kt__Onnx__Dimension *dimension) {
  kt_name name = dimension->name;
  if (is_fixed(dimension) || name.len == 0 || kt_name_is(name, "?") || kt_name_is(name, "-1") ||
      kt_name_is(name, "None")) {
    return NULL;
  }
  return kt_name_text(arena, name);
}

static const int64_t *extent_named(const fixing *f, const char *symbol) {
  return symbol ? kt_map_get(&f->extents, symbol, strlen(symbol)) : NULL;
}

static void name_extent(fixing *f, const char *symbol, int64_t extent) {
  kt_map_put(&f->extents, symbol, strlen(symbol), kt_duplicate(f->arena, &extent, sizeof extent));
}

/* Old files list their initializers as inputs too. */
static kt_status list_inputs(fixing *f, const Kt__Onnx__Graph *graph) {
  kt_map weights = {.arena = f->arena}, names = {.arena = f->arena};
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

static kt_status take_dimension(fixing *f, const kt_fixed_dimension *fixed) {
  kt_text others = {.arena = f->arena};
  kt_map listed = {.arena = f->arena};
  for (int i = 0; i < f->inputs.count; i++) {
    const Kt__Onnx__Shape *declared = f->inputs.items[i].declared;
    for (size_t axis = 0; declared && axis < declared->n_dims; axis++) {
      const char *symbol = symbol_of(f->arena, declared->dims[axis]);
      if (!symbol || kt_map_get(&listed, symbol, strlen(symbol))) continue;
      if (strcmp(symbol, fixed->name) == 0) {
        name_extent(f, symbol, fixed->extent);
        return NULL;
      }
      kt_map_put(&listed, symbol, strlen(symbol), f);
      kt_append(&others, "%s'%s'", others.size ? ", " : "", symbol);
    }
  }
  return kt_fail(KT_NOT_FOUND, "--dim names '%s', but the inputs' named dimensions are: %s",
                 fixed->name, others.size ? others.data : "none");
}

/* A given shape overrides a declared extent, and lends its own to the other inputs' names. */
static kt_status take_shape(fixing *f, const kt_fixed_shape *fixed) {
  kt_text others = {.arena = f->arena};
  for (int i = 0; i < f->inputs.count; i++) {
    input *in = &f->inputs.items[i];
    kt_append(&others, "%s'%s'", i ? ", " : "", in->name);
    if (strcmp(in->name, kt_printable(f->arena, fixed->input)) != 0) continue;
    if (in->declared && in->declared->n_dims != (size_t)fixed->shape.rank) {
      return kt_fail(KT_INVALID, "--shape gives '%s' the shape %s, but it has %zu axes", in->name,
                     kt_shape_text(&fixed->shape).text, in->declared->n_dims);
    }
    in->given = &fixed->shape;
    for (int axis = 0; in->declared && axis < fixed->shape.rank; axis++) {
      const char *symbol = symbol_of(f->arena, in->declared->dims[axis]);
      if (symbol && !extent_named(f, symbol)) name_extent(f, symbol, fixed->shape.dims[axis]);
    }
    return NULL;
  }
  return kt_fail(KT_NOT_FOUND, "--shape names '%s', but the model's inputs are: %s", fixed->input,
                 others.size ? others.data : "none");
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

static void ask_for_shape(fixing *f, const input *in, const char *pattern) {
  const char *option = kt_format(f->arena, "%s=%s", in->name, pattern);
  kt_append(&f->remedy, " --shape %s", kt_shell_word(f->arena, option));
}

/* Whatever stays unknown is added to the message in `f`. */
static kt_shape fix_shape(fixing *f, const input *in, const kt_map *inner) {
  if (in->given) return *in->given;
  if (!in->declared) {
    kt_append(&f->unfixed, "%sthe shape of '%s'", f->unfixed.size ? ", " : "", in->name);
    ask_for_shape(f, in, "AxBxC");
    return (kt_shape){0};
  }
  kt_shape shape = {.rank = (int)in->declared->n_dims};
  kt_text pattern = {.arena = f->arena};
  bool is_complete = true, assumes_batch = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Kt__Onnx__Dimension *dimension = in->declared->dims[axis];
    const char *symbol = symbol_of(f->arena, dimension);
    const int64_t *extent = is_fixed(dimension) ? &dimension->extent : extent_named(f, symbol);
    shape.dims[axis] = extent ? *extent : 1;
    if (extent || (axis == 0 && !(symbol && kt_map_get(inner, symbol, strlen(symbol))))) {
      assumes_batch |= !extent;
      kt_append(&pattern, "%s%" PRId64, axis ? "x" : "", shape.dims[axis]);
      continue;
    }
    is_complete = false;
    kt_append(&pattern, "%sN", axis ? "x" : "");
    kt_append(&f->unfixed, "%saxis %d of '%s'", f->unfixed.size ? ", " : "", axis, in->name);
    if (symbol) kt_append(&f->unfixed, " (%s)", symbol);
  }
  if (!is_complete) {
    ask_for_shape(f, in, kt_text_string(&pattern));
  } else if (assumes_batch) {
    kt_tell(
        &f->options->listener, KT_NOTE,
        "the batch size of '%s' is not fixed, so its shape is taken as %s; --shape sets another",
        in->name, kt_text_string(&pattern));
  }
  return shape;
}

kt_status kt_add_inputs(const kt_onnx_model *model, const kt_import_options *options,
                        kt_graph *graph, const Kt__Onnx__Declaration ***declarations) {
  kt_arena *arena = model->scratch;
  fixing f = {.arena = arena,
              .options = options,
              .extents = {.arena = arena},
              .unfixed = {.arena = arena},
              .remedy = {.arena = arena}};
  KT_TRY(list_inputs(&f, model->proto->graph));
  for (int i = 0; i < options->dimensions.count; i++) {
    KT_TRY(take_dimension(&f, &options->dimensions.items[i]));
  }
  for (int i = 0; i < options->shapes.count; i++) KT_TRY(take_shape(&f, &options->shapes.items[i]));

  kt_map inner = inner_symbols(&f);
  *declarations = KT_NEW(arena, const Kt__Onnx__Declaration *, f.inputs.count);
  for (int i = 0; i < f.inputs.count; i++) {
    const input *in = &f.inputs.items[i];
    kt_tensor tensor = {.role = KT_INPUT,
                        .dtype = in->declaration->type->tensor->dtype,
                        .shape = fix_shape(&f, in, &inner)};
    if (!kt_shape_is_valid(&tensor.shape)) {
      return kt_fail(KT_UNSUPPORTED,
                     "the input '%s' of shape %s is past the limit of %" PRId64 " elements",
                     in->name, kt_shape_text(&tensor.shape).text, KT_MAX_ELEMENTS);
    }
    const char *name = kt_format(graph->arena, "%s", in->name);
    int position = kt_graph_add(graph, &tensor, name);
    KT_PUSH(graph->arena, graph->inputs, (kt_graph_port){.name = name, .tensor = position});
    (*declarations)[i] = in->declaration;
  }
  if (f.unfixed.size == 0) return NULL;
  return kt_fail(KT_INVALID, "not fixed: %s; add%s with numbers for the letters%s",
                 kt_text_string(&f.unfixed), kt_text_string(&f.remedy),
                 inner.count ? ", or --dim NAME=N for a name in parentheses" : "");
}
