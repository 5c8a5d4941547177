/* Keeping the observations of a space. */
#include "tuner/model/history.h"

#include <math.h>
#include <stdlib.h>

kt_history kt_history_create(kt_arena *arena, const kt_space *space,
                             kt_schedule_list best_estimated) {
  const kt_schedule *first = &best_estimated.items[0];
  return (kt_history){.arena = arena,
                      .space = space,
                      .default_schedule = *first,
                      .default_estimate = kt_space_has_estimate(space) ? kt_estimate(first) : NAN,
                      .best_estimated = best_estimated,
                      .tried = {.arena = arena},
                      .best = *first,
                      .best_ratio = 1};
}

bool kt_has_tried(const kt_history *history, const kt_schedule *schedule) {
  return kt_map_get(&history->tried, schedule, sizeof *schedule);
}

void kt_mark_tried(kt_history *history, const kt_schedule *schedule) {
  kt_map_put(&history->tried, schedule, sizeof *schedule, history);
}

void kt_observe(kt_history *history, const kt_schedule *schedule, double ratio) {
  int earlier = kt_has_tried(history, schedule) ? history->observations.count : 0;
  for (int i = 0; i < earlier; i++) {
    if (!kt_schedule_equal(&history->observations.items[i].schedule, schedule)) continue;
    history->observations.items[i].ratio = ratio;
    return;
  }
  kt_mark_tried(history, schedule);
  KT_PUSH(history->arena, history->observations,
          (kt_observation){.schedule = *schedule, .ratio = ratio});
}

bool kt_is_searched(const kt_history *history) {
  return history->observations.count > 1;
}

static int compare_ratios(const void *first, const void *second) {
  const kt_observation *a = first, *b = second;
  return (a->ratio > b->ratio) - (a->ratio < b->ratio);
}

void kt_sort_observations(kt_observations observations) {
  if (observations.count)
    qsort(observations.items, (size_t)observations.count, sizeof *observations.items,
          compare_ratios);
}

kt_schedule_list kt_fastest_observed(kt_arena *arena, const kt_history *history, int count) {
  size_t all = (size_t)history->observations.count;
  kt_observation *sorted = kt_duplicate(arena, history->observations.items, all * sizeof *sorted);
  kt_sort_observations((kt_observations){.items = sorted, .count = (int)all});
  kt_schedule_list fastest = {0};
  for (size_t i = 0; i < all && fastest.count < count && isfinite(sorted[i].ratio); i++) {
    KT_PUSH(arena, fastest, sorted[i].schedule);
  }
  return fastest;
}
