/* Looking up a kernel's configuration, for a header or for a program that asks. */
#include <string.h>

#include "api/kernels/specification.h"
#include "api/setting.h"
#include "api/tuning_command.h"
#include "base/file.h"
#include "spec/source.h"

static const char *describe_fallback(const kt_job_call *call, const kt_kernel_lookup *lookup) {
  kt_arena *arena = call->arena;
  const kt_found_configuration *found = &lookup->found;
  const char *label = kt_kernel_label(arena, &lookup->kernel.identity),
             *command = kt_tuning_command(arena, call->job);
  kt_text text = {.arena = arena};
  if (!lookup->kernel.source) {
    kt_append(&text, "the source %s does not exist, so no record of %s is exact",
              lookup->kernel.source_path, label);
  } else if (found->origin == KT_DEFAULT && found->has_other_sources) {
    kt_append(&text, "the source or the options of %s have changed since it was tuned", label);
  } else {
    kt_append(&text, "%s has not been tuned for [%s]", label, found->own_key.device);
    if (lookup->kernel.backend == KT_CPU)
      kt_append(&text, " on %s", kt_counted(arena, found->own_key.threads, "thread"));
  }
  kt_kernel_identity other;
  if (found->origin == KT_SIMILAR && kt_read_kernel_text(arena, found->key.workload, &other)) {
    kt_append(&text, "; it fell back to the best of %s on [%s]", kt_kernel_label(arena, &other),
              strcmp(found->key.device, found->own_key.device) == 0 ? "that device"
                                                                    : found->key.device);
  } else {
    kt_append(&text, "; it fell back to the default configuration");
  }
  kt_append(&text, command ? "; tune with: %s" : "; tune it first%s", command ? command : "");
  return text.data;
}

static kt_status find(const kt_job_call *call, kt_kernel_lookup *lookup) {
  KT_TRY(kt_look_up_kernel(call, lookup));
  KT_TRY(kt_job_check_interrupt(call->job));
  if (lookup->found.origin == KT_EXACT) return NULL;
  if (call->job->requires_tuned)
    return kt_fail(KT_NOT_FOUND, "--require-tuned: %s", describe_fallback(call, lookup));
  kt_tell(&call->job->listener, KT_WARNING, "%s", describe_fallback(call, lookup));
  return NULL;
}

static kt_status set_result(const kt_job_call *call, const kt_kernel_lookup *lookup,
                            const char *path) {
  kt_job *job = call->job;
  const kt_found_configuration *found = &lookup->found;
  kt_parameter_list parameters = lookup->kernel.space.parameters;
  job->parameters = (kt_map){.arena = job->results};
  for (int i = 0; i < parameters.count; i++) {
    const kt_parameter *own = &parameters.items[i];
    kt_map_put(&job->parameters, own->name, strlen(own->name),
               kt_format(job->results, "%s",
                         kt_defined_value(call->arena, own->values.items[found->choices[i]])));
  }
  return kt_job_set_result(
      job, json_pack("{so so si ss s{si si si} so so}", "output", kt_json_text(call->arena, path),
                     "target", kt_json_text(call->arena, found->own_key.device), "threads",
                     found->own_key.threads, "origin", kt_origin_name(found->origin), "schedules",
                     "exact", found->origin == KT_EXACT, "similar", found->origin == KT_SIMILAR,
                     "default", found->origin == KT_DEFAULT, "ms",
                     kt_json_if_known(found->origin == KT_EXACT ? found->record.seconds * 1e3 : 0),
                     "parameters", kt_json_of_configuration(parameters, found->choices)));
}

kt_status kt_compile_specification(const kt_job_call *call) {
  kt_job *job = call->job;
  const char *path = call->paths.count ? call->paths.items[0] : NULL;
  kt_kernel_lookup lookup;
  if (path) KT_TRY(kt_check_output(call->arena, job, path));
  KT_TRY(find(call, &lookup));
  const kt_own_kernel *kernel = &lookup.kernel;
  bool is_source = path && kt_same_file(path, kernel->source_path);
  for (int i = 0; path && i < kernel->included.count; i++)
    is_source |= kt_same_file(path, kernel->included.items[i]);
  if (is_source)
    return kt_fail(
        KT_INVALID,
        "the output would replace %s, which is part of the kernel's source; name another file",
        path);
  const char *header = kt_format(
      job->results, "%s for %s: the %s configuration. */\n%s", KT_TUNED_HEADER_MARK,
      kt_kernel_label(call->arena, &kernel->identity), kt_origin_name(lookup.found.origin),
      kt_definitions(call->arena, kernel->space.parameters, lookup.found.choices));
  kt_bytes file = {header, strlen(header)};
  if (path) KT_TRY(kt_job_begin_writing(call));
  if (path) KT_TRY(kt_write_file(call->arena, path, file));
  job->artifact = file;
  return set_result(call, &lookup, path);
}

static kt_status configuration(const kt_job_call *call) {
  if (!kt_job_has_specification(call->job))
    return kt_fail(KT_INVALID, "a configuration is that of a kernel; give the job one T1 "
                               "specification that exists, and nothing else");
  kt_kernel_lookup lookup;
  KT_TRY(find(call, &lookup));
  return set_result(call, &lookup, NULL);
}

kt_status kt_job_configuration(kt_job *job) {
  return kt_job_execute(job, configuration, (kt_words){0});
}

const char *kt_job_parameter(const kt_job *job, const char *name) {
  return name ? kt_map_get(&job->parameters, name, strlen(name)) : NULL;
}
