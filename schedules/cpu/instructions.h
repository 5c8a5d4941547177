/* The multiply-add instructions that a register tile may use, as one table.
 *
 * Each does 1 x lanes x k products: in every 32-bit lane it multiplies `k` inputs by `k` weights
 * and adds the products to that lane's total. So a row's `k` inputs are broadcast as one word, and
 * the weights are packed [step][column][k]. Every integer one is exact, and they give the same
 * bits: pmaddubsw serves only factors too small to saturate it. */
#ifndef KT_SCHEDULES_CPU_INSTRUCTIONS_H
#define KT_SCHEDULES_CPU_INSTRUCTIONS_H

#include "schedules/nest.h"

enum { KT_MOST_GROUP = 4 };

typedef struct kt_instruction {
  kt_op op; /* KT_FMA stands for the ordinary arithmetic of any type */
  kt_cpu_features features;
  kt_dtype input, weight, sum; /* 0: any */
  int k;
  int most_lanes;  /* of a target that can use it; 0: any */
  double cycles;   /* of the arithmetic ports of schedules/cpu/core.h */
  int temporaries; /* the registers that it needs beside its operands */
  bool saturates;  /* the sum of two neighbouring products, at 16 bits */
  bool is_swapped; /* in no row: the tile's weights are the instruction's inputs */
} kt_instruction;

/* The values of the knob `instruction`. */
enum {
  KT_PLAIN_MULTIPLY_ADD,
  KT_VPDPBUSD,
  KT_VPDPBUSD_VEX,
  KT_VPDPWSSD,
  KT_VPDPWSSD_VEX,
  KT_PMADDWD,
  KT_SDOT,
  KT_UDOT,
  KT_USDOT,
  KT_PMADDUBSW,
  KT_INSTRUCTION_COUNT,
};
extern const kt_instruction kt_instructions[KT_INSTRUCTION_COUNT];
extern const char *const kt_instruction_names[KT_INSTRUCTION_COUNT + 1];

/* The two factors of a sum's term. */
typedef struct kt_factors {
  const kt_expr *input, *weight; /* only their ranges count */
  kt_dtype sum;
  int64_t run;    /* the points of the reduction whose inputs lie side by side; 1 if none do */
  int input_bits; /* of each of those */
} kt_factors;

/* Row `row` as it serves these factors: its `k` is 1 if the inputs do not lie in such groups. False
 * if the target lacks it, or the factors do not fit its types. The plain one always serves. */
bool kt_legalize_instruction(const kt_target *target, const kt_factors *factors, int row,
                             kt_instruction *instruction);

/* The row that takes the least time for a product. */
int kt_fastest_instruction(const kt_target *target, const kt_factors *factors);

/* The `k` elements from the one that `read` reads, as an operand. */
const kt_expr *kt_read_operand(kt_pool *pool, const kt_instruction *instruction,
                               const kt_expr *read);

/* The same from any `k` values. */
const kt_expr *kt_join_operand(kt_pool *pool, const kt_instruction *instruction,
                               const kt_expr *const *values);

/* `total` plus the products of two operands. Notes the instruction's features in the routine. */
const kt_expr *kt_multiply_add(kt_builder *b, const kt_instruction *instruction,
                               const kt_expr *input, const kt_expr *weight, const kt_expr *total);

#endif
