/* The part that each axis of a nest plays in a register tile.
 *
 * Vectors run along the column axis. A tile's rows run along the row axis, and all of them share
 * the panel: the factor of a product, usually the weights, that depends on the column alone. Of the
 * other spatial axes, those that the panel depends on are batches, and the rest number the lines,
 * each of which is one run along the row axis. */
#ifndef KT_SCHEDULES_CPU_AXIS_MAPPING_H
#define KT_SCHEDULES_CPU_AXIS_MAPPING_H

#include "schedules/cpu/instructions.h"
#include "schedules/cpu/streams.h"

/* What evaluating an expression once for a vector takes, in cycles of a core with two load and two
 * arithmetic ports. */
typedef struct kt_work {
  double loads, arithmetic;
} kt_work;

typedef struct kt_axis_mapping {
  const kt_nest *nest;
  int column, row; /* -1: none */
  int64_t columns, rows;
  kt_axis_list batches, lines;
  int64_t inner_begin, inner_end; /* the rows that the guard's windows leave whole */

  const kt_expr *panel; /* NULL: none */
  bool can_pack;
  bool is_contraction; /* the other factor is the same in all columns */
  int chunked;         /* the reduction axis that may be done a part at a time; -1: none */
  int64_t chunk_unit;  /* the points of the other reduction axes that are not windows */

  /* The guard's conditions: those that are the same all over a tile, and the others. */
  kt_expr_list uniform, varying;
  /* If the rows have a range, their windows' conditions are apart from those. They can fail only in
   * so many rows at the start of a line, and at its end. */
  kt_expr_list edges;
  int64_t first_edge_rows, last_edge_rows;
  /* Neighbouring rows read the same inputs at different taps of the last axis, and no uniform
   * condition cuts those taps short. */
  bool slides;
  int taps_apart; /* are two such rows: the window's stride */
  /* The term, less the panel: where the whole guard holds, and where all but the varying part does.
   */
  const kt_expr *bare_term, *checked_term;

  kt_factors factors; /* the bare term and the panel */
  int grouped;        /* the reduction axis of their run, of which a step may take several points */
  bool is_panel_grouped; /* its bytes lie side by side along that axis too */
  int panel_size;        /* the bytes of an element of a panel that can be packed */

  /* If a float32 product's result ends in a costly function of one value, and is stored in whole
   * vectors: that value, and the function, whose argument is written as the total. Else NULL. */
  const kt_expr *preactivation, *activation;

  kt_work term_work, panel_work, result_work;    /* the last includes the store */
  double input_bytes, panel_bytes, result_bytes; /* read by the term; read and written after it */
  int64_t row_stride;                            /* of the term's first input, in elements */
  int input_size;                                /* the bytes of one of those */
  kt_streams streams;                            /* along the lines and the row axis */
} kt_axis_mapping;

const kt_axis_mapping *kt_map_axes(kt_arena *arena, const kt_nest *nest);

/* For a template that works the term out once for each row. However long that takes, it is then no
 * reason to give up a panel that can be packed. */
const kt_axis_mapping *kt_map_axes_for_copied_rows(kt_arena *arena, const kt_nest *nest);

/* The work in `e` when `axis`, which may be -1, runs along vectors of the target's width. */
kt_work kt_work_along(kt_arena *arena, const kt_nest *nest, const kt_expr *e, int axis);

/* The same for the result and its store. */
kt_work kt_result_work_along(kt_arena *arena, const kt_nest *nest, int axis);

/* The size of the tensors that `e` reads. */
double kt_bytes_read(kt_arena *arena, const kt_nest *nest, const kt_expr *e);

#endif
