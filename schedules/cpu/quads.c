/* Recognising a product of quads, and reaching its operands. */
#include "schedules/cpu/quads.h"

const kt_expr *kt_input_factor(const kt_axis_mapping *mapping) {
  const kt_expr *term = mapping->nest->term;
  return term->operands[term->operands[0] == mapping->panel];
}

kt_dtype kt_element_type(const kt_nest *nest, const kt_expr *read) {
  return nest->problem.workload->tensors[read->number].dtype;
}

const kt_axis_mapping *kt_map_quads(kt_arena *arena, const kt_nest *nest) {
  if (!kt_nest_is_integer_product(nest) || (nest->guard->flags & KT_READS)) return NULL;
  const kt_axis_mapping *mapping = kt_map_axes(arena, nest);
  if (!mapping->is_contraction || mapping->panel_size != 1 || mapping->grouped < 0) return NULL;
  if (mapping->factors.run % KT_QUAD_BYTES || kt_uses(nest->guard, mapping->column)) return NULL;
  return kt_input_factor(mapping)->op == KT_READ && mapping->factors.input_bits == 8 ? mapping
                                                                                     : NULL;
}

const kt_expr *kt_guarded_input(kt_builder *b, const kt_axis_mapping *mapping,
                                const kt_point *point) {
  const kt_expr *read = kt_at_point(b, kt_input_factor(mapping), point);
  if (read->op != KT_READ) return read;
  const kt_expr *guard = kt_at_point(b, mapping->nest->guard, point);
  const kt_expr *wanted = kt_and(b->pool, guard, kt_assume(b->pool, read->operands[1], guard));
  return kt_read(b, (int)read->number, read->operands[0], wanted);
}

kt_packed_axis kt_panel_axis(const kt_axis_mapping *mapping, int axis, int64_t extent,
                             int64_t step) {
  int64_t stride;
  kt_stride_of(mapping->panel->operands[0], axis, &stride);
  return (kt_packed_axis){
      .extent = extent, .stride = stride * step, .column = axis == mapping->column ? step : 0};
}

void kt_pack_along(const kt_axis_mapping *mapping, const kt_axis_list *axes, kt_packing *packing) {
  for (int i = 0; i < axes->count; i++) {
    int axis = axes->axes[i];
    packing->axes[packing->rank++] = kt_panel_axis(mapping, axis, mapping->nest->extents[axis], 1);
  }
}

int kt_add_word_scratch(kt_builder *b, int64_t words) {
  return kt_add_buffer(
      b,
      &(kt_buffer){.storage = KT_SHARED, .dtype = KT_INT32, .elements = words, .is_written = true});
}
