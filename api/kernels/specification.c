/* Opening a job's specification, and describing its space. */
#include "api/kernels/specification.h"

#include <string.h>

#include "api/setting.h"
#include "base/file.h"

/* It is a JSON object, but so is each line of an AutoTVM log. */
static bool starts_as_specification(kt_bytes start) {
  const char *text = start.data;
  size_t at = start.size < 3 ? 0 : (size_t)(kt_after_byte_order_mark(text) - text);
  while (at < start.size && text[at] && strchr(" \t\r\n", text[at])) at++;
  static const char *const keys[] = {"\"ConfigurationSpace\"", "\"KernelSpecification\""};
  bool is_so = false;
  for (int i = 0; i < KT_COUNT(keys) && at < start.size && text[at] == '{'; i++)
    is_so |= memmem(text, start.size, keys[i], strlen(keys[i])) != NULL;
  return is_so;
}

bool kt_is_specification(const kt_model_source *model) {
  if (model->is_in_memory) return starts_as_specification(model->bytes);
  char start[1 << 15];
  int64_t size = kt_peek_file(model->name, start, sizeof start);
  return size > 0 && starts_as_specification((kt_bytes){start, (size_t)size});
}

bool kt_job_has_specification(const kt_job *job) {
  return job->models.count == 1 && !job->workloads.count && !job->workload_files.count &&
         kt_is_specification(job->models.items);
}

static kt_status load_specification(const kt_job_call *call, json_t **root) {
  const kt_model_source *source = call->job->models.items;
  return source->is_in_memory ? kt_load_json(call->arena, source->name, source->bytes, root)
                              : kt_load_json_file(call->arena, source->name, root);
}

static kt_datum given_size(const kt_job_call *call) {
  kt_datum size = {KT_LIST_DATUM};
  if (call->job->problem_size) kt_problem_size_of_text(call->arena, call->job->problem_size, &size);
  return size;
}

kt_status kt_load_kernel(const kt_job_call *call, kt_own_kernel *kernel) {
  const char *path = call->job->models.items[0].name;
  json_t *root;
  KT_TRY(load_specification(call, &root));
  return kt_annotate(kt_read_kernel(call->arena, path, root, given_size(call), kernel), "%s", path);
}

kt_status kt_begin_kernel_setting(const kt_job_call *call, const kt_own_kernel *kernel,
                                  bool needs_device, kt_setting *setting) {
  kt_job *job = call->job;
  const char *given = job->target, *usual = kt_backend_target(kernel->backend);
  if (job->targets.count > 1)
    return kt_fail(KT_INVALID, "a specification takes one --target; drop the others");
  if (!given || strcmp(given, kt_backend_target(KT_CPU)) == 0) job->target = usual;
  kt_status status = kt_begin_setting(call->arena, job, needs_device, setting);
  job->target = given;
  if (status || setting->target->device.backend == kernel->backend) return status;
  return kt_fail(KT_INVALID,
                 "the kernel of %s cannot run on '%s'; use --target %s, or one of its kind",
                 kernel->path, given, usual);
}

kt_status kt_look_up_kernel(const kt_job_call *call, kt_kernel_lookup *lookup) {
  KT_TRY(kt_load_kernel(call, &lookup->kernel));
  KT_TRY(kt_begin_kernel_setting(call, &lookup->kernel, false, &lookup->setting));
  KT_TRY(kt_open_setting_logs(call->arena, call->job, KT_LOG_READ, &lookup->setting));
  return kt_look_up_configuration(call->arena, &lookup->kernel, &lookup->setting, &lookup->found);
}

static json_t *json_count(double count) {
  return count < 0x1p63 ? json_integer((json_int_t)count) : kt_json_number(count);
}

kt_status kt_describe_specification(const kt_job_call *call) {
  const char *path = call->job->models.items[0].name;
  json_t *root;
  kt_specification specification;
  kt_configuration_count count;
  KT_TRY(load_specification(call, &root));
  KT_TRY(kt_annotate(kt_read_specification(call->arena, root, given_size(call), &specification),
                     "%s", path));
  KT_TRY(kt_annotate(kt_count_configurations(call->arena, &specification, &count), "%s", path));
  json_t *parameters = json_array();
  for (int i = 0; i < specification.parameters.count; i++) {
    const kt_parameter *parameter = &specification.parameters.items[i];
    json_t *values = json_array();
    for (int k = 0; k < parameter->values.count; k++)
      json_array_append_new(values, kt_json_of_datum(parameter->values.items[k]));
    json_array_append_new(parameters,
                          json_pack("{ss so}", "name", parameter->name, "values", values));
  }
  return kt_job_set_result(call->job,
                           json_pack("{so sb so so}", "configurations", json_count(count.legal),
                                     "is_exact", count.is_exact, "combinations",
                                     json_count(count.all), "parameters", parameters));
}
