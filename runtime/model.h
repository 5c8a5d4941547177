/* What the project's own tools see of a loaded model, beyond the public interface. */
#ifndef KT_RUNTIME_MODEL_H
#define KT_RUNTIME_MODEL_H

#include "runtime/buffers.h"

struct kt_model {
  kt_artifact artifact;
  kt_device device;
  kt_arena *arena; /* holds the two below */
  kt_buffer_plan buffers;
  kt_memory *weights; /* one for each of the plan's; on the CPU, a view of the artifact's */
  kt_code_handle **units;
};

const kt_model *kt_context_model(const kt_context *context);

/* kt_context_run with the device's times; `timing->launches` has room for every step. */
kt_status kt_context_run_timed(kt_context *context, kt_timing *timing);

#endif
