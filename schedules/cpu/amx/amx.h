/* Products of bytes in Intel's matrix registers. A tile is up to 2x2 registers of 16x16 totals, and
 * a step multiplies up to 64 bytes of each of its rows.
 *
 *   for each task: a batch, an image, a block of row tiles and a block of column tiles
 *     gather the block's inputs
 *     for each strip of column tiles
 *       for each row tile, for each column tile of the strip
 *         for each tap and step: multiply, and take some rows of the last tile through the epilogue
 *         put the totals in scratch
 *
 * So the matrix unit and the vector units work side by side. A register's rows must lie evenly
 * apart in memory, with no padding to test for, and `gather` says how they come to:
 *
 *   none     they do in the input. Each run of the reduction is a tap
 *   lines    a row of scratch holds one line of a pixel's window. The window's next line is that of
 *            the pixel below, so a tap is a fixed number of rows further on
 *   windows  a row of scratch holds the whole window (im2col), and there is one tap
 *
 * All tiles have the same rows, so the last one overlaps the one before it. */
#ifndef KT_SCHEDULES_CPU_AMX_AMX_H
#define KT_SCHEDULES_CPU_AMX_AMX_H

#include "schedules/cpu/core.h"
#include "schedules/cpu/quads.h"
#include "schedules/summation.h"

enum { KT_AMX_LANES = KT_MATRIX_ROW_BYTES / KT_QUAD_BYTES };

/* Architectural: of a product of two full registers, or of the store of one. */
#define KT_MATRIX_PRODUCT_CYCLES 16.0

typedef enum kt_gather {
  KT_GATHER_NONE,
  KT_GATHER_LINES,
  KT_GATHER_WINDOWS,
  KT_GATHER_COUNT
} kt_gather;

/* The operand that is loaded past the first cache, which leaves that to the other. */
typedef enum kt_streamed { KT_STREAM_NOTHING, KT_STREAM_INPUTS, KT_STREAM_WEIGHTS } kt_streamed;

/* The nest as a matrix product, under one way to gather. */
typedef struct kt_amx_product {
  bool is_possible;
  kt_axis_list images, pixels; /* the spatial axes outside the rows, and those that number them */
  kt_axis_list taps, runs;  /* the reduction axes outside a row, and those inside but the run's */
  int64_t tap_rows;         /* from a tap to the next, in scratch */
  int64_t row_quads, steps; /* of a row at one tap; the steps may reach past the quads */
  int step_quads;
} kt_amx_product;

typedef struct kt_amx_plan {
  const kt_axis_mapping *mapping;
  const kt_amx_product *product;
  kt_gather gather;
  kt_streamed streamed;
  int rows, vectors; /* of a tile */
  int64_t strip;     /* its column tiles */
  int slots; /* about how many places in a tile's matrix instructions take a part of the epilogue */
  bool prefetches, prefetches_output;
  int64_t row_tiles, column_tiles, row_blocks, column_blocks;
} kt_amx_plan;

/* The most rows that a block gathers. */
static inline int64_t kt_gathered_rows(const kt_amx_plan *plan) {
  return kt_ceil_quotient(plan->row_tiles, plan->row_blocks) * plan->rows +
         (plan->product->taps.points - 1) * plan->product->tap_rows;
}

/* The words from one of them to the next. */
static inline int64_t kt_gathered_stride(const kt_amx_product *product) {
  return kt_odd_lines(product->steps * product->step_quads);
}

/* estimate.c */
double kt_estimate_amx(const kt_amx_plan *plan);

/* build.c */
void kt_build_amx(kt_builder *b, const kt_amx_plan *plan);

/* operands.c */

/* [batch][column tile][tap][quad][a tile's columns][byte] */
kt_packing kt_amx_packing(const kt_amx_plan *plan);

/* Copies `rows` of the image at `point`, and those that their taps reach, to `scratch`. */
void kt_gather_rows(kt_builder *b, const kt_amx_plan *plan, kt_point point, kt_span rows,
                    int scratch);

#endif
