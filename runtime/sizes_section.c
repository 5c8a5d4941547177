/* Encoding, checking and decoding an artifact's table of sizes. */
#include "runtime/sizes_section.h"

#include <stdlib.h>

static void put_ports(kt_text *out, const kt_artifact *artifact) {
  for (int i = 0; i < artifact->sizes.ports.count; i++) {
    const kt_tensor_info *info = kt_artifact_port(artifact, i);
    const kt_port_extents *port = &artifact->sizes.ports.items[i];
    kt_put_integer(out, port->is_appended);
    for (int axis = 0; axis < info->shape.rank; axis++) {
      kt_put_integer(out, port->terms[axis]);
      kt_put_integer(out, info->least.dims[axis]);
    }
  }
}

void kt_put_sizes(kt_text *out, const kt_artifact *artifact) {
  const kt_size_table *table = &artifact->sizes;
  kt_put_integer(out, table->dimension_count);
  kt_put_integer(out, table->terms.count);
  for (int i = 0; i < table->terms.count; i++) {
    kt_put_integer(out, table->terms.items[i].op);
    kt_put_integer(out, table->terms.items[i].first);
    kt_put_integer(out, table->terms.items[i].second);
  }
  for (int i = 0; i < table->dimension_count; i++) {
    kt_put_string(out, table->dimensions[i].name);
    kt_put_integer(out, table->dimensions[i].least);
    kt_put_integer(out, table->dimensions[i].most);
    kt_put_integer(out, table->definitions[i]);
  }
  kt_put_integer(out, table->checks.count);
  for (int i = 0; i < table->checks.count; i++) {
    kt_put_integer(out, table->checks.items[i].left);
    kt_put_integer(out, table->checks.items[i].right);
    kt_put_integer(out, table->checks.items[i].is_equality);
    kt_put_string(out, table->checks.items[i].node);
  }
  kt_put_integer(out, table->state_count);
  put_ports(out, artifact);
  kt_put_integer(out, table->plans.count);
  for (int i = 0; i < table->plans.count; i++) {
    kt_put_integer(out, table->plans.items[i].first_step);
    kt_put_integer(out, table->plans.items[i].step_count);
    for (int d = 0; d < table->dimension_count; d++)
      kt_put_integer(out, table->plans.items[i].sizes.of[d]);
  }
}

static void get_terms(kt_reader *in, kt_size_table *table) {
  for (int i = 0; i < table->terms.count; i++) {
    kt_term *term = &table->terms.items[i];
    term->op = (kt_term_op)kt_get_integer(in, KT_TERM_CONSTANT, KT_TERM_LESS);
    term->first = term->op == KT_TERM_CONSTANT ? kt_get_integer(in, INT64_MIN, INT64_MAX)
                  : term->op == KT_TERM_SIZE   ? kt_get_integer(in, 0, table->dimension_count - 1)
                                               : kt_get_integer(in, 0, i - 1);
    term->second = kt_get_integer(in, 0, term->op > KT_TERM_SIZE ? i - 1 : 0);
  }
  for (int i = 0; i < table->dimension_count; i++) {
    kt_dimension *dimension = &table->dimensions[i];
    dimension->name = kt_get_string(in);
    dimension->least = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
    dimension->most = kt_get_integer(in, dimension->least, KT_MAX_ELEMENTS);
    table->definitions[i] = (int)kt_get_integer(in, KT_NO_TERM, table->terms.count - 1);
  }
}

static void get_checks(kt_reader *in, kt_size_table *table) {
  for (int i = 0; i < table->checks.count; i++) {
    kt_size_check *check = &table->checks.items[i];
    check->left = (int)kt_get_integer(in, 0, table->terms.count - 1);
    check->right = (int)kt_get_integer(in, 0, table->terms.count - 1);
    check->is_equality = kt_get_integer(in, 0, 1);
    check->node = kt_get_string(in);
  }
}

static void get_port(kt_reader *in, kt_artifact *artifact, int index) {
  kt_size_table *table = &artifact->sizes;
  kt_tensor_info *info = (kt_tensor_info *)kt_artifact_port(artifact, index);
  kt_port_extents *port = &table->ports.items[index];
  port->is_appended = kt_get_integer(in, 0, index >= table->ports.count - table->state_count);
  for (int axis = 0; axis < info->shape.rank; axis++) {
    port->terms[axis] = (int)kt_get_integer(in, KT_NO_TERM, table->terms.count - 1);
    info->least.dims[axis] = kt_get_integer(in, 0, info->shape.dims[axis]);
    if (port->terms[axis] == KT_NO_TERM || in->failed) continue;
    const kt_term *term = &table->terms.items[port->terms[axis]];
    if (term->op == KT_TERM_SIZE) info->dimensions[axis] = table->dimensions[term->first].name;
    if (index >= artifact->inputs.count) continue;
    in->failed |=
        term->op != KT_TERM_SIZE || table->dimensions[term->first].most > info->shape.dims[axis];
  }
}

static bool states_are_paired(const kt_artifact *artifact) {
  const kt_size_table *table = &artifact->sizes;
  for (int i = 1; i <= table->state_count; i++) {
    const kt_tensor_info *last = &artifact->inputs.items[artifact->inputs.count - i];
    const kt_tensor_info *next = &artifact->outputs.items[artifact->outputs.count - i];
    if (last->dtype != next->dtype || last->shape.rank != next->shape.rank) return false;
    if (table->ports.items[table->ports.count - i].is_appended &&
        !kt_shape_equal(&last->shape, &next->shape))
      return false;
  }
  return true;
}

static void get_plans(kt_reader *in, kt_artifact *artifact) {
  kt_size_table *table = &artifact->sizes;
  for (int i = 0; i < table->plans.count; i++) {
    kt_sized_plan *plan = &table->plans.items[i];
    plan->first_step = (int)kt_get_integer(in, 0, artifact->steps.count);
    plan->step_count = (int)kt_get_integer(in, 0, artifact->steps.count - plan->first_step);
    for (int d = 0; d < table->dimension_count; d++)
      plan->sizes.of[d] = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
  }
}

kt_status kt_get_sizes(kt_reader *in, kt_artifact *artifact) {
  kt_size_table *table = &artifact->sizes;
  table->dimension_count = (int)kt_get_integer(in, 0, KT_MOST_DIMENSIONS);
  table->terms.items = kt_get_list(in, &table->terms.count, sizeof(kt_term));
  if (!table->terms.items) return kt_out_of_memory();
  get_terms(in, table);
  table->checks.items = kt_get_list(in, &table->checks.count, sizeof(kt_size_check));
  if (!table->checks.items) return kt_out_of_memory();
  get_checks(in, table);
  table->state_count =
      (int)kt_get_integer(in, 0, kt_lesser(artifact->inputs.count, artifact->outputs.count));
  table->ports.count = artifact->inputs.count + artifact->outputs.count;
  table->ports.items = calloc((size_t)table->ports.count + 1, sizeof(kt_port_extents));
  if (!table->ports.items) return kt_out_of_memory();
  for (int i = 0; i < table->ports.count; i++) get_port(in, artifact, i);
  table->plans.items = kt_get_list(in, &table->plans.count, sizeof(kt_sized_plan));
  if (!table->plans.items) return kt_out_of_memory();
  get_plans(in, artifact);
  in->failed |= table->plans.count == 0 || !states_are_paired(artifact) ||
                artifact->arena_bytes < (size_t)table->dimension_count * sizeof(int64_t);
  return NULL;
}
