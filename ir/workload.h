/* A workload: what one fused kernel computes, with static shapes and without the weights' values.
 *
 * Its canonical text is its identity, in logs too. A padded convolution with a bias and a ReLU:
 *
 *   A:f32[1,8,9,9]; B:const f32[4,8,3,3]; C:const f32[4];
 *   D:f32[i:1,j:4,k:9,l:9]=sum[r:8,s:3,t:3] A[0,r,k+s-1,l+t-1]*B[j,r,s,t]
 *     if inside(k+s-1,9)&inside(l+t-1,9);
 *   E:f32[i:1,j:4,k:9,l:9]=max(D[0,j,k,l]+C[j],0.0)
 *
 * docs/formats.md gives the grammar. */
#ifndef KT_IR_WORKLOAD_H
#define KT_IR_WORKLOAD_H

#include "ir/layout.h"
#include "ir/rewrite.h"
#include "ir/tensor.h"

enum { KT_MOST_OPERANDS = 62, KT_MOST_TENSORS = KT_MOST_OPERANDS + 2 };

typedef struct kt_workload kt_workload;

typedef struct kt_member {
  const kt_workload *workload;
  const int *tensors; /* of the block: each operand, then the output */
} kt_member;

/* The operands come first, in the order of their first use. Then come the stages, of which the
 * last is the output: an anchor (a reduction), an element-wise stage, or an anchor and then an
 * epilogue that reads it at its own position.
 *
 * A block has several of those in a row, its members. Every stage that no other reads is an output.
 * The operands and then the outputs are a workload's ports, which are its kernels' arguments. */
struct kt_workload {
  const kt_tensor *tensors;
  int count, operand_count, port_count;
  const int *outputs; /* their positions */
  const kt_member *members;
  int member_count; /* 0 unless it is a block */
  const char *text;
  uint64_t key;                   /* XXH3-64 of the text */
  uint64_t anchor_key;            /* likewise, of the anchor alone: the same under any epilogue */
  uint64_t family;                /* the same at any batch or resolution too; logs store it */
  const char *label;              /* a few words for tables; not unique */
  const char *const *given_names; /* of the tensors, in the text that was parsed; otherwise NULL */
  double flops;
  bool has_sizes;   /* see ir/sizes.h; its text then cannot be read back */
  bool has_doubles; /* it computes in float64 */
};

/* The position of a port's tensor. */
static inline int kt_port_position(const kt_workload *workload, int port) {
  return port < workload->operand_count ? port : workload->outputs[port - workload->operand_count];
}

/* The workload that computes stage `tensors[output]`, and with it the reduction `tensors[anchor]`
 * unless that is -1. `sources`, with room for KT_MOST_OPERANDS, gets each operand's position in
 * `tensors`. The workload lives in the pool's arena. */
kt_status kt_workload_extract(kt_pool *pool, const kt_tensor *tensors, int anchor, int output,
                              int *sources, const kt_workload **workload);

/* The same for any `stages`, each of which comes after those of them that it reads. */
kt_status kt_extract_stages(kt_pool *pool, const kt_tensor *tensors, const int *stages, int count,
                            int *sources, const kt_workload **workload);

/* Reads a workload's text, with any names and spacing. */
kt_status kt_workload_parse(kt_arena *arena, const char *text, const kt_workload **workload);

/* What computing something takes at the least. */
typedef struct kt_effort {
  double flops;
  double bytes; /* of the weights that it reads; activations may be in a core's own caches */
} kt_effort;

/* By the workload's own formula, leaving out the terms that a guard on a window excludes. */
kt_effort kt_workload_effort(const kt_workload *workload);

/* The first stage if that is a reduction, or NULL; and the last. */
const kt_tensor *kt_workload_anchor(const kt_workload *workload);
const kt_tensor *kt_workload_output(const kt_workload *workload);

/* Whether `load` reads its tensor, of the same shape as `stage`, at the stage's own position. */
bool kt_is_own_position(const kt_tensor *stage, const kt_tensor *source, const kt_expr *load);

/* The output axis along which reduction axis `axis` of `stage` slides as a window, or -1. */
int kt_window_axis(kt_arena *arena, const kt_tensor *stage, int axis);

kt_expr_list kt_loads_of(kt_arena *arena, const kt_tensor *stage);

/* Whether `stage` loads tensor `source`. */
bool kt_stage_reads(kt_arena *arena, const kt_tensor *stage, int source);

const char *kt_workload_label(kt_arena *arena, const kt_workload *workload);

#endif
