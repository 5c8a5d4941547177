/* The register tile: rows x vectors totals that stay in registers while a reduction runs. At each
 * step, an input for each row meets a weight for each vector:
 *
 *   total[row][vector] = 0
 *   for each step:
 *     total[row][vector] = instruction(input[row], weight[vector], total[row][vector])
 *
 * It knows nothing of where operands come from or totals go, so a kernel may have any number of
 * them, one reading what another has stored. */
#ifndef KT_SCHEDULES_CPU_REGISTER_TILE_H
#define KT_SCHEDULES_CPU_REGISTER_TILE_H

#include "schedules/cpu/instructions.h"
#include "schedules/summation.h"

enum { KT_MOST_TILE = 32 };

/* The template sets the members up to `spill`. Copies share the totals. */
typedef struct kt_register_tile {
  kt_builder *b;
  const kt_instruction *instruction;
  kt_dtype accumulator;
  int rows, vectors;
  kt_summation summation;
  int spill; /* if the sum is cut into blocks: a scratch buffer with room for the totals */

  const kt_expr **totals; /* locals, row after row */
  kt_sum *sum;
} kt_register_tile;

typedef struct kt_tile_cell {
  int row, vector;
} kt_tile_cell;

/* Whether the totals, their operands and the instruction's temporaries fit the registers. */
bool kt_tile_fits(const kt_target *target, const kt_instruction *instruction, int rows,
                  int vectors);

/* Where a step's operands come from. A step takes `k` points of the reduction. */
typedef struct kt_tile_operands {
  const void *context;
  const kt_expr *(*input)(const void *context, const kt_expr *step, int row);
  const kt_expr *(*weight)(const void *context, const kt_expr *step, int vector);
  void (*prefetch)(const void *context, const kt_expr *step); /* once a round; may be NULL */
} kt_tile_operands;

/* The whole of the nest above, `unroll` steps to a round of the loop; that divides `steps`. */
void kt_multiply_tile(kt_register_tile *tile, const kt_tile_operands *operands, int64_t steps,
                      int unroll);

/* The same for a number of rounds that a run decides. */
void kt_multiply_rounds(kt_register_tile *tile, const kt_tile_operands *operands,
                        const kt_expr *rounds, int unroll);

/* Its parts, for a template that has loops of its own between the first and the last. */
void kt_begin_tile(kt_register_tile *tile, const kt_expr *identity);
void kt_end_tile(const kt_register_tile *tile);

/* The cell to update as number `i` of a step. The shorter side of the tile is innermost, and so is
 * the one whose operands are held in registers. */
kt_tile_cell kt_cell_in_order(const kt_register_tile *tile, int i);

const kt_expr *kt_total_at(const kt_register_tile *tile, kt_tile_cell cell);

#endif
