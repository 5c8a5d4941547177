/* `kerntune report`: one HTML page on a model's tuning. */
#include <stdlib.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/report/page.h"
#include "cli/summary.h"

static kt_status summarise(kt_invocation *call, const json_t *history) {
  const char *path = call->arguments.output;
  json_t *name = json_string(path); /* It fails unless the path is UTF-8. */
  json_t *summary = json_pack("{so sI sI sI so}", "output",
                              name ? name : json_string(kt_printable(call->arena, path)), "trials",
                              (json_int_t)kt_number_at(history, "trials"), "all_trials",
                              (json_int_t)kt_number_at(history, "all_trials"), "untuned",
                              (json_int_t)kt_number_at(history, "untuned"), "unsearched",
                              json_deep_copy(json_object_get(history, "unsearched")));
  char *text = json_dumps(summary, JSON_INDENT(2));
  json_decref(summary);
  if (!text) return kt_out_of_memory();
  kt_arena_defer(call->arena, free, text);
  call->result = text;
  return NULL;
}

static kt_status report(kt_invocation *call) {
  const char *model = call->arguments.operands.items[0];
  const json_t *history;
  call->result = "";
  KT_TRY(kt_job_add_model_file(call->job, model));
  KT_TRY(kt_job_check_output(call->job, call->arguments.output));
  KT_TRY(kt_job_history(call->job));
  KT_TRY(kt_read_json(call->arena, kt_job_result(call->job), &history));
  kt_bytes page = (kt_has_member(history, "kernel") ? kt_kernel_report_page
                                                    : kt_report_page)(call->arena, model, history);
  kt_defer_interruption(NULL);
  KT_TRY(kt_write_file(call->arena, call->arguments.output, page));
  return summarise(call, history);
}

static void show(const kt_invocation *call, const json_t *result) {
  printf("%s: %s, %s untuned\n", kt_printable(call->arena, call->arguments.output),
         kt_count_at(call->arena, result, "all_trials", "trial"),
         kt_count_at(call->arena, result, "untuned", "workload"));
  kt_print_unsearched(call->arena, result);
}

const kt_command kt_report_command = {
    .name = "report",
    .synopsis = "MODEL -o FILE.html",
    .summary = "Write a page on a model's tuning",
    .description = "It shows the latency over tuning time, each workload's share, trials and "
                   "knobs, a roofline, and what is still untuned or never searched. The page needs "
                   "no other file.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_OUTPUT, KT_SETTING_OPTIONS, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT,
    .run = report,
    .show = show,
};
