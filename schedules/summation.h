/* Blocked summation, which keeps a float sum of like-signed terms within 1e-5 of the exact one.
 *
 * Each addition errs by up to 2^-24 of its result, so no term may pass through more than about 160
 * of them. A longer sum is cut into blocks, and each block is summed from zero:
 *
 *   for the outer loops, for each block of the loop that is cut:
 *     total = 0
 *     for the block's rounds, for the inner loops: total += term
 *     total += earlier; earlier = total
 *
 * Where the blocks are too many for that as well, they are joined by Kahan's compensated sum: what
 * rounding drops of one block is where the next one starts. A sum has no knob for any of this. */
#ifndef KT_SCHEDULES_SUMMATION_H
#define KT_SCHEDULES_SUMMATION_H

#include "schedules/nest.h"

/* 1e-5 is 167 roundings. The rest are left for working out a term, and for a mean's division. */
enum { KT_MOST_ADDITIONS = 160 };

/* The loops that add terms to one total, the outermost first. */
typedef struct kt_sum_loops {
  int count;
  const int64_t *extents;
  int unrolled;        /* the terms in a round of the innermost; at most 64 */
  int64_t later;       /* the additions that join this total to others afterwards */
  bool has_idle_adder; /* memory sets the pace, so short blocks and compensation cost nothing */

  /* What the innermost gets from kt_unroll, if anything; at most 8. Its blocks are multiples of
   * this, since a GPU's compiler would unroll any other block whole. */
  int unroll_request;
} kt_sum_loops;

typedef struct kt_summation {
  int loop;      /* the one that is cut; -1: none, and the sum is one block */
  int64_t block; /* its rounds in a block */
  bool is_compensated;
} kt_summation;

/* A compensated sum errs as much as a few plain additions, and leaves room for a few more. */
enum { KT_COMPENSATED_ADDITIONS = 3, KT_MOST_LATER_ADDITIONS = 24 };

/* Any reduction but a float sum is one block. */
kt_summation kt_plan_summation(const kt_nest *nest, const kt_sum_loops *loops);

/* Totals that are being summed side by side. */
typedef struct kt_sum {
  kt_builder *b;
  kt_summation plan;
  const kt_expr *const *totals; /* locals, which start at zero */
  int count;
  const int *scratch; /* a buffer with a vector for each, where registers are short; or NULL */
  const kt_expr **earlier;
} kt_sum;

/* Before the loops, and after them; the totals then hold the sums. */
void kt_begin_sum(kt_sum *sum);
void kt_end_sum(const kt_sum *sum);

typedef struct kt_span {
  const kt_expr *begin, *end;
} kt_span;

typedef struct kt_sum_block {
  const kt_sum *sum; /* NULL: this loop is not cut */
  kt_span rounds;    /* for the caller to loop over */
  const kt_expr *number;
} kt_sum_block;

/* Goes around loop number `loop`, which has `extent` rounds. */
kt_sum_block kt_for_blocks(const kt_sum *sum, int loop, int64_t extent);

/* The same where a run decides the rounds. The plan is for the most that there may be. */
kt_sum_block kt_for_run_blocks(const kt_sum *sum, int loop, const kt_expr *extent);
void kt_end_blocks(const kt_sum_block *block);

/* As kt_for, with a count of rounds that the back end can see wherever it is constant. */
const kt_expr *kt_for_span(kt_builder *b, kt_span span);

/* One step of Kahan's sum. Returns a new local that holds `earlier` + `latest`, and leaves in the
 * local `latest` what rounding dropped of it. */
const kt_expr *kt_add_compensated(kt_builder *b, const kt_expr *earlier, const kt_expr *latest);

bool kt_is_float_sum(const kt_nest *nest);

#endif
