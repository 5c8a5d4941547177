/* A compiled model that is ready to run, for `run` and `bench`. */
#ifndef KT_CLI_INFERENCE_H
#define KT_CLI_INFERENCE_H

#include "cli/command.h"
#include "cli/json.h"
#include "runtime/model.h"

typedef struct kt_inference {
  kt_model *model;
  kt_context *context;
  void **outputs;
} kt_inference;

/* Loads the first operand and binds everything, until the invocation's arena dies. An input that
 * has no --input is an error, unless `invents_inputs`. */
kt_status kt_prepare_inference(const kt_invocation *call, bool invents_inputs,
                               kt_inference *inference);

/* {name, dtype, shape} */
json_t *kt_json_tensor(kt_arena *arena, const kt_tensor_info *tensor);

/* {text, label, flops, layouts, origin, schedule} */
json_t *kt_json_note(kt_arena *arena, const kt_note *note);

#endif
