/* The loops of ranges.h. */
#include "schedules/cpu/ranges.h"

#include "schedules/scope.h"

kt_span kt_share_of(kt_pool *pool, const kt_expr *share, const kt_expr *shares,
                    const kt_expr *count) {
  const kt_expr *before = kt_mul(pool, share, count);
  return (kt_span){.begin = kt_binary(pool, KT_DIV, before, shares),
                   .end = kt_binary(pool, KT_DIV, kt_add(pool, before, count), shares)};
}

const kt_expr *kt_begin_units(kt_builder *b, int64_t tasks, int lanes, const kt_expr *units) {
  const kt_expr *task = kt_begin_kernel(b, tasks, 0, lanes)->task;
  if (kt_is(units, tasks)) return task;
  kt_span own = kt_share_of(b->pool, task, kt_int(b->pool, tasks), units);
  return kt_for(b, own.begin, own.end);
}

const kt_expr *kt_full_tiles(kt_pool *pool, const kt_expr *all, const kt_expr *tiles, int rows) {
  return kt_binary(pool, KT_MAX, kt_step(pool, tiles, 1 - rows, all), kt_int(pool, 0));
}

const kt_expr *kt_first_row_of(kt_pool *pool, const kt_expr *tile, const kt_expr *full_tiles,
                               int rows) {
  return kt_step(pool, tile, rows - 1, kt_binary(pool, KT_MIN, tile, full_tiles));
}

bool kt_next_row_piece(kt_builder *b, kt_row_piece *piece, const kt_expr *first, const kt_expr *all,
                       int rows) {
  kt_pool *pool = b->pool;
  const kt_expr *left = kt_sub(pool, all, first);
  if (!piece->rows) {
    piece->depth = b->open.count, piece->rows = rows;
    kt_if(b, kt_binary(pool, KT_LESS_EQUAL, kt_int(pool, rows), left));
  } else {
    kt_end_to(b, piece->depth + 1);
    if (piece->rows == 1) return kt_end_to(b, piece->depth), false;
    if (piece->rows == rows) kt_else(b);
    int size = 1;
    while (2 * size < piece->rows) size *= 2;
    piece->rows = size;
    const kt_expr *rest = kt_remainder(pool, left, 2 * (int64_t)size);
    kt_if(b, kt_binary(pool, KT_LESS_EQUAL, kt_int(pool, size), rest));
    first = kt_sub(pool, all, rest);
  }
  piece->first = kt_let(b, first, 0, all->most - piece->rows);
  return true;
}
