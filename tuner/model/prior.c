/* A speed is looked up where it was observed, and elsewhere comes from a model. */
#include "tuner/model/prior.h"

#include <math.h>
#include <stdlib.h>

kt_process_data *kt_speeds_to_model(kt_arena *arena, kt_observations observations) {
  kt_sort_observations(observations);
  kt_process_data *data = KT_NEW(arena, kt_process_data, 1);
  data->count = (int)kt_lesser(observations.count, KT_MOST_PROCESS_POINTS);
  for (int i = 0, half = data->count / 2; i < data->count; i++) {
    const kt_observation *chosen =
        &observations.items[i < half ? i
                                     : half + (int64_t)(i - half) * (observations.count - half) /
                                                  (data->count - half)];
    data->inputs[i].schedule = chosen->schedule;
    data->values[i] = isinf(chosen->ratio) ? 0 : observations.items[0].ratio / chosen->ratio;
  }
  return data;
}

static bool are_neighbours(const kt_schedule *a, const kt_schedule *b) {
  int differences = 0;
  for (int i = 0; i < a->variant->knob_count && differences < 2; i++)
    differences += a->values[i] != b->values[i];
  return differences < 2;
}

static kt_schedule_list find_local_optima(kt_arena *arena, kt_observations sorted) {
  enum { MOST_OPTIMA = 8, MOST_LOOKED_AT = 2000 };
  kt_schedule_list optima = {0};
  for (int i = 0; i < sorted.count && i < MOST_LOOKED_AT && optima.count < MOST_OPTIMA; i++) {
    int faster = 0;
    while (!are_neighbours(&sorted.items[faster].schedule, &sorted.items[i].schedule)) faster++;
    if (faster == i && isfinite(sorted.items[i].ratio))
      KT_PUSH(arena, optima, sorted.items[i].schedule);
  }
  return optima;
}

const kt_prior *kt_prior_create(kt_arena *arena, kt_observations observations) {
  enum { CHAIN_STEPS = 50 };
  const kt_process_data *data = kt_speeds_to_model(arena, observations);
  if (!data->count || data->values[0] == 0) return NULL;
  kt_prior made = {.observations = observations,
                   .by_schedule = {.arena = arena},
                   .local_optima = find_local_optima(arena, observations),
                   .process = kt_fit_process(arena, data, CHAIN_STEPS, &(kt_hyperparameters){0},
                                             &(kt_random){0})};
  for (int i = observations.count - 1; i >= 0; i--)
    kt_map_put(&made.by_schedule, &observations.items[i].schedule, sizeof(kt_schedule),
               &observations.items[i]);
  return kt_duplicate(arena, &made, sizeof made);
}

float kt_prior_speed(const kt_prior *prior, const kt_schedule *schedule) {
  const kt_observation *known = kt_map_get(&prior->by_schedule, schedule, sizeof *schedule);
  double speed = known ? prior->observations.items[0].ratio / known->ratio
                       : kt_expected_value(prior->process, &(kt_process_input){*schedule});
  return (float)fmin(fmax(speed, 0), 1);
}
