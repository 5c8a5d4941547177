/* Recognising causal masks. */
#include "compiler/partition/masks.h"

#include <string.h>

#include "compiler/graph/views.h"

typedef struct masks {
  const kt_graph *graph;
  const kt_expr **formulas; /* of each tensor, over its own axes */
  bool *is_examined;
} masks;

static const kt_expr *triangle_of(kt_pool *pool, const kt_tensor *table) {
  int rank = table->shape.rank;
  if (rank < 2 || !table->data || table->is_opaque) return NULL;
  int64_t rows = table->shape.dims[rank - 2], columns = table->shape.dims[rank - 1],
          first_beyond = 1;
  if (rows < 2 || columns < 2 || rows * columns != kt_shape_elements(&table->shape)) return NULL;
  size_t size = kt_dtype_size(table->dtype);
  const char *data = table->data;
  while (first_beyond < columns && memcmp(data + (size_t)first_beyond * size, data, size) == 0)
    first_beyond++;
  if (first_beyond == columns) return NULL;
  for (int64_t i = 0; i < rows * columns; i++) {
    int64_t like = i % columns < first_beyond + i / columns ? 0 : first_beyond;
    if (memcmp(data + (size_t)i * size, data + (size_t)like * size, size) != 0) return NULL;
  }
  const kt_expr *axes[KT_MAX_RANK];
  kt_axes_of(pool, &table->shape, 0, axes);
  return kt_select(
      pool, kt_binary(pool, KT_LESS, axes[rank - 1], kt_offset(pool, axes[rank - 2], first_beyond)),
      kt_element_literal(pool, table->dtype, data, 0),
      kt_element_literal(pool, table->dtype, data, first_beyond));
}

static const kt_expr *as_formula(kt_pool *pool, const kt_expr *load, void *context) {
  const masks *m = context;
  const kt_tensor *source = &m->graph->tensors.items[load->number];
  const kt_expr **formula = &m->formulas[load->number];
  if (!m->is_examined[load->number]) {
    m->is_examined[load->number] = true;
    bool loads_nothing =
        source->role == KT_STAGE && !source->reducer && !(source->value->flags & KT_READS);
    *formula =
        loads_nothing ? kt_cast(pool, source->value, source->dtype) : triangle_of(pool, source);
  }
  return *formula && kt_stays_inside(m->graph, load)
             ? kt_substitute(pool, *formula, load->count, load->operands)
             : load;
}

const kt_tensor *kt_with_mask_formulas(kt_arena *arena, const kt_graph *graph) {
  int count = graph->tensors.count;
  kt_tensor *tensors = kt_duplicate(arena, graph->tensors.items, (size_t)count * sizeof *tensors);
  masks m = {.graph = graph,
             .formulas = KT_NEW(arena, const kt_expr *, count),
             .is_examined = KT_NEW(arena, bool, count)};
  for (int at = 0; at < count; at++) {
    if (tensors[at].reducer != KT_REDUCE_MAX || tensors[at].value->op != KT_LOAD) continue;
    kt_tensor *scores = &tensors[tensors[at].value->number];
    if (scores->role == KT_STAGE && !scores->reducer)
      scores->value = kt_rewrite(graph->pool, scores->value, KT_LOAD, as_formula, &m);
  }
  return tensors;
}
