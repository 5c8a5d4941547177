/* A line buffer: where bands overlap in the first member's output, a thread that takes them in
 * order keeps the shared rows, and that member computes only the new ones. */
#ifndef KT_SCHEDULES_CPU_BLOCKS_LINE_BUFFER_H
#define KT_SCHEDULES_CPU_BLOCKS_LINE_BUFFER_H

#include "schedules/cpu/blocks/slicing.h"

typedef struct kt_line_buffer {
  int window;
  int64_t rows, new_rows; /* that it holds, and that one call computes; 0 if there is none */
  int64_t line;           /* the elements of a row */
} kt_line_buffer;

/* If the block can have one, narrows the first member's slices to the new rows. */
kt_line_buffer kt_plan_line_buffer(kt_arena *arena, const kt_problem *first_member,
                                   kt_slicing *slicing);

/* At band number `band` of a run that starts at `first_band`, moves the rows that stay to the top
 * of `buffer`, which has a vector to spare. Then opens a loop over the calls that fill the rest,
 * and returns the first row of each within the buffer. */
const kt_expr *kt_advance_lines(kt_builder *b, const kt_line_buffer *lines,
                                const kt_slicing *slicing, int buffer, const kt_expr *band,
                                const kt_expr *first_band);

#endif
