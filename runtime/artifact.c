/* An artifact's ports and plans. */
#include "runtime/artifact.h"

const kt_tensor_info *kt_artifact_port(const kt_artifact *artifact, int port) {
  int inputs = artifact->inputs.count;
  return port < inputs ? &artifact->inputs.items[port] : &artifact->outputs.items[port - inputs];
}

kt_sized_plan kt_plan_at(const kt_artifact *artifact, int index) {
  if (artifact->sizes.plans.count) return artifact->sizes.plans.items[index];
  return (kt_sized_plan){.step_count = artifact->steps.count};
}

kt_status kt_artifact_shapes(kt_arena *arena, const kt_artifact *artifact, kt_sizes *sizes,
                             const kt_shape **shapes) {
  int count = artifact->inputs.count + artifact->outputs.count;
  int64_t *values = KT_NEW(arena, int64_t, artifact->sizes.terms.count);
  kt_evaluate_terms(&artifact->sizes, sizes, values);
  KT_TRY(kt_check_sizes(&artifact->sizes, sizes, values));
  kt_shape *found = KT_NEW(arena, kt_shape, count);
  for (int i = 0; i < count; i++) {
    const kt_tensor_info *info = kt_artifact_port(artifact, i);
    found[i] = info->depends_on_data ? info->shape
                                     : kt_port_shape(&artifact->sizes, i, &info->shape, values);
  }
  *shapes = found;
  return NULL;
}
