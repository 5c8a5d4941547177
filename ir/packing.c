/* The one weight packer, for the compiler and the worker alike. */
#include "ir/packing.h"

#include <string.h>

#include "base/parallel.h"
#include "ir/winograd.h"

enum { TAPS = KT_WINOGRAD_TAPS, POINTS = KT_MOST_WINOGRAD_POINTS, PHASES = 2, GROUP = 16 };
enum { SMALLEST_PART = 1 << 16 };

kt_balanced_matrix kt_packed_matrix(const kt_packing *packing) {
  int64_t rows = 1;
  for (int i = 1; i < packing->rank - 1; i++) rows *= packing->axes[i].extent;
  return kt_balanced_matrix_of(packing->axes[0].extent, rows,
                               packing->axes[packing->rank - 1].extent);
}

int64_t kt_packed_elements(const kt_packing *packing) {
  if (packing->is_balanced) return kt_packed_matrix(packing).elements;
  int64_t elements = 1;
  for (int i = 0; i < packing->rank; i++) elements *= packing->axes[i].extent;
  return elements;
}

/* Joins the axes that run on into each other, as the chunks of a reduction and their steps may. */
static kt_packing simplified(const kt_packing *packing) {
  kt_packing made = *packing;
  if (packing->filter.outputs[0] || packing->is_balanced) return made;
  made.rank = 0;
  for (int i = 0; i < packing->rank; i++) {
    kt_packed_axis axis = packing->axes[i];
    if (axis.extent == 1 && (made.rank || i + 1 < packing->rank)) continue;
    const kt_packed_axis *outer = made.rank ? &made.axes[made.rank - 1] : NULL;
    if (outer && outer->stride == axis.extent * axis.stride &&
        outer->column == axis.extent * axis.column)
      axis.extent *= outer->extent, made.rank--;
    made.axes[made.rank++] = axis;
  }
  return made;
}

bool kt_packing_equal(const kt_packing *first, const kt_packing *second) {
  kt_packing both[] = {simplified(first), simplified(second)}, *a = both, *b = both + 1;
  return a->rank == b->rank && a->offset == b->offset && a->columns == b->columns &&
         a->is_balanced == b->is_balanced &&
         memcmp(&a->filter, &b->filter, sizeof a->filter) == 0 &&
         memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

static kt_winograd side_of(const kt_packing *packing, int side) {
  const int64_t *outputs = packing->filter.outputs;
  bool has_phases = outputs[side] > 1 && packing->axes[packing->filter.axis].extent >
                                             (outputs[0] + 2) * (outputs[1] + 2);
  return kt_strided_winograd_of((int)outputs[side], has_phases ? 2 : 1);
}

bool kt_filter_is_valid(const kt_packing *packing) {
  const kt_filter_transform *filter = &packing->filter;
  if (!filter->outputs[0]) return !filter->outputs[1];
  for (int i = 0; i < 2; i++) {
    if (filter->outputs[i] < 1 || filter->outputs[i] > KT_LARGEST_WINOGRAD) return false;
  }
  if (filter->axis < 0 || filter->axis >= packing->rank - 1) return false;
  kt_winograd down = side_of(packing, 0), along = side_of(packing, 1);
  return down.stride == along.stride &&
         packing->axes[filter->axis].extent ==
             (int64_t)kt_winograd_products(&down) * kt_winograd_products(&along);
}

typedef struct packer {
  const kt_packing *packing;
  const char *source;
  int64_t source_elements;
  const kt_dtype_traits *source_type, *packed_type;
  int64_t steps[KT_MAX_PACKED_RANK]; /* of each axis, in the packed array */
  kt_winograd sides[2];
  double rows[2][POINTS][PHASES][TAPS];
  char *packed;
  int shared_axis, parts; /* each part takes a range of that axis */
} packer;

static bool is_in_source(const packer *job, int64_t position, int64_t column) {
  return column < job->packing->columns && (uint64_t)position < (uint64_t)job->source_elements;
}

static double element(const packer *job, int64_t position, int64_t column) {
  return is_in_source(job, position, column) ? job->source_type->to_double(job->source, position)
                                             : 0;
}

/* Along the last axis. Inlined with a constant `size`, each element is a single move. */
static inline __attribute__((always_inline)) void
copy_row(const packer *job, size_t size, int64_t position, int64_t column, int64_t to) {
  static const char zero[sizeof(int64_t)];
  const kt_packed_axis last = job->packing->axes[job->packing->rank - 1];
  char *row = job->packed + (size_t)to * size;
  for (int64_t i = 0; i < last.extent; i++, position += last.stride, column += last.column) {
    memcpy(row + (size_t)i * size,
           is_in_source(job, position, column) ? job->source + (size_t)position * size : zero,
           size);
  }
}

static void combine(const double factors[TAPS], const double *taps, double *restrict sums) {
  for (int i = 0; i < GROUP; i++)
    sums[i] =
        factors[0] * taps[i] + factors[1] * taps[GROUP + i] + factors[2] * taps[2 * GROUP + i];
}

static void store_group(const packer *job, const double *sums, int count, int64_t to) {
  float values[GROUP];
  for (int i = 0; i < GROUP; i++) values[i] = (float)sums[i];
  if (count == GROUP && job->packed_type->dtype == KT_FLOAT32) {
    memcpy((float *)job->packed + to, values, sizeof values); /* inline */
  } else {
    for (int i = 0; i < count; i++) job->packed_type->from_double(job->packed, to + i, values[i]);
  }
}

/* Up to GROUP neighbours along the last axis at once, so that whole cache lines are written. */
static void transform(const packer *job, int64_t position, int64_t column, int count, int64_t to) {
  const kt_filter_transform *filter = &job->packing->filter;
  const kt_packed_axis *last = &job->packing->axes[job->packing->rank - 1];
  double taps[TAPS * TAPS * GROUP] = {0}, half[PHASES][TAPS * GROUP], sums[GROUP];
  for (int i = 0; i < count; i++, position += last->stride, column += last->column) {
    for (int y = 0; y < TAPS; y++) {
      for (int x = 0; x < TAPS; x++) {
        taps[(x * TAPS + y) * GROUP + i] =
            element(job, position + y * filter->strides[0] + x * filter->strides[1], column);
      }
    }
  }
  for (int y = 0; y < job->sides[0].points; y++) {
    int phases = kt_phases_at(&job->sides[0], y);
    for (int phase = 0; phase < phases; phase++) {
      for (ptrdiff_t x = 0; x < TAPS; x++)
        combine(job->rows[0][y][phase], taps + x * TAPS * GROUP, half[phase] + x * GROUP);
    }
    for (int x = 0; x < job->sides[1].points; x++) {
      for (int pair = 0; pair < KT_PHASE_PAIRS; pair++) {
        int down = kt_phase_in_pair(pair, 0), along = kt_phase_in_pair(pair, 1);
        if (down >= phases || along >= kt_phases_at(&job->sides[1], x)) continue;
        combine(job->rows[1][x][along], half[down], sums);
        store_group(job, sums, count, to);
        to += job->steps[filter->axis];
      }
    }
  }
}

/* The transform fills its own axis. */
static int64_t walked_extent(const kt_packing *packing, int axis) {
  return packing->filter.outputs[0] && axis == packing->filter.axis ? 1
                                                                    : packing->axes[axis].extent;
}

static void pack_from(const packer *job, int part, int depth, int64_t position, int64_t column,
                      int64_t to) {
  const kt_packed_axis *axis = &job->packing->axes[depth];
  if (depth + 1 < job->packing->rank) {
    int64_t begin = 0, end = walked_extent(job->packing, depth);
    if (depth == job->shared_axis)
      begin = end * part / job->parts, end = end * (part + 1) / job->parts;
    for (int64_t i = begin; i < end; i++) {
      pack_from(job, part, depth + 1, position + i * axis->stride, column + i * axis->column,
                to + i * job->steps[depth]);
    }
  } else if (job->packing->filter.outputs[0]) {
    for (int64_t i = 0; i < axis->extent; i += GROUP) {
      transform(job, position + i * axis->stride, column + i * axis->column,
                (int)kt_lesser(GROUP, axis->extent - i), to + i);
    }
  } else {
    switch (job->packed_type->bits) {
      case 8: copy_row(job, 1, position, column, to); break;
      case 16: copy_row(job, 2, position, column, to); break;
      case 32: copy_row(job, 4, position, column, to); break;
      default: copy_row(job, 8, position, column, to); break;
    }
  }
}

static kt_status pack_part(kt_arena *arena, int part, void *context) {
  (void)arena;
  const packer *job = context;
  pack_from(job, part, 0, job->packing->offset, 0, 0);
  return NULL;
}

kt_status kt_pack(kt_arena *arena, int threads, const kt_packing *packing, const kt_tensor *source,
                  kt_dtype packed_dtype, void *packed) {
  if (packing->filter.outputs[0]
          ? !kt_is_float(source->dtype) || !kt_is_float(packed_dtype)
          : source->dtype != packed_dtype || (packing->is_balanced && packed_dtype != KT_FLOAT32)) {
    return kt_fail(KT_INVALID, "a weight of %s cannot be packed as %s in this way",
                   kt_dtype_name(source->dtype), kt_dtype_name(packed_dtype));
  }
  packer job = {.packing = packing,
                .source = source->data,
                .source_elements = kt_shape_elements(&source->shape),
                .source_type = kt_traits_of(source->dtype),
                .packed_type = kt_traits_of(packed_dtype),
                .packed = packed};
  for (int64_t i = packing->rank - 1, step = 1; i >= 0; step *= packing->axes[i--].extent) {
    job.steps[i] = step;
  }
  for (int side = 0; side < 2 && packing->filter.outputs[0]; side++) {
    kt_winograd w = job.sides[side] = side_of(packing, side);
    for (int point = 0; point < w.points; point++) {
      for (int phase = 0; phase < kt_phases_at(&w, point); phase++)
        kt_phase_filter_row(&w, point, phase, job.rows[side][point][phase]);
    }
  }
  int64_t parts = kt_bounded(kt_packed_elements(packing) / SMALLEST_PART, 1, threads);
  while (job.shared_axis < packing->rank - 1 && walked_extent(packing, job.shared_axis) < parts) {
    job.shared_axis++;
  }
  job.parts = job.shared_axis < packing->rank - 1 ? (int)parts : 1;
  KT_TRY(kt_parallel_for(arena, job.parts, job.parts, pack_part, &job));
  if (!packing->is_balanced) return NULL;
  kt_balanced_matrix matrix = kt_packed_matrix(packing);
  kt_balance(arena, &matrix, packed);
  return NULL;
}
