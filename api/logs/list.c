/* The best of what the log holds for each workload. */
#include <math.h>
#include <string.h>

#include "api/programs.h"
#include "api/setting.h"
#include "api/targets.h"
#include "base/map.h"
#include "compiler/select/model_record.h"

typedef struct filter {
  const char *device, *word;
  bool has_model;
  kt_map texts; /* of the model's workloads */
} filter;

static kt_status add_texts(const kt_job_call *call, const kt_setting *setting, filter *f) {
  kt_programs programs;
  KT_TRY(kt_load_one_program(call->arena, call->job, setting, &programs));
  const kt_program *program = programs.items[0];
  kt_workload_list all = kt_possible_workloads(call->arena, program);
  for (int i = 0; i < all.count; i++) {
    const char *text = all.items[i]->text;
    kt_map_put(&f->texts, text, strlen(text), f);
  }
  return NULL;
}

static kt_status make_filter(const kt_job_call *call, kt_log *log, filter *f) {
  *f = (filter){.device = NULL,
                .word = call->job->operator_name,
                .has_model = call->job->models.count > 0,
                .texts = {.arena = call->arena}};
  if (!call->job->target && !f->has_model) return NULL;
  kt_setting setting;
  KT_TRY(kt_begin_setting(call->arena, call->job, false, &setting));
  if (call->job->target) f->device = kt_target_identity(call->arena, setting.target);
  if (!f->has_model) return NULL;
  setting.log = log;
  KT_TRY(add_texts(call, &setting, f));
  if (call->job->target) return NULL;
  kt_target other = *setting.target;
  other.device.features ^= KT_CPU_NEON; /* A quantised model has other workloads on Arm. */
  setting.target = &other;
  return add_texts(call, &setting, f);
}

/* A log from another version may have workloads that this one cannot read. */
static const char *label_of(kt_arena *arena, const char *text) {
  kt_arena *scratch = kt_arena_child(arena);
  const kt_workload *workload;
  kt_status status = kt_workload_parse(scratch, text, &workload);
  const char *label = kt_format(arena, "%s", status ? "unreadable workload" : workload->label);
  kt_status_free(status);
  kt_arena_destroy(scratch);
  return label;
}

/* NULL if the filter leaves it out. */
static json_t *entry_of(kt_arena *arena, const filter *f, const kt_ranking *ranking) {
  const kt_record_key *key = &ranking->key;
  const char *text = key->workload;
  if (kt_is_model_key(key)) return NULL;
  if (f->device && strcmp(f->device, key->device) != 0) return NULL;
  if (f->has_model && !kt_map_get(&f->texts, text, strlen(text))) return NULL;
  const char *label = label_of(arena, text);
  if (f->word && !strcasestr(label, f->word)) return NULL;
  const kt_record *best = ranking->records.items;
  return json_pack(
      "{so ss so si so sI so so so sb}", "text", kt_json_text(arena, text), "label", label,
      "target", kt_json_text(arena, key->device), "threads", key->threads, "layouts",
      kt_json_text(arena, key->layouts), "trials", (json_int_t)ranking->trials, "best_ms",
      kt_json_number(best ? best->seconds * 1e3 : NAN), "speedup",
      kt_json_number(best ? 1 / best->ratio : NAN), "schedule",
      kt_json_text(arena, best ? best->schedule : NULL), "confirmed", best && best->is_confirmed);
}

static kt_status list(const kt_job_call *call) {
  filter f;
  kt_log *log;
  kt_ranking_list rankings;
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_READ, false, &log));
  KT_TRY(make_filter(call, log, &f));
  KT_TRY(kt_log_all_rankings(log, call->arena, &rankings));
  KT_TRY(kt_job_check_interrupt(call->job));
  json_int_t trials = 0;
  json_t *entries = json_array();
  for (int i = 0; i < rankings.count; i++) {
    trials += rankings.items[i].trials;
    json_t *entry = entry_of(call->arena, &f, &rankings.items[i]);
    if (entry) json_array_append_new(entries, entry);
  }
  return kt_job_set_result(call->job, json_pack("{sI so}", "trials", trials, "workloads", entries));
}

kt_status kt_job_db_list(kt_job *job) {
  return kt_job_execute(job, list, (kt_words){0});
}
