/* What ONNX's operators of attention share with those of ONNX Runtime. */
#ifndef KT_COMPILER_OPS_ATTENTION_H
#define KT_COMPILER_OPS_ATTENTION_H

#include "compiler/ops/stage.h"

/* The axes of a tensor by heads. The last of a tensor of scores is the key. */
enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

/* A tensor of rank 3 is [batch, token, head * feature], with as many heads as `attribute` says. */
const kt_node_value *kt_by_heads(kt_node *node, const kt_node_value *x, const char *attribute);

/* The reverse, unless the node's first input has rank 4. */
const kt_node_value *kt_like_first_input(kt_node *node, const kt_node_value *y);

/* The tokens of `past`, which may be NULL, and then those of `x`. */
const kt_node_value *kt_after_past(kt_node *node, const kt_node_value *past,
                                   const kt_node_value *x);

/* The score at `i` of a tensor of that shape, with whatever is added to it or hides it. */
typedef const kt_expr *kt_score_bias(kt_node *node, const kt_shape *shape, kt_indices i,
                                     const kt_expr *score, const void *context);

typedef struct kt_attention_rule {
  float scale; /* NaN: one over the root of the depth */
  float cap;   /* 0: none */
  kt_score_bias *bias;
  const void *context;
} kt_attention_rule;

/* The tensors of scores on the way. */
enum { PRODUCTS, CAPPED, BIASED, WEIGHTS, SCORE_STEPS };

/* All are by heads. A query whose keys are all hidden gives zeros. `steps` may be NULL. */
const kt_node_value *kt_attend(kt_node *node, const kt_node_value *q, const kt_node_value *k,
                               const kt_node_value *v, const kt_attention_rule *rule,
                               const kt_node_value **steps);

typedef struct kt_rotation {
  const kt_node_value *cosines, *sines; /* by position, or without positions by batch and token */
  const kt_node_value *positions;       /* by batch and token; may be NULL */
  int64_t features;                     /* so many of each head are rotated; 0: all */
  bool is_interleaved;
} kt_rotation;

const kt_node_value *kt_rotate(kt_node *node, const kt_node_value *x, const kt_rotation *rotation);

#endif
