/* An expression's literals are float32. So an operator is exact in float64 only if its own are
 * whole numbers or attributes, and its functions are those of compiler/codegen/llvm/doubles.c. */
#include "compiler/ops/float64.h"

#include <string.h>

static const char computing[] =
    " AveragePool BatchNormalization Conv ConvTranspose GlobalAveragePool GlobalMaxPool"
    " InstanceNormalization LeakyRelu MaxPool Pow PRelu Softsign Tanh"
    " Abs Add ArgMax ArgMin Ceil Clip Compress Concat CumSum Div Dropout Einsum Equal Exp Expand"
    " Flatten Floor Gather GatherElements GatherND Gemm Greater GreaterOrEqual IsInf IsNaN Less"
    " LessOrEqual Log LogSoftmax MatMul Max Mean Min Mul Neg NonZero Pad Range Reciprocal ReduceL1"
    " ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"
    " ReduceSumSquare Relu Reshape Round ScatterElements ScatterND Sigmoid Sign Slice Softmax Split"
    " Sqrt Squeeze Sub Sum Tile TopK Transpose Trilu Unique Unsqueeze Where ";

/* These give other types, or only pass values on. */
static const char converting[] =
    " Bernoulli Cast CastLike ConcatFromSequence EyeLike Identity Loop RandomNormalLike"
    " RandomUniformLike Scan SequenceAt SequenceConstruct SequenceErase SequenceInsert"
    " SequenceLength SequenceMap Shape Size SplitToSequence ";

bool kt_computes_in_float64(kt_node *node) {
  bool has_float64 = false;
  for (int i = 0; i < node->input_count; i++)
    has_float64 |= node->inputs[i] && node->inputs[i]->dtype == KT_FLOAT64;
  if (!has_float64) return false;
  const char *word = kt_format(node->scratch, " %s ", node->row->name);
  if (strstr(converting, word)) return false;
  if (strstr(computing, word)) return true;
  kt_unsupported(node, "it cannot compute in float64; add a Cast to float32 before it");
}
