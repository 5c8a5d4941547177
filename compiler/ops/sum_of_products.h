/* The sum that convolutions and matrix products share, in the arithmetic that its factors allow. */
#ifndef KT_COMPILER_OPS_SUM_OF_PRODUCTS_H
#define KT_COMPILER_OPS_SUM_OF_PRODUCTS_H

#include "compiler/ops/quantized.h"

typedef struct kt_element {
  const kt_node_value *tensor;
  kt_indices at;
} kt_element;

/* The outputs at each end of an axis whose windows reach into the padding. */
typedef struct kt_border {
  int64_t before, after;
} kt_border;

/* The sum over `reduction`, where `guard` holds, of input * weight. */
typedef struct kt_products {
  kt_shape shape, reduction;
  kt_element input, weight;
  const kt_expr *guard; /* may be NULL */
  kt_border borders[KT_MAX_RANK];
  bool is_grouped; /* the input depends on the output channel */

  /* Its tensor may be NULL, and is set to NULL if the result includes it. An int32 is in steps of
   * the product of the two scales, and is always included. */
  kt_element bias;
} kt_products;

/* On integers if both factors are quantised to 8 bits; on packed weights if just those are; and
 * otherwise as written. */
const kt_node_value *kt_sum_of_products(kt_node *node, kt_products *products);

/* integer_product.c */

/* NULL if the sum can be taken on integers; otherwise why not, for the user. */
const char *kt_why_not_integers(kt_node *node, const kt_products *products);

/* Float32, or int32 if the factors have no scales. */
const kt_node_value *kt_sum_integers(kt_node *node, kt_products *products);

/* packed_product.c */

enum { KT_WORD_BITS = 32 };

/* A matrix of unsigned weights of 4 or 8 bits, with a scale for each block of a column. */
typedef struct kt_packed_matrix {
  int bits;
  int64_t block;                /* a whole number of words */
  const kt_node_value *words;   /* int32 [word][column]; a word's lowest bits come first */
  const kt_node_value *scales;  /* [block][column] */
  const kt_node_value *offsets; /* likewise, the zero points; NULL: the middle of the range */
} kt_packed_matrix;

/* False if the weight is not a quantised constant matrix, with any blocks along the reduction. */
bool kt_pack_matrix(kt_node *node, const kt_products *products, kt_packed_matrix *matrix);

/* The product of the input's rows, which run along the reduction, with the matrix's columns, which
 * are the result's last axis. With `quantizes_input`, each block of a row is rounded to 8 bits. */
const kt_node_value *kt_multiply_packed(kt_node *node, const kt_products *products,
                                        const kt_packed_matrix *matrix, bool quantizes_input);

#endif
