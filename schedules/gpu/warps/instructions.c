/* The table, and which of its rows serve a product. */
#include "schedules/gpu/warps/instructions.h"

const kt_gpu_instruction kt_gpu_instructions_table[KT_GPU_INSTRUCTIONS] = {
    [KT_GPU_FMA] = {KT_FLOAT32, 0, NULL, 1, 1, 16},
    [KT_GPU_DP4A] = {KT_INT8, 0, NULL, 1, 1, 8},
    [KT_MMA_F16_K8] = {KT_FLOAT16, 75, "m16n8k8", 2, 1, 1.1},
    [KT_MMA_F16_K16] = {KT_FLOAT16, 80, "m16n8k16", 2, 2, 1},
    [KT_MMA_I8_K16] = {KT_INT8, 75, "m8n8k16", 1, 1, 0.6},
    [KT_MMA_I8_K32] = {KT_INT8, 80, "m16n8k32", 2, 2, 0.5},
    [KT_MMA_TF32] = {KT_FLOAT32, 80, "m16n8k8", 2, 2, 2},
};

const char *const kt_gpu_instruction_names[KT_GPU_INSTRUCTIONS + 1] = {
    "fma", "dp4a", "mma_f16_k8", "mma_f16_k16", "mma_i8_k16", "mma_i8_k32", "mma_tf32", NULL};

unsigned kt_usable_instructions(const kt_target *target, kt_dtype exact) {
  unsigned usable = 0;
  for (int row = 0; row < KT_GPU_INSTRUCTIONS; row++) {
    const kt_gpu_instruction *instruction = &kt_gpu_instructions_table[row];
    bool fits = row == KT_GPU_FMA ? exact != KT_INT8 : instruction->element == exact;
    bool is_allowed = row != KT_MMA_TF32 || target->allows_tf32;
    if (fits && is_allowed && target->capability >= instruction->least_capability)
      usable |= 1U << row;
  }
  return usable;
}

int kt_legalize_gpu_instruction(unsigned usable, int wanted) {
  if (wanted < KT_GPU_INSTRUCTIONS && usable >> wanted & 1) return wanted;
  int best = __builtin_ctz(usable);
  for (int row = best; row < KT_GPU_INSTRUCTIONS; row++) {
    if (usable >> row & 1 &&
        kt_gpu_instructions_table[row].slowness < kt_gpu_instructions_table[best].slowness)
      best = row;
  }
  return best;
}

void kt_offer_instructions(unsigned usable, kt_knob_values *choices) {
  kt_offer(choices, kt_legalize_gpu_instruction(usable, KT_GPU_INSTRUCTIONS));
}

int kt_chunk_elements(const kt_gpu_instruction *instruction) {
  return KT_CHUNK_BYTES / (int)kt_dtype_size(instruction->element);
}

int kt_step_elements(const kt_gpu_instruction *instruction) {
  return kt_chunk_elements(instruction) * (instruction->shape ? 2 : 1);
}

bool kt_is_exact_half(const kt_problem *problem, const kt_expr *factor) {
  const kt_expr *const *x = factor->operands;
  switch (factor->op) {
    case KT_READ: return problem->workload->tensors[factor->number].dtype == KT_FLOAT16;
    case KT_TO_FLOAT16: return true;
    case KT_CONSTANT: return kt_round_to(KT_FLOAT16, factor->real) == factor->real;
    case KT_NEG:
    case KT_ABS: return kt_is_exact_half(problem, x[0]);
    case KT_MIN:
    case KT_MAX:
    case KT_SELECT:
      return kt_is_exact_half(problem, x[factor->count - 2]) &&
             kt_is_exact_half(problem, x[factor->count - 1]);
    default: return false;
  }
}

bool kt_is_dequantized(kt_arena *arena, const kt_problem *problem, const kt_expr *factor) {
  kt_expr_list reads = kt_reads_of(arena, factor);
  bool has_integers = false;
  for (int i = 0; i < reads.count; i++) {
    const kt_tensor *source = &problem->workload->tensors[reads.items[i]->number];
    if (source->role != KT_WEIGHT) return false;
    has_integers |= kt_is_integer(source->dtype);
  }
  return has_integers && kt_may_round_factors(problem) &&
         kt_workload_output(problem->workload)->dtype == KT_FLOAT16;
}

bool kt_may_round_factors(const kt_problem *problem) {
  const kt_workload *workload = problem->workload;
  if (problem->target->allows_tf32) return true;
  if (!problem->target->capability || problem->target->has_basic_launches ||
      kt_workload_output(workload)->dtype != KT_FLOAT16)
    return false;
  for (int i = 0; i < workload->operand_count; i++) {
    if (workload->tensors[i].role == KT_WEIGHT && kt_is_integer(workload->tensors[i].dtype))
      return true;
  }
  return false;
}
