/* Loading: checks that an artifact suits the device, and puts its code and weights there. */
#include "runtime/model.h"

#include <stdlib.h>

#include "runtime/alternatives.h"
#include "runtime/cpu/host.h"

static kt_status open_device(kt_model *model, const char *name, const char *device_name) {
  kt_artifact *artifact = &model->artifact;
  const char *built_for = kt_backend_name(artifact->backend);
  const char *asked = device_name ? device_name : built_for;
  kt_backend backend;
  int index;
  if (!kt_parse_device_name(asked, &backend, &index)) {
    return kt_fail(KT_INVALID, "'%s' is not a device; use cpu, cuda:N or opencl:N", asked);
  }
  if (backend != artifact->backend) {
    return kt_fail(KT_WRONG_DEVICE,
                   "%s was compiled for %s (%s), not %s; compile it with --target %s", name,
                   built_for, artifact->architecture, asked, kt_backend_target(backend));
  }
  KT_TRY(kt_annotate(kt_device_open(backend, index, &model->device),
                     "%s was compiled for %s (%s), and cannot run here", name, built_for,
                     artifact->architecture));
  const kt_device_facts *facts = &model->device.facts;
  kt_choose_alternative(artifact, facts);
  kt_release_unused_weights(artifact);
  kt_status reason = model->device.driver->accept(model->device.handle, artifact->architecture);
  if (!reason) reason = kt_check_cpu_features(facts->features, artifact->features);
  if (!reason)
    return kt_annotate(kt_enable_cpu_features(artifact->features), "cannot load %s", name);
  kt_cpu_features extensions =
      backend == KT_CPU
          ? kt_cpu_extensions(kt_cpu_level_named(facts->architecture), facts->features)
          : 0;
  kt_status status = kt_fail(
      KT_WRONG_DEVICE,
      "%s was compiled for %s (%s), not %s: %s; compile it with --target \"%s=%s%s%s\"", name,
      built_for, artifact->architecture, asked, kt_status_message(reason),
      backend == KT_CPU    ? "llvm -mcpu"
      : backend == KT_CUDA ? "cuda -arch"
                           : "opencl -arch",
      facts->architecture, extensions ? " -mattr=" : "", kt_cpu_feature_list(extensions, "+").text);
  kt_status_free(reason);
  return status;
}

static kt_status plan_buffers(kt_arena *arena, void *context) {
  kt_model *model = context;
  KT_TRY(
      kt_plan_buffers(arena, &model->artifact, model->device.largest_allocation, &model->buffers));
  model->weights = KT_NEW(arena, kt_memory, model->buffers.weights.count);
  return NULL;
}

static kt_status upload_weights(kt_model *model) {
  const kt_driver *driver = model->device.driver;
  for (int i = 0; i < model->buffers.weights.count; i++) {
    kt_byte_range span = model->buffers.weights.items[i];
    kt_bytes piece = {.data = (const char *)model->artifact.weights.data + span.offset,
                      .size = span.size};
    if (driver->uses_host_memory) {
      model->weights[i] = (kt_memory){.handle = (void *)piece.data, .size = piece.size};
    } else {
      KT_TRY(driver->allocate(model->device.handle, piece.size, &model->weights[i]));
      KT_TRY(driver->upload(model->device.handle, &model->weights[i], piece));
    }
  }
  return NULL;
}

static kt_status install(kt_model *model, const char *name, const char *device_name) {
  KT_TRY(open_device(model, name, device_name));
  const kt_artifact *artifact = &model->artifact;
  const kt_driver *driver = model->device.driver;
  model->units = calloc((size_t)artifact->units.count + 1, sizeof *model->units);
  model->arena = kt_arena_create();
  if (!model->units || !model->arena) return kt_out_of_memory();
  KT_TRY(kt_annotate(kt_arena_run_in(model->arena, plan_buffers, model), "cannot load %s", name));
  for (int i = 0; i < artifact->units.count; i++) {
    KT_TRY(driver->load(model->device.handle, artifact->units.items[i], KT_LOADED_OFTEN,
                        &model->units[i]));
  }
  return upload_weights(model);
}

static kt_status finish(kt_status status, const char *name, const char *device, kt_model **model) {
  if (!status) status = install(*model, name, device);
  if (status) {
    kt_model_free(*model);
    *model = NULL;
  }
  return status;
}

kt_status kt_model_load_file(const char *path, const char *device, kt_model **model) {
  *model = calloc(1, sizeof **model);
  if (!*model) return kt_out_of_memory();
  return finish(kt_artifact_read_file(path, &(*model)->artifact), path, device, model);
}

kt_status kt_model_load_memory(const void *bytes, size_t size, const char *device,
                               kt_model **model) {
  const char *name = "the model";
  *model = calloc(1, sizeof **model);
  if (!*model) return kt_out_of_memory();
  kt_status status = kt_artifact_read_bytes((kt_bytes){bytes, size}, name, &(*model)->artifact);
  return finish(status, name, device, model);
}

void kt_model_free(kt_model *model) {
  if (!model) return;
  const kt_driver *driver = model->device.driver;
  for (int i = 0; model->units && i < model->artifact.units.count; i++) {
    driver->unload(model->device.handle, model->units[i]);
  }
  for (int i = 0; model->weights && i < model->buffers.weights.count; i++) {
    if (!driver->uses_host_memory) driver->release(model->device.handle, &model->weights[i]);
  }
  kt_arena_destroy(model->arena);
  kt_device_close(&model->device);
  kt_artifact_release(&model->artifact);
  free(model->units);
  free(model);
}

const char *kt_model_backend(const kt_model *model) {
  return kt_backend_name(model->artifact.backend);
}

int kt_model_input_count(const kt_model *model) {
  return model->artifact.inputs.count - model->artifact.sizes.state_count;
}

int kt_model_output_count(const kt_model *model) {
  return model->artifact.outputs.count - model->artifact.sizes.state_count;
}

const kt_tensor_info *kt_model_input(const kt_model *model, int index) {
  bool exists = index >= 0 && index < kt_model_input_count(model);
  return exists ? &model->artifact.inputs.items[index] : NULL;
}

const kt_tensor_info *kt_model_output(const kt_model *model, int index) {
  bool exists = index >= 0 && index < kt_model_output_count(model);
  return exists ? &model->artifact.outputs.items[index] : NULL;
}

void kt_invent_input(const kt_model *model, int index, const kt_shape *shape, kt_random *random,
                     void *elements) {
  kt_dtype dtype = kt_model_input(model, index)->dtype;
  kt_fill_random(random, dtype, kt_shape_elements(shape), elements);
  if (!model->artifact.sizes.state_count || kt_is_float(dtype)) return;
  for (int64_t i = 0; i < kt_shape_elements(shape); i++)
    kt_set_integer_element(dtype, elements, i, 1);
}

bool kt_model_has_open_loop(const kt_model *model) {
  enum { MANY_TRIPS = 1 << 20 };
  const kt_control *control = &model->artifact.control;
  for (int i = 0; i + 1 < control->directives.count; i++) {
    const kt_directive *d = &control->directives.items[i];
    if (d->op != KT_DO_LOOP) continue;
    if (d[1].op != KT_DO_JUMP_AT) return true;
    const kt_term *trips = &model->artifact.sizes.terms.items[d[1].second];
    if (trips->op == KT_TERM_CONSTANT && trips->first > MANY_TRIPS) return true;
  }
  return false;
}
