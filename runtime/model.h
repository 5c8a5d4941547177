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

/* KT_INVALID, naming the dimension if there is one, unless the port takes `shape`. */
kt_status kt_check_port_shape(const kt_tensor_info *info, const kt_shape *shape);

/* For timing: random elements of an input. With states, integers are all 1, since a decoder's mask
 * may have to cover its whole cache. */
void kt_invent_input(const kt_model *model, int index, const kt_shape *shape, kt_random *random,
                     void *elements);

/* For timing: until a reset, every run starts from states of zeros at `sizes`. */
kt_status kt_context_hold_state(kt_context *context, const kt_sizes *sizes);

/* kt_context_run with the device's times. `timing->launches` has room for every step of the
 * artifact, and those of the plan that ran are set. */
kt_status kt_context_run_timed(kt_context *context, kt_timing *timing);

#endif
