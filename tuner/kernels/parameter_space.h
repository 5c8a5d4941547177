/* The search space of a list of parameters. Each that has several values is a knob. */
#ifndef KT_TUNER_KERNELS_PARAMETER_SPACE_H
#define KT_TUNER_KERNELS_PARAMETER_SPACE_H

#include "spec/record.h"
#include "tuner/search/search.h"

/* As a variant's `legalize`, on choices. */
typedef bool kt_choices_legalizer(void *context, int *choices);

typedef struct kt_parameter_space {
  kt_space space;
  kt_variant variant;
  kt_parameter_list parameters;
  double combinations;
  kt_choices_legalizer *legalize;
  void *context;

  /* Of each knob. */
  kt_knob knobs[KT_MOST_KNOBS];
  int parameter_of[KT_MOST_KNOBS];
  int *choice_at[KT_MOST_KNOBS], *value_of[KT_MOST_KNOBS]; /* by its value's place; by a choice */
} kt_parameter_space;

kt_status kt_parameter_space_create(kt_arena *arena, kt_parameter_list parameters,
                                    kt_choices_legalizer *legalize, void *context,
                                    const kt_parameter_space **space);

kt_schedule kt_schedule_of_choices(const kt_parameter_space *space, const int *choices);

/* `choices` has room for each parameter. */
void kt_choices_of_schedule(const kt_parameter_space *space, const kt_schedule *schedule,
                            int *choices);

/* Reads a record's schedule. The parameters that it lacks are as in `others`, or if that is NULL,
 * make it fail, as does a configuration that is not legal as it is. */
bool kt_schedule_of_record(const kt_parameter_space *space, const char *text, const int *others,
                           kt_schedule *schedule);

/* The strategy's next untried legal schedule; one without a variant if it finds none. The guided
 * search, which has no estimate to go by here, stands for the Bayesian one. */
kt_status kt_next_schedule(kt_search *search, kt_history *history, kt_schedule *next);

#endif
