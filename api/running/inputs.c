/* Matching NAME=FILE to a model's inputs, and reading the files. */
#include "api/running/inputs.h"

#include <string.h>

#include "api/running/run_sizes.h"
#include "api/running/tensor_file.h"

static int input_count(const kt_artifact *model) {
  return model->inputs.count - model->sizes.state_count;
}

static kt_status unknown_input(kt_arena *arena, const kt_artifact *model, const char *given) {
  kt_text names = {.arena = arena};
  for (int i = 0; i < input_count(model); i++) {
    kt_append(&names, "%s'%s'", i ? ", " : "", model->inputs.items[i].name);
  }
  if (!names.size) return kt_fail(KT_NOT_FOUND, "the model has no inputs; drop --input %s", given);
  return kt_fail(KT_NOT_FOUND, "--input %s names no input; give NAME=FILE for %s", given,
                 names.data);
}

/* Both a name and a path may hold '=', so the longest name that fits is the one meant. */
static kt_status assign_file(kt_arena *arena, const kt_artifact *model, const char *given,
                             const char **paths) {
  int count = input_count(model), chosen = count == 1 && !strchr(given, '=') ? 0 : -1;
  const char *path = given;
  for (int i = 0; i < count; i++) {
    const char *name = model->inputs.items[i].name;
    size_t length = strlen(name);
    if (strncmp(given, name, length) != 0 || given[length] != '=' || given + length < path)
      continue;
    chosen = i;
    path = given + length + 1;
  }
  if (chosen < 0) return unknown_input(arena, model, given);
  if (paths[chosen]) {
    return kt_fail(KT_INVALID, "the input '%s' is given twice; drop one",
                   model->inputs.items[chosen].name);
  }
  paths[chosen] = path;
  return NULL;
}

static kt_status read_input(const kt_job_call *call, const kt_tensor_info *input, const char *path,
                            kt_shape *shape, void **memory) {
  if (!path) {
    return kt_fail(KT_INVALID, "the input '%s' (%s, %s) is missing; add --input %s=FILE",
                   input->name, kt_dtype_name(input->dtype),
                   kt_shape_range_text(&input->least, &input->shape).text,
                   kt_shell_word(call->arena, input->name));
  }
  kt_arena *reading = kt_arena_child(call->arena);
  const void *elements;
  kt_status status =
      kt_read_tensor_file(reading, path, input, &call->job->listener, shape, &elements);
  size_t bytes = status ? 0 : kt_tensor_bytes(input->dtype, shape);
  *memory = kt_allocate_aligned(call->arena, bytes);
  if (bytes) memcpy(*memory, elements, bytes);
  kt_arena_destroy(reading);
  return kt_annotate(status, "input '%s'", input->name);
}

kt_status kt_read_inputs(const kt_job_call *call, const kt_artifact *model, bool may_be_absent,
                         kt_run_inputs *inputs) {
  kt_shape *given = KT_NEW(call->arena, kt_shape, model->inputs.count);
  const char **paths = KT_NEW(call->arena, const char *, model->inputs.count);
  inputs->elements = KT_NEW(call->arena, void *, model->inputs.count);
  for (int i = 0; i < call->job->inputs.count; i++) {
    KT_TRY(assign_file(call->arena, model, call->job->inputs.items[i], paths));
  }
  for (int i = 0; i < input_count(model); i++) {
    given[i].rank = -1;
    if (may_be_absent && !paths[i]) continue;
    KT_TRY(read_input(call, &model->inputs.items[i], paths[i], &given[i], &inputs->elements[i]));
  }
  KT_TRY(kt_find_run_sizes(call, model, given, &inputs->sizes));
  return kt_artifact_shapes(call->arena, model, &inputs->sizes, &inputs->shapes);
}
