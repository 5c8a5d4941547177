/* Loading an artifact and giving it its inputs and outputs. */
#include "cli/inference.h"

#include <string.h>

#include "cli/tensor_file.h"

static void free_model(void *model) {
  kt_model_free(model);
}

static void free_context(void *context) {
  kt_context_free(context);
}

static kt_status unknown_input(kt_arena *arena, const kt_model *model, const char *given) {
  kt_text names = {arena};
  for (int i = 0; i < kt_model_input_count(model); i++) {
    kt_append(&names, "%s'%s'", i ? ", " : "", kt_model_input(model, i)->name);
  }
  if (!names.size) return kt_fail(KT_NOT_FOUND, "the model has no inputs; drop --input %s", given);
  return kt_fail(KT_NOT_FOUND, "--input %s names no input; give NAME=FILE for %s", given,
                 names.data);
}

/* Both a name and a path may hold '=', so the longest name that fits is the one meant. */
static kt_status assign_file(kt_arena *arena, const kt_model *model, const char *given,
                             const char **paths) {
  int count = kt_model_input_count(model), chosen = count == 1 && !strchr(given, '=') ? 0 : -1;
  const char *path = given;
  for (int i = 0; i < count; i++) {
    const char *name = kt_model_input(model, i)->name;
    size_t length = strlen(name);
    if (strncmp(given, name, length) != 0 || given[length] != '=' || given + length < path)
      continue;
    chosen = i;
    path = given + length + 1;
  }
  if (chosen < 0) return unknown_input(arena, model, given);
  if (paths[chosen]) {
    return kt_fail(KT_INVALID, "the input '%s' is given twice; drop one",
                   kt_model_input(model, chosen)->name);
  }
  paths[chosen] = path;
  return NULL;
}

static kt_status read_input(const kt_invocation *call, const kt_tensor_info *input,
                            const char *path, void *memory) {
  if (!path) {
    return kt_fail(KT_INVALID, "the input '%s' (%s, %s) is missing; add --input %s=FILE",
                   input->name, kt_dtype_name(input->dtype), kt_shape_text(&input->shape).text,
                   kt_shell_word(call->arena, input->name));
  }
  kt_arena *reading = kt_arena_child(call->arena);
  const void *elements;
  kt_status status =
      kt_read_tensor_file(reading, path, input->dtype, &input->shape, &call->listener, &elements);
  if (!status && input->bytes) memcpy(memory, elements, input->bytes);
  kt_arena_destroy(reading);
  return kt_annotate(status, "input '%s'", input->name);
}

static kt_status bind_inputs(const kt_invocation *call, bool invents, const kt_inference *to) {
  int count = kt_model_input_count(to->model);
  const char **paths = KT_NEW(call->arena, const char *, count);
  for (int i = 0; i < call->arguments.inputs.count; i++) {
    KT_TRY(assign_file(call->arena, to->model, call->arguments.inputs.items[i], paths));
  }
  kt_random random = {(uint64_t)call->job->seed};
  for (int i = 0; i < count; i++) {
    const kt_tensor_info *input = kt_model_input(to->model, i);
    void *memory = kt_allocate_lines(call->arena, input->bytes);
    if (invents && !paths[i]) {
      kt_fill_random(&random, input->dtype, kt_shape_elements(&input->shape), memory);
    } else {
      KT_TRY(read_input(call, input, paths[i], memory));
    }
    KT_TRY(kt_context_bind_input(to->context, i, memory, input->bytes));
  }
  return NULL;
}

kt_status kt_prepare_inference(const kt_invocation *call, bool invents_inputs,
                               kt_inference *inference) {
  const kt_arguments *arguments = &call->arguments;
  KT_TRY(kt_model_load_file(arguments->operands.items[0], call->job->device, &inference->model));
  kt_arena_defer(call->arena, free_model, inference->model);
  KT_TRY(kt_context_create(inference->model, &inference->context));
  kt_arena_defer(call->arena, free_context, inference->context);
  KT_TRY(kt_context_set_threads(inference->context, (int)call->job->threads));
  KT_TRY(bind_inputs(call, invents_inputs, inference));

  int count = kt_model_output_count(inference->model);
  inference->outputs = KT_NEW(call->arena, void *, count);
  for (int i = 0; i < count; i++) {
    const kt_tensor_info *output = kt_model_output(inference->model, i);
    inference->outputs[i] = kt_allocate_lines(call->arena, output->bytes);
    KT_TRY(kt_context_bind_output(inference->context, i, inference->outputs[i], output->bytes));
  }
  return NULL;
}

json_t *kt_json_tensor(kt_arena *arena, const kt_tensor_info *tensor) {
  json_t *shape = json_array();
  for (int i = 0; i < tensor->shape.rank; i++) {
    json_array_append_new(shape, json_integer(tensor->shape.dims[i]));
  }
  return json_pack("{so ss so}", "name", kt_json_text(arena, tensor->name), "dtype",
                   kt_dtype_name(tensor->dtype), "shape", shape);
}

json_t *kt_json_note(kt_arena *arena, const kt_note *note) {
  return json_pack("{so so so so so so}", "text", kt_json_text(arena, note->text), "label",
                   kt_json_text(arena, note->label), "flops", kt_json_number(note->flops),
                   "layouts", kt_json_text(arena, note->layouts), "origin",
                   kt_json_text(arena, note->origin), "schedule",
                   kt_json_text(arena, note->schedule));
}
