/* `kerntune run`: one inference, from files to files. */
#include <sys/resource.h>

#include "cli/inference.h"
#include "cli/table.h"
#include "cli/tensor_file.h"

static const char *path_of(const kt_invocation *call, int output) {
  return kt_format(call->arena, "%s/output_%d.npy", call->arguments.output_folder, output);
}

/* No file takes its name until all are written, so all are open at once. */
static kt_status write_outputs(const kt_invocation *call, const kt_inference *inference) {
  struct rlimit open_files;
  if (getrlimit(RLIMIT_NOFILE, &open_files) == 0) {
    open_files.rlim_cur = open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &open_files);
  }
  kt_defer_interruption();
  int count = inference->artifact->outputs.count;
  kt_draft **drafts = KT_NEW(call->arena, kt_draft *, count);
  KT_TRY(kt_make_directories(call->arena, call->arguments.output_folder));
  for (int i = 0; i < count; i++) {
    const kt_tensor_info *output = &inference->artifact->outputs.items[i];
    KT_TRY(kt_draft_open(call->arena, path_of(call, i), &drafts[i]));
    KT_TRY(kt_write_npy(drafts[i], output->dtype, &output->shape, inference->outputs[i]));
  }
  for (int i = 0; i < count; i++) KT_TRY(kt_draft_commit(drafts[i]));
  return NULL;
}

static kt_status print_json(const kt_invocation *call, const kt_inference *inference) {
  json_t *outputs = json_array();
  for (int i = 0; i < inference->artifact->outputs.count; i++) {
    json_t *output = kt_json_tensor(call->arena, &inference->artifact->outputs.items[i]);
    json_object_set_new(output, "file", kt_json_text(call->arena, path_of(call, i)));
    json_array_append_new(outputs, output);
  }
  return kt_print_json(json_pack("{so si}", "outputs", outputs, "threads", inference->threads));
}

static kt_status run(kt_invocation *call) {
  kt_inference inference;
  KT_TRY(kt_prepare_inference(call, false, &inference));
  KT_TRY(kt_infer(call->arena, &inference, KT_OUTPUTS, &(kt_run){0}, 1));
  KT_TRY(write_outputs(call, &inference));
  if (call->arguments.json) return print_json(call, &inference);

  kt_table table = {call->arena, "llll"};
  for (int i = 0; i < inference.artifact->outputs.count; i++) {
    const kt_tensor_info *output = &inference.artifact->outputs.items[i];
    kt_cell(&table, "%s", path_of(call, i));
    kt_cell(&table, "%s", output->name);
    kt_cell(&table, "%s", kt_dtype_name(output->dtype));
    kt_cell(&table, "%s", kt_shape_text(&output->shape).text);
  }
  kt_print_table(&table);
  return NULL;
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
};
