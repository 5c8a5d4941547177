/* Building intrinsics. */
#include "ir/intrinsics.h"

void kt_emit_intrinsic(kt_builder *b, const kt_intrinsic *intrinsic) {
  kt_arena *arena = kt_pool_arena(b->pool);
  kt_intrinsic *kept = kt_duplicate(arena, intrinsic, sizeof *kept);
  kept->results = kt_duplicate(arena, kept->results, (size_t)kept->result_count * sizeof(void *));
  kept->operands =
      kt_duplicate(arena, kept->operands, (size_t)kept->operand_count * sizeof(void *));
  b->routine->has_counters |= kept->kind == KT_ARRIVE;
  b->routine->uses_tensor_cores |= kept->kind == KT_MULTIPLY_FRAGMENTS;
  b->kernel->awaits_inputs |= kept->kind == KT_AWAIT_INPUTS;
  kt_add_statement(b, (kt_statement){.kind = KT_INTRINSIC, .intrinsic = kept});
}

kt_expr_list kt_intrinsic_parts(kt_arena *arena, const kt_intrinsic *intrinsic) {
  kt_expr_list parts = {0};
  for (int i = 0; i < intrinsic->result_count; i++) KT_PUSH(arena, parts, intrinsic->results[i]);
  if (intrinsic->to.index) KT_PUSH(arena, parts, intrinsic->to.index);
  if (intrinsic->from.index) KT_PUSH(arena, parts, intrinsic->from.index);
  for (int i = 0; i < intrinsic->operand_count; i++) KT_PUSH(arena, parts, intrinsic->operands[i]);
  return parts;
}

const char *kt_intrinsic_name(kt_intrinsic_kind kind) {
  static const char *const names[] = {
      [KT_LOAD_WORDS] = "load words",
      [KT_STORE_WORDS] = "store words",
      [KT_START_COPY] = "start copy",
      [KT_COMMIT_COPIES] = "commit copies",
      [KT_AWAIT_COPIES] = "await copies",
      [KT_LOAD_FRAGMENTS] = "load fragments",
      [KT_MULTIPLY_FRAGMENTS] = "multiply fragments",
      [KT_PACK_HALVES] = "pack halves",
      [KT_ROUND_TO_TF32] = "round to tf32",
      [KT_SHUFFLE] = "shuffle",
      [KT_ARRIVE] = "arrive",
      [KT_AWAIT_INPUTS] = "await inputs",
  };
  return names[kind];
}

void kt_load_words(kt_builder *b, kt_address from, const kt_expr *wanted, kt_dtype type, int count,
                   const kt_expr **words) {
  if (!wanted) wanted = kt_bool(b->pool, true);
  for (int i = 0; i < count; i++) words[i] = kt_unset_word(b, type);
  kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_LOAD_WORDS,
                                       .from = from,
                                       .result_count = count,
                                       .results = words,
                                       .operand_count = 1,
                                       .operands = &wanted});
}

const kt_expr *kt_intrinsic_value(kt_builder *b, kt_intrinsic intrinsic, const kt_expr *model) {
  const kt_expr *result = kt_unset_local(b, model);
  intrinsic.result_count = 1, intrinsic.results = &result;
  kt_emit_intrinsic(b, &intrinsic);
  return result;
}
