/* The best of what the log holds for each workload. */
#include "api/logs/filter.h"
#include "api/setting.h"
#include <math.h>

/* NULL if the filter leaves it out. */
static json_t *entry_of(kt_arena *arena, const kt_key_filter *f, const kt_ranking *ranking) {
  const kt_record_key *key = &ranking->key;
  const char *text = key->workload, *label = kt_label_if_kept(arena, f, key);
  if (!label) return NULL;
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
  kt_key_filter f;
  kt_log *log;
  kt_ranking_list rankings;
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_READ, false, &log));
  KT_TRY(kt_make_key_filter(call, log, &f));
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
