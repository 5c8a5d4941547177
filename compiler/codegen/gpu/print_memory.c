/* Reads and stores: one vector access where the lanes are neighbours, else one for each lane. */
#include "compiler/codegen/gpu/printer.h"

static const kt_buffer *buffer_of(const kt_printer *p, int buffer) {
  return &p->routine->buffers.items[buffer];
}

const char *kt_print_element(kt_printer *p, kt_address address, int lane) {
  p->uses_buffer[address.buffer] = true;
  return kt_format(p->arena, "b%d[%s]", address.buffer,
                   kt_print_scalar(p, address.index, lane).text);
}

const char *kt_print_place(kt_printer *p, kt_address address, const char *type) {
  const kt_buffer *buffer = buffer_of(p, address.buffer);
  return kt_format(p->arena, "*(%s%s%s *)&%s",
                   buffer->storage == KT_SHARED ? p->dialect->shared_pointer : "GLOBAL ",
                   buffer->is_written ? "" : "const ", type, kt_print_element(p, address, 0));
}

/* Lanes that are neighbours in memory. */
typedef struct vector_access {
  kt_address first;
  int width; /* 0: they are not */
  bool is_aligned;
  const char *type;
} vector_access;

static vector_access access_of(kt_printer *p, int buffer, const kt_expr *index) {
  static const char *const stems[] = {
      [KT_FLOAT32] = "float", [KT_FLOAT16] = "ushort", [KT_UINT8] = "uchar",
      [KT_INT8] = "char",     [KT_INT16] = "short",    [KT_INT32] = "int"};
  kt_lane_walk walk = kt_walk_lanes(p->pool, index);
  kt_dtype dtype = buffer_of(p, buffer)->dtype;
  const char *stem = (int)dtype < KT_COUNT(stems) ? stems[dtype] : NULL;
  if (!stem || !walk.is_regular || walk.stride != 1 || (walk.active != 2 && walk.active != 4))
    return (vector_access){0};
  return (vector_access){.first = {buffer, walk.first},
                         .width = walk.active,
                         .is_aligned = kt_is_multiple(walk.first, walk.active),
                         .type = kt_format(p->arena, "%s%d", stem, walk.active)};
}

static bool is_of_whole_floats(const kt_printer *p, const vector_access *access) {
  return access->width == p->lanes && buffer_of(p, access->first.buffer)->dtype == KT_FLOAT32 &&
         (access->is_aligned || p->dialect->has_unaligned_vectors);
}

static vector_access access_of_read(kt_printer *p, const kt_expr *read) {
  if (read->operands[1]->flags & KT_VARIES) return (vector_access){0};
  return access_of(p, (int)read->number, read->operands[0]);
}

bool kt_is_vector_read(kt_printer *p, const kt_expr *read) {
  vector_access access = access_of_read(p, read);
  return is_of_whole_floats(p, &access);
}

static const char *vector_load(kt_printer *p, const kt_expr *read, const vector_access *access) {
  const char *load = access->is_aligned ? kt_print_place(p, access->first, access->type)
                                        : kt_format(p->arena, "vload%d(0, &%s)", access->width,
                                                    kt_print_element(p, access->first, 0));
  if (kt_is(read->operands[1], true)) return load;
  return kt_format(
      p->arena, "%s ? %s : %s", kt_print_scalar(p, read->operands[1], 0).text, load,
      kt_join_texts(p, access->type, (const char *[]){"0", "0", "0", "0"}, access->width));
}

const char *kt_print_vector_read(kt_printer *p, const kt_expr *read) {
  vector_access access = access_of_read(p, read);
  return vector_load(p, read, &access);
}

/* `text` through `function`, if the buffer holds float16. */
static const char *converted(kt_printer *p, int buffer, const char *function, const char *text) {
  if (buffer_of(p, buffer)->dtype != KT_FLOAT16) return text;
  p->helpers |= 1U << KT_HALF_HELPERS;
  return kt_format(p->arena, "%s(%s)", function, text);
}

const char *kt_print_scalar_read(kt_printer *p, const kt_expr *read, int lane) {
  int buffer = (int)read->number;
  vector_access access = access_of_read(p, read);
  if (access.is_aligned) {
    const char *stored = kt_recall_stored(p, read);
    if (!stored) stored = kt_name_stored(p, read, access.type, vector_load(p, read, &access));
    return converted(p, buffer, "from_half", kt_format(p->arena, "%s.%c", stored, "xyzw"[lane]));
  }
  const char *load = kt_print_element(p, (kt_address){buffer, read->operands[0]}, lane);
  load = converted(p, buffer, "from_half", load);
  if (kt_is(read->operands[1], true)) return load;
  return kt_format(p->arena, "%s ? %s : %s", kt_print_scalar(p, read->operands[1], lane).text, load,
                   read->type == KT_FLOAT32 ? "0.0f" : "0");
}

static void store_whole_floats(kt_printer *p, const kt_statement *store,
                               const vector_access *access) {
  const char *value = kt_print_vector(p, store->value);
  if (access->is_aligned) {
    kt_print_line(p, "%s = %s;", kt_print_place(p, access->first, access->type), value);
  } else {
    kt_print_line(p, "vstore%d(%s, 0, &%s);", p->lanes, value,
                  kt_print_element(p, access->first, 0));
  }
}

void kt_print_store(kt_printer *p, const kt_statement *store) {
  vector_access access = access_of(p, store->buffer, store->index);
  if (is_of_whole_floats(p, &access)) {
    store_whole_floats(p, store, &access);
    return;
  }
  /* Every lane is computed before any is stored, since the value may read the same buffer. */
  int lanes = store->index->flags & KT_VARIES ? kt_lanes_of(p, store->index) : 1;
  const char *values[KT_MOST_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    values[lane] =
        converted(p, store->buffer, "to_half", kt_print_scalar(p, store->value, lane).text);
    if (!access.is_aligned) continue;
    values[lane] = kt_format(
        p->arena, "(%s)%s", kt_traits_of(buffer_of(p, store->buffer)->dtype)->c_name, values[lane]);
  }
  if (access.is_aligned) {
    kt_print_line(p, "%s = %s;", kt_print_place(p, access.first, access.type),
                  kt_join_texts(p, access.type, values, lanes));
    return;
  }
  for (int lane = 0; lane < lanes; lane++) {
    kt_print_line(p, "%s = %s;",
                  kt_print_element(p, (kt_address){store->buffer, store->index}, lane),
                  values[lane]);
  }
}
