/* The table of templates. */
#include "schedules/schedule.h"

static const kt_template *const cpu_templates[] = {NULL};

static const kt_template *const gpu_templates[] = {NULL};

const kt_template *const *kt_templates_of(kt_backend backend) {
  return backend == KT_CPU ? cpu_templates : gpu_templates;
}
