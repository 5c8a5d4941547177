/* A node as its operator sees it: inputs, attributes and outputs, with no protobuf in sight.
 *
 * An operator checks as it goes and needs no error paths: a refusal, its own or a helper's, leaves
 * through kt_apply_operator, which returns it as a status. All memory belongs to the arenas. */
#ifndef KT_COMPILER_OPS_NODE_H
#define KT_COMPILER_OPS_NODE_H

#include <setjmp.h>

#include "base/listener.h"
#include "base/map.h"
#include "compiler/graph/graph.h"

/* A tensor of the graph. Unlike the graph's own entry, it never moves. */
typedef struct kt_node_value {
  int tensor;
  kt_dtype dtype;
  kt_shape shape;   /* see compiler/ops/extents.h */
  const void *data; /* NULL unless it is a constant */
  /* If not NULL, a smaller tensor that broadcasts to this one and is NaN just where it is. */
  const struct kt_node_value *nans;
  bool has_4_bits; /* the file has it as int4 or uint4; here each element takes a byte */
  /* A sequence is these items, and no tensor itself. Only the letters l and v admit it. */
  bool is_sequence;
  int item_count;
  const struct kt_node_value *const *items;
} kt_node_value;

const kt_node_value *kt_node_value_of(kt_graph *graph, int tensor);

typedef struct kt_integers {
  const int64_t *items;
  int count;
} kt_integers;

typedef struct kt_reals {
  const float *items;
  int count;
} kt_reals;

/* Numbered as in ONNX's AttributeProto.AttributeType. */
typedef enum kt_attribute_kind {
  KT_REAL_ATTRIBUTE = 1,
  KT_INTEGER_ATTRIBUTE = 2,
  KT_TEXT_ATTRIBUTE = 3,
  KT_TENSOR_ATTRIBUTE = 4,
  KT_GRAPH_ATTRIBUTE = 5,
  KT_REALS_ATTRIBUTE = 6,
  KT_INTEGERS_ATTRIBUTE = 7,
  KT_TEXTS_ATTRIBUTE = 8,
} kt_attribute_kind;

/* A graph within a node. Each call of `build` adds its stages once more, on other arguments. */
typedef struct kt_body {
  int input_count, output_count;
  kt_status (*build)(const struct kt_body *body, const kt_node_value *const *arguments,
                     const kt_node_value **results);
  /* Fails with all that the model has of what is unsupported, in branches too. */
  kt_status (*survey)(const struct kt_body *body);
} kt_body;

typedef struct kt_attribute {
  const char *name;
  kt_attribute_kind kind;
  kt_integers integers; /* a single number is a list of one */
  kt_reals reals;
  const char *text;
  kt_words texts;
  const kt_node_value *tensor;
  const kt_body *body;
  bool was_read; /* one that the operator never reads is refused */
} kt_attribute;

/* What the nodes of one model share. */
typedef struct kt_assembly {
  kt_graph *graph;
  kt_listener listener;
  int64_t folding_limit, folding_steps;
  kt_dtype activation_type;          /* KT_UINT8 or KT_INT8: what 8-bit activations are stored as */
  bool has_states;                   /* some outputs are kept as inputs */
  const kt_node_value *earlier_runs; /* the input that counts them, once a node draws at random */
  int random_nodes;
  const kt_dimension *bounds; /* from --dim */
  int bound_count;
  kt_map quantized;     /* from a tensor to its kt_quantized */
  kt_map quantizations; /* from a tensor, a scale and a zero point to the result */
} kt_assembly;

/* A step is one node of an expression computed once, or one byte stored. */
#define KT_FOLDING_LIMIT ((int64_t)1 << 32)

/* Of a loop that is unrolled, so that each trip has stages of its own. */
enum { KT_MOST_STEPS = 1024 };

/* A bound past this on a size that depends on data is only that of its type, or stands for none. */
enum { KT_LARGEST_IMPLIED_BOUND = 1 << 26 };

typedef struct kt_operator kt_operator;

typedef struct kt_node {
  kt_assembly *builder;
  const kt_operator *row;
  const char *origin; /* for messages; it lives as long as the graph */
  kt_node_set self;
  int opset;
  int input_count, output_count, attribute_count;
  const kt_node_value *const *inputs; /* NULL where one is omitted */
  kt_attribute *attributes;
  const bool *wanted;            /* for each output: whether it has a name */
  const kt_node_value **outputs; /* filled by the operator */
  const kt_shape
      *declared; /* what the file says of the first output, which may be stale; or NULL */

  /* Set by kt_apply_operator. */
  kt_pool *pool;
  kt_arena *scratch;
  /* Operators compute floats in float32. A first output that they leave so is then stored as this
   * type: that of the first float input, unless the operator sets another. */
  kt_dtype result_float;
  bool is_double;     /* its stages of float32 are made float64 */
  int open_extents;   /* how many its inputs leave to the data */
  bool sums_in_int32; /* the operator is defined so, even where that overflows */
  kt_status refusal;
  jmp_buf escape;
} kt_node;

/* Leave the operator: the node is wrong, or is right but beyond this release. */
_Noreturn void kt_invalid(kt_node *node, const char *format, ...) KT_PRINTF(2);
_Noreturn void kt_unsupported(kt_node *node, const char *format, ...) KT_PRINTF(2);

/* Leaves the operator if `status` is a failure. */
void kt_insist(kt_node *node, kt_status status);

/* NULL if it is omitted. */
const kt_node_value *kt_input(const kt_node *node, int index);
bool kt_wants(const kt_node *node, int output);

/* NULL if it is absent. An empty list counts as absent, except here. */
const kt_attribute *kt_find_attribute(kt_node *node, const char *name, kt_attribute_kind kind);

int64_t kt_integer_attribute(kt_node *node, const char *name, int64_t otherwise);
int64_t kt_required_integer(kt_node *node, const char *name, int64_t least, int64_t most);
bool kt_flag_attribute(kt_node *node, const char *name, bool otherwise);
float kt_real_attribute(kt_node *node, const char *name, float otherwise);
kt_integers kt_integers_attribute(kt_node *node, const char *name);

/* An attribute that names a tensor's type by ONNX's number. */
kt_dtype kt_type_attribute(kt_node *node, const char *name, kt_dtype otherwise);

/* The position of a text attribute among `choices`, such as "edge, wrap". The first is the
 * default. */
int kt_choice_attribute(kt_node *node, const char *name, const char *choices);

/* The elements of an input that must be known at compile time; none if it is omitted. */
kt_integers kt_constant_integers(kt_node *node, int input);
kt_reals kt_constant_reals(kt_node *node, int input);

/* The same for an input of one element. `role` names it in the message. */
int64_t kt_constant_integer(kt_node *node, const char *role, int input);

/* A list that is the attribute `name` before opset `moved`, and an input from then on. */
kt_integers kt_moved_integers(kt_node *node, const char *name, int moved, int input);

/* `axis`, which may count from the end, within [0, rank). */
int kt_axis(kt_node *node, int64_t axis, int rank);

/* Bit i stands for axis i. */
typedef unsigned kt_axis_set;

/* Refuses an axis that is listed twice. */
kt_axis_set kt_axis_set_of(kt_node *node, kt_integers axes, int rank);

/* The axes from `first` up to, but without, `end`. */
kt_axis_set kt_axis_range(int first, int end);

void kt_need_rank(kt_node *node, const kt_node_value *x, int least, int most);

/* `role` names the tensor in the message: "the bias". */
void kt_need_shape(kt_node *node, const char *role, const kt_node_value *x, const kt_shape *shape);

/* Refuses a tensor that has more or fewer elements than one. */
void kt_need_scalar(kt_node *node, const char *role, const kt_node_value *x);

#endif
