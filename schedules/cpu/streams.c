/* Streams are found from the strides of their indices, so they serve every layout. */
#include "schedules/cpu/streams.h"

#include "ir/sizes.h"
#include "schedules/cpu/core.h"

enum { MOST_PLANES_AT_ONCE = 4, MOST_PREFETCHES = 16 };

static bool has_axis(const kt_axis_list *list, int axis) {
  for (int i = 0; i < list->count; i++) {
    if (list->axes[i] == axis) return true;
  }
  return false;
}

static int64_t offset_at(kt_pool *pool, const kt_expr *index, int axis, int64_t value) {
  kt_point point = kt_zero_point(pool);
  point.at[axis] = kt_int(pool, value);
  return kt_constant_term(kt_substitute(pool, index, KT_MOST_AXES, point.at));
}

/* Channels in blocks whose axis is not split: each block is a plane. */
static bool find_blocks(kt_pool *pool, const kt_nest *nest, int axis, kt_stream *stream) {
  int64_t origin = offset_at(pool, stream->index, axis, 0);
  for (int64_t size = 2; size < nest->extents[axis] && size <= KT_CACHE_LINE; size *= 2) {
    stream->plane_stride = offset_at(pool, stream->index, axis, size) - origin;
    stream->planes = kt_ceil_quotient(nest->extents[axis], size);
    if (stream->plane_stride > size) return true;
  }
  return false;
}

/* False also where much of the tensor is skipped, as by a stride without a window. */
static bool measure(kt_pool *pool, const kt_nest *nest, const kt_axis_list *positions,
                    kt_stream *stream) {
  int64_t strides[KT_MOST_AXES], touched = 1;
  for (int axis = 0; axis < nest->axis_count; axis++) {
    if (!kt_stride_of(stream->index, axis, &strides[axis])) {
      if (has_axis(positions, axis) || stream->planes > 1 || !find_blocks(pool, nest, axis, stream))
        return false;
      strides[axis] = 1;
    }
    if (strides[axis] < 0) return false;
    if (strides[axis]) touched *= nest->extents[axis];
  }
  for (int i = positions->count - 1; i >= 0; i--) {
    int axis = positions->axes[i];
    if (!strides[axis] || strides[axis] < stream->length - strides[axis] / 4) return false;
    stream->length = strides[axis] * nest->extents[axis];
  }
  for (int axis = 0; axis < nest->axis_count; axis++) {
    if (has_axis(positions, axis)) continue;
    if (nest->is_window[axis]) {
      stream->reach += strides[axis] * (nest->extents[axis] - 1);
    } else if (strides[axis] > strides[positions->axes[0]]) {
      if (stream->planes > 1) return false;
      stream->planes = nest->extents[axis], stream->plane_stride = strides[axis];
    }
  }
  return touched >= stream->length * stream->planes * 3 / 4;
}

static void add_stream(kt_pool *pool, const kt_nest *nest, const kt_axis_list *positions,
                       kt_stream stream, kt_streams *streams) {
  const kt_problem *problem = &nest->problem;
  const kt_tensor *tensor =
      &problem->workload->tensors[kt_port_position(problem->workload, stream.buffer)];
  if (tensor->role == KT_WEIGHT || (stream.index->flags & KT_READS)) return;
  if (problem->slices && problem->slices[stream.buffer].is_apart) return;
  for (int i = 0; i < streams->count; i++) {
    if (streams->items[i].buffer == stream.buffer) return;
  }
  stream.element_size = (int)kt_dtype_size(tensor->dtype), stream.planes = 1;
  if (streams->count < KT_MOST_STREAMS && measure(pool, nest, positions, &stream))
    streams->items[streams->count++] = stream;
}

kt_streams kt_find_streams(kt_arena *arena, const kt_nest *nest, const kt_axis_list *positions) {
  kt_streams streams = {0};
  if (!nest->reducer || !positions->count) return streams;
  kt_pool *pool = kt_pool_create(arena);
  add_stream(pool, nest, positions, (kt_stream){.buffer = nest->output, .index = nest->position},
             &streams);
  const kt_expr *parts[] = {nest->term, nest->result};
  for (int part = 0; part < KT_COUNT(parts); part++) {
    kt_expr_list reads = kt_reads_of(arena, parts[part]);
    for (int i = 0; i < reads.count; i++) {
      kt_stream stream = {.buffer = (int)reads.items[i]->number,
                          .index = reads.items[i]->operands[0]};
      add_stream(pool, nest, positions, stream, &streams);
    }
  }
  return streams;
}

/* The tiles that one plane gets to itself; 0 if each tile serves them all. */
static int64_t tiles_for_a_plane(const kt_stream *stream, const kt_stream_pace *pace) {
  return pace->tiles / stream->planes;
}

static int64_t elements_in_a_step(const kt_stream *stream, const kt_stream_pace *pace) {
  int64_t tiles = tiles_for_a_plane(stream, pace);
  return kt_ceil_quotient(stream->length * pace->size,
                          pace->parts * (tiles ? tiles : pace->tiles) * pace->steps);
}

int64_t kt_stream_prefetches(const kt_stream *stream, const kt_stream_pace *pace, int count) {
  int64_t planes = tiles_for_a_plane(stream, pace) ? 1 : stream->planes;
  int64_t lines = kt_ceil_quotient(elements_in_a_step(stream, pace) * count * stream->element_size,
                                   KT_CACHE_LINE);
  return planes > MOST_PLANES_AT_ONCE || planes * lines > MOST_PREFETCHES ? 0 : planes * lines;
}

void kt_prefetch_stream(kt_builder *b, const kt_stream *stream, const kt_stream_pace *pace,
                        const kt_expr *first, const kt_expr *tile, const kt_expr *step, int count) {
  kt_pool *pool = b->pool;
  int64_t prefetches = kt_stream_prefetches(stream, pace, count);
  int64_t tiles = tiles_for_a_plane(stream, pace), planes = tiles ? 1 : stream->planes;
  kt_point origin = kt_zero_point(pool);
  const kt_expr *start =
      kt_add(pool, kt_at_point(b, stream->index, &origin),
             kt_quotient(pool, kt_scale(pool, first, stream->length), pace->parts));
  /* Rounding up the pace would otherwise run on into the pass after. */
  int64_t each =
      kt_ceil_quotient(stream->length * pace->size, pace->parts * (tiles ? tiles : pace->tiles));
  if (tiles && stream->planes > 1) {
    const kt_expr *plane = kt_remainder(pool, kt_quotient(pool, tile, tiles), stream->planes);
    start = kt_step(pool, plane, stream->plane_stride, start);
    tile = kt_remainder(pool, tile, tiles);
  }
  start = kt_step(pool, tile, each, kt_offset(pool, start, stream->reach));
  start = kt_step(pool, step, elements_in_a_step(stream, pace), start);
  for (int64_t i = 0; i < prefetches; i++) {
    int64_t offset =
        i % planes * stream->plane_stride + i / planes * KT_CACHE_LINE / stream->element_size;
    kt_prefetch_at(b, stream->buffer, kt_offset(pool, start, offset), KT_TO_LEVEL_2);
  }
}

double kt_stream_bytes(const kt_stream *stream) {
  return (double)(stream->length * stream->planes * stream->element_size);
}

/* By the whole tensors, since a band's part of one is no nearer than the rest. */
double kt_stream_miss_rate(const kt_nest *nest, const kt_streams *streams) {
  const kt_problem *problem = &nest->problem;
  double bytes = 0;
  for (int i = 0; i < streams->count; i++) {
    int position = kt_port_position(problem->workload, streams->items[i].buffer);
    const kt_tensor *tensor = &problem->workload->tensors[position];
    kt_shape shape = kt_shape_at(tensor, problem->sizes);
    bytes += (double)kt_tensor_bytes(tensor->dtype, &shape);
  }
  return kt_miss_rate(bytes / problem->threads, problem->target->device.caches[1]);
}
