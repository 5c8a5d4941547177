/* The multiply-add instructions that a warp's tile may use, as one table.
 *
 * Under all of them, thread t of a warp holds the totals of row t / 4 and of columns 2 (t % 4) and
 * the next, in each 8 by 8 of the tile. A matrix instruction takes from it word t % 4 of each chunk
 * of row t / 4, for the columns' factor too. That is how "Matrix Fragments for mma" in NVIDIA's PTX
 * manual lays out all of these, and so do the MMA_Traits of CUTLASS. Any other instruction is the
 * thread's own, and takes whole chunks of its rows and columns. */
#ifndef KT_SCHEDULES_GPU_WARPS_INSTRUCTIONS_H
#define KT_SCHEDULES_GPU_WARPS_INSTRUCTIONS_H

#include "schedules/gpu/common.h"

enum { KT_GROUP = 8, KT_LEAST_TILE = 16 }; /* rows or columns; a tile is a multiple of the second */

typedef struct kt_gpu_instruction {
  kt_dtype element; /* KT_INT8 stands for bytes of either sign */
  int least_capability;
  const char *shape;  /* of a matrix instruction, as PTX names it; otherwise NULL */
  int groups, chunks; /* of the rows, and of the depth, that one takes */
  double slowness;    /* of a product, against float16 on tensor cores */
} kt_gpu_instruction;

/* The values of the knob `instruction`. */
enum {
  KT_GPU_FMA,
  KT_GPU_DP4A,
  KT_MMA_F16_K8,
  KT_MMA_F16_K16,
  KT_MMA_I8_K16,
  KT_MMA_I8_K32,
  KT_MMA_TF32,
  KT_GPU_INSTRUCTIONS,
};
extern const kt_gpu_instruction kt_gpu_instructions_table[KT_GPU_INSTRUCTIONS];
extern const char *const kt_gpu_instruction_names[KT_GPU_INSTRUCTIONS + 1];

/* A bit for each row that the target has, and that may multiply factors which are `exact` in that
 * type: KT_FLOAT32, KT_FLOAT16 or KT_INT8. */
unsigned kt_usable_instructions(const kt_target *target, kt_dtype exact);

/* Offers those of them that are worth trying. */
void kt_offer_instructions(unsigned usable, kt_knob_values *choices);

/* `wanted` if it is usable, or else the fastest. */
int kt_legalize_gpu_instruction(unsigned usable, int wanted);

/* The elements in a chunk, and in a step: what a warp loads and multiplies at once. */
int kt_chunk_elements(const kt_gpu_instruction *instruction);
int kt_step_elements(const kt_gpu_instruction *instruction);

/* Whether a float factor always has a value that float16 holds. */
bool kt_is_exact_half(const kt_problem *problem, const kt_expr *factor);

/* Whether it reads a weight of integers, and nothing but weights. */
bool kt_is_dequantized(kt_arena *arena, const kt_problem *problem, const kt_expr *factor);

#endif
