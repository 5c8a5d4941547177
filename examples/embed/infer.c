/* infer MODEL.ktm: runs a model on inputs of zeros, and prints how each output begins. */
#include <kerntune/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kt_status status) {
  if (!status) return;
  fprintf(stderr, "error: %s\n", kt_status_message(status));
  kt_status_free(status);
  exit(EXIT_FAILURE);
}

int main(int count, char **words) {
  if (count != 2) {
    fputs("usage: infer MODEL.ktm\n", stderr);
    return 2;
  }
  kt_model *model;
  kt_context *context;
  check(kt_model_load_file(words[1], NULL, &model));
  check(kt_context_create(model, &context));

  int inputs = kt_model_input_count(model), outputs = kt_model_output_count(model);
  void **memory = calloc((size_t)inputs + (size_t)outputs, sizeof *memory);
  if (!memory) return EXIT_FAILURE;
  for (int i = 0; i < inputs; i++) {
    size_t bytes = kt_model_input(model, i)->bytes;
    check(kt_context_bind_input(context, i, memory[i] = calloc(1, bytes), bytes));
  }
  for (int i = 0; i < outputs; i++) {
    size_t bytes = kt_model_output(model, i)->bytes;
    check(kt_context_bind_output(context, i, memory[inputs + i] = calloc(1, bytes), bytes));
  }

  check(kt_context_run(context));

  for (int i = 0; i < outputs; i++) {
    const kt_tensor_info *output = kt_model_output(model, i);
    const float *values = memory[inputs + i];
    if (output->dtype == KT_FLOAT32 && output->bytes) printf("%s %g\n", output->name, values[0]);
  }
  kt_context_free(context);
  kt_model_free(model);
  for (int i = 0; i < inputs + outputs; i++) free(memory[i]);
  free(memory);
  return EXIT_SUCCESS;
}
