/* Lookup: a model's distinct workloads, and what the log holds for each. */
#include <inttypes.h>

#include "api/coverage.h"
#include "api/kernels/specification.h"
#include "api/programs.h"
#include "api/setting.h"

static json_t *json_float_fallbacks(kt_arena *arena, const kt_graph *graph) {
  json_t *list = json_array();
  for (int i = 0; i < graph->float_fallbacks.count; i++) {
    const kt_float_fallback *fallback = &graph->float_fallbacks.items[i];
    json_array_append_new(list, json_pack("{so ss}", "node", kt_json_text(arena, fallback->node),
                                          "reason", fallback->reason));
  }
  return list;
}

static json_t *json_members(const kt_workload *workload) {
  json_t *list = json_array();
  for (int i = 0; i < workload->member_count; i++)
    json_array_append_new(list, json_string(workload->members[i].workload->text));
  return list;
}

static kt_status set_result(const kt_job_call *call, const kt_programs *programs,
                            const kt_setting *setting, const kt_selection *selection) {
  kt_arena *arena = call->arena;
  const kt_program *program = selection->assignment->program;
  kt_coverage coverage = kt_begin_coverage(call);
  KT_TRY(kt_add_coverage(&coverage, setting, selection));
  kt_trial_count *counts = KT_NEW(arena, kt_trial_count, program->workloads.count);
  for (int i = 0; i < program->workloads.count; i++) {
    if (selection->workloads[i].origin == KT_FIXED) continue;
    KT_TRY(kt_count_trials(arena, setting, selection, program->workloads.items[i].workload,
                           &counts[i]));
  }
  json_t *list = json_array(), **calls = kt_json_arrays(arena, program->workloads.count);
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *c = &program->calls.items[i];
    json_array_append_new(calls[c->workload],
                          kt_json_call(arena, program->graph->nodes.items, c->nodes));
  }
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    const kt_choice *choice = &selection->workloads[i];
    json_t *entry =
        json_pack("{ss ss ss si so}", "text", workload->text, "key",
                  kt_format(arena, "%016" PRIx64, workload->key), "label", workload->label, "count",
                  program->workloads.items[i].count, "flops", kt_json_number(workload->flops));
    json_t *best = choice->origin == KT_EXACT ? kt_json_number(choice->seconds * 1e3) : json_null();
    json_object_update_new(
        entry,
        json_pack("{ss ss sI sI sb so sO}", "origin", kt_origin_name(choice->origin), "schedule",
                  kt_schedule_text(arena, &choice->schedule), "trials", (json_int_t)choice->trials,
                  "all_trials", (json_int_t)counts[i].trials, "unsearched",
                  kt_is_unsearched(&coverage, workload), "best_ms", best, "calls", calls[i]));
    json_object_set_new(entry, "members", json_members(workload));
    json_array_append_new(list, entry);
  }
  return kt_job_set_result(
      call->job, json_pack("{so si si so so so}", "target",
                           kt_json_text(arena, kt_target_text(arena, setting->target)), "threads",
                           setting->threads, "skipped", programs->skipped_records, "unsearched",
                           kt_json_coverage(&coverage), "float_fallbacks",
                           json_float_fallbacks(arena, program->graph), "workloads", list));
}

static kt_status list_workloads(const kt_job_call *call) {
  if (kt_job_has_specification(call->job)) return kt_describe_specification(call);
  kt_programs programs;
  kt_setting setting;
  const kt_selection *selection;
  KT_TRY(kt_open_setting(call->arena, call->job, &setting));
  KT_TRY(kt_load_one_program(call->arena, call->job, &setting, &programs));
  KT_TRY(kt_select_schedules(call->arena, programs.items[0], &setting, &selection));
  KT_TRY(kt_job_check_interrupt(call->job));
  return set_result(call, &programs, &setting, selection);
}

kt_status kt_job_workloads(kt_job *job) {
  return kt_job_execute(job, list_workloads, (kt_words){0});
}
