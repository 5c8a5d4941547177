/* `kerntune run`: one inference, from files to files. */
#include <sys/resource.h>

#include "cli/command.h"
#include "cli/table.h"

static kt_status run(kt_invocation *call) {
  /* All the outputs' files are open at once. */
  struct rlimit open_files;
  if (getrlimit(RLIMIT_NOFILE, &open_files) == 0) {
    open_files.rlim_cur = open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &open_files);
  }
  return kt_job_run(call->job, call->arguments.operands.items[0], call->arguments.output_folder);
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_json_list outputs = kt_list_at(call->arena, result, "outputs");
  kt_table table = {.arena = call->arena, .alignments = "llll"};
  for (int i = 0; i < outputs.count; i++) {
    const json_t *output = outputs.items[i];
    kt_cell(&table, "%s", kt_text_at(output, "file"));
    kt_cell(&table, "%s", kt_text_at(output, "name"));
    kt_cell(&table, "%s", kt_text_at(output, "dtype"));
    kt_cell(&table, "%s", kt_shape_of(call->arena, output));
  }
  kt_print_table(&table);
}

const kt_command kt_run_command = {
    .name = "run",
    .synopsis = "MODEL.ktm --input NAME=FILE --output-dir DIR",
    .summary = "Run a compiled model once",
    .description = "Its outputs are written in the graph's order.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_INPUT, KT_OPTION_OUTPUT_DIR, KT_OPTION_DEVICE, KT_OPTION_RUN_THREADS,
                KT_OPTION_RUNNER, KT_COMMON_OPTIONS},
    .required = KT_OPTION_OUTPUT_DIR,
    .run = run,
    .show = show,
};
