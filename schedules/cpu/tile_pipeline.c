/* Software pipelining of a costly activation. On its own it is a chain of dependent instructions,
 * during which the multipliers mostly idle. So a tile sets its pre-activations aside, each with its
 * place in the output, and the next tile finishes them one by one between its multiply-adds. */
#include "ir/lanes.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

static bool is_pipelined(const kt_tile *tile) {
  return tile->tiling->knobs[KT_KNOB_EPILOGUE] == KT_PIPELINED_EPILOGUE;
}

static int64_t capacity_of(const kt_tiling *t) {
  return (int64_t)t->knobs[KT_KNOB_ROWS] * t->knobs[KT_KNOB_VECTORS];
}

void kt_begin_pipeline(kt_tile *tile) {
  if (!is_pipelined(tile)) return;
  kt_builder *b = tile->b;
  int64_t capacity = capacity_of(tile->tiling);
  tile->pending =
      (kt_pending){.values = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, capacity * b->kernel->lanes),
                   .places = kt_add_scratch(b, KT_SHARED, KT_INT64, capacity),
                   .count = kt_unset_local(b, &(kt_expr){.type = KT_INT64, .most = capacity})};
  kt_assign(b, tile->pending.count, kt_int(b->pool, 0));
}

static const kt_expr *vector_at(kt_builder *b, const kt_expr *start) {
  return kt_add(b->pool, start, kt_lane(b, b->kernel->lanes));
}

static void finish(const kt_tile *tile, const kt_expr *slot) {
  kt_builder *b = tile->b;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  int lanes = b->kernel->lanes, output = mapping->nest->output;
  const kt_expr *value = kt_local(
      b, kt_read(b, tile->pending.values, vector_at(b, kt_scale(b->pool, slot, lanes)), NULL),
      true);
  const kt_expr *place = kt_let(b, kt_read(b, tile->pending.places, slot, NULL), 0,
                                b->routine->buffers.items[output].elements - lanes);
  kt_store(b, output, vector_at(b, place), kt_with_total(b->pool, mapping->activation, value));
  kt_end(b);
}

void kt_finish_some_pending(const kt_tile *tile, int steps) {
  if (!is_pipelined(tile)) return;
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  const kt_expr *count = tile->pending.count;
  int64_t size = (int64_t)tile->rows * tile->registers.vectors, all = t->steps * t->chunks;
  for (int64_t i = 0; i < kt_ceil_quotient(steps * size, all); i++) {
    KT_WITHIN(b, kt_if(b, kt_binary(b->pool, KT_LESS, kt_int(b->pool, 0), count))) {
      const kt_expr *slot = kt_let(b, kt_offset(b->pool, count, -1), 0, capacity_of(t) - 1);
      finish(tile, slot);
      kt_assign(b, count, slot);
    }
  }
}

void kt_finish_all_pending(const kt_tile *tile) {
  if (!is_pipelined(tile)) return;
  const kt_expr *slot;
  KT_WITHIN(tile->b, slot = kt_for(tile->b, kt_int(tile->b->pool, 0), tile->pending.count)) {
    finish(tile, slot);
  }
}

/* The last slot is finished first, so the slots run against the output's order. */
void kt_set_tile_aside(const kt_tile *tile) {
  kt_builder *b = tile->b;
  int vectors = tile->registers.vectors, size = tile->rows * vectors;
  kt_finish_all_pending(tile);
  for (int i = 0; i < size; i++) {
    kt_point point = kt_tile_point(tile, i / vectors, i % vectors);
    const kt_expr *value = kt_at_point(b, tile->tiling->mapping->preactivation, &point);
    int64_t slot = size - 1 - i;
    kt_store(b, tile->pending.values, vector_at(b, kt_int(b->pool, slot * b->kernel->lanes)),
             kt_with_total(b->pool, value, tile->registers.totals[i]));
    kt_store(b, tile->pending.places, kt_int(b->pool, slot),
             kt_walk_lanes(b->pool, kt_tile_position(tile, i)).first);
  }
  kt_assign(b, tile->pending.count, kt_int(b->pool, size));
}
