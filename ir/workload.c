/* Cutting a workload out of a list of tensors, in canonical form. */
#include "ir/workload.h"

#include <inttypes.h>

#include "base/hash.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"

typedef struct renumbering {
  int *sources;
  int count;
  const int *stages;
  int stage_count;
} renumbering;

static int position_in(const int *list, int count, int64_t source) {
  int at = 0;
  while (at < count && list[at] != source) at++;
  return at;
}

/* The stages get the positions after the operands'. */
static int position_of(const renumbering *all, int64_t source) {
  int at = position_in(all->sources, all->count, source);
  return at < all->count ? at : at + position_in(all->stages, all->stage_count, source);
}

static const kt_expr *renumber(kt_pool *pool, const kt_expr *load, void *context) {
  kt_expr renumbered = *load;
  renumbered.number = position_of(context, load->number);
  return kt_make(pool, &renumbered);
}

kt_expr_list kt_loads_of(kt_arena *arena, const kt_tensor *stage) {
  kt_expr_list loads = {0};
  kt_collect(arena, stage->value, KT_LOAD, &loads);
  kt_collect(arena, stage->guard, KT_LOAD, &loads);
  return loads;
}

bool kt_stage_reads(kt_arena *arena, const kt_tensor *stage, int source) {
  kt_expr_list loads = kt_loads_of(arena, stage);
  for (int i = 0; i < loads.count; i++) {
    if (loads.items[i]->number == source) return true;
  }
  return false;
}

static kt_status find_operands(kt_arena *arena, const kt_tensor *stage, renumbering *all) {
  kt_expr_list loads = kt_loads_of(arena, stage);
  int most = (int)kt_lesser(KT_MOST_OPERANDS, KT_MOST_TENSORS - all->stage_count);
  for (int i = 0; i < loads.count; i++) {
    int source = (int)loads.items[i]->number;
    if (position_of(all, source) < all->count + all->stage_count) continue;
    if (all->count >= most)
      return kt_fail(KT_UNSUPPORTED, "a kernel may read at most %d tensors", most);
    all->sources[all->count++] = source;
  }
  return NULL;
}

static bool is_quantized_term(const kt_expr_list *nodes) {
  const kt_expr *term = nodes->items[nodes->count - 1];
  for (int i = 0; i < nodes->count; i++) {
    if (nodes->items[i]->op == KT_SHIFT_RIGHT) return true;
  }
  return term->type == KT_INT64 && term->least >= INT32_MIN && term->most <= INT32_MAX;
}

static double count_flops(kt_arena *arena, const kt_tensor *stage) {
  kt_expr_list nodes = {0};
  kt_collect(arena, stage->value, KT_OP_COUNT, &nodes);
  double each = stage->reducer != KT_NO_REDUCER;
  /* A quantised product counts as the float one that it stands for. */
  if (stage->reducer && stage->value->op == KT_MUL && is_quantized_term(&nodes)) {
    each = 2, nodes.count = 0;
  }
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    each += e->type == KT_FLOAT32 && ((e->op >= KT_ADD && e->op <= KT_POW) || e->op == KT_FMOD);
  }
  return each * (double)kt_shape_elements(&stage->shape) *
         (double)kt_shape_elements(&stage->reduction);
}

/* The hash of such as "sum 2 64x3x7x7": the reducer, the anchor's operands, and its weights. */
static uint64_t family_of(kt_arena *arena, const kt_workload *alone) {
  kt_text text = {.arena = arena};
  kt_append(&text, "%s %d", kt_reducer_word(kt_workload_anchor(alone)->reducer),
            alone->operand_count);
  for (int i = 0; i < alone->operand_count; i++) {
    const kt_tensor *operand = &alone->tensors[i];
    if (operand->role == KT_WEIGHT) kt_append(&text, " %s", kt_shape_text(&operand->shape).text);
  }
  return kt_hash_string(text.data);
}

/* Whether the stage after reduction `at` is the only one to read it, and does at its own position.
 */
static bool has_epilogue(kt_arena *arena, const kt_workload *workload, int at) {
  const kt_tensor *anchor = &workload->tensors[at], *next = anchor + 1;
  if (!anchor->reducer || at + 1 == workload->count || next->reducer ||
      !kt_shape_equal(&anchor->shape, &next->shape))
    return false;
  for (int later = at + 2; later < workload->count; later++) {
    if (kt_stage_reads(arena, &workload->tensors[later], at)) return false;
  }
  kt_expr_list loads = kt_loads_of(arena, next);
  for (int i = 0; i < loads.count; i++) {
    if (loads.items[i]->number == at && !kt_is_own_position(next, anchor, loads.items[i]))
      return false;
  }
  return at + 2 == workload->count || kt_stage_reads(arena, next, at);
}

static kt_status find_members(kt_pool *pool, kt_workload *block) {
  kt_arena *arena = kt_pool_arena(pool);
  kt_member *members = KT_NEW(arena, kt_member, block->count - block->operand_count);
  int *outputs = KT_NEW(arena, int, block->count - block->operand_count);
  kt_text families = {.arena = arena};
  block->members = members, block->outputs = outputs, block->port_count = block->operand_count;
  for (int at = block->operand_count; at < block->count; at++) {
    int anchor = has_epilogue(arena, block, at) ? at++ : -1,
        *tensors = KT_NEW(arena, int, block->count);
    kt_member *member = &members[block->member_count++];
    KT_TRY(kt_workload_extract(pool, block->tensors, anchor, at, tensors, &member->workload));
    tensors[member->workload->operand_count] = at;
    member->tensors = tensors;
    if (kt_workload_anchor(member->workload))
      kt_append(&families, "%" PRIx64 " ", member->workload->family);
    bool is_read = false;
    for (int later = at + 1; later < block->count; later++)
      is_read |= kt_stage_reads(arena, &block->tensors[later], at);
    if (!is_read) outputs[block->port_count++ - block->operand_count] = at;
  }
  block->family = kt_hash_string(kt_text_string(&families));
  return NULL;
}

static kt_status find_family(kt_pool *pool, kt_workload *made) {
  if (!kt_workload_anchor(made)) return NULL;
  if (made->count == made->operand_count + 1) {
    made->family = family_of(kt_pool_arena(pool), made);
    return NULL;
  }
  const kt_workload *alone;
  int ignored[KT_MOST_OPERANDS];
  KT_TRY(kt_workload_extract(pool, made->tensors, -1, made->operand_count, ignored, &alone));
  made->anchor_key = alone->key, made->family = alone->family;
  return NULL;
}

kt_status kt_extract_stages(kt_pool *pool, const kt_tensor *tensors, const int *stages, int count,
                            int *sources, const kt_workload **workload) {
  kt_arena *arena = kt_pool_arena(pool);
  renumbering all = {.sources = sources, .stages = stages, .stage_count = count};
  for (int i = 0; i < count; i++) KT_TRY(find_operands(arena, &tensors[stages[i]], &all));

  kt_workload *made = KT_NEW(arena, kt_workload, 1);
  kt_tensor *own = KT_NEW(arena, kt_tensor, all.count + count);
  int last = all.count + count - 1;
  *made = (kt_workload){.tensors = own,
                        .count = last + 1,
                        .operand_count = all.count,
                        .port_count = all.count + 1,
                        .outputs = kt_duplicate(arena, &last, sizeof last)};
  for (int i = 0; i < all.count; i++) {
    const kt_tensor *source = &tensors[sources[i]];
    own[i] = kt_stage_like(source);
    own[i].role = source->role == KT_WEIGHT ? KT_WEIGHT : KT_INPUT;
  }
  for (int i = 0; i < count; i++) {
    kt_tensor *stage = &own[all.count + i];
    *stage = tensors[stages[i]];
    stage->value = kt_rewrite(pool, stage->value, KT_LOAD, renumber, &all);
    stage->guard = kt_rewrite(pool, stage->guard, KT_LOAD, renumber, &all);
    made->flops += count_flops(arena, stage);
  }
  for (int i = 0; i < made->count; i++) {
    made->has_sizes |= kt_has_sizes(&own[i]);
    made->has_doubles |= own[i].dtype == KT_FLOAT64;
  }
  made->text = kt_print_tensors(arena, own, made->count);
  made->family = made->anchor_key = made->key = kt_hash_string(made->text);
  bool is_block = count > 1 + has_epilogue(arena, made, all.count);
  KT_TRY((is_block ? find_members : find_family)(pool, made));
  made->label = kt_workload_label(arena, made);
  *workload = made;
  return NULL;
}

kt_status kt_workload_extract(kt_pool *pool, const kt_tensor *tensors, int anchor, int output,
                              int *sources, const kt_workload **workload) {
  const int stages[] = {anchor, output};
  return kt_extract_stages(pool, tensors, stages + (anchor < 0), 1 + (anchor >= 0), sources,
                           workload);
}

/* The part of a reduction's points at which `condition` holds, if it is a window's; otherwise 1. */
static double share_inside(const kt_expr *condition) {
  const kt_expr *index = condition->op == KT_INSIDE ? condition->operands[0] : condition;
  if (condition->flags & KT_HAS_SIZES) return 1;
  if (index->op != KT_SUM || index->count != 2 || !kt_is_affine(index)) return 1;
  int64_t pixels = index->operands[0]->most + 1, taps = index->operands[1]->most + 1, inside = 0;
  if (pixels * taps > 1 << 16) return 1;
  for (int64_t i = 0; i < pixels * taps; i++) {
    int64_t at = index->number + i / taps * index->factors[0] + i % taps * index->factors[1];
    inside += at >= 0 && at < condition->operands[1]->number;
  }
  return (double)inside / (double)(pixels * taps);
}

static double share_of(const kt_expr *guard) {
  if (guard->op != KT_AND) return share_inside(guard);
  return share_of(guard->operands[0]) * share_of(guard->operands[1]);
}

kt_effort kt_workload_effort(const kt_workload *workload) {
  kt_effort all = {0};
  for (int i = 0; i < workload->member_count; i++) {
    kt_effort own = kt_workload_effort(workload->members[i].workload);
    all.flops += own.flops, all.bytes += own.bytes;
  }
  if (workload->member_count) return all;
  const kt_tensor *anchor = kt_workload_anchor(workload);
  kt_effort effort = {.flops = workload->flops *
                               (anchor && anchor->guard ? share_of(anchor->guard) : 1)};
  /* A table that is looked up is not read whole. */
  int64_t reads = kt_shape_elements(&kt_workload_output(workload)->shape);
  for (int i = 0; i < workload->operand_count; i++) {
    const kt_tensor *operand = &workload->tensors[i];
    int64_t elements = kt_shape_elements(&operand->shape);
    if (operand->role != KT_WEIGHT) continue;
    effort.bytes += (double)(anchor ? elements : kt_lesser(elements, reads)) *
                    (double)kt_dtype_size(operand->dtype);
  }
  return effort;
}

const kt_tensor *kt_workload_anchor(const kt_workload *workload) {
  const kt_tensor *first = &workload->tensors[workload->operand_count];
  return first->reducer ? first : NULL;
}

const kt_tensor *kt_workload_output(const kt_workload *workload) {
  return &workload->tensors[workload->count - 1];
}

bool kt_is_own_position(const kt_tensor *stage, const kt_tensor *source, const kt_expr *load) {
  if (!kt_shape_equal(&stage->shape, &source->shape)) return false;
  for (int i = 0; i < load->count; i++) {
    const kt_expr *index = load->operands[i];
    bool is_axis = index->op == KT_VARIABLE && index->number == i;
    if (!is_axis && !(stage->shape.dims[i] == 1 && kt_is(index, 0))) return false;
  }
  return true;
}

int kt_window_axis(kt_arena *arena, const kt_tensor *stage, int axis) {
  kt_expr_list sums = {0};
  kt_collect(arena, stage->value, KT_SUM, &sums);
  for (int i = 0; i < sums.count; i++) {
    const kt_expr *first = sums.items[i]->operands[0]; /* output axes sort first */
    if (first->op == KT_VARIABLE && first->number < KT_FIRST_REDUCTION &&
        kt_uses(sums.items[i], KT_FIRST_REDUCTION + axis)) {
      return (int)first->number;
    }
  }
  return -1;
}
