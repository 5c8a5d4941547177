/* Working out shapes, and the plan to run, from the sizes of the dimensions. */
#include "runtime/sizes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"

static int64_t quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t value_of(const kt_term *term, const kt_sizes *sizes, const int64_t *values) {
  if (term->op == KT_TERM_CONSTANT) return term->first;
  if (term->op == KT_TERM_SIZE) return sizes->of[term->first];
  int64_t a = values[term->first], b = values[term->second];
  switch (term->op) {
    case KT_TERM_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case KT_TERM_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case KT_TERM_DIV: return quotient(a, b);
    case KT_TERM_MOD:
      return b ? (int64_t)((uint64_t)a - (uint64_t)quotient(a, b) * (uint64_t)b) : 0;
    case KT_TERM_MIN: return kt_lesser(a, b);
    case KT_TERM_MAX: return kt_greater(a, b);
    default: return a < b;
  }
}

static void evaluate(const kt_size_table *table, const kt_sizes *sizes, int64_t *values) {
  for (int i = 0; i < table->terms.count; i++)
    values[i] = value_of(&table->terms.items[i], sizes, values);
}

void kt_evaluate_terms(const kt_size_table *table, kt_sizes *sizes, int64_t *values) {
  kt_sizes given = *sizes;
  for (int i = 0; i < table->dimension_count; i++) {
    if (given.of[i] < 0) sizes->of[i] = table->dimensions[i].least;
  }
  evaluate(table, sizes, values);
  for (int i = 0; i < table->dimension_count; i++) {
    if (given.of[i] >= 0 || table->definitions[i] == KT_NO_TERM) continue;
    sizes->of[i] = values[table->definitions[i]];
    evaluate(table, sizes, values);
  }
}

kt_status kt_check_size(const kt_size_table *table, int index, const kt_sizes *sizes,
                        const int64_t *values) {
  const kt_size_check *check = &table->checks.items[index];
  int64_t left = values[check->left], right = values[check->right];
  if (check->is_equality ? left == right : left >= right) return NULL;
  int named = check->is_deferred ? table->dimension_count : kt_given_dimensions(table);
  return kt_fail(KT_INVALID,
                 "the model cannot run with %s: %s has an extent of %" PRId64
                 " where it needs %s%" PRId64 "; give inputs of other %s",
                 kt_sizes_text(table->dimensions, named, sizes).text, check->node, left,
                 check->is_equality ? "" : "at least ", right,
                 check->is_deferred ? "sizes or values" : "sizes");
}

kt_status kt_check_sizes(const kt_size_table *table, const kt_sizes *sizes, const int64_t *values) {
  for (int i = 0; i < kt_given_dimensions(table); i++) {
    const kt_dimension *dimension = &table->dimensions[i];
    if (sizes->of[i] >= dimension->least && sizes->of[i] <= dimension->most) continue;
    return kt_fail(KT_INVALID,
                   "the dimension '%s' is %" PRId64 ", outside its range %" PRId64 "..%" PRId64
                   "; compile the model with a wider one",
                   dimension->name, sizes->of[i], dimension->least, dimension->most);
  }
  for (int i = 0; i < table->checks.count; i++) {
    if (!table->checks.items[i].is_deferred) KT_TRY(kt_check_size(table, i, sizes, values));
  }
  return NULL;
}

kt_shape kt_shape_within(const kt_port_extents *extents, const kt_shape *greatest,
                         const int64_t *values) {
  kt_shape shape = *greatest;
  for (int axis = 0; axis < shape.rank; axis++) {
    int term = extents->terms[axis];
    if (term != KT_NO_TERM) shape.dims[axis] = kt_bounded(values[term], 0, shape.dims[axis]);
  }
  return shape;
}

kt_shape kt_port_shape(const kt_size_table *table, int port, const kt_shape *greatest,
                       const int64_t *values) {
  return table->ports.count ? kt_shape_within(&table->ports.items[port], greatest, values)
                            : *greatest;
}

double kt_size_distance(int dimension_count, const kt_sizes *a, const kt_sizes *b) {
  double distance = 1;
  for (int i = 0; i < dimension_count; i++) {
    distance *= (double)kt_greater(kt_greater(a->of[i], b->of[i]), 1) /
                (double)kt_greater(kt_lesser(a->of[i], b->of[i]), 1);
  }
  return distance;
}

int kt_nearest_plan(const kt_size_table *table, const kt_sizes *sizes) {
  int nearest = 0;
  double least = 0;
  for (int i = 0; i < table->plans.count; i++) {
    double distance =
        kt_size_distance(kt_given_dimensions(table), &table->plans.items[i].sizes, sizes);
    if (i == 0 || distance < least) nearest = i, least = distance;
  }
  return nearest;
}

kt_sizes_string kt_sizes_text(const kt_dimension *dimensions, int count, const kt_sizes *sizes) {
  kt_sizes_string string = {.text = ""};
  size_t size = 0;
  for (int i = 0; i < count; i++) {
    size += (size_t)snprintf(string.text + size, sizeof string.text - size, "%s%.60s=%" PRId64,
                             i ? ", " : "", dimensions[i].name, sizes->of[i]);
  }
  return string;
}
