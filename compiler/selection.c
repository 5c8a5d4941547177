/* For each case: an exact record, else a relative's, else the default. Then the best arrangement.
 */
#include "compiler/selection.h"

#include "base/parallel.h"
#include "compiler/lookup.h"
#include "runtime/cpu/host.h"

const char *kt_origin_name(kt_origin origin) {
  static const char *const names[KT_ORIGIN_COUNT] = {"fixed", "exact", "similar", "default"};
  return names[origin];
}

kt_subject kt_subject_of(kt_arena *arena, const kt_case *c) {
  const kt_problem *problem = &c->space->nest->problem;
  return (kt_subject){problem->workload->text, problem->workload->family,
                      kt_target_identity(arena, problem->target), problem->threads, c->layouts};
}

typedef struct chooser {
  const kt_arrangement *arrangement;
  kt_choice *choices;
} chooser;

static kt_status choose_default(kt_arena *arena, int index, void *context) {
  (void)arena;
  const chooser *job = context;
  const kt_space *space = job->arrangement->cases.items[index].space;
  kt_choice *choice = &job->choices[index];
  if (choice->origin == KT_EXACT) return NULL;
  choice->schedule = kt_default_schedule(space);
  choice->origin = kt_space_has_knobs(space) ? KT_DEFAULT : KT_FIXED;
  choice->seconds = kt_estimate(&choice->schedule);
  return NULL;
}

/* The default is the analytic model's favourite, so a relative's winner always looks slower to it.
 * A measurement is trusted over that, and the more so the nearer it was. */
static void prefer_relative(kt_lookup *lookup, const kt_case *c, kt_choice *choice) {
  kt_relative_list relatives = kt_find_relatives(lookup, c);
  for (int i = 0; i < relatives.count; i++) {
    const kt_relative *relative = &relatives.items[i];
    if (kt_estimate(&relative->schedule) > choice->seconds * (relative->is_same_anchor ? 2 : 1.2))
      continue;
    choice->schedule = relative->schedule;
    choice->origin = KT_SIMILAR;
    return;
  }
}

static void sum_up(kt_arena *arena, const kt_program *program, kt_selection *selection) {
  kt_choice *workloads = KT_NEW(arena, kt_choice, program->workloads.count);
  for (int i = 0; i < selection->arrangement->cases.count; i++) {
    const kt_case *c = &selection->arrangement->cases.items[i];
    const kt_choice *choice = &selection->choices[i];
    if (choice->origin >= workloads[c->workload].origin) workloads[c->workload] = *choice;
    selection->seconds += c->count * choice->seconds;
    if (choice->origin > KT_EXACT) selection->fallback_seconds += c->count * choice->seconds;
  }
  for (int i = 0; i < program->workloads.count; i++) selection->counts[workloads[i].origin]++;
  selection->workloads = workloads;
}

static kt_status select_with(kt_arena *arena, const kt_program *program,
                             const kt_arrangement *arrangement, kt_lookup *lookup,
                             const kt_selection **selection) {
  const kt_case *cases = arrangement->cases.items;
  kt_choice *choices = KT_NEW(arena, kt_choice, arrangement->cases.count);
  for (int i = 0; i < arrangement->cases.count; i++) {
    if (kt_space_has_knobs(cases[i].space)) kt_find_exact(lookup, &cases[i], &choices[i]);
  }
  KT_TRY(kt_parallel_for(arena, arrangement->cases.count, kt_usable_cores(), choose_default,
                         &(chooser){arrangement, choices}));
  for (int i = 0; i < arrangement->cases.count; i++) {
    if (choices[i].origin == KT_DEFAULT) prefer_relative(lookup, &cases[i], &choices[i]);
  }
  kt_selection *made = KT_NEW(arena, kt_selection, 1);
  *made = (kt_selection){arrangement, choices};
  sum_up(arena, program, made);
  *selection = made;
  return NULL;
}

kt_status kt_select_in(kt_arena *arena, const kt_program *program,
                       const kt_arrangement *arrangement, const kt_setting *setting,
                       const kt_selection **selection) {
  kt_lookup *lookup;
  KT_TRY(kt_lookup_create(arena, program, setting, &lookup));
  return select_with(arena, program, arrangement, lookup, selection);
}

/* Measured and estimated times do not compare well, so what is better known comes first. */
static bool is_better(const kt_selection *a, const kt_selection *b) {
  int a_fallbacks = a->counts[KT_SIMILAR] + a->counts[KT_DEFAULT];
  int b_fallbacks = b->counts[KT_SIMILAR] + b->counts[KT_DEFAULT];
  return a_fallbacks != b_fallbacks ? a_fallbacks < b_fallbacks : a->seconds < b->seconds;
}

kt_status kt_select_schedules(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                              const kt_selection **selection) {
  kt_arrangement_list arrangements;
  kt_lookup *lookup;
  KT_TRY(kt_arrange(arena, program, setting->target, setting->threads, &arrangements));
  KT_TRY(kt_lookup_create(arena, program, setting, &lookup));
  for (int i = 0; i < arrangements.count; i++) {
    const kt_selection *candidate;
    KT_TRY(select_with(arena, program, arrangements.items[i], lookup, &candidate));
    if (i == 0 || is_better(candidate, *selection)) *selection = candidate;
  }
  return NULL;
}
