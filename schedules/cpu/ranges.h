/* Loops whose rounds a run decides. A kernel has as many tasks at every size, and they share out
 * whatever work there is. */
#ifndef KT_SCHEDULES_CPU_RANGES_H
#define KT_SCHEDULES_CPU_RANGES_H

#include "schedules/summation.h"

/* Share number `share` of `shares` nearly equal ones of [0, count). */
kt_span kt_share_of(kt_pool *pool, const kt_expr *share, const kt_expr *shares,
                    const kt_expr *count);

/* Begins a kernel that does each of `units` once, and returns the number of the present one. Where
 * they are as many as `tasks` at every size, that is the task. */
const kt_expr *kt_begin_units(kt_builder *b, int64_t tasks, int lanes, const kt_expr *units);

/* `all` rows go to `tiles` tiles, of which the first have `rows` rows and the others one fewer.
 * This is how many are full. The others may even so reach past the last row. */
const kt_expr *kt_full_tiles(kt_pool *pool, const kt_expr *all, const kt_expr *tiles, int rows);

const kt_expr *kt_first_row_of(kt_pool *pool, const kt_expr *tile, const kt_expr *full_tiles,
                               int rows);

/* A register tile has code for a fixed number of rows. So rows that are too few for one go to tiles
 * of 1, 2, 4, ... rows, by the bits of their number:
 *
 *   for (kt_row_piece piece = {0}; kt_next_row_piece(b, &piece, first, all, rows);)
 *     the tile of piece.rows rows from piece.first on */
typedef struct kt_row_piece {
  int rows, depth;
  const kt_expr *first;
} kt_row_piece;

bool kt_next_row_piece(kt_builder *b, kt_row_piece *piece, const kt_expr *first, const kt_expr *all,
                       int rows);

#endif
