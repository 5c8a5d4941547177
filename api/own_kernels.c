/* Describing a specification's space, and replaying a measured one. */
#include "api/own_kernels.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "spec/json_file.h"
#include "tuner/replay.h"
#include "tuner/search/search.h"

/* AutoTVM's logs may have that ending too. */
bool kt_is_specification(kt_arena *arena, const kt_model_source *model) {
  const char *ending = strrchr(model->name, '.');
  if (model->is_in_memory || !ending || strcasecmp(ending, ".json") != 0) return false;
  kt_bytes text;
  kt_status status = kt_read_file(arena, model->name, &text);
  bool is_so = !status && strstr(text.data, "\"ConfigurationSpace\"");
  kt_status_free(status);
  return is_so;
}

static json_t *json_count(double count) {
  return count < 0x1p63 ? json_integer((json_int_t)count) : kt_json_number(count);
}

kt_status kt_describe_specification(const kt_job_call *call) {
  const char *path = call->job->models.items[0].name;
  kt_specification specification;
  kt_configuration_count count;
  KT_TRY(kt_read_specification(call->arena, path, &specification));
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

static json_t *json_best(const kt_results *results, const kt_result *best) {
  if (!best) return json_null();
  json_t *parameters = json_object();
  for (int i = 0; i < results->parameters.count; i++) {
    const kt_parameter *parameter = &results->parameters.items[i];
    json_object_set_new(parameters, parameter->name,
                        kt_json_of_datum(parameter->values.items[best->choices[i]]));
  }
  return json_pack("{so sf}", "parameters", parameters, "ms", best->milliseconds);
}

kt_status kt_tune_by_replay(const kt_job_call *call, const kt_tune_options *options) {
  kt_job *job = call->job;
  if (job->models.count || job->workloads.count || job->workload_files.count || job->runners.count)
    return kt_fail(KT_INVALID, "--replay measures nothing; drop the models, workloads and runners");
  kt_tune_options own = *options;
  if (own.preset.strategy == &kt_guided_strategy) own.preset.strategy = &kt_bayesian_strategy;
  kt_results results;
  kt_replay replay;
  KT_TRY(kt_read_results(call->arena, job->replay_file, &results));
  KT_TRY(kt_replay_search(call->arena, &results, &own, &replay));
  return kt_job_set_result(
      job, json_pack("{sI sI sf sf si so}", "trials", (json_int_t)replay.trials, "failed",
                     (json_int_t)replay.failed, "seconds", kt_now() - call->started,
                     "search_seconds", replay.search_seconds, "configurations", results.all.count,
                     "best", json_best(&results, replay.best)));
}
