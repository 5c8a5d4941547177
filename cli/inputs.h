/* The --input options of `run` and `bench`. */
#ifndef KT_CLI_INPUTS_H
#define KT_CLI_INPUTS_H

#include "cli/command.h"
#include "runtime/artifact.h"

/* The elements of each of the model's inputs, or NULL for one that is not given and may be absent.
 */
kt_status kt_read_inputs(const kt_invocation *call, const kt_artifact *model, bool may_be_absent,
                         void ***inputs);

#endif
