/* Parsing a layer's short spelling, and building it from ONNX operators. */
#include "compiler/ops/shorthand.h"

#include <ctype.h>
#include <string.h>

#include "compiler/ops/operators.h"

enum { OPSET = 17, MOST_ATTRIBUTES = 5 };
enum { CONV = 1, MATMUL = 2, POOL = 4 };
enum { STRIDE, PAD, DILATION, GROUPS, BIAS, RESIDUAL, RELU, RELU6, DYNAMIC, OPTION_COUNT };

static const struct layer_kind {
  const char *word, *operator_name;
  unsigned family;
} kinds[] = {
    {"conv", "Conv", CONV},
    {"matmul", "MatMul", MATMUL},
    {"maxpool", "MaxPool", POOL},
    {"avgpool", "AveragePool", POOL},
};

static const struct option {
  const char *word; /* ends in `=` if it takes numbers */
  unsigned families;
} options[OPTION_COUNT] = {
    [STRIDE] = {"stride=", CONV | POOL},     [PAD] = {"pad=", CONV | POOL},
    [DILATION] = {"dilation=", CONV | POOL}, [GROUPS] = {"groups=", CONV},
    [BIAS] = {"bias", CONV | MATMUL},        [RESIDUAL] = {"residual", CONV | MATMUL | POOL},
    [RELU] = {"relu", CONV | MATMUL | POOL}, [RELU6] = {"relu6", CONV | MATMUL | POOL},
    [DYNAMIC] = {"dynamic", CONV | MATMUL},
};

typedef struct layer {
  const struct layer_kind *kind;
  kt_shape shapes[2], numbers[OPTION_COUNT];
  bool has[OPTION_COUNT];
  kt_assembly builder;
  kt_random random;
  int attribute_count; /* for the next node */
  kt_attribute attributes[MOST_ATTRIBUTES];
} layer;

static const char letters[] = "abcdefghijklmnopqrstuvwxyz";

bool kt_is_shorthand(const char *text) {
  size_t length = strspn(text, letters);
  return length > 0 && text[length] == '(';
}

static kt_status parse_option(kt_arena *arena, const char *item, layer *l) {
  kt_text choices = {arena};
  for (int i = 0; i < OPTION_COUNT; i++) {
    const char *word = options[i].word;
    size_t length = strlen(word);
    bool takes_numbers = word[length - 1] == '=';
    if (!(options[i].families & l->kind->family)) continue;
    kt_append(&choices, "%s%s%s", choices.size ? ", " : "", word, takes_numbers ? "N" : "");
    if (strncmp(item, word, length) != 0 || (!takes_numbers && item[length])) continue;
    if (l->has[i]) return kt_fail(KT_INVALID, "'%s' is given twice", word);
    l->has[i] = true;
    kt_shape *numbers = &l->numbers[i];
    if (!takes_numbers || (kt_shape_parse(item + length, numbers) && numbers->rank > 0 &&
                           (i != GROUPS || numbers->rank == 1))) {
      return NULL;
    }
    return kt_fail(KT_INVALID, "'%s' needs a whole number, as in %s2", item, word);
  }
  return kt_fail(KT_INVALID, "%s has no option '%s'; the choices are %s", l->kind->word, item,
                 kt_text_string(&choices));
}

static kt_status parse(kt_arena *arena, const char *text, layer *l) {
  size_t length = strspn(text, letters), size = 0;
  for (int i = 0; i < KT_COUNT(kinds); i++) {
    if (strncmp(text, kinds[i].word, length) == 0 && !kinds[i].word[length]) l->kind = &kinds[i];
  }
  if (!l->kind || text[length] != '(') {
    return kt_fail(KT_INVALID,
                   "the layers are conv(...), matmul(...), maxpool(...) and avgpool(...)");
  }
  char *items = KT_NEW(arena, char, strlen(text));
  for (const char *at = text + length + 1; *at; at++) {
    if (!isspace((unsigned char)*at)) items[size++] = *at;
  }
  if (size == 0 || items[size - 1] != ')') return kt_fail(KT_INVALID, "it must end with ')'");
  items[size - 1] = 0;
  for (int i = 0; i < 2; i++) {
    const char *item = strsep(&items, ",");
    if (!item || !kt_shape_parse(item, &l->shapes[i]) || kt_shape_elements(&l->shapes[i]) == 0) {
      return kt_fail(KT_INVALID, "it must start with two shapes, such as 1x64x56x56, 64x64x3x3");
    }
  }
  while (items) KT_TRY(parse_option(arena, strsep(&items, ","), l));
  return NULL;
}

static const kt_value *add_input(layer *l, const char *name, const kt_shape *shape) {
  kt_graph *graph = l->builder.graph;
  int tensor = kt_graph_add(graph, &(kt_tensor){KT_INPUT, KT_FLOAT32, *shape}, name);
  KT_PUSH(graph->arena, graph->inputs, (kt_port){name, tensor});
  return kt_value_of(graph, tensor);
}

static const kt_value *add_constant(layer *l, const kt_shape *shape, const float *elements) {
  kt_graph *graph = l->builder.graph;
  kt_tensor weight = {KT_WEIGHT, KT_FLOAT32, *shape, elements};
  return kt_value_of(graph, kt_graph_add(graph, &weight, "weight"));
}

static const kt_value *add_weight(layer *l, const kt_shape *shape) {
  float *elements = KT_NEW(l->builder.graph->arena, float, kt_shape_elements(shape));
  kt_fill_random(&l->random, KT_FLOAT32, kt_shape_elements(shape), elements);
  return add_constant(l, shape, elements);
}

/* Repeats `numbers` to make `count` if they divide it; otherwise the operator will object. */
static void add_list(layer *l, const char *name, kt_shape *numbers, int count) {
  if (numbers->rank == 0) return;
  if (count > numbers->rank && count <= KT_MAX_RANK && count % numbers->rank == 0) {
    for (int i = numbers->rank; i < count; i++) numbers->dims[i] = numbers->dims[i - numbers->rank];
    numbers->rank = count;
  }
  l->attributes[l->attribute_count++] =
      (kt_attribute){name, KT_INTEGERS_ATTRIBUTE, {numbers->dims, numbers->rank}};
}

/* Replaces `*x` by the operator's result on `*x`, `second` and `third`. */
static kt_status apply(layer *l, const char *name, const kt_value **x, const kt_value *second,
                       const kt_value *third) {
  kt_node node = {.builder = &l->builder,
                  .row = kt_find_operator("", name),
                  .origin = name,
                  .opset = OPSET,
                  .input_count = third ? 3 : 1 + (second != NULL),
                  .output_count = 1,
                  .attribute_count = l->attribute_count,
                  .inputs = (const kt_value *[]){*x, second, third},
                  .attributes = l->attributes,
                  .wanted = &(bool){true},
                  .outputs = x};
  l->attribute_count = 0;
  return kt_apply_operator(&node);
}

static kt_status build_anchor(layer *l, const kt_value **x) {
  kt_shape *second = &l->shapes[1];
  int spatial = l->shapes[0].rank - 2;
  add_list(l, "strides", &l->numbers[STRIDE], spatial);
  add_list(l, "pads", &l->numbers[PAD], 2 * spatial);
  add_list(l, "dilations", &l->numbers[DILATION], spatial);
  if (l->has[GROUPS]) {
    l->attributes[l->attribute_count++] =
        (kt_attribute){"group", KT_INTEGER_ATTRIBUTE, {l->numbers[GROUPS].dims, 1}};
  }
  if (l->kind->family == POOL) {
    add_list(l, "kernel_shape", second, spatial);
    return apply(l, l->kind->operator_name, x, NULL, NULL);
  }
  const kt_value *w = l->has[DYNAMIC] ? add_input(l, "w", second) : add_weight(l, second);
  const kt_value *bias = NULL;
  if (l->has[BIAS]) {
    int axis = l->kind->family == CONV || second->rank == 0 ? 0 : second->rank - 1;
    bias = add_weight(l, &(kt_shape){1, {second->dims[axis]}});
  }
  if (l->kind->family == CONV) return apply(l, "Conv", x, w, bias);
  KT_TRY(apply(l, "MatMul", x, w, NULL));
  return bias ? apply(l, "Add", x, bias, NULL) : NULL;
}

static kt_status build(layer *l) {
  static const float bounds[] = {0, 6};
  kt_graph *graph = l->builder.graph;
  const kt_value *x = add_input(l, "x", &l->shapes[0]);
  KT_TRY(build_anchor(l, &x));
  if (l->has[RESIDUAL]) KT_TRY(apply(l, "Add", &x, add_input(l, "residual", &x->shape), NULL));
  if (l->has[RELU]) KT_TRY(apply(l, "Relu", &x, NULL, NULL));
  if (l->has[RELU6]) {
    const kt_value *low = add_constant(l, &(kt_shape){0}, &bounds[0]);
    KT_TRY(apply(l, "Clip", &x, low, add_constant(l, &(kt_shape){0}, &bounds[1])));
  }
  KT_PUSH(graph->arena, graph->outputs, (kt_port){"y", x->tensor});
  return NULL;
}

kt_status kt_shorthand_graph(kt_arena *arena, const char *text, kt_graph **graph) {
  *graph = kt_graph_create(arena);
  layer l = {.builder = {*graph, .folding_limit = KT_FOLDING_LIMIT}, .random = {1}};
  kt_status status = parse(arena, text, &l);
  return kt_annotate(status ? status : build(&l), "the layer '%s'", text);
}
