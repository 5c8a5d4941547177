/* The loops of a tiling, around its register tile. Tiles of another size, or near the padding, get
 * code of their own, so that each piece of code knows its tile's size and edges. */
#include "ir/sizes.h"
#include "schedules/cpu/ranges.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

/* More tiles than this at one edge share masked code. */
enum { MOST_EDGE_TILES = 2 };

enum { TASKS_PER_THREAD = 8 };

/* The tiles of a task. */
typedef struct task_tiles {
  kt_span rows, columns;
  const kt_expr *first_row_tile; /* of its block */
} task_tiles;

/* The tiles of a line that have all their rows; the others have one fewer. */
static int64_t full_tiles(const kt_tiling *t) {
  return t->mapping->rows - t->line_tiles * (t->knobs[KT_KNOB_ROWS] - 1);
}

static int64_t tile_of_row(const kt_tiling *t, int64_t row) {
  int64_t size = t->knobs[KT_KNOB_ROWS], full = full_tiles(t);
  row = kt_greater(0, kt_lesser(row, t->mapping->rows));
  if (row == t->mapping->rows) return t->line_tiles;
  return row < full * size ? row / size : full + (row - full * size) / (size - 1);
}

/* The end of the run of like tiles that starts at tile `first` of a line. */
static int64_t end_of_run(const kt_tiling *t, int64_t first) {
  const kt_axis_mapping *mapping = t->mapping;
  int64_t left = mapping->inner_begin > 0 ? tile_of_row(t, mapping->inner_begin - 1) + 1 : 0;
  int64_t right = tile_of_row(t, mapping->inner_end), end = t->line_tiles;
  if (first < left) {
    end = left <= MOST_EDGE_TILES ? first + 1 : kt_lesser(left, end);
  } else if (first < right) {
    end = right;
  } else if (t->line_tiles - right <= MOST_EDGE_TILES) {
    end = first + 1;
  }
  return first < full_tiles(t) ? kt_lesser(end, full_tiles(t)) : end;
}

/* A loop over tiles has a body for each kind of tile. So it is a loop in C too, which goes round
 * once for each kind, with the tile placed and the code for that kind open. Starts as zeros. */
typedef struct tile_loop {
  int depth; /* of the builder's blocks around it */
  int64_t next;
  const kt_expr *number;
  kt_row_piece piece;
} tile_loop;

static bool has_range(const kt_tiling *t, int axis) {
  return kt_has_range(t->mapping->nest, axis, axis + 1);
}

static const kt_expr *line_tiles_of(kt_pool *pool, const kt_tiling *t) {
  return kt_parts_of(pool, kt_run_extent(pool, t->mapping->nest, t->mapping->row),
                     t->knobs[KT_KNOB_ROWS]);
}

/* Opens a loop over the lines and one over a line's tiles, so that no tile divides by a size. */
static const kt_expr *for_ranged_tiles(const task_tiles *own, kt_tile *tile) {
  kt_builder *b = tile->b;
  kt_pool *pool = b->pool;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  const kt_expr *each = line_tiles_of(pool, tile->tiling), *line = kt_int(pool, 0);
  if (mapping->lines.count) {
    const kt_expr *reach = kt_add(pool, own->rows.end, kt_offset(pool, each, -1));
    line = kt_for(b, kt_binary(pool, KT_DIV, own->rows.begin, each),
                  kt_binary(pool, KT_DIV, reach, each));
    line = kt_let(b, line, 0, kt_run_points(pool, mapping->nest, &mapping->lines)->most - 1);
    kt_place_axes(pool, mapping->nest, &mapping->lines, line, &tile->point);
  }
  const kt_expr *before = kt_mul(pool, line, each);
  const kt_expr *number =
      kt_for(b, kt_binary(pool, KT_MAX, kt_sub(pool, own->rows.begin, before), kt_int(pool, 0)),
             kt_binary(pool, KT_MIN, kt_sub(pool, own->rows.end, before), each));
  tile->first_row_tile = own->first_row_tile;
  tile->place_in_block = kt_sub(pool, kt_add(pool, before, number), own->first_row_tile);
  return number;
}

/* The tiles that are clear of the padding, if there is any; then the others, and the pieces. */
static bool next_ranged_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
  kt_builder *b = tile->b;
  kt_pool *pool = b->pool;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  int rows = tile->tiling->knobs[KT_KNOB_ROWS];
  bool has_edges = mapping->first_edge_rows + mapping->last_edge_rows > 0;
  if (loop->next++ == 0) loop->depth = b->open.count, loop->number = for_ranged_tiles(own, tile);
  const kt_expr *first = kt_scale(pool, loop->number, rows),
                *all = kt_run_extent(pool, mapping->nest, mapping->row);
  if (has_edges && loop->next == 1) {
    kt_if(b, kt_and(pool,
                    kt_binary(pool, KT_LESS_EQUAL, kt_int(pool, mapping->first_edge_rows), first),
                    kt_binary(pool, KT_LESS_EQUAL,
                              kt_offset(pool, first, rows + mapping->last_edge_rows), all)));
    tile->rows = rows, tile->first_row = first, tile->is_at_edge = false;
    return true;
  }
  if (has_edges && loop->next == 2) kt_else(b);
  if (!kt_next_row_piece(b, &loop->piece, first, all, rows))
    return kt_end_to(b, loop->depth), false;
  tile->rows = loop->piece.rows, tile->first_row = loop->piece.first, tile->is_at_edge = has_edges;
  return true;
}

static bool next_row_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
  if (has_range(tile->tiling, tile->tiling->mapping->row))
    return next_ranged_tiles(loop, own, tile);
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  if (loop->next == 0) {
    loop->depth = b->open.count;
    const kt_expr *number = kt_for(b, own->rows.begin, own->rows.end);
    tile->first_row_tile = own->first_row_tile;
    tile->place_in_block = kt_sub(b->pool, number, own->first_row_tile);
    const kt_expr *line = kt_let(b, kt_quotient(b->pool, number, t->line_tiles), 0, INT32_MAX);
    kt_place_axes(b->pool, t->mapping->nest, &t->mapping->lines, line, &tile->point);
    loop->number = kt_remainder(b->pool, number, t->line_tiles);
  } else {
    kt_end(b);
    kt_else(b);
  }
  if (loop->next == t->line_tiles) return kt_end_to(b, loop->depth), false;
  int64_t first = loop->next, end = loop->next = end_of_run(t, first);
  bool is_full = first < full_tiles(t);
  kt_if(b, kt_binary(b->pool, KT_LESS, loop->number, kt_int(b->pool, end)));
  tile->rows = t->knobs[KT_KNOB_ROWS] - !is_full;
  tile->first_row = kt_step(b->pool, kt_let(b, loop->number, first, end - 1), tile->rows,
                            kt_int(b->pool, is_full ? 0 : full_tiles(t)));
  return true;
}

/* The whole tiles, and then a tile of each lesser number of vectors, of which a run takes one. Its
 * last vector goes on past the columns, as far as the tensors' layouts do. */
static bool next_ranged_column_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
  kt_builder *b = tile->b;
  kt_pool *pool = b->pool;
  const kt_tiling *t = tile->tiling;
  int lanes = t->knobs[KT_KNOB_LANES], each = t->knobs[KT_KNOB_VECTORS];
  int64_t most = t->mapping->nest->bounds[t->mapping->column];
  const kt_expr *vectors =
      kt_parts_of(pool, kt_run_extent(pool, t->mapping->nest, t->mapping->column), lanes);
  const kt_expr *whole =
      kt_binary(pool, KT_MIN, kt_quotient(pool, vectors, each), kt_int(pool, most / t->width));
  if (loop->next == 0) loop->depth = b->open.count;
  kt_end_to(b, loop->depth);
  if (loop->next == 0 && most >= t->width) {
    tile->column_tile =
        kt_for(b, own->columns.begin, kt_binary(pool, KT_MIN, own->columns.end, whole));
    tile->columns = t->width, loop->next = 1;
    return true;
  }
  loop->next = kt_greater(loop->next, 1);
  const kt_expr *is_own = kt_and(pool, kt_binary(pool, KT_LESS_EQUAL, own->columns.begin, whole),
                                 kt_binary(pool, KT_LESS, whole, own->columns.end));
  const kt_expr *ends_inside = kt_binary(pool, KT_LESS_EQUAL, vectors, kt_int(pool, most / lanes));
  if (loop->next < each && loop->next * lanes <= most) {
    const kt_expr *left = kt_step(pool, whole, -each, vectors);
    kt_if(b, kt_and(pool, kt_and(pool, is_own, ends_inside),
                    kt_binary(pool, KT_EQUAL, left, kt_int(pool, loop->next))));
    tile->columns = (int)loop->next++ * lanes;
    tile->column_tile = kt_let(b, whole, 0, (most - tile->columns) / t->width);
    return true;
  }
  if (loop->next > each || most % lanes == 0) return false;
  kt_if(b, kt_and(pool, is_own, kt_unary(pool, KT_NOT, ends_inside)));
  tile->column_tile = kt_int(pool, most / t->width);
  tile->columns = (int)(most % t->width), loop->next = each + 1;
  return true;
}

/* The whole tiles, then the narrow one. */
static bool next_column_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  if (has_range(t, t->mapping->column)) return next_ranged_column_tiles(loop, own, tile);
  int64_t columns = t->mapping->columns;
  const kt_expr *whole = kt_int(b->pool, columns / t->width);
  if (loop->next > 0) kt_end(b);
  if (loop->next == kt_ceil_quotient(columns, t->width)) return false;
  if (loop->next < whole->number) {
    tile->column_tile =
        kt_for(b, own->columns.begin, kt_binary(b->pool, KT_MIN, own->columns.end, whole));
    tile->columns = t->width;
    loop->next = whole->number;
  } else {
    kt_if(b, kt_binary(b->pool, KT_LESS, whole, own->columns.end));
    tile->column_tile = whole;
    tile->columns = (int)(columns % t->width);
    loop->next++;
  }
  return true;
}

kt_span kt_block_of(kt_pool *pool, const kt_expr *block, int64_t blocks, int64_t tiles) {
  return kt_share_of(pool, block, kt_int(pool, blocks), kt_int(pool, tiles));
}

/* A block is cut into several tasks along its outermost loop, so that a fast thread can take over
 * some of a slow one's. A thread that keeps them all does just what it would do uncut. */
typedef struct slices {
  int64_t rows, columns; /* at least one is 1 */
} slices;

static slices slices_of(const kt_tiling *t, int64_t blocks) {
  int threads = t->mapping->nest->problem.threads;
  if (threads == 1 || t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_NONE)
    return (slices){.rows = 1, .columns = 1};
  int64_t wanted = kt_ceil_quotient((int64_t)TASKS_PER_THREAD * threads, blocks);
  if (t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER && t->column_tiles > t->column_blocks) {
    return (slices){.rows = 1, .columns = kt_lesser(wanted, t->column_tiles / t->column_blocks)};
  }
  bool starts_with_rows = t->chunks == 1 && t->knobs[KT_KNOB_PACKING] != KT_PACK_SCRATCH;
  return (slices){.rows = starts_with_rows ? kt_lesser(wanted, t->row_tiles / t->row_blocks) : 1,
                  .columns = 1};
}

static kt_span slice_of(kt_pool *pool, const kt_expr *task, int64_t count, const kt_expr *block,
                        int64_t blocks, const kt_expr *tiles) {
  const kt_expr *slice = kt_step(pool, block, count, kt_remainder(pool, task, count));
  return kt_share_of(pool, slice, kt_int(pool, blocks * count), tiles);
}

/* Begins the kernel, and places the tile in its task's batch. */
static task_tiles begin_task(kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  const kt_axis_mapping *mapping = t->mapping;
  kt_pool *pool = b->pool;
  int64_t blocks = mapping->batches.points * t->column_blocks * t->row_blocks;
  bool by_rows = t->knobs[KT_KNOB_SPLIT] != KT_SPLIT_COLUMNS;
  slices cut = slices_of(t, blocks);
  int64_t each = cut.rows * cut.columns,
          tasks = t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_NONE ? 1 : blocks * each;
  const kt_expr *strips =
      kt_scale(pool, kt_run_points(pool, mapping->nest, &mapping->batches), t->column_blocks);
  const kt_expr *slice = kt_begin_units(b, tasks, t->knobs[KT_KNOB_LANES],
                                        kt_scale(pool, strips, t->row_blocks * each));

  const kt_expr *block = kt_quotient(pool, slice, each), *row_blocks = kt_int(pool, t->row_blocks);
  const kt_expr *inner = by_rows ? strips : row_blocks;
  const kt_expr *major = kt_binary(pool, KT_DIV, block, inner),
                *minor = kt_binary(pool, KT_MOD, block, inner);
  const kt_expr *strip = kt_let(b, by_rows ? minor : major, 0, strips->most - 1);
  const kt_expr *row_block = by_rows ? major : minor;
  if (row_block->most >= t->row_blocks) row_block = kt_let(b, row_block, 0, t->row_blocks - 1);
  const kt_expr *row_tiles =
      kt_mul(pool, line_tiles_of(pool, t), kt_run_points(pool, mapping->nest, &mapping->lines));
  const kt_expr *column_tiles =
      kt_parts_of(pool, kt_run_extent(pool, mapping->nest, mapping->column), t->width);
  task_tiles own = {.rows = slice_of(pool, slice, cut.rows, row_block, t->row_blocks, row_tiles),
                    .columns = slice_of(pool, slice, cut.columns,
                                        kt_remainder(pool, strip, t->column_blocks),
                                        t->column_blocks, column_tiles),
                    .first_row_tile = kt_share_of(pool, row_block, row_blocks, row_tiles).begin};
  tile->batch = kt_let(b, kt_quotient(pool, strip, t->column_blocks), 0, INT32_MAX);
  kt_place_axes(pool, mapping->nest, &mapping->batches, tile->batch, &tile->point);
  return own;
}

/* Of an operand's buffer: the elements up to the last that a run has. */
static const kt_expr *used_elements(kt_builder *b, const kt_problem *problem, int port) {
  const kt_tensor *tensor = &problem->workload->tensors[port];
  if (!kt_has_sizes(tensor)) return kt_int(b->pool, b->routine->buffers.items[port].elements);
  const kt_expr *last[KT_MAX_RANK];
  for (int i = 0; i < tensor->shape.rank; i++)
    last[i] = kt_offset(b->pool, kt_extent_along(b->pool, tensor, i), -1);
  return kt_offset(b->pool, kt_port_index(b->pool, problem, port, last), 1);
}

/* A kernel that copies a buffer into one of a wider type. */
static void widen(kt_builder *b, const kt_problem *problem, int from, int to) {
  enum { UNROLL = 4, TASK_ROUNDS = 128 };
  int lanes = problem->target->lanes;
  const kt_expr *used = used_elements(b, problem, from);
  int64_t elements = b->routine->buffers.items[from].elements, width = (int64_t)UNROLL * lanes;
  int64_t rounds = elements / width,
          tasks = kt_greater(kt_value_at(used, problem->sizes) / width / TASK_ROUNDS, 1);
  const kt_expr *round, *task = kt_begin_kernel(b, tasks, 0, lanes)->task;
  kt_span own = kt_share_of(
      b->pool, task, kt_int(b->pool, tasks),
      kt_binary(b->pool, KT_MIN, kt_parts_of(b->pool, used, width), kt_int(b->pool, rounds)));
  KT_WITHIN(b, round = kt_for(b, own.begin, own.end)) {
    for (int64_t first = 0; first < width; first += lanes) {
      const kt_expr *at =
          kt_step(b->pool, round, width, kt_offset(b->pool, kt_lane(b, lanes), first));
      kt_store(b, to, at, kt_read(b, from, at, NULL));
    }
  }
  KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_EQUAL, task, kt_int(b->pool, tasks - 1)))) {
    for (int64_t first = rounds * width; first < elements; first += lanes) {
      const kt_expr *at = kt_offset(b->pool, kt_lane(b, kt_lesser(lanes, elements - first)), first);
      kt_store(b, to, at, kt_read(b, from, at, NULL));
    }
  }
}

void kt_build_tiling(kt_builder *b, const kt_tiling *t) {
  kt_tile tile = kt_prepare_tile(b, t);
  if (tile.widened_input >= 0) {
    widen(b, &t->mapping->nest->problem, (int)t->mapping->bare_term->number, tile.widened_input);
  }
  task_tiles own = begin_task(&tile);
  kt_begin_pipeline(&tile);
  if (t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER) {
    for (tile_loop columns = {0}; next_column_tiles(&columns, &own, &tile);) {
      KT_WITHIN(b, tile.chunk = kt_for_range(b, 0, t->chunks)) {
        if (tile.scratch >= 0) kt_copy_panel(&tile);
        for (tile_loop rows = {0}; next_row_tiles(&rows, &own, &tile);) kt_build_tile(tile);
      }
    }
  } else {
    KT_WITHIN(b, tile.chunk = kt_for_range(b, 0, t->chunks)) {
      for (tile_loop rows = {0}; next_row_tiles(&rows, &own, &tile);) {
        for (tile_loop columns = {0}; next_column_tiles(&columns, &own, &tile);)
          kt_build_tile(tile);
      }
    }
  }
  kt_finish_all_pending(&tile);
}
