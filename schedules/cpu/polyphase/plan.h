/* Winograd's algorithm along one axis, for the large filters over few channels that begin a
 * network. With a stride, every second or fourth input and tap are a phase: a filter of their own,
 * without a stride. So a 7x7 filter at a stride of 2 has 14 rows of 4 taps a channel, and 5 outputs
 * take 8 products of each.
 *
 *   for each task: transform the weights into scratch; then for each of its bands of output lines
 *     transform the input lines that the band reads into scratch
 *     for each column tile, for each output line, for each row tile of patches
 *       for each point: a register tile over the filter's rows, the channels and the phases
 *       transform those products back, and store them through the epilogue */
#ifndef KT_SCHEDULES_CPU_POLYPHASE_PLAN_H
#define KT_SCHEDULES_CPU_POLYPHASE_PLAN_H

#include "ir/winograd.h"
#include "schedules/cpu/axis_mapping.h"

/* A window along one side of an image. */
typedef struct kt_polyphase_side {
  int pixel, tap; /* axes */
  int64_t pixels, taps, stride;
} kt_polyphase_side;

typedef struct kt_polyphase_plan {
  const kt_axis_mapping *mapping;
  const kt_expr *input; /* a KT_READ */
  kt_polyphase_side down, along;
  kt_axis_list images, channels;
  int phase_taps; /* the most that a phase has */
  int64_t steps;  /* of a register tile */

  kt_winograd winograd;
  int lanes, rows, vectors; /* of the register tile; the last row tiles have a row fewer */
  int band;                 /* its output lines */
  bool prefetches_results;
  int64_t patches, row_tiles, column_tiles; /* the first two: of a line */
  int64_t bands, tasks;                     /* the first: of an image */
  int64_t patch_floats;                     /* in scratch: [point][phase], in whole vectors */
} kt_polyphase_plan;

/* The input lines that `lines` output lines read. */
static inline int64_t kt_input_lines(const kt_polyphase_plan *plan, int64_t lines) {
  return (lines - 1) * plan->down.stride + plan->down.taps;
}

void kt_build_polyphase(kt_builder *b, const kt_polyphase_plan *plan);

#endif
