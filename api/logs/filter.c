/* A model stands for every workload that it might be cut into. */
#include "api/logs/filter.h"

#include <string.h>

#include "api/kernels/specification.h"
#include "api/programs.h"
#include "api/setting.h"
#include "compiler/select/model_record.h"

static kt_status add_texts(const kt_job_call *call, const kt_setting *setting, kt_key_filter *f) {
  kt_programs programs;
  KT_TRY(kt_load_one_program(call->arena, call->job, setting, &programs));
  kt_workload_list all = kt_possible_workloads(call->arena, programs.items[0]);
  for (int i = 0; i < all.count; i++)
    kt_map_put(&f->texts, all.items[i]->text, strlen(all.items[i]->text), f);
  return NULL;
}

static kt_status add_kernel(const kt_job_call *call, kt_key_filter *f) {
  kt_own_kernel kernel;
  KT_TRY(kt_load_kernel(call, &kernel));
  const char *text = kt_kernel_text(call->arena, &kernel.identity);
  kt_map_put(&f->texts, text, strlen(text), f);
  return NULL;
}

kt_status kt_make_key_filter(const kt_job_call *call, kt_log *log, kt_key_filter *f) {
  *f = (kt_key_filter){.word = call->job->operator_name,
                       .has_model = call->job->models.count > 0,
                       .texts = {.arena = call->arena}};
  const char *target = call->job->target;
  kt_setting setting;
  if (target && strncmp(target, KT_IMPORTED_DEVICE, strlen(KT_IMPORTED_DEVICE)) == 0) {
    if (f->has_model) {
      return kt_fail(KT_INVALID, "imported results belong to no model or specification; leave out "
                                 "--model, or name another --target");
    }
    f->device = target;
    return NULL;
  }
  if (!target && !f->has_model) return NULL;
  KT_TRY(kt_begin_setting(call->arena, call->job, false, &setting));
  if (target) f->device = kt_target_identity(call->arena, setting.target);
  if (!f->has_model) return NULL;
  if (kt_job_has_specification(call->job)) return add_kernel(call, f);
  setting.log = log;
  KT_TRY(add_texts(call, &setting, f));
  if (target) return NULL;
  kt_target other = *setting.target;
  other.device.features ^= KT_CPU_NEON; /* A quantised model has other workloads on Arm. */
  setting.target = &other;
  return add_texts(call, &setting, f);
}

/* A log from another version may have workloads that this one cannot read. */
static const char *label_of(kt_arena *arena, const char *text) {
  kt_kernel_identity kernel;
  if (kt_read_kernel_text(arena, text, &kernel)) return kt_kernel_label(arena, &kernel);
  kt_arena *scratch = kt_arena_child(arena);
  const kt_workload *workload;
  kt_status status = kt_workload_parse(scratch, text, &workload);
  const char *label = kt_format(arena, "%s", status ? "unreadable workload" : workload->label);
  kt_status_free(status);
  kt_arena_destroy(scratch);
  return label;
}

const char *kt_label_if_kept(kt_arena *arena, const kt_key_filter *f, const kt_record_key *key) {
  if (kt_is_model_key(key) || (f->device && strcmp(f->device, key->device) != 0)) return NULL;
  if (f->has_model && !kt_map_get(&f->texts, key->workload, strlen(key->workload))) return NULL;
  const char *label = label_of(arena, key->workload);
  return !f->word || strcasestr(label, f->word) ? label : NULL;
}
