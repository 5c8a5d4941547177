/* Short descriptions of workloads, recognised from their structure. Only people read them. */
#include <inttypes.h>

#include "ir/rewrite.h"
#include "ir/workload.h"

static const char *reduction_name(const kt_tensor *anchor, bool has_window) {
  if (anchor->reducer == KT_REDUCE_MAX) return has_window ? "maxpool" : "max";
  if (anchor->reducer == KT_REDUCE_SUM) return has_window ? "sumpool" : "sum";
  return anchor->reducer == KT_REDUCE_MIN ? "min" : "product";
}

static const char *product_name(const kt_workload *workload, const kt_expr *term, bool has_window) {
  const kt_expr *data = term->operands[0], *filter = term->operands[1];
  const kt_tensor *weights = &workload->tensors[filter->number];
  bool convolves = has_window || (filter->count >= 3 && weights->role == KT_WEIGHT &&
                                  kt_uses(filter->operands[0], 1));
  if (!convolves) return "matmul";
  if (!kt_uses(data, 1)) return "conv";
  return weights->shape.dims[1] == 1 ? "depthwise" : "grouped";
}

/* Such as " 3x3/2". */
static void append_window(kt_text *text, const kt_tensor *anchor) {
  const char *separator = " ";
  int64_t stride = 1;
  for (int axis = 0; axis < anchor->reduction.rank; axis++) {
    int along = kt_window_axis(text->arena, anchor, axis);
    if (along < 0) continue;
    kt_append(text, "%s%" PRId64, separator, anchor->reduction.dims[axis]);
    separator = "x";
    const kt_expr *load = anchor->value->op == KT_MUL ? anchor->value->operands[0] : anchor->value;
    if (along < load->count && !kt_stride_of(load->operands[along], along, &stride)) stride = 1;
  }
  if (stride > 1) kt_append(text, "/%" PRId64, stride);
}

static void append_anchor(kt_text *text, const kt_workload *workload, const kt_tensor *anchor) {
  kt_text window = {text->arena};
  append_window(&window, anchor);
  const kt_expr *term = anchor->value;
  bool is_product = anchor->reducer == KT_REDUCE_SUM && term->op == KT_MUL &&
                    term->operands[0]->op == KT_LOAD && term->operands[1]->op == KT_LOAD;
  kt_append(text, "%s%s",
            is_product ? product_name(workload, term, window.size)
                       : reduction_name(anchor, window.size),
            kt_text_string(&window));
}

static void append_operations(kt_text *text, const kt_workload *workload, const kt_expr *value) {
  static const char *const words[KT_OP_COUNT] = {
      [KT_ADD] = "add", [KT_SUB] = "sub", [KT_MUL] = "mul", [KT_DIV] = "div"};
  kt_expr_list nodes = {0};
  kt_collect(text->arena, value, KT_OP_COUNT, &nodes);
  for (int i = 0, shown = 0; i < nodes.count && shown <= 4; i++) {
    const kt_expr *e = nodes.items[i];
    if (e->type != KT_FLOAT32 || e->op < KT_ADD) continue;
    const kt_expr *last = e->operands[e->count - 1];
    const char *word = words[e->op] ? words[e->op] : kt_op_facts_of(e->op)->name;
    if (e->op == KT_MAX && last->op == KT_CONSTANT && last->real == 0) word = "relu";
    if (e->op == KT_ADD && last->op == KT_LOAD &&
        workload->tensors[last->number].role == KT_WEIGHT) {
      word = "bias";
    }
    kt_append(text, "%s%s", shown ? "," : " ", shown < 4 ? word : "...");
    shown++;
  }
}

const char *kt_workload_label(kt_arena *arena, const kt_workload *workload) {
  const kt_tensor *anchor = kt_workload_anchor(workload), *output = kt_workload_output(workload);
  kt_text text = {arena};
  if (anchor) {
    append_anchor(&text, workload, anchor);
  } else {
    kt_append(&text, output->value->op == KT_LOAD ? "copy" : "map");
  }
  if (workload->operand_count > 0) {
    kt_append(&text, " %s", kt_shape_text(&workload->tensors[0].shape).text);
  }
  kt_append(&text, " -> %s", kt_shape_text(&output->shape).text);
  if (output != anchor) append_operations(&text, workload, output->value);
  return text.data;
}
