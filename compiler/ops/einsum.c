/* Einsum: the operands are multiplied in from left to right, and an axis is summed as soon as
 * nothing later needs it. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/ops/quantized.h"

/* An axis is labelled by its letter or, within an ellipsis, by its distance from the last one. */
enum { LABELS = 128 };

typedef struct term {
  const kt_node_value *value;
  int rank;
  unsigned char labels[KT_MAX_RANK];
} term;

typedef struct equation {
  const char *text;
  term *inputs, output;
  int64_t extents[LABELS];
  int uses[LABELS], last_input[LABELS];
} equation;

static _Noreturn void refuse(kt_node *node, const equation *e, const char *reason) {
  kt_invalid(node, "the equation '%s' %s", e->text, reason);
}

static void add_label(kt_node *node, term *t, int label) {
  if (t->rank == KT_MAX_RANK) {
    kt_unsupported(node, "it needs a tensor past the limit of %d axes", KT_MAX_RANK);
  }
  t->labels[t->rank++] = (unsigned char)label;
}

static bool has_label(const term *t, int label) {
  return memchr(t->labels, label, (size_t)t->rank);
}

/* An ellipsis in `text` stands for `elided` axes. */
static term parse_term(kt_node *node, const equation *e, const char *text, int elided) {
  term t = {0};
  const char *ellipsis = strstr(text, "...");
  for (const char *at = text; *at; at++) {
    if (at == ellipsis) {
      while (elided > 0) add_label(node, &t, --elided);
      at += 2;
    } else if (isascii(*at) && isalpha(*at)) {
      add_label(node, &t, *at);
    } else {
      refuse(node, e, "is malformed, or has more terms than the node has inputs");
    }
  }
  return t;
}

static void add_input(kt_node *node, equation *e, int input, const char *text) {
  const kt_node_value *x = node->inputs[input];
  term *t = &e->inputs[input];
  *t = parse_term(node, e, text, x->shape.rank + 3 - (int)strlen(text));
  t->value = x;
  kt_need_rank(node, x, t->rank, t->rank);
  for (int axis = 0; axis < t->rank; axis++) {
    int label = t->labels[axis];
    int64_t extent = x->shape.dims[axis], *known = &e->extents[label];
    if (e->uses[label]++ == 0 || *known == 1) *known = extent;
    e->last_input[label] = input;
    if (kt_broadcast_extents(node, known, extent)) continue;
    kt_invalid(node, "the equation '%s' pairs axes of %" PRId64 " and %" PRId64, e->text,
               kt_bound_of(*known), kt_bound_of(extent));
  }
}

/* Without `text`, the output has the ellipsis and then the letters that occur once, in order. */
static void add_output(kt_node *node, equation *e, const char *text) {
  int elided = 0;
  while (e->uses[elided]) elided++;
  e->output = parse_term(node, e, text ? text : "...", elided);
  for (int letter = 'A'; !text && letter <= 'z'; letter++) {
    if (e->uses[letter] == 1) add_label(node, &e->output, letter);
  }
  for (int axis = 0; axis < e->output.rank; axis++) {
    int label = e->output.labels[axis];
    if (!e->uses[label]) refuse(node, e, "gives its output a letter that no input has");
    if (memchr(e->output.labels, label, (size_t)axis)) refuse(node, e, "repeats an output letter");
    e->last_input[label] = node->input_count;
  }
}

static void parse(kt_node *node, equation *e) {
  const kt_attribute *given = kt_find_attribute(node, "equation", KT_TEXT_ATTRIBUTE);
  if (!given) kt_invalid(node, "the attribute 'equation' is missing");
  e->text = given->text;
  char *rest = KT_NEW(node->scratch, char, strlen(e->text) + 1), *end = rest;
  for (const char *at = e->text; *at; at++) {
    if (*at != ' ') *end++ = *at;
  }
  char *arrow = strstr(rest, "->");
  if (arrow) *arrow = 0;
  e->inputs = KT_NEW(node->scratch, term, node->input_count);
  for (int k = 0; k < node->input_count; k++) {
    if (!rest) refuse(node, e, "has fewer terms than the node has inputs");
    add_input(node, e, k, k + 1 < node->input_count ? strsep(&rest, ",") : rest);
  }
  add_output(node, e, arrow ? arrow + 2 : NULL);
}

static kt_shape shape_of(const equation *e, const term *t) {
  kt_shape shape = {.rank = t->rank};
  for (int axis = 0; axis < t->rank; axis++) shape.dims[axis] = e->extents[t->labels[axis]];
  return shape;
}

/* Multiplies `count` terms, of which the last is input `input`. */
static term contract(kt_node *node, const equation *e, int input, int count, const term *terms) {
  term kept = input == node->input_count - 1 ? e->output : (term){0}, summed = {0};
  for (int k = 0; k < count; k++) {
    for (int axis = 0; axis < terms[k].rank; axis++) {
      int label = terms[k].labels[axis];
      term *owner = e->last_input[label] > input ? &kept : &summed;
      if (!has_label(owner, label)) add_label(node, owner, label);
    }
  }
  kt_shape shape = shape_of(e, &kept), reduction = shape_of(e, &summed);
  kt_indices i = kt_axes(node, &shape), r = kt_reduction_axes(node, &reduction);
  const kt_expr *variables[LABELS] = {0}, *product = NULL;
  for (int axis = 0; axis < kept.rank; axis++) variables[kept.labels[axis]] = i.at[axis];
  for (int axis = 0; axis < summed.rank; axis++) variables[summed.labels[axis]] = r.at[axis];
  for (int k = 0; k < count; k++) {
    kt_indices source = {0};
    for (int axis = 0; axis < terms[k].rank; axis++) {
      int label = terms[k].labels[axis];
      source.at[axis] = kt_broadcast_index(node, terms[k].value->shape.dims[axis],
                                           e->extents[label], variables[label]);
      if (!source.at[axis]) refuse(node, e, "pairs axes that do not broadcast");
    }
    const kt_expr *factor = kt_at(node, terms[k].value, source);
    product = product ? kt_mul(node->pool, product, factor) : factor;
  }
  kt_dtype dtype = node->inputs[0]->dtype;
  kept.value = kt_reduce(node, KT_REDUCE_SUM, dtype, &shape, &reduction, product, NULL);
  return kept;
}

static const kt_node_value *einsum(kt_node *node) {
  equation e = {0};
  parse(node, &e);
  if (node->input_count == 1) return contract(node, &e, 0, 1, e.inputs).value;
  kt_note_float_fallback(node, "Einsum has no integer form; write it as MatMul");
  for (int k = 1; k < node->input_count; k++) {
    e.inputs[k] = contract(node, &e, k, 2, &e.inputs[k - 1]);
  }
  return e.inputs[node->input_count - 1].value;
}

const kt_operator kt_einsum_operators[] = {
    {"Einsum", 1, "n|s*", einsum},
    {0},
};
