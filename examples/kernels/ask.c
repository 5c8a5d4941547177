/* ask SPEC.json LOG SIZE NAME: looks a parameter up at run time, for a size such as 512x512. */
#include <kerntune/compiler.h>
#include <stdio.h>

int main(int count, char **words) {
  if (count != 5) return fputs("usage: ask SPEC.json LOG SIZE NAME\n", stderr), 2;
  kt_job *job;
  kt_status status = kt_job_create(&job);
  if (!status) status = kt_job_add_model_file(job, words[1]);
  if (!status) status = kt_job_set(job, "db", words[2]);
  if (!status) status = kt_job_set(job, "problem-size", words[3]);
  if (!status) status = kt_job_configuration(job);
  const char *value = status ? NULL : kt_job_parameter(job, words[4]);
  if (value) puts(value);
  if (!value)
    fprintf(stderr, "error: %s\n",
            status ? kt_status_message(status) : "there is no such parameter");
  kt_status_free(status);
  kt_job_free(job);
  return !value;
}
