/* A result has one time, which becomes its trial's one sample. */
#include "api/logs/t4.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "spec/results.h"
#include "tuner/kernels/records.h"

static const char *const invalidities[KT_OUTCOME_COUNT] = {
    [KT_TRIAL_OK] = "correct",         [KT_TRIAL_UNBUILT] = "compile",
    [KT_TRIAL_UNLAUNCHED] = "runtime", [KT_TRIAL_CRASHED] = "runtime",
    [KT_TRIAL_HUNG] = "timeout",       [KT_TRIAL_WRONG] = "correctness"};

static kt_trial trial_of(kt_arena *arena, const kt_results *results, const kt_result *result) {
  kt_outcome outcome = 0;
  while (outcome < KT_OUTCOME_COUNT && strcmp(invalidities[outcome], result->invalidity) != 0)
    outcome++;
  int64_t *sample = KT_NEW(arena, int64_t, 1);
  if (!outcome) *sample = llround(result->milliseconds * 1e6);
  return (kt_trial){.schedule = kt_configuration_text(arena, results->parameters, result->choices),
                    .template_version = 1,
                    .outcome = outcome < KT_OUTCOME_COUNT ? outcome : KT_TRIAL_UNLAUNCHED,
                    .message = outcome ? kt_printable(arena, result->invalidity) : "",
                    .samples = sample,
                    .sample_count = !outcome,
                    .caches = "warm",
                    .compiler_version = "imported",
                    .date = result->date};
}

kt_status kt_import_results(kt_arena *arena, const char *path, kt_trial_list *trials) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_results_list list;
  KT_TRY(kt_read_results(scratch, path, &list));
  for (const kt_results *results = list.items; results != list.items + list.count; results++) {
    kt_record_key key = kt_kernel_key(arena, &results->kernel,
                                      kt_format(arena, "%s", kt_printable(arena, results->device)),
                                      results->threads);
    for (int i = 0; i < results->all.count; i++) {
      kt_trial trial = trial_of(arena, results, &results->all.items[i]);
      trial.key = key;
      KT_PUSH(arena, *trials, trial);
    }
  }
  kt_arena_destroy(scratch);
  return NULL;
}

/* A template's schedule is `name knob=value ...`. */
static json_t *configuration_of(kt_arena *arena, const char *schedule) {
  json_t *object = json_loads(schedule, 0, NULL);
  if (object) return object;
  object = json_pack("{ss#}", "template", schedule, (int)strcspn(schedule, " "));
  for (const char *at = schedule; (at = strchr(at, ' '));) {
    at++;
    char *name = kt_string_of(arena, at, strcspn(at, " ")), *value = strchr(name, '=');
    int64_t number;
    if (!value) continue;
    *value++ = '\0';
    json_object_set_new(object, name,
                        kt_parse_integer(value, 0, INT64_MAX, &number) ? json_integer(number)
                                                                       : json_string(value));
  }
  return object;
}

static const char *timestamp_of(kt_arena *arena, int64_t date) {
  time_t seconds = (time_t)kt_floor_quotient(date, 1000000);
  struct tm parts = {0};
  char text[64] = "";
  if (gmtime_r(&seconds, &parts)) strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &parts);
  return kt_format(arena, "%s.%06d+00:00", text, (int)kt_floor_remainder(date, 1000000));
}

static json_t *result_of(kt_arena *arena, const kt_trial *trial, double seconds) {
  json_t *runs = json_array(), *measurements = json_array();
  for (int i = 0; i < trial->sample_count; i++)
    json_array_append_new(runs, json_real((double)trial->samples[i] / 1e6));
  if (!trial->outcome)
    json_array_append_new(measurements, json_pack("{ss sf ss}", "name", "time", "value",
                                                  seconds * 1e3, "unit", "ms"));
  return json_pack(
      "{ss so s{so} ss si so s[s] s{ss ss si ss}}", "timestamp", timestamp_of(arena, trial->date),
      "configuration", configuration_of(arena, trial->schedule), "times", "runtimes", runs,
      "invalidity", invalidities[trial->outcome], "correctness", !trial->outcome, "measurements",
      measurements, "objectives", "time", "record", "workload", trial->key.workload, "device",
      trial->key.device, "threads", trial->key.threads, "layouts", trial->key.layouts);
}

static kt_status write_result(kt_arena *arena, json_t *result, kt_atomic_file *output,
                              int64_t *count) {
  char *text = json_dumps(kt_keep_json(arena, result), JSON_REAL_PRECISION(15));
  if (!text) return kt_out_of_memory();
  kt_arena_defer(arena, free, text);
  const char *line = kt_format(arena, "%s\n%s", (*count)++ ? "," : "", text);
  return kt_atomic_file_write(output, line, strlen(line));
}

/* A schedule's time is by its ratio to the default, so that the machine's drift does not reorder
 * them. The samples are those of its latest trial. One without a record gives its failure. */
static kt_status export_key(kt_arena *arena, kt_trial_list trials, bool best_only,
                            kt_atomic_file *output, int64_t *count) {
  kt_record_list records = kt_rank_trials(arena, trials.items, trials.count);
  kt_map known = {.arena = arena}, written = {.arena = arena};
  for (int i = 0; i < records.count; i++)
    kt_map_put(&known, records.items[i].schedule, strlen(records.items[i].schedule),
               &records.items[i]);
  for (int i = 0; i < trials.count; i++) {
    kt_trial *trial = &trials.items[i];
    size_t length = strlen(trial->schedule);
    if (!trial->is_emulated &&
        !trial->outcome == (kt_map_get(&known, trial->schedule, length) != NULL))
      kt_map_put(&written, trial->schedule, length, trial);
  }
  for (const kt_trial *trial = trials.items; trial != trials.items + trials.count; trial++) {
    size_t length = strlen(trial->schedule);
    const kt_record *record = kt_map_get(&known, trial->schedule, length), *best = records.items;
    if (kt_map_get(&written, trial->schedule, length) != trial ||
        (best_only && (!record || record != best)))
      continue;
    double seconds = !record           ? 0
                     : trial->baseline ? best->seconds * record->ratio / best->ratio
                                       : record->seconds;
    KT_TRY(write_result(arena, result_of(arena, trial, seconds), output, count));
  }
  return NULL;
}

kt_status kt_export_t4(const kt_job_call *call, kt_log *log, kt_atomic_file *output,
                       int64_t *count) {
  static const char start[] = "{\"schema_version\": \"1.0.0\", \"metadata\": {\"timeunit\": "
                              "\"milliseconds\"}, \"results\": [",
                    end[] = "\n]}\n";
  kt_key_filter filter;
  kt_ranking_list rankings;
  KT_TRY(kt_make_key_filter(call, log, &filter));
  KT_TRY(kt_log_all_rankings(log, call->arena, &rankings));
  KT_TRY(kt_atomic_file_write(output, start, strlen(start)));
  *count = 0;
  for (int i = 0; i < rankings.count; i++) {
    kt_arena *scratch = kt_arena_child(call->arena);
    kt_trial_list trials = {0};
    if (kt_label_if_kept(scratch, &filter, &rankings.items[i].key))
      KT_TRY(kt_log_trials(log, scratch, &rankings.items[i].key, &trials));
    KT_TRY(export_key(scratch, trials, call->job->best_only, output, count));
    KT_TRY(kt_job_check_interrupt(call->job));
    kt_arena_destroy(scratch);
  }
  return kt_atomic_file_write(output, end, strlen(end));
}
