/* The sizes at which a model with ranges is tuned, and for which it gets a plan.
 *
 * A tuning logs a record key for each that it measured, named "model", a hash of the shapes of the
 * weights, "at" and the sizes. Its one schedule starts with "sizes", and its time the sum of the
 * kernels. */
#ifndef KT_COMPILER_SELECT_SAMPLE_SIZES_H
#define KT_COMPILER_SELECT_SAMPLE_SIZES_H

#include "compiler/select/selection.h"

enum { KT_MOST_SAMPLED_SIZES = 12 };

/* A dimension that follows from others has the size 0. */
typedef KT_LIST(kt_sizes) kt_sizes_list;

/* --typical seq=24,64 */
typedef struct kt_typical_sizes {
  const char *name;
  KT_LIST(int64_t) sizes;
} kt_typical_sizes;

typedef KT_LIST(kt_typical_sizes) kt_typical_list;

/* At least one. All dimensions rise together, in equal ratios from one end of their ranges to the
 * other; the length of a state stays at a quarter. */
kt_sizes_list kt_spread_sizes(kt_arena *arena, const kt_graph *graph);

/* The lists side by side, a shorter one repeating its last size. A dimension without one is as in
 * the middle of the spread. */
kt_status kt_choose_typical_sizes(kt_arena *arena, const kt_graph *graph, kt_typical_list typical,
                                  kt_sizes_list *sizes);

/* Those in range that the log has for the setting's device, or else for any; or else the spread. */
kt_status kt_find_tuned_sizes(kt_arena *arena, const kt_graph *graph, const kt_setting *setting,
                              kt_sizes_list *sizes);

kt_record_key kt_sizes_key(kt_arena *arena, const kt_graph *graph, const kt_setting *setting,
                           const kt_sizes *sizes);

#endif
