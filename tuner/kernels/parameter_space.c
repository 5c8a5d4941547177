/* A knob's values are its parameter's where they are whole numbers that it can hold, so that the
 * search sees their powers of two. Others stand in their order, or if they are strings, the list's.
 */
#include "tuner/kernels/parameter_space.h"

#include <string.h>

static double number_of(kt_datum value) {
  return value.kind == KT_REAL_DATUM ? value.real : (double)value.integer;
}

static int place_of(const kt_parameter *parameter, int choice) {
  int place = 0;
  const kt_datum *values = parameter->values.items;
  for (int i = 0; i < parameter->values.count; i++) {
    if (values[i].kind == KT_TEXT_DATUM) return choice;
    double own = number_of(values[i]), other = number_of(values[choice]);
    place += own < other || (own == other && i < choice);
  }
  return place;
}

static void add_knob(kt_arena *arena, kt_parameter_space *s, int number) {
  const kt_parameter *parameter = &s->parameters.items[number];
  int knob = s->variant.knob_count++, count = parameter->values.count,
      *values = KT_NEW(arena, int, count);
  s->knobs[knob].name = parameter->name, s->parameter_of[knob] = number;
  s->choice_at[knob] = KT_NEW(arena, int, count), s->value_of[knob] = KT_NEW(arena, int, count);
  bool holds_values = true;
  for (int i = 0; i < count; i++) {
    kt_datum value = parameter->values.items[i];
    holds_values &=
        value.kind == KT_INTEGER_DATUM && value.integer >= 0 && value.integer <= INT32_MAX;
  }
  for (int choice = 0; choice < count; choice++) {
    int place = place_of(parameter, choice);
    s->choice_at[knob][place] = choice;
    s->value_of[knob][choice] = values[place] =
        holds_values ? (int)parameter->values.items[choice].integer : place;
  }
  s->variant.choices[knob] = (kt_knob_values){.count = count, .many = values};
}

kt_schedule kt_schedule_of_choices(const kt_parameter_space *space, const int *choices) {
  kt_schedule schedule = {.variant = &space->variant};
  for (int knob = 0; knob < space->variant.knob_count; knob++)
    schedule.values[knob] = space->value_of[knob][choices[space->parameter_of[knob]]];
  return schedule;
}

static void find_choices(const kt_parameter_space *s, const int *values, int *choices) {
  memset(choices, 0, (size_t)s->parameters.count * sizeof *choices);
  for (int knob = 0; knob < s->variant.knob_count; knob++)
    choices[s->parameter_of[knob]] =
        s->choice_at[knob][kt_place_among(&s->variant.choices[knob], values[knob])];
}

void kt_choices_of_schedule(const kt_parameter_space *space, const kt_schedule *schedule,
                            int *choices) {
  find_choices(space, schedule->values, choices);
}

static bool legalize_values(const void *analysis, int *values) {
  const kt_parameter_space *s = analysis;
  int choices[KT_MOST_PARAMETERS];
  find_choices(s, values, choices);
  if (!s->legalize(s->context, choices)) return false;
  memcpy(values, kt_schedule_of_choices(s, choices).values,
         (size_t)s->variant.knob_count * sizeof *values);
  return true;
}

kt_status kt_parameter_space_create(kt_arena *arena, kt_parameter_list parameters,
                                    kt_choices_legalizer *legalize, void *context,
                                    const kt_parameter_space **space) {
  kt_parameter_space *s = KT_NEW(arena, kt_parameter_space, 1);
  *s = (kt_parameter_space){.variant = {.name = "parameters",
                                        .knobs = s->knobs,
                                        .analysis = s,
                                        .legalize = legalize_values},
                            .parameters = parameters,
                            .combinations = 1,
                            .legalize = legalize,
                            .context = context};
  KT_PUSH(arena, s->space.variants, &s->variant);
  for (int i = 0; i < parameters.count; i++) {
    if (parameters.items[i].values.count == 1) continue;
    if (s->variant.knob_count == KT_MOST_KNOBS)
      return kt_fail(
          KT_UNSUPPORTED,
          "'%s' is past the search's limit of %d parameters that vary; give some one value",
          parameters.items[i].name, KT_MOST_KNOBS);
    add_knob(arena, s, i);
    s->combinations *= parameters.items[i].values.count;
  }
  *space = s;
  return NULL;
}

static bool is_legal(const kt_schedule *schedule) {
  kt_schedule legal = *schedule;
  return kt_legalize_schedule(&legal) && kt_schedule_equal(&legal, schedule);
}

bool kt_schedule_of_record(const kt_parameter_space *space, const char *text, const int *others,
                           kt_schedule *schedule) {
  int choices[KT_MOST_PARAMETERS];
  if (others) memcpy(choices, others, (size_t)space->parameters.count * sizeof *choices);
  if (kt_read_configuration(text, space->parameters, choices) <
      (others ? 1 : space->parameters.count))
    return false;
  *schedule = kt_schedule_of_choices(space, choices);
  return is_legal(schedule);
}

kt_status kt_next_schedule(kt_search *search, kt_history *history, kt_schedule *next) {
  const kt_strategy *strategy = search->preset->strategy == &kt_guided_strategy
                                    ? &kt_bayesian_strategy
                                    : search->preset->strategy;
  kt_proposal proposal = {.arena = kt_arena_child(history->arena), .history = history, .wanted = 1};
  KT_TRY(strategy->propose(search, &proposal));
  *next = proposal.schedules.count && is_legal(proposal.schedules.items)
              ? proposal.schedules.items[0]
              : (kt_schedule){0};
  kt_arena_destroy(proposal.arena);
  return NULL;
}
