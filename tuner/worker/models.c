/* MODEL and INFER: running a compiled model for `run` and `bench` on another machine. */
#include <string.h>

#include "base/clock.h"
#include "tuner/worker/worker.h"

static void free_model(void *model) {
  kt_model_free(model);
}

static void free_context(void *context) {
  kt_context_free(context);
}

static kt_status bind_ports(kt_session *session, kt_reader *in, kt_context *context) {
  const kt_model *model = session->model;
  kt_sizes sizes = {0};
  for (int i = 0; i < model->artifact.sizes.dimension_count; i++)
    sizes.of[i] = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
  const kt_shape *shapes;
  KT_TRY(kt_artifact_shapes(session->arena, &model->artifact, &sizes, &shapes));
  KT_TRY(kt_context_hold_state(context, &sizes));
  kt_random random = {.state = (uint64_t)kt_get_integer(in, 0, INT64_MAX)};
  int inputs = kt_model_input_count(model), outputs = kt_model_output_count(model);
  kt_get_integer(in, inputs, inputs);
  for (int i = 0; i < inputs; i++) {
    const kt_tensor_info *input = kt_model_input(model, i);
    size_t bytes = kt_tensor_bytes(input->dtype, &shapes[i]);
    bool is_given = kt_get_integer(in, 0, 1);
    kt_bytes given = kt_get_bytes(in);
    in->failed |= is_given && given.size != bytes;
    KT_TRY(kt_check_frame(in));
    void *memory = kt_allocate_aligned(session->arena, bytes);
    if (is_given) {
      memcpy(memory, given.data, given.size);
    } else {
      kt_invent_input(model, i, &shapes[i], &random, memory);
    }
    KT_TRY(kt_context_bind_input_shaped(context, i, memory, &shapes[i]));
  }
  session->outputs = KT_NEW(session->arena, kt_bytes, outputs);
  for (int i = 0; i < outputs; i++) {
    size_t size = kt_tensor_bytes(kt_model_output(model, i)->dtype,
                                  &shapes[model->artifact.inputs.count + i]);
    void *memory = kt_allocate_aligned(session->arena, size);
    session->outputs[i] = (kt_bytes){memory, size};
    KT_TRY(kt_context_bind_output(context, i, memory, size));
  }
  return kt_check_frame(in);
}

kt_status kt_serve_model(kt_worker *worker, kt_exchange *exchange) {
  kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  kt_bytes artifact = kt_get_bytes(in);
  int threads = (int)kt_get_integer(in, 0, KT_MOST_THREADS);
  KT_TRY(kt_check_frame(in));
  const char *device =
      kt_format(exchange->arena, "%s:%d", kt_backend_name(worker->device.facts.backend),
                worker->device_index);
  kt_model *model;
  kt_context *context;
  session->context = NULL;
  KT_TRY(kt_model_load_memory(artifact.data, artifact.size, device, &model));
  kt_arena_defer(session->arena, free_model, model);
  KT_TRY(kt_context_create(model, &context));
  kt_arena_defer(session->arena, free_context, context);
  KT_TRY(kt_context_set_threads(context, threads));
  session->model = model;
  KT_TRY(bind_ports(session, in, context));
  session->context = context;
  kt_put_integer(&exchange->out, kt_context_threads(context));
  return NULL;
}

kt_status kt_serve_infer(kt_worker *worker, kt_exchange *exchange) {
  const kt_session *session = &worker->session;
  kt_reader *in = &exchange->in;
  int runs = (int)kt_get_integer(in, 1, KT_MOST_ROUNDS);
  bool by_launch = kt_get_integer(in, 0, 1), with_outputs = kt_get_integer(in, 0, 1);
  in->failed |= !session->context;
  KT_TRY(kt_check_frame(in));
  int steps = session->model->artifact.steps.count;
  kt_timing timing = {.total = 0,
                      .launches = by_launch ? KT_NEW(exchange->arena, double, steps) : NULL};
  for (int run = 0; run < runs; run++) {
    double start = kt_now();
    KT_TRY(kt_context_run_timed(session->context, &timing));
    kt_put_real(&exchange->out, kt_now() - start);
    kt_put_timing(&exchange->out, &timing, steps);
  }
  for (int i = 0; with_outputs && i < kt_model_output_count(session->model); i++) {
    const kt_tensor_info *info = kt_model_output(session->model, i);
    kt_bytes output = session->outputs[i];
    kt_shape shape = {0};
    if (info->depends_on_data) {
      KT_TRY(kt_context_output_shape(session->context, i, &shape));
      output.size = kt_tensor_bytes(info->dtype, &shape);
    }
    kt_put_bytes(&exchange->out, output);
    for (int axis = 0; axis < shape.rank; axis++) kt_put_integer(&exchange->out, shape.dims[axis]);
  }
  return NULL;
}
