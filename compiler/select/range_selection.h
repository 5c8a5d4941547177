/* Selection for a model with ranges: a schedule for each instance at each of several sizes. */
#ifndef KT_COMPILER_SELECT_RANGE_SELECTION_H
#define KT_COMPILER_SELECT_RANGE_SELECTION_H

#include "compiler/select/samples.h"

/* `sampled` is the selection for the samples' program. The result has only its assignment, which
 * has plans, and its choices. There is a plan for each sampled size, and for each size of the
 * spread that is far from all of those. An instance's schedules share one packing of its weights.
 */
kt_status kt_select_for_ranges(kt_arena *arena, const kt_size_samples *samples,
                               const kt_selection *sampled, const kt_setting *setting,
                               const kt_selection **selection);

#endif
