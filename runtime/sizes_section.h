/* An artifact's section "sizes". runtime/artifact.h describes it. */
#ifndef KT_RUNTIME_SIZES_SECTION_H
#define KT_RUNTIME_SIZES_SECTION_H

#include "runtime/artifact.h"

void kt_put_sizes(kt_text *out, const kt_artifact *artifact);

/* For an artifact that has its ports and its plan. Completes the ports' descriptions too. */
kt_status kt_get_sizes(kt_reader *in, kt_artifact *artifact);

#endif
