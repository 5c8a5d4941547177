/* The number of a ranged extent has its greatest value in the low bits, and above those a tag from
 * its formula's hash. */
#include "compiler/ops/extents.h"

#include "compiler/ops/found_sizes.h"

#include <inttypes.h>
#include <math.h>

#include "compiler/ops/stage.h"
#include "ir/rewrite.h"

enum { BOUND_BITS = 31, TAGS = 1 << 20, LARGEST_FORMULA = 512, MOST_SIZES = 64 };

int64_t kt_bound_of(int64_t extent) {
  return kt_is_ranged(extent) ? extent & KT_MAX_ELEMENTS : extent;
}

kt_shape kt_bounds_of(const kt_shape *shape) {
  kt_shape bounds = *shape;
  for (int i = 0; i < shape->rank; i++) bounds.dims[i] = kt_bound_of(shape->dims[i]);
  return bounds;
}

int64_t kt_most_elements(const kt_shape *shape) {
  kt_shape bounds = kt_bounds_of(shape);
  return kt_shape_elements(&bounds);
}

static const kt_expr *formula_of(const kt_graph *graph, int64_t extent) {
  return kt_map_get(&graph->ranged_extents, &extent, sizeof extent);
}

static int64_t number_of(kt_graph *graph, const kt_expr *size) {
  for (uint64_t tag = size->hash;; tag++) {
    int64_t extent = (int64_t)(tag % TAGS + 1) << BOUND_BITS | size->most;
    const kt_expr *known = formula_of(graph, extent);
    if (!known) kt_map_put(&graph->ranged_extents, &extent, sizeof extent, (void *)size);
    if (!known || known == size) return extent;
  }
}

kt_shape kt_join_extents(kt_graph *graph, const kt_tensor *tensor) {
  kt_shape shape = tensor->shape;
  for (int i = 0; i < shape.rank; i++) {
    if (tensor->extents[i]) shape.dims[i] = number_of(graph, tensor->extents[i]);
  }
  return shape;
}

void kt_part_extents(kt_node *node, kt_tensor *stage) {
  kt_shape *shapes[] = {&stage->shape, &stage->reduction};
  for (int part = 0; part < KT_COUNT(shapes); part++) {
    for (int i = 0; i < shapes[part]->rank; i++) {
      int64_t extent = shapes[part]->dims[i];
      if (kt_is_ranged(extent))
        stage->extents[part * KT_FIRST_REDUCTION + i] = kt_size_of(node, extent);
    }
    *shapes[part] = kt_bounds_of(shapes[part]);
  }
}

const kt_expr *kt_size_of(kt_node *node, int64_t extent) {
  const kt_expr *size = formula_of(node->builder->graph, extent);
  return size ? size : kt_int(node->pool, extent);
}

/* A float as a whole number over a power of two, which it must hold exactly. */
typedef struct fraction {
  const kt_expr *numerator; /* NULL: it is none */
  int64_t denominator;
} fraction;

static fraction as_fraction(kt_pool *pool, const kt_expr *e) {
  enum { FINEST = 256, EXACT = 1 << 24 };
  fraction a = {0}, b = {.denominator = 1};
  if (e->op == KT_TO_FLOAT) a = (fraction){e->operands[0], 1};
  if (e->count && e->operands[0]->type == KT_FLOAT32) a = as_fraction(pool, e->operands[0]);
  bool has_constant = e->count == 2 && e->operands[1]->op == KT_CONSTANT;
  double real = has_constant ? e->operands[1]->real : 0;
  if (e->op == KT_DIV) real = 1 / real;
  while (b.denominator < FINEST && real != floor(real)) real *= 2, b.denominator *= 2;
  if (!a.numerator || real != floor(real) || fabs(real) > EXACT) return (fraction){0};
  if ((e->op == KT_MUL || e->op == KT_DIV) && has_constant) {
    a = (fraction){kt_scale(pool, a.numerator, (int64_t)real), a.denominator * b.denominator};
  } else if (e->op == KT_NEG) {
    a.numerator = kt_scale(pool, a.numerator, -1);
  } else if (e->op == KT_FLOOR) {
    a = (fraction){kt_quotient(pool, a.numerator, a.denominator), 1};
  } else if (e->op != KT_TO_FLOAT) {
    return (fraction){0};
  }
  bool is_exact = a.numerator->least > -EXACT && a.numerator->most < EXACT && a.denominator < EXACT;
  return is_exact ? a : (fraction){0};
}

/* Exporters scale a size in floats: int(floor(float(n) * 0.5)). */
static const kt_expr *without_floats(kt_pool *pool, const kt_expr *e, void *context) {
  (void)context;
  fraction exact = e->op == KT_TO_INT ? as_fraction(pool, e->operands[0]) : (fraction){0};
  return exact.numerator && exact.numerator->least >= 0
             ? kt_quotient(pool, exact.numerator, exact.denominator)
             : e;
}

static void need_integer_formula(kt_node *node, const kt_expr *size) {
  kt_expr_list parts = {0};
  kt_collect(node->scratch, size, KT_OP_COUNT, &parts);
  for (int i = 0; i < parts.count; i++) {
    kt_op op = parts.items[i]->op;
    if (parts.items[i]->type != KT_FLOAT32 && (op <= KT_SELECT || op == KT_SIZE) &&
        size->size <= LARGEST_FORMULA)
      continue;
    kt_unsupported(node, "an extent is a formula of a range that is too long or not of integers; "
                         "give that dimension one size");
  }
}

static const kt_expr *as_zero(kt_pool *pool, const kt_expr *load, void *context) {
  (void)context;
  return kt_zero(pool, load->type);
}

/* What the graph implies, or else the default beyond what it is without the data. */
static int64_t bound_for(kt_node *node, const kt_expr *size) {
  if (size->most <= KT_LARGEST_IMPLIED_BOUND) return size->most;
  int64_t known = kt_rewrite(node->pool, size, KT_LOAD, as_zero, NULL)->most;
  return kt_bounded(known, 0, KT_MAX_ELEMENTS) +
         kt_default_bound((int)kt_lesser(node->open_extents, 5));
}

int64_t kt_extent_from(kt_node *node, const kt_expr *size) {
  if (size->flags & KT_READS) size = kt_found_size(node, size, bound_for(node, size));
  if (size->least == size->most && size->most <= KT_MAX_ELEMENTS) return size->most;
  if (size->most > KT_MAX_ELEMENTS) {
    kt_unsupported(node, "an extent of %s%" PRId64 " is past the limit of %" PRId64 " elements",
                   size->least < size->most ? "up to " : "", size->most, KT_MAX_ELEMENTS);
  }
  need_integer_formula(node, size);
  if (!kt_require_at_least(node, size, 0) || size->most == 0) return size->most;
  return number_of(node->builder->graph, size);
}

int64_t kt_step_extent(kt_node *node, int64_t extent, int64_t factor, int64_t offset) {
  return kt_extent_from(
      node, kt_step(node->pool, kt_size_of(node, extent), factor, kt_int(node->pool, offset)));
}

/* A product: a number, and formulas that are no products, by their order in the pool. */
typedef struct factors {
  int64_t number;
  kt_expr_list others;
} factors;

static void add_factor(kt_node *node, const kt_expr *size, factors *all) {
  if (size->op == KT_CONSTANT) {
    all->number *= size->number;
  } else if (size->op == KT_SUM && size->count == 1 && !size->number && size->factors[0] > 0) {
    all->number *= size->factors[0];
    add_factor(node, size->operands[0], all);
  } else if (size->op == KT_MUL) {
    add_factor(node, size->operands[0], all), add_factor(node, size->operands[1], all);
  } else {
    KT_PUSH(node->scratch, all->others, size);
    const kt_expr **items = all->others.items;
    for (int at = all->others.count - 1; at > 0 && items[at - 1]->id > size->id; at--)
      items[at] = items[at - 1], items[at - 1] = size;
  }
}

static factors factors_of(kt_node *node, const kt_shape *shape, kt_axis_set axes) {
  factors all = {.number = 1};
  for (int i = 0; i < shape->rank; i++) {
    if (axes >> i & 1) add_factor(node, kt_size_of(node, shape->dims[i]), &all);
  }
  return all;
}

static const kt_expr *product_of(kt_pool *pool, const factors *all) {
  const kt_expr *product = kt_int(pool, 1);
  for (int i = 0; i < all->others.count; i++) {
    if (all->others.items[i]) product = kt_mul(pool, product, all->others.items[i]);
  }
  return kt_scale(pool, product, all->number);
}

const kt_expr *kt_count_of(kt_node *node, const kt_shape *shape, kt_axis_set axes) {
  factors all = factors_of(node, shape, axes);
  return product_of(node->pool, &all);
}

const kt_expr *kt_ratio_of_counts(kt_node *node, const kt_shape *whole, const kt_shape *part) {
  factors above = factors_of(node, whole, ~0U), below = factors_of(node, part, ~0U);
  for (int i = 0; i < below.others.count; i++) {
    for (int j = 0; j < above.others.count && below.others.items[i]; j++) {
      if (above.others.items[j] == below.others.items[i])
        above.others.items[j] = below.others.items[i] = NULL;
    }
  }
  const kt_expr *dividend = product_of(node->pool, &above),
                *divisor = product_of(node->pool, &below);
  const kt_expr *rest = kt_binary(node->pool, KT_MOD, dividend, divisor);
  if (kt_is(divisor, 0) || (rest->op == KT_CONSTANT && rest->number)) return NULL;
  return kt_binary(node->pool, KT_DIV, dividend, divisor);
}

bool kt_match_extents(kt_node *node, int64_t a, int64_t b) {
  return a == b ||
         kt_require(node->builder->graph, (kt_size_requirement){.left = kt_size_of(node, a),
                                                                .right = kt_size_of(node, b),
                                                                .is_equality = true,
                                                                .node = node->origin});
}

bool kt_require_at_least(kt_node *node, const kt_expr *size, int64_t least) {
  if (size->least < least && (size->flags & KT_READS)) {
    kt_pool *pool = node->pool;
    kt_found_size(node, kt_binary(pool, KT_MIN, kt_offset(pool, size, -least), kt_int(pool, 1)), 1);
    return true;
  }
  if (size->least < least) need_integer_formula(node, size);
  return kt_require(node->builder->graph, (kt_size_requirement){.left = size,
                                                                .right = kt_int(node->pool, least),
                                                                .node = node->origin});
}

const kt_expr *kt_within_extent(kt_node *node, const kt_expr *index, int64_t extent) {
  return kt_binary(node->pool, KT_INSIDE, index, kt_size_of(node, extent));
}

int64_t kt_fixed(kt_node *node, int64_t extent) {
  if (!kt_is_ranged(extent)) return extent;
  kt_expr_list sizes = {0};
  kt_collect(node->scratch, kt_size_of(node, extent), KT_SIZE, &sizes);
  kt_unsupported(node, "it cannot take a range on the axis that '%s' decides; give that one size",
                 node->builder->graph->dimensions.items[sizes.items[0]->number].name);
}

void kt_need_fixed(kt_node *node, const kt_shape *shape, kt_axis_set axes) {
  for (int i = 0; i < shape->rank; i++) {
    if (axes >> i & 1) kt_fixed(node, shape->dims[i]);
  }
}

const char *kt_shape_words(kt_node *node, const kt_shape *shape) {
  kt_shape least = *shape, most = *shape;
  for (int i = 0; i < shape->rank; i++) {
    const kt_expr *size = formula_of(node->builder->graph, shape->dims[i]);
    if (size) least.dims[i] = kt_greater(size->least, 0), most.dims[i] = size->most;
  }
  return kt_format(node->scratch, "%s", kt_shape_range_text(&least, &most).text);
}

static kt_size_list as_sizes(kt_node *node, kt_integers integers) {
  kt_size_list sizes = {KT_NEW(node->scratch, const kt_expr *, integers.count), integers.count};
  for (int i = 0; i < sizes.count; i++) sizes.items[i] = kt_int(node->pool, integers.items[i]);
  return sizes;
}

kt_size_list kt_size_input(kt_node *node, int input) {
  const kt_node_value *x = kt_input(node, input);
  if (!x || x->data || kt_most_elements(&x->shape) > MOST_SIZES || kt_is_float(x->dtype))
    return as_sizes(node, kt_constant_integers(node, input));
  kt_size_list sizes = {.count = (int)kt_most_elements(&x->shape)};
  sizes.items = KT_NEW(node->scratch, const kt_expr *, sizes.count);
  for (int i = 0; i < sizes.count; i++) {
    sizes.items[i] =
        kt_rewrite(node->pool, kt_element_of(node, x, i), KT_TO_INT, without_floats, NULL);
    node->open_extents += (sizes.items[i]->flags & KT_READS) != 0;
  }
  return sizes;
}

kt_size_list kt_moved_sizes(kt_node *node, const char *name, int moved, int input) {
  return node->opset >= moved ? kt_size_input(node, input)
                              : as_sizes(node, kt_moved_integers(node, name, moved, input));
}
