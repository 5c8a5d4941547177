/* A workload's text is its key in logs, so correcting an operator's formula would orphan its
 * records. Lookup therefore also knows each workload as Kerntune 0.1.0 spelt it. */
#ifndef KT_COMPILER_SELECT_FORMER_WORKLOADS_H
#define KT_COMPILER_SELECT_FORMER_WORKLOADS_H

#include "ir/workload.h"

/* The workload without the corrections for infinities in ConvTranspose, Resize, Clip and Pow by
 * 0.5, which change no schedule's rank. It is `workload` itself if that has none. */
const kt_workload *kt_former_workload(kt_arena *arena, const kt_workload *workload);

#endif
