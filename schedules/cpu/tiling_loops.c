/* The loops of a tiling, around its register tile. Tiles of another size, or near the padding, get
 * code of their own, so that each piece of code knows its tile's size and edges. */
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
} tile_loop;

static bool next_row_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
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

/* The whole tiles, then the narrow one. */
static bool next_column_tiles(tile_loop *loop, const task_tiles *own, kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  const kt_expr *whole = kt_int(b->pool, t->mapping->columns / t->width);
  if (loop->next > 0) kt_end(b);
  if (loop->next == t->column_tiles) return false;
  if (loop->next < whole->number) {
    tile->column_tile =
        kt_for(b, own->columns.begin, kt_binary(b->pool, KT_MIN, own->columns.end, whole));
    tile->columns = t->width;
    loop->next = whole->number;
  } else {
    kt_if(b, kt_binary(b->pool, KT_LESS, whole, own->columns.end));
    tile->column_tile = whole;
    tile->columns = (int)(t->mapping->columns % t->width);
    loop->next++;
  }
  return true;
}

kt_span kt_block_of(kt_pool *pool, const kt_expr *block, int64_t blocks, int64_t tiles) {
  const kt_expr *before = kt_scale(pool, block, tiles);
  return (kt_span){.begin = kt_quotient(pool, before, blocks),
                   .end = kt_quotient(pool, kt_offset(pool, before, tiles), blocks)};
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
                        int64_t blocks, int64_t tiles) {
  const kt_expr *slice = kt_step(pool, block, count, kt_remainder(pool, task, count));
  return kt_block_of(pool, slice, blocks * count, tiles);
}

/* Begins the kernel, and places the tile in its task's batch. */
static task_tiles begin_task(kt_tile *tile) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  const kt_axis_mapping *mapping = t->mapping;
  task_tiles own;
  int64_t strips = mapping->batches.points * t->column_blocks, blocks = strips * t->row_blocks;
  bool is_alone = t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_NONE;
  bool by_rows = t->knobs[KT_KNOB_SPLIT] != KT_SPLIT_COLUMNS;
  slices cut = slices_of(t, blocks);
  int64_t tasks = is_alone ? 1 : blocks * cut.rows * cut.columns;
  const kt_expr *task = kt_begin_kernel(b, tasks, 0, t->knobs[KT_KNOB_LANES])->task;
  const kt_expr *block = kt_add(b->pool, kt_quotient(b->pool, task, cut.rows * cut.columns),
                                kt_for_range(b, 0, is_alone ? blocks : 1));

  int64_t inner = by_rows ? strips : t->row_blocks;
  const kt_expr *major = kt_quotient(b->pool, block, inner),
                *minor = kt_remainder(b->pool, block, inner);
  const kt_expr *strip = kt_let(b, by_rows ? minor : major, 0, strips - 1);
  const kt_expr *row_block = by_rows ? major : minor;
  own.first_row_tile = kt_block_of(b->pool, row_block, t->row_blocks, t->row_tiles).begin;
  own.rows = slice_of(b->pool, task, cut.rows, row_block, t->row_blocks, t->row_tiles);
  own.columns = slice_of(b->pool, task, cut.columns, kt_remainder(b->pool, strip, t->column_blocks),
                         t->column_blocks, t->column_tiles);
  tile->batch = kt_let(b, kt_quotient(b->pool, strip, t->column_blocks), 0, INT32_MAX);
  kt_place_axes(b->pool, mapping->nest, &mapping->batches, tile->batch, &tile->point);

  return own;
}

/* A kernel that copies a buffer into one of a wider type. */
static void widen(kt_builder *b, const kt_problem *problem, int from, int to) {
  enum { UNROLL = 4, TASK_ROUNDS = 128 };
  int lanes = problem->target->lanes;
  int64_t elements = b->routine->buffers.items[from].elements, width = (int64_t)UNROLL * lanes;
  int64_t rounds = elements / width, tasks = kt_greater(rounds / TASK_ROUNDS, 1);
  const kt_expr *round, *task = kt_begin_kernel(b, tasks, 0, lanes)->task;
  kt_span own = kt_block_of(b->pool, task, tasks, rounds);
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
}
