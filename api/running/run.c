/* One inference, from files to files. */
#include "api/running/inference.h"
#include "api/running/tensor_file.h"

static const char *path_of(const kt_job_call *call, int output) {
  return kt_format(call->arena, "%s/output_%d.npy", call->paths.items[1], output);
}

/* No file takes its name until all are written, so all are open at once. */
static kt_status write_outputs(const kt_job_call *call, const kt_inference *inference) {
  KT_TRY(kt_job_begin_writing(call));
  int count = inference->output_infos.count;
  kt_atomic_file **drafts = KT_NEW(call->arena, kt_atomic_file *, count);
  KT_TRY(kt_make_directories(call->arena, call->paths.items[1]));
  for (int i = 0; i < count; i++) {
    const kt_tensor_info *output = &inference->output_infos.items[i];
    KT_TRY(kt_atomic_file_open(call->arena, path_of(call, i), &drafts[i]));
    KT_TRY(kt_write_npy(drafts[i], output->dtype, &output->shape, inference->outputs[i]));
  }
  for (int i = 0; i < count; i++) KT_TRY(kt_atomic_file_commit(drafts[i]));
  return NULL;
}

static kt_status conclude(const kt_job_call *call, const kt_inference *inference) {
  json_t *outputs = json_array();
  for (int i = 0; i < inference->output_infos.count; i++) {
    json_t *output = kt_json_tensor(call->arena, &inference->output_infos.items[i]);
    json_object_set_new(output, "file", kt_json_text(call->arena, path_of(call, i)));
    json_array_append_new(outputs, output);
  }
  return kt_job_set_result(call->job,
                           json_pack("{so si}", "outputs", outputs, "threads", inference->threads));
}

static kt_status run(const kt_job_call *call) {
  kt_inference inference;
  KT_TRY(kt_prepare_inference(call, false, &inference));
  KT_TRY(kt_infer(call->arena, &inference, KT_OUTPUTS, &(kt_run_time){0}, 1));
  KT_TRY(write_outputs(call, &inference));
  return conclude(call, &inference);
}

kt_status kt_job_run(kt_job *job, const char *artifact, const char *output_folder) {
  return kt_job_execute(job, run,
                        (kt_words){.items = (const char *[]){artifact, output_folder}, .count = 2});
}
