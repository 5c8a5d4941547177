/* The devices here, the named targets, and target files. */
#include "api/setting.h"
#include "api/targets.h"
#include "base/file.h"
#include "runtime/driver.h"

enum { MOST_OF_A_KIND = 64 };

static json_t *json_features(kt_arena *arena, const kt_target *target) {
  return kt_json_words(arena, kt_cpu_feature_names(arena, target->device.features));
}

/* Adds a device with its target, or else to `unavailable` with the reason. False once the back end
 * has no more devices. */
static bool add_device(kt_arena *arena, kt_backend backend, int index, json_t *available,
                       json_t *unavailable) {
  kt_device_facts facts;
  kt_target target;
  kt_status status = kt_device_probe(backend, index, &facts);
  kt_code code = kt_status_code(status);
  bool is_absent = code == KT_NOT_FOUND || code == KT_UNAVAILABLE;
  if (!status) status = kt_target_from_device(&facts, &target);
  if (index == 0 || !is_absent) {
    const char *kind = kt_backend_name(backend);
    const char *name =
        backend == KT_CPU || is_absent ? kind : kt_format(arena, "%s:%d", kind, index);
    const char *text = status ? kt_status_message(status) : kt_target_text(arena, &target);
    json_t *device = json_pack("{ss ss so}", "name", name, "device", kind,
                               status ? "reason" : "target", kt_json_text(arena, text));
    if (!status) json_object_set_new(device, "features", json_features(arena, &target));
    json_array_append_new(status ? unavailable : available, device);
  }
  kt_status_free(status);
  return !is_absent && backend != KT_CPU;
}

static kt_status list_devices(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  json_t *available = json_array(), *unavailable = json_array();
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    int index = 0;
    while (index < MOST_OF_A_KIND && add_device(arena, backend, index, available, unavailable))
      index++;
  }
  return kt_job_set_result(call->job, json_pack("{so so so}", "devices", available, "unavailable",
                                                unavailable, "named_targets",
                                                kt_json_words(arena, kt_target_names(arena))));
}

static kt_status describe_target(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  kt_target target;
  KT_TRY(kt_resolve_target(arena, call->job, true, &target));
  const char *text = kt_target_text(arena, &target), *path = call->job->export_file;
  if (path) {
    kt_text file = {.arena = arena};
    kt_append(&file, "# A Kerntune target. Give this file to --target.\n%s\n", text);
    KT_TRY(kt_check_output(arena, call->job, path));
    KT_TRY(kt_job_begin_writing(call));
    KT_TRY(kt_write_file(arena, path, (kt_bytes){file.data, file.size}));
  }
  return kt_job_set_result(
      call->job, json_pack("{ss so so so}", "device", kt_backend_name(target.device.backend),
                           "target", kt_json_text(arena, text), "features",
                           json_features(arena, &target), "file", kt_json_text(arena, path)));
}

kt_status kt_job_devices(kt_job *job) {
  bool names_one = job->export_file || job->target || job->runners.count || job->device;
  return kt_job_execute(job, names_one ? describe_target : list_devices, (kt_words){0});
}
