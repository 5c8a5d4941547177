/* Where the lanes of a vector lie in memory, which decides what an access to it costs. */
#ifndef KT_IR_LANES_H
#define KT_IR_LANES_H

#include "ir/expr.h"

enum { KT_MOST_LANES = 16, KT_MOST_LANE_RUNS = 4 };

/* How an index moves across lanes. */
typedef struct kt_lane_walk {
  int active;           /* the lanes in use; 0 if the index holds no lane */
  bool is_regular;      /* lane i is at first + i * stride */
  int64_t stride;       /* 0 if it does not vary */
  const kt_expr *first; /* does not vary */
} kt_lane_walk;
kt_lane_walk kt_walk_lanes(kt_pool *pool, const kt_expr *index);

/* The lanes in use in `e`: the fewest of any lane in it, or 0 if it holds none. */
int kt_active_lanes(const kt_expr *e);

/* A few runs of memory that hold all the lanes, so that loads and shuffles can replace a gather.
 * They lie between the lowest lane and the highest, and so within the buffer. */
typedef struct kt_lane_runs {
  const kt_expr *first;           /* does not vary */
  int64_t offsets[KT_MOST_LANES]; /* of each lane in use, from `first` */
  int count, length;
  int64_t starts[KT_MOST_LANE_RUNS]; /* from `first` */
} kt_lane_runs;

/* False if the lanes' distances are not constants, or too many runs of `width` are needed. */
bool kt_find_lane_runs(kt_pool *pool, const kt_expr *index, int width, kt_lane_runs *runs);

/* The one term of `index` that varies, if that is held within an axis, as where one is resized. */
const kt_expr *kt_clamped_term(const kt_expr *index);

#endif
