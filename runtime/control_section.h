/* The `control` section of an artifact, which follows its `sizes`. */
#ifndef KT_RUNTIME_CONTROL_SECTION_H
#define KT_RUNTIME_CONTROL_SECTION_H

#include "runtime/artifact.h"

void kt_put_control(kt_text *out, const kt_artifact *artifact);
kt_status kt_get_control(kt_reader *in, kt_artifact *artifact);

#endif
