/* Short descriptions of workloads, recognised from their structure. Only people read them. */
#include <inttypes.h>

#include "base/map.h"
#include "ir/activations.h"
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

/* The size of the fields that a product's term takes out of words; 0 if it takes none. */
static int packed_bits(kt_arena *arena, const kt_expr *term) {
  kt_expr_list shifts = {0};
  if (term->op == KT_MUL) kt_collect(arena, term->operands[1], KT_SHIFT_RIGHT, &shifts);
  const kt_expr *by = shifts.count ? shifts.items[0]->operands[1] : term;
  return by->op == KT_SUM && by->count == 1 ? (int)by->factors[0] : 0;
}

static void append_anchor(kt_text *text, const kt_workload *workload, const kt_tensor *anchor) {
  kt_text window = {.arena = text->arena};
  append_window(&window, anchor);
  const kt_expr *term = anchor->value;
  bool is_product = anchor->reducer == KT_REDUCE_SUM && term->op == KT_MUL &&
                    term->operands[0]->op == KT_LOAD && term->operands[1]->op == KT_LOAD;
  if (is_product && anchor->dtype == KT_INT32 && kt_is_narrow(workload->tensors[0].dtype))
    kt_append(text, "int8 ");
  int bits = packed_bits(text->arena, term);
  if (bits) {
    kt_append(text, "%d-bit matmul", bits);
    return;
  }
  kt_append(text, "%s%s",
            is_product ? product_name(workload, term, window.size)
                       : reduction_name(anchor, window.size),
            kt_text_string(&window));
}

enum { MOST_OPERATIONS = 4 };

typedef struct operations {
  const kt_workload *workload;
  kt_text *text;
  kt_map seen;
  int count;
} operations;

static const char *operation_word(const kt_workload *workload, const kt_expr *e) {
  static const char *const words[KT_OP_COUNT] = {[KT_ADD] = "add",
                                                 [KT_SUB] = "sub",
                                                 [KT_MUL] = "mul",
                                                 [KT_DIV] = "div",
                                                 [KT_ROUND16] = "quantise"};
  for (int i = 0; e->op == KT_ADD && i < e->count; i++) {
    const kt_expr *term = e->operands[i];
    if (term->op == KT_LOAD && workload->tensors[term->number].role == KT_WEIGHT) return "bias";
  }
  return words[e->op] ? words[e->op] : kt_op_facts_of(e->op)->name;
}

/* Operands come before their users, and an activation function is one word. */
static void append_operations(operations *all, const kt_expr *e) {
  if (all->count > MOST_OPERATIONS || kt_map_get(&all->seen, &e->id, sizeof e->id)) return;
  kt_map_put(&all->seen, &e->id, sizeof e->id, all);
  bool dequantizes = e->op == KT_MUL && e->operands[0]->op == KT_TO_FLOAT &&
                     e->operands[0]->operands[0]->least >= INT32_MIN;
  if (dequantizes) {
    append_operations(all, e->operands[0]->operands[0]);
    return;
  }
  bool is_shown = (e->type == KT_FLOAT32 && e->op >= KT_ADD) || e->op == KT_ROUND16;
  const kt_expr *argument;
  const char *activation =
      is_shown && e->type == KT_FLOAT32 ? kt_activation_name(e, &argument) : NULL;
  if (activation) append_operations(all, argument);
  for (int i = 0; !activation && i < e->count; i++) append_operations(all, e->operands[i]);
  if (!is_shown || all->count > MOST_OPERATIONS) return;
  const char *word = activation ? activation : operation_word(all->workload, e);
  kt_append(all->text, "%s%s", all->count ? "," : " ", all->count < MOST_OPERATIONS ? word : "...");
  all->count++;
}

/* Such as "conv + depthwise 3x3/2 + conv"; a row of reductions over exponentials is one word. */
static void append_members(kt_text *text, const kt_workload *block) {
  const char *joint = block->port_count > block->operand_count + 1 ? " | " : " + ";
  for (int i = 0; i < block->member_count; i++) {
    const kt_workload *member = block->members[i].workload;
    const kt_tensor *anchor = kt_workload_anchor(member);
    if (i) kt_append(text, "%s", joint);
    bool is_softmax = anchor && anchor->reducer == KT_REDUCE_MAX && i + 2 < block->member_count &&
                      kt_workload_output(block->members[i + 1].workload)->value->op == KT_EXP;
    if (is_softmax) {
      kt_append(text, "softmax");
      i += 2;
    } else if (anchor) {
      append_anchor(text, member, anchor);
    } else {
      kt_append(text, "map");
    }
  }
}

static kt_shape_string extents_text(const kt_tensor *tensor) {
  kt_shape least = tensor->shape;
  for (int axis = 0; axis < least.rank; axis++) {
    if (tensor->extents[axis])
      least.dims[axis] = kt_bounded(tensor->extents[axis]->least, 0, least.dims[axis]);
  }
  return kt_shape_range_text(&least, &tensor->shape);
}

const char *kt_workload_label(kt_arena *arena, const kt_workload *workload) {
  const kt_tensor *anchor = kt_workload_anchor(workload), *output = kt_workload_output(workload);
  kt_text text = {.arena = arena};
  if (workload->member_count) {
    append_members(&text, workload);
  } else if (anchor) {
    append_anchor(&text, workload, anchor);
  } else {
    kt_append(&text, output->value->op == KT_LOAD ? "copy" : "map");
  }
  if (workload->operand_count > 0) {
    kt_append(&text, " %s", extents_text(workload->tensors).text);
  }
  kt_append(&text, " -> %s", extents_text(output).text);
  operations all = {.workload = workload, .text = &text, .seen = {.arena = kt_arena_child(arena)}};
  if (output != anchor && !workload->member_count) append_operations(&all, output->value);
  kt_arena_destroy(all.seen.arena);
  return text.data;
}
