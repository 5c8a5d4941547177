/* `kerntune workloads`: a model's distinct workloads, and what the log holds for each. */
#include <inttypes.h>

#include "cli/json.h"
#include "cli/programs.h"
#include "cli/setting.h"
#include "cli/table.h"

static kt_status print_json(const kt_invocation *call, const kt_program *program,
                            const kt_setting *setting, const kt_selection *selection) {
  kt_arena *arena = call->arena;
  json_t *list = json_array();
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    const kt_choice *choice = &selection->workloads[i];
    json_t *entry =
        json_pack("{ss ss ss si so}", "text", workload->text, "key",
                  kt_format(arena, "%016" PRIx64, workload->key), "label", workload->label, "count",
                  program->workloads.items[i].count, "flops", kt_json_number(workload->flops));
    json_t *best = choice->origin == KT_EXACT ? kt_json_number(choice->seconds * 1e3) : json_null();
    json_object_update_new(entry,
                           json_pack("{ss ss sI so}", "origin", kt_origin_name(choice->origin),
                                     "schedule", kt_schedule_text(arena, &choice->schedule),
                                     "trials", (json_int_t)choice->trials, "best_ms", best));
    json_array_append_new(list, entry);
  }
  return kt_print_json(json_pack(
      "{so si si so}", "target", kt_json_text(arena, kt_target_text(arena, setting->target)),
      "threads", setting->threads, "skipped", call->skipped_records, "workloads", list));
}

static void print_table(const kt_invocation *call, const kt_program *program,
                        const kt_selection *selection) {
  kt_arena *arena = call->arena;
  bool verbose = call->arguments.verbose;
  kt_table table = {arena, "lrrlrrl"};
  kt_cells(&table, "Workload|Count|MFLOP|Schedule|Trials|Best ms");
  kt_cell(&table, "%s", verbose ? "Text" : "");
  double flops = 0;
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_counted_workload *counted = &program->workloads.items[i];
    const kt_choice *choice = &selection->workloads[i];
    flops += counted->count * counted->workload->flops;
    kt_cell(&table, "%s", counted->workload->label);
    kt_cell(&table, "%d", counted->count);
    kt_cell(&table, "%.2f", counted->workload->flops / 1e6);
    kt_cell(&table, "%s", kt_origin_name(choice->origin));
    kt_cell(&table, "%" PRId64, choice->trials);
    kt_cell(&table, "%s",
            choice->origin == KT_EXACT ? kt_milliseconds(arena, choice->seconds) : "-");
    kt_cell(&table, "%s", verbose ? counted->workload->text : "");
  }
  kt_print_table(&table);
  const int *counts = selection->counts;
  printf("\n%s, %.2f MFLOP in all; %d of the %d that can be tuned are\n",
         kt_counted(arena, program->workloads.count, "workload"), flops / 1e6, counts[KT_EXACT],
         counts[KT_EXACT] + counts[KT_SIMILAR] + counts[KT_DEFAULT]);
}

static kt_status workloads(kt_invocation *call) {
  kt_setting setting;
  const kt_program *program;
  const kt_selection *selection;
  KT_TRY(kt_load_program(call, call->arguments.operands.items[0], &program));
  KT_TRY(kt_open_setting(call, KT_LOG_READ, &setting));
  KT_TRY(kt_select_schedules(call->arena, program, &setting, &selection));
  if (call->arguments.json) return print_json(call, program, &setting, selection);
  print_table(call, program, selection);
  return NULL;
}

const kt_command kt_workloads_command = {
    .name = "workloads",
    .synopsis = "MODEL",
    .summary = "List a model's workloads and what is logged for them",
    .description = "MODEL is an ONNX file, a list of workloads or an AutoTVM log. -v adds each "
                   "workload's text, which `kerntune tune --workload` takes.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_SETTING_OPTIONS, KT_COMMON_OPTIONS},
    .run = workloads,
};
