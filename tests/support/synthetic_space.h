/* A search space with no workload, no template and no estimate, whose times are a formula. */
#ifndef KT_TESTS_SUPPORT_SYNTHETIC_SPACE_H
#define KT_TESTS_SUPPORT_SYNTHETIC_SPACE_H

#include "tuner/model/history.h"

enum { KT_SYNTHETIC_KNOBS = 5, KT_SYNTHETIC_MOST_PRODUCT = 96 };

/* Its first `knobs` take 1 to `choices`. A schedule is legal if the product of the first two is at
 * most KT_SYNTHETIC_MOST_PRODUCT; no other is moved to a legal one. */
kt_variant *kt_synthetic_variant(kt_arena *arena, int knobs, int choices);

/* Of a space of that variant alone, with the default observed. */
kt_history *kt_synthetic_history(kt_arena *arena, const kt_variant *variant);

/* 1 at the optimum, and more with each knob's distance from it. */
double kt_synthetic_seconds(const kt_schedule *schedule);

/* Observes a time over the default's, and keeps the history's best up to date. */
void kt_synthetic_observe(kt_history *history, const kt_schedule *schedule, double ratio);

#endif
