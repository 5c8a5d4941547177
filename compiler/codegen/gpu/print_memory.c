/* Reads and stores: one vector access where the lanes are neighbours, else one for each lane. */
#include "compiler/codegen/gpu/printer.h"

/* Whether `e` is always a multiple of `unit`, a power of two. */
static bool is_multiple(const kt_expr *e, int64_t unit) {
  switch (e->op) {
    case KT_CONSTANT: return e->number % unit == 0;
    case KT_MIN:
    case KT_MAX:
    case KT_MOD: return is_multiple(e->operands[0], unit) && is_multiple(e->operands[1], unit);
    case KT_SUM:
      for (int i = 0; i < e->count; i++) {
        int64_t factor = e->factors[i], left = unit;
        for (; left > 1 && factor % 2 == 0; factor /= 2) left /= 2;
        if (!is_multiple(e->operands[i], left)) return false;
      }
      return e->number % unit == 0;
    default: return unit == 1;
  }
}

static bool is_vector_access(kt_printer *p, int buffer, const kt_expr *index) {
  kt_lane_walk walk = kt_walk_lanes(p->pool, index);
  return p->routine->buffers.items[buffer].dtype == KT_FLOAT32 && walk.is_regular &&
         walk.stride == 1 && walk.active == p->lanes &&
         (p->dialect->has_unaligned_vectors || is_multiple(walk.first, p->lanes));
}

static const char *element(kt_printer *p, int buffer, const kt_expr *index, int lane) {
  p->uses_buffer[buffer] = true;
  return kt_format(p->arena, "b%d[%s]", buffer, kt_print_scalar(p, index, lane).text);
}

/* The vector that starts at `first`, as an lvalue; NULL if it may not be aligned. */
static const char *aligned_vector(kt_printer *p, int buffer, const kt_expr *first) {
  if (!is_multiple(first, p->lanes)) return NULL;
  const kt_buffer *facts = &p->routine->buffers.items[buffer];
  return kt_format(p->arena, "*(%s%sfloat%d *)&%s",
                   facts->storage == KT_SHARED ? p->dialect->shared_pointer : "GLOBAL ",
                   facts->is_written ? "" : "const ", p->lanes, element(p, buffer, first, 0));
}

bool kt_is_vector_read(kt_printer *p, const kt_expr *read) {
  return !(read->operands[1]->flags & KT_VARIES) &&
         is_vector_access(p, (int)read->number, read->operands[0]);
}

const char *kt_print_vector_read(kt_printer *p, const kt_expr *read) {
  int buffer = (int)read->number;
  const kt_expr *first = kt_walk_lanes(p->pool, read->operands[0]).first,
                *wanted = read->operands[1];
  const char *load = aligned_vector(p, buffer, first);
  if (!load) load = kt_format(p->arena, "vload%d(0, &%s)", p->lanes, element(p, buffer, first, 0));
  if (kt_is(wanted, true)) return load;
  const char *zero = kt_print_vector(p, kt_float(p->pool, 0));
  return kt_format(p->arena, "%s ? %s : %s", kt_print_scalar(p, wanted, 0).text, load, zero);
}

/* `text` through `function`, if the buffer holds float16. */
static const char *converted(kt_printer *p, int buffer, const char *function, const char *text) {
  if (p->routine->buffers.items[buffer].dtype != KT_FLOAT16) return text;
  p->converts_halves = true;
  return kt_format(p->arena, "%s(%s)", function, text);
}

const char *kt_print_scalar_read(kt_printer *p, const kt_expr *read, int lane) {
  const char *load = element(p, (int)read->number, read->operands[0], lane);
  load = converted(p, (int)read->number, "from_half", load);
  if (kt_is(read->operands[1], true)) return load;
  return kt_format(p->arena, "%s ? %s : %s", kt_print_scalar(p, read->operands[1], lane).text, load,
                   read->type == KT_FLOAT32 ? "0.0f" : "0");
}

void kt_print_store(kt_printer *p, const kt_statement *store) {
  if (is_vector_access(p, store->buffer, store->index)) {
    const kt_expr *first = kt_walk_lanes(p->pool, store->index).first;
    const char *value = kt_print_vector(p, store->value),
               *place = aligned_vector(p, store->buffer, first);
    if (place) {
      kt_print_line(p, "%s = %s;", place, value);
    } else {
      kt_print_line(p, "vstore%d(%s, 0, &%s);", p->lanes, value,
                    element(p, store->buffer, first, 0));
    }
    return;
  }
  /* Every lane is computed before any is stored, since the value may read the same buffer. */
  int lanes = store->index->flags & KT_VARIES ? kt_lanes_of(p, store->index) : 1;
  for (int lane = 0; lane < lanes; lane++) kt_print_scalar(p, store->value, lane);
  for (int lane = 0; lane < lanes; lane++) {
    kt_print_line(
        p, "%s = %s;", element(p, store->buffer, store->index, lane),
        converted(p, store->buffer, "to_half", kt_print_scalar(p, store->value, lane).text));
  }
}
