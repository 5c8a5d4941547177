/* The panel of a tiling: how it is packed, read and prefetched. */
#include "schedules/cpu/core.h"
#include "schedules/cpu/tile.h"
#include "schedules/scope.h"

enum { AHEAD_BYTES = 2048 };

static void add_packed_axis(kt_packing *packing, int64_t extent, int64_t stride, int64_t column) {
  packing->axes[packing->rank++] =
      (kt_packed_axis){.extent = extent, .stride = stride, .column = column};
}

static int64_t source_stride(const kt_axis_mapping *mapping, int axis) {
  int64_t stride;
  kt_stride_of(mapping->panel->operands[0], axis, &stride);
  return stride;
}

static int64_t step_stride(const kt_tiling *t, int axis) {
  return source_stride(t->mapping, axis) * kt_group_along(t, axis);
}

/* The columns that lie together at each step. */
static int strip_width(const kt_tiling *t) {
  return t->knobs[KT_KNOB_PACKING] == KT_PACK_VECTORS ? t->knobs[KT_KNOB_LANES] : t->width;
}

kt_packing kt_panel_packing(const kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  const kt_nest *nest = mapping->nest;
  if (!mapping->can_pack) return (kt_packing){0};
  kt_packing packing = {.offset = kt_constant_term(mapping->panel->operands[0]),
                        .columns = mapping->columns};
  for (int i = 0; i < mapping->batches.count; i++) {
    int axis = mapping->batches.axes[i];
    add_packed_axis(&packing, nest->extents[axis], source_stride(mapping, axis), 0);
  }
  int64_t width = strip_width(t), across = source_stride(mapping, mapping->column);
  add_packed_axis(&packing, kt_ceil_quotient(mapping->columns, width), width * across, width);
  if (t->chunks > 1) {
    int64_t stride = t->extents[mapping->chunked] * step_stride(t, mapping->chunked);
    add_packed_axis(&packing, t->chunks, stride, 0);
  }
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    add_packed_axis(&packing, t->extents[axis], step_stride(t, axis), 0);
  }
  add_packed_axis(&packing, width, across, 1);
  if (t->instruction.k > 1)
    add_packed_axis(&packing, t->instruction.k, source_stride(mapping, mapping->grouped), 0);
  return packing;
}

int kt_prepare_panel(kt_builder *b, const kt_tiling *t) {
  if (t->knobs[KT_KNOB_PACKING] == KT_PACK_SCRATCH) {
    return kt_add_buffer(b, &(kt_buffer){.storage = KT_SHARED,
                                         .dtype = t->mapping->nest->accumulator,
                                         .elements = t->steps * t->width,
                                         .is_written = true});
  }
  if (t->knobs[KT_KNOB_PACKING] != KT_PACK_NOTHING) {
    kt_buffer *weight = &b->routine->buffers.items[t->mapping->panel->number];
    weight->packing = kt_panel_packing(t);
    weight->elements = kt_packed_elements(&weight->packing);
  }
  return -1;
}

/* Where a packed vector starts, in lanes. */
static const kt_expr *packed_index(const kt_tile *tile, const kt_expr *step, int vector) {
  kt_pool *pool = tile->b->pool;
  const kt_tiling *t = tile->tiling;
  int width = strip_width(t), column = vector * t->knobs[KT_KNOB_LANES];
  if (t->knobs[KT_KNOB_PACKING] == KT_PACK_SCRATCH) {
    return kt_step(pool, step, width, kt_int(pool, column));
  }
  const kt_expr *strip =
      kt_step(pool, tile->column_tile, t->width / width, kt_int(pool, column / width));
  const int64_t extents[] = {0, kt_ceil_quotient(t->mapping->columns, width), t->chunks, t->steps,
                             width};
  const kt_expr *place[] = {tile->batch, strip, tile->chunk, step, kt_int(pool, column % width)};
  return kt_flatten(pool, KT_COUNT(extents), extents, place);
}

static const kt_expr *whole_vector(const kt_tile *tile, const kt_expr *first) {
  return kt_add(tile->b->pool, first, kt_lane(tile->b, tile->tiling->knobs[KT_KNOB_LANES]));
}

static const kt_expr *unpacked(const kt_tile *tile, int vector) {
  kt_builder *b = tile->b;
  const kt_axis_mapping *mapping = tile->tiling->mapping;
  const kt_instruction *instruction = &tile->tiling->instruction;
  kt_point point = kt_tile_point(tile, 0, vector);
  const kt_expr *values[KT_MOST_GROUP] = {kt_at_point(b, mapping->panel, &point)};
  if (mapping->is_panel_grouped) return kt_read_operand(b->pool, instruction, values[0]);
  for (int i = 1; i < instruction->k; i++) {
    point.at[mapping->grouped] = kt_offset(b->pool, point.at[mapping->grouped], 1);
    values[i] = kt_at_point(b, mapping->panel, &point);
  }
  return kt_join_operand(b->pool, instruction, values);
}

/* A panel is padded, so its reads need no mask. Half of a wide vector is as plain a read. */
static int panel_lanes(const kt_tile *tile, int vector) {
  const kt_tiling *t = tile->tiling;
  int lanes = t->knobs[KT_KNOB_LANES];
  bool halves = lanes >= 16 && t->instruction.op == KT_FMA;
  return halves && tile->columns - vector * lanes <= lanes / 2 ? lanes / 2 : lanes;
}

const kt_expr *kt_panel_at(const kt_tile *tile, const kt_expr *step, int vector) {
  kt_builder *b = tile->b;
  const kt_tiling *t = tile->tiling;
  if (t->knobs[KT_KNOB_PACKING] == KT_PACK_NOTHING) return unpacked(tile, vector);
  if (t->knobs[KT_KNOB_TWO_LANES]) {
    const kt_expr *first = kt_step(b->pool, packed_index(tile, step, 0), 2,
                                   kt_int(b->pool, (int64_t)vector * t->knobs[KT_KNOB_LANES]));
    return kt_read(b, (int)t->mapping->panel->number, whole_vector(tile, first), NULL);
  }
  const kt_expr *lanes =
      kt_add(b->pool, packed_index(tile, step, vector), kt_lane(b, panel_lanes(tile, vector)));
  if (!t->mapping->can_pack) return kt_read(b, tile->scratch, lanes, NULL);
  const kt_expr *first =
      kt_read(b, (int)t->mapping->panel->number, kt_scale(b->pool, lanes, t->instruction.k), NULL);
  return kt_read_operand(b->pool, &t->instruction, first);
}

/* Opens a loop over each reduction axis, and returns the step's number. */
static const kt_expr *for_steps(kt_tile *tile) {
  const kt_tiling *t = tile->tiling;
  const kt_nest *nest = t->mapping->nest;
  const kt_expr *step = kt_int(tile->b->pool, 0);
  for (int axis = nest->spatial_count; axis < nest->axis_count; axis++) {
    step = kt_advance(tile, axis, kt_for_range(tile->b, 0, t->extents[axis]), step);
  }
  return step;
}

void kt_copy_panel(const kt_tile *given) {
  kt_tile tile = *given;
  const kt_expr *step;
  KT_WITHIN(tile.b, step = for_steps(&tile)) {
    for (int vector = 0; vector * tile.tiling->knobs[KT_KNOB_LANES] < tile.columns; vector++) {
      kt_store(tile.b, tile.scratch, whole_vector(&tile, packed_index(&tile, step, vector)),
               unpacked(&tile, vector));
    }
  }
}

/* `first` and `count` are in lanes. */
static void prefetch_run(const kt_tile *tile, const kt_expr *first, int64_t count,
                         kt_prefetch hint) {
  kt_pool *pool = tile->b->pool;
  const kt_tiling *t = tile->tiling;
  for (int64_t offset = 0; offset < count; offset += KT_CACHE_LINE / kt_panel_lane_bytes(t)) {
    const kt_expr *index = kt_scale(pool, kt_offset(pool, first, offset), t->instruction.k);
    kt_prefetch_at(tile->b, (int)t->mapping->panel->number, index, hint);
  }
}

void kt_prefetch_next_weights(const kt_tile *tile) {
  kt_pool *pool = tile->b->pool;
  const kt_tiling *t = tile->tiling;
  int64_t pace = kt_round_up(kt_ceil_quotient(t->steps * t->width, t->row_tiles / t->row_blocks),
                             KT_CACHE_LINE / kt_panel_lane_bytes(t));
  const kt_expr *next = packed_index(tile, kt_int(pool, kt_column_lead(t) * t->steps), 0);
  prefetch_run(tile, kt_step(pool, tile->place_in_block, pace, next), pace, KT_TO_LEVEL_2);
}

void kt_prefetch_panel(const kt_tile *tile, const kt_expr *step, int count) {
  kt_pool *pool = tile->b->pool;
  const kt_tiling *t = tile->tiling;
  int width = strip_width(t), lanes = t->knobs[KT_KNOB_LANES];
  if (t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_AHEAD) {
    for (int column = 0; column < tile->columns; column += width) {
      const kt_expr *here = packed_index(tile, step, column / lanes);
      prefetch_run(tile, kt_offset(pool, here, AHEAD_BYTES / kt_panel_lane_bytes(t)),
                   (int64_t)count * width, KT_TO_LEVEL_1);
    }
  } else if (t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_NEXT_PANEL) {
    int64_t pace = kt_ceil_quotient(width, t->row_tiles / t->row_blocks);
    const kt_expr *next = packed_index(tile, kt_int(pool, t->steps), 0);
    const kt_expr *progress = kt_step(pool, tile->place_in_block, t->steps, step);
    prefetch_run(tile, kt_step(pool, progress, pace, next), count * pace, KT_TO_LEVEL_2);
  }
}
