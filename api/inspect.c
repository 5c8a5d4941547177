/* What an artifact holds, whatever device it is for. */
#include "api/job.h"
#include "schedules/schedule.h"

static size_t code_bytes(const kt_artifact *artifact) {
  size_t bytes = 0;
  for (int i = 0; i < artifact->units.count; i++) bytes += artifact->units.items[i].size;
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

static kt_status set_result(const kt_job_call *call, const kt_artifact *a) {
  kt_arena *arena = call->arena;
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
  json_t *bytes = json_pack("{sI sI sI sI}", "file", (json_int_t)a->file.size, "code",
                            (json_int_t)code_bytes(a), "weights", (json_int_t)a->weights.size,
                            "arena", (json_int_t)a->arena_bytes);
  json_t *object =
      json_pack("{si so ss so so si}", "format_version", a->format_version, "compiler_version",
                kt_json_text(arena, a->compiler_version), "device", kt_backend_name(a->backend),
                "architecture", kt_json_text(arena, a->architecture), "target",
                kt_json_text(arena, a->target), "threads", a->threads);
  json_object_set_new(object, "features",
                      kt_json_words(arena, kt_cpu_feature_names(arena, a->features)));
  json_object_set_new(object, "strict", json_boolean(is_strict(a)));
  json_object_set_new(object, "inputs", json_tensors(arena, a->inputs.items, a->inputs.count));
  json_object_set_new(object, "outputs", json_tensors(arena, a->outputs.items, a->outputs.count));
  json_object_set_new(object, "bytes", bytes);
  json_object_set_new(object, "kernels", kernels);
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
