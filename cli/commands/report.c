/* `kerntune report`: one HTML page on a model's tuning. */
#include "api/programs.h"
#include "api/setting.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/report/page.h"

static kt_status report(kt_invocation *call) {
  kt_arena *arena = call->arena;
  const char *model = call->arguments.operands.items[0], *path = call->arguments.output;
  kt_programs programs;
  kt_setting setting;
  kt_model_findings findings;
  KT_TRY(kt_job_add_model_file(call->job, model));
  KT_TRY(kt_check_output(arena, call->job, path));
  KT_TRY(kt_load_programs(arena, call->job, &programs));
  KT_TRY(kt_open_setting(arena, call->job, KT_LOG_READ, &setting));
  KT_TRY(kt_gather_findings(arena, model, programs.items[0], &setting, &findings));
  kt_bytes page = kt_report_page(arena, &findings);
  kt_defer_interruption();
  KT_TRY(kt_write_file(arena, path, page));

  int untuned = findings.selection->counts[KT_SIMILAR] + findings.selection->counts[KT_DEFAULT];
  if (call->arguments.json) {
    return kt_print_json(json_pack("{so si si}", "output", kt_json_text(arena, path), "trials",
                                   findings.tried, "untuned", untuned));
  }
  printf("%s: %s, %s untuned\n", kt_printable(arena, path),
         kt_counted(arena, findings.tried, "trial"), kt_counted(arena, untuned, "workload"));
  return NULL;
}

const kt_command kt_report_command = {
    .name = "report",
    .synopsis = "MODEL -o FILE.html",
    .summary = "Write a page on a model's tuning",
    .description = "It shows the latency over tuning time, each workload's share, trials and "
                   "knobs, a roofline, and what is still untuned. The page needs no other file.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_OUTPUT, KT_SETTING_OPTIONS, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = report,
};
