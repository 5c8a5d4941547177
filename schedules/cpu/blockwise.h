/* The template for weights of 4 or 8 bits that are packed in words, with a scale for each block.
 * No weight is dequantised: the fields are multiplied as they are, and each sum is scaled once.
 *
 *   first, for each row and segment of a block: copy its inputs, and add them up
 *   for each task: a block of column tiles
 *     for each column tile, for each row tile
 *       for each segment
 *         sum = a register tile of inputs * fields
 *         total += (sum - zero point * the inputs' sum) * scale
 *
 * Float inputs meet fields that are masked but not shifted, and are copied smaller to make up for
 * it. Inputs that were rounded to bytes meet four fields at once, in an integer instruction. So do
 * floats under `digits`: each is written as three bytes, which hold 23 bits of the segment's
 * largest. That pays where there are few rows, since no field then has to become a float. */
#ifndef KT_SCHEDULES_CPU_BLOCKWISE_H
#define KT_SCHEDULES_CPU_BLOCKWISE_H

#include "schedules/cpu/axis_mapping.h"
#include "schedules/cpu/register_tile.h"

typedef struct kt_blockwise_analysis {
  const kt_nest *nest;
  const kt_expr *input;                  /* the whole of that factor */
  const kt_expr *bytes, *input_scale;    /* its parts, if it was rounded to bytes; otherwise NULL */
  const kt_expr *words, *scale, *offset; /* KT_READs; the last may be NULL */
  float fixed_offset;
  int bits;
  int column, block, word, field; /* axes; `block` and `word` may be -1 */
  kt_axis_list rows;
  int64_t most_rows; /* at any size */
  int64_t columns, blocks, block_words;
  int64_t segments, segment_words; /* in a block */
  kt_instruction
      integer_instruction; /* for four fields at once; its `k` is less if there is none */
  kt_work result;
} kt_blockwise_analysis;

typedef struct kt_blockwise_plan {
  const kt_blockwise_analysis *analysis;
  int lanes, rows, vectors, unroll;
  int digits;   /* the bytes of an input; 0 if it stays a float */
  int prefetch; /* how far ahead, in bytes */
  int64_t row_tiles, column_tiles, row_blocks, column_blocks;
} kt_blockwise_plan;

void kt_build_blockwise(kt_builder *b, const kt_blockwise_plan *plan);

/* Of the words, or else of the scales or the offsets, that `read` reads. */
kt_packing kt_blockwise_packing(const kt_blockwise_plan *plan, const kt_expr *read);

#endif
