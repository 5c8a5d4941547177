/* Prefetching activations. A kernel that takes its positions (pixels, or a matrix's rows) in order
 * passes through its input, its output and any residual from end to end. So while it sums over some
 * positions, it can ask for the next ones' lines at an even pace. The hardware does not: it stops
 * at each page, and runs ahead only of the loads that are already waiting. */
#ifndef KT_SCHEDULES_CPU_STREAMS_H
#define KT_SCHEDULES_CPU_STREAMS_H

#include "schedules/nest.h"

/* A tensor that is laid out as [plane][position][anything]. Lengths are in elements. */
typedef struct kt_stream {
  int buffer, element_size;
  const kt_expr *index; /* of the nest */
  int64_t length;       /* of all the positions of a plane */
  int64_t reach;        /* of a window, past its first element */
  int64_t planes, plane_stride;
} kt_stream;

enum { KT_MOST_STREAMS = 4 };
typedef struct kt_streams {
  int count;
  kt_stream items[KT_MOST_STREAMS];
} kt_streams;

/* `positions` has their axes, the outermost first. A band's scratch is no stream. */
kt_streams kt_find_streams(kt_arena *arena, const kt_nest *nest, const kt_axis_list *positions);

/* The positions are cut into `parts` equal ones. A pass takes `size` of those, in `tiles` register
 * tiles of `steps` steps each. */
typedef struct kt_stream_pace {
  int64_t parts, size, tiles, steps;
} kt_stream_pace;

/* The prefetches that go with `count` steps. 0 if the stream does not suit that pace. */
int64_t kt_stream_prefetches(const kt_stream *stream, const kt_stream_pace *pace, int count);

/* Emits those, from step number `step` of tile number `tile` on, for the pass that starts at part
 * number `first`. */
void kt_prefetch_stream(kt_builder *b, const kt_stream *stream, const kt_stream_pace *pace,
                        const kt_expr *first, const kt_expr *tile, const kt_expr *step, int count);

/* The share of a stream that is expected to lie beyond the core's own caches. */
double kt_stream_miss_rate(const kt_nest *nest, const kt_streams *streams);

double kt_stream_bytes(const kt_stream *stream);

#endif
