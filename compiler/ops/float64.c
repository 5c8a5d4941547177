/* An expression's literals are float32, so an operator takes any constant that may need more from
 * kt_real. Its functions are those of compiler/codegen/llvm/doubles.c. */
#include "compiler/ops/float64.h"

#include <string.h>

/* These give other types, or only pass values on. */
static const char converting[] =
    " Bernoulli Cast CastLike ConcatFromSequence EyeLike Identity Loop Multinomial OneHot"
    " RandomNormalLike RandomUniformLike Scan SequenceAt SequenceConstruct SequenceErase"
    " SequenceInsert SequenceLength SequenceMap Shape Size SplitToSequence ";

/* The quantised operators are not, nor most of ONNX Runtime's. */
static bool is_defined_for_float64(const kt_operator *row) {
  if (row->domain != KT_MICROSOFT_DOMAIN) return !strstr(row->name, "Linear");
  return strcmp(row->name, "FusedMatMul") == 0 || strcmp(row->name, "FusedGemm") == 0;
}

bool kt_computes_in_float64(kt_node *node) {
  bool has_float64 = false;
  for (int i = 0; i < node->input_count; i++)
    has_float64 |= node->inputs[i] && node->inputs[i]->dtype == KT_FLOAT64;
  if (!has_float64 || strstr(converting, kt_format(node->scratch, " %s ", node->row->name)))
    return false;
  if (!is_defined_for_float64(node->row))
    kt_invalid(node, "it is not defined for float64; add a Cast to float32 before it");
  return true;
}

const kt_node_value *kt_real_table(kt_node *node, const kt_shape *shape, void **elements) {
  return kt_new_constant(node, node->is_double ? KT_FLOAT64 : KT_FLOAT32, shape, elements);
}

void kt_set_real(const kt_node *node, void *elements, int64_t position, double value) {
  if (node->is_double) {
    ((double *)elements)[position] = value;
  } else {
    ((float *)elements)[position] = (float)value;
  }
}

const kt_expr *kt_real(kt_node *node, double value) {
  if (!node->is_double || (float)value == value) return kt_float(node->pool, (float)value);
  return kt_at(node, kt_scalar(node, value), (kt_indices){0});
}
