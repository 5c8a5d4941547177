/* Exact products of bytes for CPUs that multiply 16-bit integers. Inputs and weights are widened
 * into scratch as they are needed, so the artifact keeps a byte for each weight. Two templates:
 *
 *   im2col            a row is an output pixel, with its whole window gathered
 *   integer_winograd  a row is a patch of 4x4 outputs, with a product at each of 36 points
 *
 *   for each task: a batch, a block of rows and a block of strips of columns
 *     widen or transform the block's inputs
 *     for each strip
 *       for each chunk of the reduction
 *         widen or transform the strip's weights
 *         for each point, row tile and column tile: a register tile
 *       transform the sums back, and store them through the epilogue
 *
 * The reduction goes by quads of four bytes, each of which becomes a word of its even bytes and a
 * word of its odd ones. With `paired`, a quad takes one multiplication instead of two, by
 * Winograd's inner product (1968). Its last two terms belong to a row and to a column alone:
 *
 *   x_even * w_even + x_odd * w_odd
 *     = (x_even + w_odd) * (x_odd + w_even) - x_even * x_odd - w_even * w_odd */
#ifndef KT_SCHEDULES_CPU_WIDENED_WIDENED_H
#define KT_SCHEDULES_CPU_WIDENED_WIDENED_H

#include "schedules/cpu/quads.h"
#include "schedules/cpu/register_tile.h"
#include "schedules/filter.h"

enum { KT_PATCH_OUTPUTS = 4, KT_PATCH_POINTS = 6, KT_MOST_STRIP = 8 };

/* What both templates know of a nest. */
typedef struct kt_widened_analysis {
  const kt_nest *nest;
  const kt_filter *filter; /* NULL for im2col */
  const kt_axis_mapping *mapping;
  const kt_expr *weight;
  kt_instruction instruction;
  int column, run;          /* axes; the inputs lie side by side along `run` */
  kt_axis_list batches;     /* the other spatial axes that the weights depend on */
  kt_axis_list pixels;      /* the rest; for Winograd, without the two that patches cut */
  kt_axis_list runs;        /* the other reduction axes; for Winograd, without the taps */
  int64_t down, across;     /* patches */
  int64_t rows, columns;    /* of the product */
  int64_t run_quads, quads; /* in a run, and in a row */
  int points, taps;         /* the products, and the weights that become one at each point */
  kt_work result;
} kt_widened_analysis;

typedef struct kt_widened_plan {
  const kt_widened_analysis *analysis;
  int lanes, rows, vectors, unroll; /* of the register tile; the last row tiles have a row fewer */
  int strip;                        /* its vectors: a multiple of a tile's */
  bool is_paired;
  int64_t depth, chunks; /* the quads of a chunk, and their number */
  int64_t row_tiles, strips, row_blocks, column_blocks;
  int64_t block_rows; /* the most in a block */
} kt_widened_plan;

/* estimate.c */
double kt_estimate_widened(const kt_widened_plan *plan);

/* build.c */
void kt_build_widened(kt_builder *b, const kt_widened_plan *plan);

/* transforms.c: F(4x4, 3x3), along one axis. Inputs and weights are words of two 16-bit halves. */
void kt_transform_input_halves(kt_builder *b, const kt_expr *const *inputs, const kt_expr **values);
void kt_transform_weight_halves(kt_builder *b, const kt_expr *const *taps, const kt_expr **values);
void kt_transform_sums(kt_builder *b, const kt_expr *const *sums, const kt_expr **results);

/* An output from what the two passes of kt_transform_sums leave. Right if it is below the limit. */
#define KT_PATCH_SUM_LIMIT ((int64_t)1 << 29)
const kt_expr *kt_unscaled_sum(kt_pool *pool, const kt_expr *sum);

/* A local that holds a word. */
const kt_expr *kt_hold_word(kt_builder *b, const kt_expr *word);

/* a * factor + c, in each half. */
const kt_expr *kt_step_halves(kt_pool *pool, const kt_expr *a, int factor, const kt_expr *c);

#endif
