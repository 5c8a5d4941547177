/* Gathering sizes from several sources, which must agree. */
#include "api/running/run_sizes.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/model.h"

typedef struct gathering {
  kt_arena *arena;
  const kt_artifact *model;
  kt_sizes *sizes;
  const char *sources[KT_MOST_DIMENSIONS];
} gathering;

static kt_status take_size(gathering *g, int64_t number, int64_t size, const char *source) {
  if (g->sources[number] && g->sizes->of[number] != size) {
    return kt_fail(KT_INVALID,
                   "the dimension '%s' is %" PRId64 " in %s, but %" PRId64
                   " in %s; give them the same size",
                   g->model->sizes.dimensions[number].name, g->sizes->of[number],
                   g->sources[number], size, source);
  }
  g->sizes->of[number] = size, g->sources[number] = source;
  return NULL;
}

/* The dimension that an input has along `axis`, or -1. */
static int64_t dimension_of(const kt_size_table *table, int input, int axis) {
  int term = table->ports.items[input].terms[axis];
  return term == KT_NO_TERM ? -1 : table->terms.items[term].first;
}

static kt_status take_shape(gathering *g, int input, const kt_shape *shape, const char *source) {
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t number = dimension_of(&g->model->sizes, input, axis);
    if (number >= 0) KT_TRY(take_size(g, number, shape->dims[axis], source));
  }
  return NULL;
}

static kt_status take_shape_option(gathering *g, const kt_given_shape *given) {
  if (!kt_shape_equal(&given->least, &given->most))
    return kt_fail(KT_INVALID, "a run has one shape for '%s'; give no range", given->input);
  for (int i = 0; i < g->model->inputs.count; i++) {
    if (strcmp(g->model->inputs.items[i].name, given->input) != 0) continue;
    KT_TRY(kt_check_port_shape(&g->model->inputs.items[i], &given->most));
    return g->model->sizes.dimension_count ? take_shape(g, i, &given->most, "--shape") : NULL;
  }
  return kt_fail(KT_NOT_FOUND,
                 "--shape names '%s', which is no input; `kerntune inspect` lists them",
                 given->input);
}

static kt_status take_dimension_option(gathering *g, const kt_dimension *given) {
  const kt_size_table *table = &g->model->sizes;
  if (given->least != given->most)
    return kt_fail(KT_INVALID, "a run has one size for '%s'; give no range", given->name);
  kt_text names = {.arena = g->arena};
  for (int i = 0; i < table->dimension_count; i++) {
    if (strcmp(table->dimensions[i].name, given->name) == 0)
      return take_size(g, i, given->most, "--dim");
    kt_append(&names, "%s'%s'", i ? ", " : "", table->dimensions[i].name);
  }
  return kt_fail(KT_NOT_FOUND, "--dim names '%s', but the model's dimensions with a range are: %s",
                 given->name, names.size ? names.data : "none");
}

static kt_status check_complete(const gathering *g) {
  const kt_size_table *table = &g->model->sizes;
  for (int i = 0; i < g->model->inputs.count - table->state_count; i++) {
    for (int axis = 0; axis < g->model->inputs.items[i].shape.rank; axis++) {
      int64_t number = dimension_of(table, i, axis);
      if (number < 0 || g->sources[number] || table->definitions[number] != KT_NO_TERM) continue;
      const kt_dimension *dimension = &table->dimensions[number];
      return kt_fail(KT_INVALID,
                     "the dimension '%s' has the range %" PRId64 "..%" PRId64
                     "; choose the size to time with --dim %s",
                     dimension->name, dimension->least, dimension->most,
                     kt_shell_word(g->arena, kt_format(g->arena, "%s=N", dimension->name)));
    }
  }
  return NULL;
}

kt_status kt_find_run_sizes(const kt_job_call *call, const kt_artifact *model,
                            const kt_shape *given, kt_sizes *sizes) {
  const kt_import_options *options = &call->job->import;
  gathering g = {.arena = call->arena, .model = model, .sizes = sizes};
  for (int i = 0; i < KT_MOST_DIMENSIONS; i++) sizes->of[i] = -1;
  if (!model->sizes.dimension_count) return NULL;
  /* A job that compiled the model still has its ranges, which say nothing of a run. */
  bool has_compiled = call->job->models.count > 0;
  for (int i = 0; i < options->dimensions.count && !has_compiled; i++)
    KT_TRY(take_dimension_option(&g, &options->dimensions.items[i]));
  for (int i = 0; i < options->shapes.count && !has_compiled; i++)
    KT_TRY(take_shape_option(&g, &options->shapes.items[i]));
  for (int i = 0; i < model->inputs.count - model->sizes.state_count; i++)
    KT_TRY(take_shape(&g, i, &given[i], kt_format(g.arena, "'%s'", model->inputs.items[i].name)));
  return check_complete(&g);
}
