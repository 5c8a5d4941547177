/* Loading an artifact and running it, in this process or in a worker. */
#include "api/running/inference.h"

#include <math.h>

#include "api/installation.h"
#include "api/running/inputs.h"
#include "api/targets.h"
#include "base/clock.h"
#include "runtime/alternatives.h"
#include "runtime/context.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/peak.h"

static void free_model(void *model) {
  kt_model_free(model);
}

static void free_context(void *context) {
  kt_context_free(context);
}

static void release_artifact(void *artifact) {
  kt_artifact_release(artifact);
}

static void set_shape(kt_tensor_info *output, const kt_shape *shape) {
  output->least = output->shape = *shape;
  output->bytes = kt_tensor_bytes(output->dtype, shape);
}

static void describe_outputs(kt_arena *arena, const kt_run_inputs *inputs, kt_inference *made) {
  const kt_artifact *artifact = made->artifact;
  for (int i = 0; i < artifact->outputs.count - artifact->sizes.state_count; i++) {
    kt_tensor_info output = artifact->outputs.items[i];
    set_shape(&output, &inputs->shapes[artifact->inputs.count + i]);
    KT_PUSH(arena, made->output_infos, output);
  }
  made->outputs = KT_NEW(arena, const void *, made->output_infos.count);
  made->sizes = inputs->sizes;
}

static kt_status prepare_here(const kt_job_call *call, bool invents, kt_inference *made) {
  kt_arena *arena = call->arena;
  kt_rebind_thread(&call->cores); /* It runs as in any other program. */
  kt_model *model;
  KT_TRY(kt_model_load_file(call->paths.items[0], call->job->device, &model));
  kt_arena_defer(arena, free_model, model);
  KT_TRY(kt_context_create(model, &made->context));
  kt_arena_defer(arena, free_context, made->context);
  KT_TRY(kt_context_set_threads(made->context, (int)call->job->threads));
  made->context->job_is_interrupted = &call->job->interrupted;
  made->artifact = &model->artifact, made->threads = kt_context_threads(made->context);

  kt_run_inputs inputs;
  KT_TRY(kt_read_inputs(call, made->artifact, invents, &inputs));
  kt_random random = {.state = (uint64_t)call->job->seed};
  for (int i = 0; i < kt_model_input_count(model); i++) {
    kt_dtype dtype = kt_model_input(model, i)->dtype;
    const kt_shape *shape = &inputs.shapes[i];
    if (!inputs.elements[i]) {
      inputs.elements[i] = kt_allocate_aligned(arena, kt_tensor_bytes(dtype, shape));
      kt_invent_input(model, i, shape, &random, inputs.elements[i]);
    }
    KT_TRY(kt_context_bind_input_shaped(made->context, i, inputs.elements[i], shape));
  }
  KT_TRY(kt_context_hold_state(made->context, &inputs.sizes));
  describe_outputs(arena, &inputs, made);
  for (int i = 0; i < made->output_infos.count; i++) {
    size_t size = made->output_infos.items[i].bytes;
    void *memory = kt_allocate_aligned(arena, size);
    made->outputs[i] = memory;
    KT_TRY(kt_context_bind_output(made->context, i, memory, size));
  }
  return NULL;
}

static kt_status prepare_afar(const kt_job_call *call, bool invents, kt_inference *made) {
  kt_arena *arena = call->arena;
  const kt_job *job = call->job;
  const char *path = call->paths.items[0];
  if (job->runners.count > 1)
    return kt_fail(KT_INVALID, "a model runs on one --runner; drop the others");
  kt_artifact *artifact = KT_NEW(arena, kt_artifact, 1);
  kt_arena_defer(arena, release_artifact, artifact);
  KT_TRY(kt_artifact_read_file(path, artifact));
  kt_run_inputs inputs;
  KT_TRY(kt_read_inputs(call, artifact, invents, &inputs));
  kt_runner_options how = {
      .backend = artifact->backend, .listener = job->listener, .interrupted = &job->interrupted};
  KT_TRY(kt_named_device(job, &how.backend, &how.device_index));
  KT_TRY(kt_worker_command(arena, job->runners.items[0], &how.command));
  KT_TRY(kt_runner_open(arena, &how, &made->runner));

  kt_choose_alternative(artifact, &made->runner->facts);
  kt_text request = kt_begin_request(arena, KT_MODEL);
  kt_put_bytes(&request, (kt_bytes){artifact->file.handle, artifact->file.size});
  kt_put_integer(&request, job->threads);
  for (int i = 0; i < artifact->sizes.dimension_count; i++)
    kt_put_integer(&request, inputs.sizes.of[i]);
  kt_put_integer(&request, job->seed);
  int count = artifact->inputs.count - artifact->sizes.state_count;
  kt_put_integer(&request, count);
  for (int i = 0; i < count; i++) {
    const void *elements = inputs.elements[i];
    size_t bytes = kt_tensor_bytes(artifact->inputs.items[i].dtype, &inputs.shapes[i]);
    kt_put_integer(&request, elements != NULL);
    kt_put_bytes(&request, (kt_bytes){elements, elements ? bytes : 0});
  }
  kt_reader reply;
  KT_TRY(kt_annotate(kt_runner_call(made->runner, &request, INFINITY, &reply), "%s", path));
  made->artifact = artifact, made->is_emulated = made->runner->is_emulated;
  made->threads = (int)kt_get_integer(&reply, 1, KT_MOST_THREADS);
  describe_outputs(arena, &inputs, made);
  return kt_runner_check(made->runner, &reply);
}

kt_status kt_prepare_inference(const kt_job_call *call, bool invents_inputs,
                               kt_inference *inference) {
  *inference = (kt_inference){.job = call->job};
  return (call->job->runners.count ? prepare_afar : prepare_here)(call, invents_inputs, inference);
}

static kt_status infer_afar(kt_arena *arena, const kt_inference *inference, kt_run_yield yield,
                            kt_run_time *runs, int count) {
  const kt_artifact *artifact = inference->artifact;
  int launches = yield == KT_LAUNCHES ? artifact->steps.count : 0;
  kt_text request = kt_begin_request(arena, KT_INFER);
  kt_put_integer(&request, count);
  kt_put_integer(&request, launches > 0);
  kt_put_integer(&request, yield == KT_OUTPUTS);
  kt_reader reply;
  KT_TRY(kt_runner_call(inference->runner, &request, INFINITY, &reply));
  for (int i = 0; i < count; i++) {
    runs[i].seconds = kt_get_timing(arena, &reply, 0).total;
    runs[i].timing = kt_get_timing(arena, &reply, launches);
  }
  for (int i = 0; yield == KT_OUTPUTS && i < inference->output_infos.count; i++) {
    kt_bytes output = kt_get_bytes(&reply);
    kt_tensor_info *info = &inference->output_infos.items[i];
    if (info->depends_on_data) {
      kt_shape shape = artifact->outputs.items[i].shape;
      for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kt_get_integer(&reply, 0, shape.dims[axis]);
      set_shape(info, &shape);
    }
    reply.failed |= output.size != info->bytes;
    inference->outputs[i] = output.data;
  }
  return kt_runner_check(inference->runner, &reply);
}

kt_status kt_infer(kt_arena *arena, const kt_inference *inference, kt_run_yield yield,
                   kt_run_time *runs, int count) {
  if (inference->runner) return infer_afar(arena, inference, yield, runs, count);
  for (kt_run_time *run = runs; run != runs + count; run++) {
    KT_TRY(kt_job_check_interrupt(inference->job));
    *run = (kt_run_time){0};
    if (yield == KT_LAUNCHES) {
      run->timing.launches = KT_NEW(arena, double, inference->artifact->steps.count);
    }
    double start = kt_now();
    KT_TRY(kt_context_run_timed(inference->context, &run->timing));
    run->seconds = kt_now() - start;
  }
  for (int i = 0; i < inference->output_infos.count; i++) {
    kt_tensor_info *info = &inference->output_infos.items[i];
    kt_shape shape;
    if (!info->depends_on_data) continue;
    KT_TRY(kt_context_output_shape(inference->context, i, &shape));
    set_shape(info, &shape);
  }
  return NULL;
}

kt_status kt_inference_peak(kt_arena *arena, const kt_inference *inference, size_t model_bytes,
                            kt_peak *peak) {
  *peak = (kt_peak){0};
  if (inference->artifact->backend != KT_CPU) return NULL;
  if (inference->runner) {
    return kt_runner_peak(inference->runner, arena, inference->threads, model_bytes, peak);
  }
  kt_device_facts facts;
  KT_TRY(kt_device_probe(KT_CPU, 0, &facts));
  /* The roof of the instructions that the model was compiled to use. */
  snprintf(facts.architecture, sizeof facts.architecture, "%s", inference->artifact->architecture);
  return kt_measure_peak(&facts, inference->threads, model_bytes, peak);
}
