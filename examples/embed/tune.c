/* tune MODEL.onnx OUT.ktm TIME: tunes and compiles from within a program. */
#include <kerntune/compiler.h>
#include <stdio.h>

static void show(void *context, const kt_job_progress *progress) {
  (void)context;
  if (progress->label) fprintf(stderr, "%.3f ms: %s\n", progress->estimated_ms, progress->label);
}

int main(int count, char **words) {
  if (count != 4) {
    fputs("usage: tune MODEL.onnx OUT.ktm TIME\n", stderr);
    return 2;
  }
  kt_job *job;
  kt_status status = kt_job_create(&job);
  if (!status) kt_job_on_progress(job, show, NULL);
  if (!status) status = kt_job_add_model_file(job, words[1]);
  if (!status) status = kt_job_set(job, "time", words[3]);
  if (!status) status = kt_job_tune(job);
  if (!status) status = kt_job_compile(job, words[2]);
  if (!status) puts(kt_job_result(job));
  if (status) fprintf(stderr, "error: %s\n", kt_status_message(status));
  int failed = status != NULL;
  kt_status_free(status);
  kt_job_free(job);
  return failed;
}
