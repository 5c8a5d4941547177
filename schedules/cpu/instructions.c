/* The table of multiply-add instructions, and choosing from it. */
#include "schedules/cpu/instructions.h"

#include <math.h>

#include "schedules/cpu/core.h"

/* Counted in ports. Without VNNI an addition follows, which has a third port to run on. A 32-bit
 * multiplication takes two operations on Intel's cores, and half the rate on Arm's. */
#define ONE KT_PORT_CYCLES
#define THEN_ADD (2.0 / 3)
#define INTEGER_CYCLES (3 * KT_PORT_CYCLES)

/* VEX encodings reach neither 512 bits nor the upper sixteen registers. */
const kt_instruction kt_instructions[KT_INSTRUCTION_COUNT] = {
    [KT_PLAIN_MULTIPLY_ADD] = {KT_FMA, 0, 0, 0, 0, 1, 0, ONE},
    [KT_VPDPBUSD] = {KT_DOT_U8_I8, KT_CPU_AVX512_VNNI, KT_UINT8, KT_INT8, KT_INT32, 4, 0, ONE},
    [KT_VPDPBUSD_VEX] = {KT_DOT_U8_I8, KT_CPU_AVX_VNNI, KT_UINT8, KT_INT8, KT_INT32, 4, 8, ONE},
    [KT_VPDPWSSD] = {KT_DOT_I16, KT_CPU_AVX512_VNNI, KT_INT16, KT_INT16, KT_INT32, 2, 0, ONE},
    [KT_VPDPWSSD_VEX] = {KT_DOT_I16, KT_CPU_AVX_VNNI, KT_INT16, KT_INT16, KT_INT32, 2, 8, ONE},
    [KT_PMADDWD] = {KT_DOT_I16, KT_CPU_SSE2, KT_INT16, KT_INT16, KT_INT32, 2, 0, THEN_ADD, 1},
    [KT_SDOT] = {KT_DOT_I8, KT_CPU_DOTPROD, KT_INT8, KT_INT8, KT_INT32, 4, 0, ONE},
    [KT_UDOT] = {KT_DOT_U8, KT_CPU_DOTPROD, KT_UINT8, KT_UINT8, KT_INT32, 4, 0, ONE},
    [KT_USDOT] = {KT_DOT_U8_I8, KT_CPU_I8MM, KT_UINT8, KT_INT8, KT_INT32, 4, 0, ONE},
    [KT_PMADDUBSW] = {KT_DOT_U8_I8, KT_CPU_SSSE3, KT_UINT8, KT_INT8, KT_INT32, 4, 0, 2 * ONE, 2,
                      true},
};

const char *const kt_instruction_names[KT_INSTRUCTION_COUNT + 1] = {
    [KT_PLAIN_MULTIPLY_ADD] = "plain",
    [KT_VPDPBUSD] = "vpdpbusd",
    [KT_VPDPBUSD_VEX] = "vpdpbusd_vex",
    [KT_VPDPWSSD] = "vpdpwssd",
    [KT_VPDPWSSD_VEX] = "vpdpwssd_vex",
    [KT_PMADDWD] = "pmaddwd",
    [KT_SDOT] = "sdot",
    [KT_UDOT] = "udot",
    [KT_USDOT] = "usdot",
    [KT_PMADDUBSW] = "pmaddubsw",
};

static bool holds(kt_dtype dtype, const kt_expr *value) {
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  return value->least >= traits->least && value->most <= traits->most;
}

static double magnitude(const kt_expr *value) {
  return fmax(-(double)value->least, (double)value->most);
}

static int operand_bits(const kt_instruction *instruction) {
  return kt_traits_of(instruction->input)->bits;
}

bool kt_legalize_instruction(const kt_target *target, const kt_factors *factors, int row,
                             kt_instruction *instruction) {
  kt_instruction *i = instruction;
  *i = kt_instructions[row];
  if (row == KT_PLAIN_MULTIPLY_ADD) {
    if (factors->weight && factors->sum == KT_INT32) i->cycles = INTEGER_CYCLES;
    if (factors->weight && factors->sum == KT_FLOAT32 && !target->has_fma) i->cycles = 2 * ONE;
    return true;
  }
  if (!factors->weight || factors->sum != i->sum || !kt_target_has(target, i->features))
    return false;
  if (i->most_lanes && target->lanes > i->most_lanes) return false;
  if (i->saturates && 2 * magnitude(factors->input) * magnitude(factors->weight) > INT16_MAX)
    return false;
  if (factors->run % i->k || factors->input_bits > operand_bits(i)) i->k = 1;
  if (holds(i->input, factors->input) && holds(i->weight, factors->weight)) return true;
  i->is_swapped = true;
  return holds(i->input, factors->weight) && holds(i->weight, factors->input);
}

int kt_fastest_instruction(const kt_target *target, const kt_factors *factors) {
  int best = KT_PLAIN_MULTIPLY_ADD;
  double least = 0;
  for (int row = 0; row < KT_INSTRUCTION_COUNT; row++) {
    kt_instruction i;
    if (!kt_legalize_instruction(target, factors, row, &i)) continue;
    if (row == 0 || i.cycles / i.k < least) best = row, least = i.cycles / i.k;
  }
  return best;
}

const kt_expr *kt_read_operand(kt_pool *pool, const kt_instruction *instruction,
                               const kt_expr *read) {
  if (instruction->k == 1 || read->op != KT_READ) return read;
  return kt_unary(pool, instruction->k == 4 ? KT_QUAD : KT_PAIR, read);
}

const kt_expr *kt_join_operand(kt_pool *pool, const kt_instruction *instruction,
                               const kt_expr *const *values) {
  if (instruction->k == 1) return values[0];
  int64_t radix = (int64_t)1 << operand_bits(instruction);
  const kt_expr *word = values[instruction->k - 1];
  for (int i = instruction->k - 2; i >= 0; i--) {
    word = kt_step(pool, word, radix, kt_remainder(pool, values[i], radix));
  }
  return kt_unary(pool, KT_WRAP32, word);
}

const kt_expr *kt_multiply_add(kt_builder *b, const kt_instruction *instruction,
                               const kt_expr *input, const kt_expr *weight, const kt_expr *total) {
  kt_pool *pool = b->pool;
  if (instruction->op == KT_FMA) {
    return kt_reduce_into(pool, KT_REDUCE_SUM, total, kt_mul(pool, input, weight));
  }
  /* A lone element fills the rest of its word with its sign, and two such rests would multiply. */
  if (instruction->k == 1 && input->least < 0 && weight->least < 0) {
    weight = kt_remainder(pool, weight, (int64_t)1 << operand_bits(instruction));
  }
  b->routine->features |= instruction->features;
  const kt_expr *operands[] = {instruction->is_swapped ? weight : input,
                               instruction->is_swapped ? input : weight, total};
  return kt_make(pool, &(kt_expr){.op = instruction->op, .count = 3, .operands = operands});
}
