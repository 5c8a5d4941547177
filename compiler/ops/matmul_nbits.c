/* com.microsoft's MatMulNBits, whose weights are [column][block][byte], the low bits first. */
#include <inttypes.h>
#include <string.h>

#include "compiler/ops/sum_of_products.h"

enum { INT8_ACCURACY = 4 };

static const kt_node_value *constant_input(kt_node *node, int index, const char *role,
                                           int64_t elements) {
  const kt_node_value *x = node->inputs[index];
  if (!x->data)
    kt_unsupported(node, "%s are known only at run time; store them as an initializer", role);
  if (kt_most_elements(&x->shape) == elements) return x;
  kt_invalid(node, "%s have the shape %s, but its attributes call for %" PRId64 " elements", role,
             kt_shape_words(node, &x->shape), elements);
}

/* [column][row] as [row][column], in elements of `dtype`. */
static const kt_node_value *transposed(kt_node *node, const void *from, kt_dtype dtype,
                                       int64_t rows, int64_t columns) {
  enum { STRIP = 16 };
  void *to;
  const kt_node_value *result =
      kt_new_constant(node, dtype, &(kt_shape){.rank = 2, .dims = {rows, columns}}, &to);
  int64_t size = (int64_t)kt_dtype_size(dtype);
  for (int64_t first = 0; first < columns; first += STRIP) {
    for (int64_t row = 0; row < rows; row++) {
      for (int64_t column = first; column < kt_lesser(first + STRIP, columns); column++) {
        memcpy((char *)to + (row * columns + column) * size,
               (const char *)from + (column * rows + row) * size, (size_t)size);
      }
    }
  }
  return kt_as_operand(node, result, &result->shape);
}

/* Floats, or else fields of bytes, with each column's starting a new byte. */
static const kt_node_value *read_offsets(kt_node *node, int bits, int64_t blocks, int64_t columns) {
  const kt_node_value *given = kt_input(node, 3);
  if (!given) return NULL;
  if (kt_is_float(given->dtype) || (given->dtype == KT_UINT8 && bits == 8)) {
    given = constant_input(node, 3, "its zero points", blocks * columns);
    return transposed(node, given->data, given->dtype, blocks, columns);
  }
  if (given->dtype != KT_UINT8)
    kt_invalid(node, "its zero points are %s, but must be uint8 or floats",
               kt_dtype_name(given->dtype));
  int64_t bytes = kt_ceil_quotient(blocks, 2);
  const uint8_t *packed = constant_input(node, 3, "its zero points", bytes * columns)->data;
  uint8_t *offsets = KT_NEW(node->scratch, uint8_t, blocks * columns);
  for (int64_t i = 0; i < blocks * columns; i++) {
    offsets[i] = packed[i / blocks * bytes + i % blocks / 2] >> i % blocks % 2 * 4 & 15;
  }
  return transposed(node, offsets, KT_UINT8, blocks, columns);
}

static void need_blocks_in_order(kt_node *node, int64_t block) {
  const kt_node_value *groups = kt_input(node, 4);
  for (int64_t k = 0; groups && k < kt_most_elements(&groups->shape); k++) {
    if (groups->data && kt_integer_element(groups->dtype, groups->data, k) == k / block) continue;
    kt_unsupported(node,
                   "its input g_idx reorders the blocks; quantise the model without act_order");
  }
}

static kt_packed_matrix read_matrix(kt_node *node, int64_t depth, int64_t columns) {
  int64_t bits = kt_integer_attribute(node, "bits", 4);
  int64_t block = kt_required_integer(node, "block_size", 16, 256);
  if (bits != 4 && bits != 8)
    kt_unsupported(node, "its weights have %" PRId64 " bits; quantise them to 4 or 8", bits);
  if (!kt_is_power_of_two(block))
    kt_invalid(node, "its block_size is %" PRId64 ", but must be a power of 2", block);
  if (kt_integer_attribute(node, "weight_prepacked", 0)) {
    kt_unsupported(
        node, "its weights are prepacked for a GPU; export the model without weight_prepacked");
  }
  if (node->inputs[1]->dtype != KT_UINT8)
    kt_invalid(node, "its weights are int8, but must be uint8");
  need_blocks_in_order(node, block);
  int64_t blocks = kt_ceil_quotient(depth, block), words = blocks * block * bits / KT_WORD_BITS;
  const kt_node_value *bytes = constant_input(node, 1, "its weights", 4 * words * columns);
  const kt_node_value *scales = constant_input(node, 2, "its scales", blocks * columns);
  return (kt_packed_matrix){.bits = (int)bits,
                            .block = block,
                            .words = transposed(node, bytes->data, KT_INT32, words, columns),
                            .scales =
                                transposed(node, scales->data, scales->dtype, blocks, columns),
                            .offsets = read_offsets(node, (int)bits, blocks, columns)};
}

/* An accuracy level is the least that is allowed, so only that of 8 bits changes anything. */
static const kt_node_value *matmul_nbits(kt_node *node) {
  const kt_node_value *x = node->inputs[0], *bias = kt_input(node, 5);
  int64_t depth = kt_required_integer(node, "K", 1, KT_MAX_ELEMENTS / 2);
  int64_t columns = kt_required_integer(node, "N", 1, KT_MAX_ELEMENTS / 2);
  kt_need_rank(node, x, 1, KT_MAX_RANK);
  kt_products p = {.shape = x->shape, .reduction = {.rank = 1, .dims = {depth}}};
  int last = x->shape.rank - 1;
  p.shape.dims[last] = depth;
  kt_need_shape(node, "the input", x, &p.shape);
  p.shape.dims[last] = columns;
  p.input = (kt_element){.tensor = x, .at = kt_axes(node, &p.shape)};
  /* A variable even where the depth is 1, since the sum runs over whole blocks. */
  p.input.at.at[last] = kt_variable(node->pool, KT_FIRST_REDUCTION, 0, depth);
  kt_packed_matrix matrix = read_matrix(node, depth, columns);
  bool allows_int8 = kt_integer_attribute(node, "accuracy_level", 0) == INT8_ACCURACY;
  const kt_node_value *y = kt_multiply_packed(node, &p, &matrix, allows_int8 && matrix.bits == 4);
  if (bias) kt_need_shape(node, "the bias", bias, &(kt_shape){.rank = 1, .dims = {columns}});
  return bias ? kt_combine(node, KT_ADD, y, bias) : y;
}

const kt_operator kt_nbits_operators[] = {
    {"MatMulNBits", 1, "fqf|nif", matmul_nbits, .domain = KT_MICROSOFT_DOMAIN},
    {0},
};
