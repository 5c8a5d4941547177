/* What an artifact holds, whatever device it is for. */
#include "api/job.h"
#include "schedules/schedule.h"

static size_t code_bytes(const kt_artifact *artifact) {
  size_t bytes = 0;
  for (int i = 0; i < artifact->units.count; i++) bytes += artifact->units.items[i].size;
  for (int i = 0; i < artifact->alternatives.count; i++)
    bytes += code_bytes(&artifact->alternatives.items[i]);
  return bytes;
}

/* By its schedules, whatever options it was compiled with. */
static bool is_strict(const kt_artifact *artifact) {
  for (int i = 0; i < artifact->notes.count; i++) {
    if (kt_mixes_inputs(artifact->backend, artifact->notes.items[i].schedule)) return false;
  }
  return true;
}

static json_t *json_tensors(kt_arena *arena, const kt_tensor_info *tensors, int count) {
  json_t *list = json_array();
  for (int i = 0; i < count; i++) json_array_append_new(list, kt_json_tensor(arena, &tensors[i]));
  return list;
}

static json_t *json_dimensions(kt_arena *arena, const kt_size_table *table) {
  json_t *list = json_array();
  for (int i = 0; i < table->dimension_count; i++) {
    const kt_dimension *dimension = &table->dimensions[i];
    json_array_append_new(
        list, json_pack("{so sI sI}", "name", kt_json_text(arena, dimension->name), "least",
                        (json_int_t)dimension->least, "most", (json_int_t)dimension->most));
  }
  return list;
}

static json_t *json_states(kt_arena *arena, const kt_artifact *a) {
  json_t *list = json_array();
  for (int i = a->sizes.state_count; i > 0; i--) {
    json_t *state = kt_json_tensor(arena, &a->inputs.items[a->inputs.count - i]);
    json_object_update_new(
        state, json_pack("{so sb}", "output",
                         kt_json_text(arena, a->outputs.items[a->outputs.count - i].name),
                         "in_place", a->sizes.ports.items[a->sizes.ports.count - i].is_appended));
    json_array_append_new(list, state);
  }
  return list;
}

static json_t *json_kernels(kt_arena *arena, const kt_artifact *a) {
  json_t *kernels = json_array();
  json_t **calls = kt_json_arrays(arena, a->notes.count);
  for (int i = 0; i < a->calls.count; i++) {
    const kt_call_note *c = &a->calls.items[i];
    json_array_append_new(calls[c->note], kt_json_call(arena, a->nodes.items, c->nodes));
  }
  for (int i = 0; i < a->notes.count; i++) {
    json_t *kernel = kt_json_note(arena, &a->notes.items[i]);
    json_object_set(kernel, "calls", calls[i]);
    json_array_append_new(kernels, kernel);
  }
  return kernels;
}

static json_t *json_target(kt_arena *arena, const kt_artifact *a) {
  return json_pack("{so so si so sb so si}", "architecture", kt_json_text(arena, a->architecture),
                   "target", kt_json_text(arena, a->target), "threads", a->threads, "features",
                   kt_json_words(arena, kt_cpu_feature_names(arena, a->features)), "strict",
                   is_strict(a), "kernels", json_kernels(arena, a), "launches",
                   kt_plan_at(a, 0).step_count);
}

static kt_status set_result(const kt_job_call *call, const kt_artifact *a) {
  kt_arena *arena = call->arena;
  int states = a->sizes.state_count;
  json_t *bytes = json_pack("{sI sI sI sI}", "file", (json_int_t)a->file.size, "code",
                            (json_int_t)code_bytes(a), "weights", (json_int_t)a->weights.size,
                            "arena", (json_int_t)a->arena_bytes);
  json_t *object =
      json_pack("{si so ss}", "format_version", a->format_version, "compiler_version",
                kt_json_text(arena, a->compiler_version), "device", kt_backend_name(a->backend));
  json_object_update_new(object, json_target(arena, a));
  json_t *alternatives = json_array();
  for (int i = 0; i < a->alternatives.count; i++)
    json_array_append_new(alternatives, json_target(arena, &a->alternatives.items[i]));
  json_object_update_new(
      object, json_pack("{so so so so so so}", "inputs",
                        json_tensors(arena, a->inputs.items, a->inputs.count - states), "outputs",
                        json_tensors(arena, a->outputs.items, a->outputs.count - states), "states",
                        json_states(arena, a), "dimensions", json_dimensions(arena, &a->sizes),
                        "bytes", bytes, "alternatives", alternatives));
  return kt_job_set_result(call->job, object);
}

static void release(void *artifact) {
  kt_artifact_release(artifact);
}

static kt_status inspect(const kt_job_call *call) {
  kt_artifact *artifact = KT_NEW(call->arena, kt_artifact, 1);
  kt_arena_defer(call->arena, release, artifact);
  KT_TRY(kt_artifact_read_file(call->paths.items[0], artifact));
  return set_result(call, artifact);
}

kt_status kt_job_inspect(kt_job *job, const char *artifact) {
  return kt_job_execute(job, inspect, (kt_words){.items = &artifact, .count = 1});
}
