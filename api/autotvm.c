/* A task is a name and arguments: two tensors, then for a convolution the strides, the padding and
 * the dilation. Versions differ in how they spell a tensor and in what else they add. */
#include "api/autotvm.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "base/shape.h"

static const char warning_mark[] = "workload=";

typedef struct task {
  const char *name;
  bool is_channels_last;
  KT_LIST(kt_shape) tensors;
  KT_LIST(kt_shape) numbers; /* lists of them; a lone one has rank 1 */
} task;

/* The first `count` items, if they are sizes. */
static bool read_sizes(const json_t *list, size_t count, kt_shape *sizes) {
  *sizes = (kt_shape){.rank = (int)count};
  if (!json_is_array(list) || count > KT_MAX_RANK) return false;
  for (size_t i = 0; i < count; i++) {
    const json_t *item = json_array_get(list, i);
    sizes->dims[i] = json_integer_value(item);
    if (!json_is_integer(item) || sizes->dims[i] < 0 || sizes->dims[i] > INT32_MAX) return false;
  }
  return true;
}

/* A tensor is ["TENSOR", [1, 3, 8, 8], "float32"], or [1, 3, 8, 8, "float32"]. */
static kt_status read_argument(kt_arena *arena, const json_t *argument, task *t) {
  size_t count = json_array_size(argument);
  const char *word = json_string_value(argument);
  const char *dtype = json_string_value(json_array_get(argument, count - 1));
  const json_t *nested = json_array_get(argument, 1);
  kt_shape sizes = {.rank = 1, .dims = {json_integer_value(argument)}};
  if (word) {
    t->is_channels_last |= strcmp(word, "NHWC") == 0;
    if (strcmp(word, "SAME") != 0 && strcmp(word, "VALID") != 0 && strcmp(word, "HWCN") != 0) {
      return NULL;
    }
    return kt_fail(KT_UNSUPPORTED, "its argument '%s' is not supported", word);
  }
  if (dtype) {
    if (strcmp(dtype, "float32") != 0)
      return kt_fail(KT_UNSUPPORTED, "it is %s, not float32", dtype);
    bool is_read = json_is_array(nested) ? read_sizes(nested, json_array_size(nested), &sizes)
                                         : read_sizes(argument, count - 1, &sizes);
    if (!is_read || !kt_shape_is_valid(&sizes) || kt_shape_elements(&sizes) == 0) {
      return kt_fail(KT_UNSUPPORTED, "a tensor has no fixed shape of 1 to 2^31 - 1 elements");
    }
    KT_PUSH(arena, t->tensors, sizes);
  } else if (json_is_integer(argument) || read_sizes(argument, count, &sizes)) {
    KT_PUSH(arena, t->numbers, sizes);
  } else if (json_is_array(argument)) {
    return kt_fail(KT_UNSUPPORTED, "a list among its arguments does not hold sizes");
  }
  return NULL;
}

/* Numbers `index` of the task as `count` values: one stands for all, and two for both sides. */
static kt_status read_attribute(const task *t, int index, int64_t absent, const char *name,
                                int count, kt_layer_attribute *attribute) {
  kt_shape given =
      index < t->numbers.count ? t->numbers.items[index] : (kt_shape){.rank = 1, .dims = {absent}};
  if (given.rank == 0 || count % given.rank != 0) {
    return kt_fail(KT_UNSUPPORTED, "its %s have %d values", name, given.rank);
  }
  *attribute = (kt_layer_attribute){.name = name, .count = count};
  for (int i = 0; i < count; i++) attribute->values[i] = given.dims[i % given.rank];
  return NULL;
}

/* To NCHW and OIHW, from those, from NHWC and HWIO, or from NCHW[c] and OIHW[i][o]. */
static kt_status read_operands(const task *t, kt_layer *layer) {
  const kt_shape *input = &t->tensors.items[0], *weights = &t->tensors.items[1];
  const int64_t *x = input->dims, *w = weights->dims;
  if (input->rank == 5 && weights->rank == 6) {
    layer->input = (kt_shape){.rank = 4, .dims = {x[0], x[1] * x[4], x[2], x[3]}};
    layer->weights = (kt_shape){.rank = 4, .dims = {w[0] * w[5], w[1] * w[4], w[2], w[3]}};
  } else if (input->rank != 4 || weights->rank != 4 || strstr(t->name, "weight_transform")) {
    return kt_fail(KT_UNSUPPORTED, "its operands are packed in a way that hides their shapes");
  } else if (t->is_channels_last) {
    layer->input = (kt_shape){.rank = 4, .dims = {x[0], x[3], x[1], x[2]}};
    layer->weights = (kt_shape){.rank = 4, .dims = {w[3], w[2], w[0], w[1]}};
  } else {
    layer->input = *input;
    layer->weights = *weights;
  }
  return NULL;
}

static kt_status read_convolution(const task *t, kt_layer *layer) {
  KT_TRY(read_operands(t, layer));
  if (t->numbers.count < 2) return kt_fail(KT_UNSUPPORTED, "it lacks its strides or its padding");
  KT_TRY(read_attribute(t, 0, 1, "strides", 2, &layer->attributes[0]));
  KT_TRY(read_attribute(t, 1, 0, "pads", 4, &layer->attributes[1]));
  int64_t *w = layer->weights.dims;
  if (strstr(t->name, "transpose")) {
    layer->operator_name = "ConvTranspose";
    int64_t groups = t->numbers.count > 3 ? t->numbers.items[3].dims[0] : 1;
    layer->attributes[3] = (kt_layer_attribute){.name = "group", .count = 0, .values = {groups}};
    return read_attribute(t, 2, 0, "output_padding", 2, &layer->attributes[2]);
  }
  if (strstr(t->name, "depthwise")) { /* from [channels, multiplier, ...] */
    w[0] *= w[1];
    w[1] = 1;
  }
  layer->operator_name = "Conv";
  layer->attributes[3] =
      (kt_layer_attribute){.name = "group", .count = 0, .values = {layer->input.dims[1] / w[1]}};
  return read_attribute(t, 2, 1, "dilations", 2, &layer->attributes[2]);
}

/* The weights are [outputs, inputs], or [outputs / n, inputs, n]. */
static void read_dense(const task *t, kt_layer *layer) {
  *layer = (kt_layer){.operator_name = "Gemm",
                      .input = t->tensors.items[0],
                      .weights = t->tensors.items[1],
                      .attributes = {{"transB", 0, {1}}}};
  const int64_t *w = layer->weights.dims;
  if (layer->weights.rank == 3) layer->weights = (kt_shape){.rank = 2, .dims = {w[0] * w[2], w[1]}};
}

static kt_status read_task(kt_arena *arena, const char *name, const json_t *arguments, size_t first,
                           kt_layer *layer) {
  task t = {.name = name, .is_channels_last = strcasestr(name, "nhwc") != NULL};
  bool is_dense = strstr(name, "dense") && !strstr(name, "sparse");
  if (!is_dense &&
      (!strstr(name, "conv2d") || strstr(name, "deformable") || strstr(name, "hwcn"))) {
    return kt_fail(KT_UNSUPPORTED, "it is not a 2-D convolution or a dense layer");
  }
  for (size_t i = first; i < json_array_size(arguments); i++) {
    KT_TRY(read_argument(arena, json_array_get(arguments, i), &t));
  }
  if (t.tensors.count < 2) return kt_fail(KT_UNSUPPORTED, "it lacks its input or its weights");
  if (!is_dense) return read_convolution(&t, layer);
  read_dense(&t, layer);
  return NULL;
}

/* A record is [target, name, arguments, options], and in version 0.1 the tuple follows. */
static kt_status read_document(kt_arena *arena, const json_t *document, kt_layer *layer) {
  const json_t *record = json_object_get(document, "input");
  if (!record) record = json_object_get(document, "i");
  const json_t *tuple = record ? json_array_get(record, 4) : document;
  bool has_tuple = json_is_array(tuple);
  const char *name =
      json_string_value(has_tuple ? json_array_get(tuple, 0) : json_array_get(record, 1));
  if (!name && record) return kt_fail(KT_UNSUPPORTED, "the record names no AutoTVM task");
  if (!name) return kt_fail(KT_INVALID, "this is neither an AutoTVM record nor a workload's tuple");
  const json_t *arguments = has_tuple ? tuple : json_array_get(record, 2);
  return kt_annotate(read_task(arena, name, arguments, has_tuple, layer), "%s", name);
}

/* The Python tuple at `at`, as JSON. */
static const char *tuple_as_json(kt_arena *arena, const char *at) {
  kt_text json = {.arena = arena};
  for (int depth = 0; *at && (depth > 0 || !json.size); at++) {
    if (*at == '(' || *at == '[') {
      depth++;
      kt_append(&json, "[");
    } else if (*at == ')' || *at == ']') {
      depth--;
      json.size -= json.size && json.data[json.size - 1] == ',';
      kt_append(&json, "]");
    } else if (*at == '\'' || *at == '"') {
      int length = (int)strcspn(at + 1, "'\"");
      kt_append(&json, "\"%.*s\"", length, at + 1);
      at += length + (at[length + 1] != 0);
    } else if (isalpha((unsigned char)*at)) { /* None, True or a symbolic size: nothing of use */
      bool is_suffix =
          (*at == 'L' && isdigit((unsigned char)at[-1])) || (*at == 'u' && at[1] == '\'');
      while (isalnum((unsigned char)at[1]) || at[1] == '_') at++;
      if (!is_suffix) kt_append(&json, "null");
    } else if (!isspace((unsigned char)*at)) {
      kt_append_bytes(&json, at, 1);
    }
  }
  return kt_text_string(&json);
}

/* Where the record or the tuple starts, or NULL. */
static const char *start_of(const char *text) {
  const char *mark = strstr(text, warning_mark);
  text += strspn(text, " \t\r\n");
  if (*text != '{' && mark) text = mark + strlen(warning_mark);
  return *text == '{' || *text == '(' || *text == '[' ? text : NULL;
}

bool kt_is_autotvm(const char *text) {
  return start_of(text) != NULL;
}

kt_status kt_read_autotvm(kt_arena *arena, const char *text, kt_layer *layer) {
  const char *start = start_of(text);
  json_error_t error;
  json_t *document = json_loads(*start == '{' ? start : tuple_as_json(arena, start), 0, &error);
  if (!document) {
    return kt_fail(KT_INVALID, "the AutoTVM %s is malformed or cut short (%s)",
                   *start == '{' ? "record" : "tuple", kt_printable(arena, error.text));
  }
  *layer = (kt_layer){0};
  kt_status status = read_document(arena, document, layer);
  json_decref(document);
  return status;
}
