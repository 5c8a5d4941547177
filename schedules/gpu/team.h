/* Reducing a value over a team of a block's threads: by shuffles within a warp where the target has
 * them, and otherwise through shared memory. */
#ifndef KT_SCHEDULES_GPU_TEAM_H
#define KT_SCHEDULES_GPU_TEAM_H

#include "schedules/gpu/common.h"

/* Member m of a team is thread first + m * stride, where `first` has 0 for that digit. */
typedef struct kt_team {
  int size; /* a power of two */
  int stride;
  int shuffled; /* the members that shuffles join */
  int buffer;   /* if they are not all */
} kt_team;

/* The elements of shared memory that it takes in a block of `threads`, for vectors of `width`. */
int64_t kt_team_elements(const kt_target *target, int size, int stride, int threads, int width);

/* Adds that buffer, so it comes before the kernel. */
kt_team kt_form_team(kt_builder *b, const kt_target *target, int size, int stride, int threads,
                     int width, kt_dtype dtype);

/* Leaves in the local `total`, in every member, what they all had reduced. Every thread of the
 * block must get here. */
void kt_reduce_team(kt_builder *b, const kt_team *team, kt_reducer reducer, const kt_expr *total);

/* Roughly what that takes, in round trips to memory. */
double kt_team_waits(const kt_target *target, int size, int stride, int threads);

#endif
