/* Within tuner/measure: building a model's layout assignments, and timing them whole as plans. */
#ifndef KT_TUNER_MEASURE_PLANS_H
#define KT_TUNER_MEASURE_PLANS_H

#include "tuner/context.h"

enum { KT_MOST_PLAN_ROUNDS = 101, KT_BEST_ALONE = -1 };

/* The options of one instance, as positions among the builds: its best first, its default last. */
typedef KT_LIST(int) kt_option_list;

typedef struct kt_layout_options {
  const kt_layout_candidate *layout;
  kt_option_list *options; /* of each instance */
  int most_options;
  int *fastest; /* for each instance, its option that the profile favours */
} kt_layout_options;

typedef struct kt_timed_plan {
  const kt_layout_options *group;
  const int *choices; /* for each instance, one of its options */
  kt_artifact artifact;
  kt_sample_series series;
} kt_timed_plan;

typedef struct kt_model_timer {
  kt_tune_context *tuner;
  kt_arena *arena;
  const kt_tune_model *model;
  kt_runner *runner;
  KT_LIST(kt_layout_options) groups; /* the first has the untuned model's layout assignment */
  kt_batch batch; /* those that the tasks have kept are in it as if they were built already */
  int unbuilt;    /* the others */
  int loaded;
  double margin; /* how much slower than the best a layout assignment may be, and be timed */
  double end, latency;
} kt_model_timer;

typedef KT_LIST(kt_timed_plan *) kt_plan_list;

bool kt_can_time_model(const kt_tune_context *tuner, const kt_tune_model *model);
int kt_fewest_rounds(const kt_tune_model *model);

kt_model_timer kt_start_timer(kt_tune_context *tuner, kt_arena *arena, const kt_tune_model *model,
                              double seconds);

/* Adds a group, with so many finalists between each instance's best and its default.
 * KT_BEST_ALONE leaves the default out too. */
void kt_add_options(kt_model_timer *t, const kt_layout_candidate *layout, int alternatives);

/* Whether a plan gets a schedule's code at no cost. `task` may be NULL. */
bool kt_is_at_hand(const kt_tune_context *tuner, const kt_task *task, const kt_schedule *schedule);

/* Builds all the groups' options, if there is time, and clears the worker for their plans. */
kt_status kt_build_options(kt_model_timer *t, bool *is_built);

const kt_build *kt_build_of_option(const kt_model_timer *t, const kt_layout_options *group,
                                   int index, int option);

/* With `choices` NULL, each instance has option number `level`, or its default for -1. */
kt_status kt_load_plan(kt_model_timer *t, const kt_layout_options *group, const int *choices,
                       int level, kt_plan_list *plans);

/* Interleaved, for `share` of the time that is left. `is_reliable` may be NULL. */
kt_status kt_time_plans(kt_model_timer *t, kt_plan_list plans, double share, bool *is_reliable);

/* For each round, the time of all the calls of one instance. */
kt_samples kt_instance_samples(kt_arena *arena, const kt_timed_plan *plan, int index);

#endif
