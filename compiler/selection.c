/* The fastest lineup, if the model was timed whole. Otherwise, for each case an exact record, else
 * a relative's, else the default; and then the best arrangement. Last, whatever is known to
 * fail is replaced. */
#include "compiler/selection.h"

#include <math.h>

#include "base/parallel.h"
#include "compiler/failures.h"
#include "compiler/lineup.h"
#include "compiler/lookup.h"
#include "compiler/mixture.h"
#include "runtime/cpu/host.h"

const char *kt_origin_name(kt_origin origin) {
  static const char *const names[KT_ORIGIN_COUNT] = {"fixed", "exact", "similar", "default"};
  return names[origin];
}

kt_subject kt_subject_of(kt_arena *arena, const kt_case *c) {
  const kt_problem *problem = &c->space->nest->problem;
  const char *layouts =
      c->space->is_restricted ? kt_format(arena, "%s" KT_STRICT_MARK, c->layouts) : c->layouts;
  return (kt_subject){problem->workload->text, problem->workload->family,
                      kt_target_identity(arena, problem->target), problem->threads, layouts};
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
    /* A strict winner has never met a default of that kind. */
    if (relative->is_strict && choice->schedule.variant->template->mixes_inputs) continue;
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

typedef struct selector {
  kt_arena *arena;
  const kt_program *program;
  const kt_setting *setting;
  kt_arranger *arranger;
  kt_lookup *lookup;
} selector;

static kt_choice *find_exact_choices(const selector *s, const kt_arrangement *arrangement) {
  kt_choice *choices = KT_NEW(s->arena, kt_choice, arrangement->cases.count);
  for (int i = 0; i < arrangement->cases.count; i++) {
    const kt_case *c = &arrangement->cases.items[i];
    if (kt_space_has_knobs(c->space)) kt_find_exact(s->lookup, c, &choices[i]);
  }
  return choices;
}

static kt_status complete(const selector *s, const kt_arrangement *arrangement, kt_choice *choices,
                          kt_selection **selection) {
  KT_TRY(kt_parallel_for(s->arena, arrangement->cases.count, kt_usable_cores(), choose_default,
                         &(chooser){arrangement, choices}));
  for (int i = 0; i < arrangement->cases.count; i++) {
    if (choices[i].origin != KT_DEFAULT) continue;
    prefer_relative(s->lookup, &arrangement->cases.items[i], &choices[i]);
  }
  *selection = kt_duplicate(s->arena, &(kt_selection){arrangement, choices}, sizeof **selection);
  sum_up(s->arena, s->program, *selection);
  return NULL;
}

/* Puts the lineup's own picks in place. Returns the number of cases that have had a new best since,
 * or -1 if one has no record at all. */
static int cast(const selector *s, const kt_lineup *lineup, const kt_arrangement *arrangement,
                kt_choice *choices) {
  if (lineup->cases.count != arrangement->cases.count) return -1;
  int outdated = 0;
  for (int i = 0; i < arrangement->cases.count; i++) {
    const kt_case *c = &arrangement->cases.items[i];
    const kt_casting *casting = &lineup->cases.items[i];
    if (!kt_space_has_knobs(c->space)) continue;
    if (choices[i].origin != KT_EXACT) return -1;
    bool stands =
        kt_casting_hash(kt_schedule_text(s->arena, &choices[i].schedule)) == casting->best;
    outdated += !stands || (casting->played != casting->best &&
                            !kt_find_confirmed(s->lookup, c, casting->played, &choices[i]));
  }
  return outdated;
}

/* The fastest of the lineups that are most up to date; none if that is less than half. One from a
 * run of the other kind, strict or not, serves only as it stands. */
static kt_status select_by_lineup(const selector *s, bool is_strict, kt_selection **selection) {
  kt_record_list records = kt_find_lineups(s->lookup, is_strict);
  const kt_record *best = NULL;
  chooser chosen = {0};
  int least = is_strict == s->setting->is_strict ? INT32_MAX : 1;
  for (int i = 0; i < records.count && least > 0; i++) {
    const kt_record *record = &records.items[i];
    kt_lineup lineup;
    if (record->template_version != KT_LINEUP_VERSION ||
        !kt_read_lineup(s->arena, s->program, s->setting->target, record->schedule, &lineup)) {
      continue;
    }
    const kt_arrangement *arrangement;
    KT_TRY(kt_arrange(s->arranger, lineup.layouts, &arrangement));
    kt_choice *choices = find_exact_choices(s, arrangement);
    int outdated = cast(s, &lineup, arrangement, choices);
    if (outdated < 0 || outdated >= least || 2 * outdated > arrangement->cases.count) continue;
    best = record, least = outdated, chosen = (chooser){arrangement, choices};
  }
  if (!best) return NULL;
  KT_TRY(complete(s, chosen.arrangement, chosen.choices, selection));
  (*selection)->is_rehearsed = least == 0;
  if (least == 0) (*selection)->seconds = best->seconds;
  if (least == 0 && is_strict == s->setting->is_strict) {
    (*selection)->default_seconds = best->seconds / best->ratio;
  }
  return NULL;
}

/* Measured and estimated times do not compare well, so what is better known comes first. */
static bool is_better(const kt_selection *a, const kt_selection *b) {
  int a_fallbacks = a->counts[KT_SIMILAR] + a->counts[KT_DEFAULT];
  int b_fallbacks = b->counts[KT_SIMILAR] + b->counts[KT_DEFAULT];
  return a_fallbacks != b_fallbacks ? a_fallbacks < b_fallbacks : a->seconds < b->seconds;
}

static kt_status consider(const selector *s, const kt_arrangement *arrangement,
                          kt_selection **best) {
  kt_selection *candidate;
  KT_TRY(complete(s, arrangement, find_exact_choices(s, arrangement), &candidate));
  if (!*best || is_better(candidate, *best)) *best = candidate;
  return NULL;
}

/* A call without a reduction has no records, and is estimated once the layouts are chosen. */
static double appraise(void *context, int call, const char *layouts) {
  const selector *s = context;
  const kt_workload *workload =
      s->program->workloads.items[s->program->calls.items[call].workload].workload;
  return kt_workload_anchor(workload) ? kt_recorded_seconds(s->lookup, workload, layouts) : 0;
}

static kt_status select_by_cases(selector *s, kt_selection **best) {
  kt_arrangement_list arrangements;
  KT_TRY(kt_arrange_uniformly(s->arranger, &arrangements));
  for (int i = 0; i < arrangements.count; i++) KT_TRY(consider(s, arrangements.items[i], best));
  if (arrangements.count < 2 || !(*best)->counts[KT_EXACT] || !kt_program_is_model(s->program)) {
    return NULL;
  }
  double seconds;
  const kt_layout *layouts =
      kt_cheapest_layouts(s->arena, s->program, s->setting->target, appraise, s, &seconds);
  if (isinf(seconds)) return NULL;
  const kt_arrangement *mixture;
  KT_TRY(kt_arrange(s->arranger, layouts, &mixture));
  return consider(s, mixture, best);
}

/* A schedule that has run on the device is safe unless it has failed since. */
static bool replace_if_risky(const selector *s, const kt_case *c, const kt_failures *failures,
                             kt_choice *choice) {
  kt_risk risk = kt_risk_of(failures, &choice->schedule);
  if (risk == KT_NO_KNOWN_RISK || (risk == KT_LARGE_BLOCK && choice->origin == KT_EXACT)) {
    return false;
  }
  kt_choice_list records = kt_find_records(s->lookup, c);
  for (int i = 0; i < records.count; i++) {
    if (kt_risk_of(failures, &records.items[i].schedule) == KT_KNOWN_TO_FAIL) continue;
    *choice = records.items[i];
    return true;
  }
  *choice = (kt_choice){.origin = KT_DEFAULT};
  choice->has_failed = kt_find_safest(failures, &choice->schedule) == KT_KNOWN_TO_FAIL;
  choice->seconds = kt_estimate(&choice->schedule);
  return true;
}

static kt_status avoid_failures(const selector *s, kt_selection *selection) {
  const kt_arrangement *arrangement = selection->arrangement;
  kt_choice *choices = kt_duplicate(s->arena, selection->choices,
                                    (size_t)arrangement->cases.count * sizeof *choices);
  bool has_replaced = false;
  for (int i = 0; i < arrangement->cases.count; i++) {
    const kt_case *c = &arrangement->cases.items[i];
    if (choices[i].origin == KT_FIXED) continue;
    kt_arena *scratch = kt_arena_child(s->arena);
    kt_failures failures;
    KT_TRY(kt_find_failures(scratch, s->setting->log, kt_lookup_device(s->lookup), c, &failures));
    has_replaced |= replace_if_risky(s, c, &failures, &choices[i]);
    kt_arena_destroy(scratch);
  }
  if (!has_replaced) return NULL;
  *selection = (kt_selection){.arrangement = arrangement, .choices = choices};
  sum_up(s->arena, s->program, selection);
  return NULL;
}

kt_status kt_select_schedules(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                              const kt_selection **selection) {
  selector s = {
      arena, program, setting,
      kt_arranger_create(arena, program, setting->target, setting->threads, setting->is_strict)};
  kt_selection *best = NULL;
  KT_TRY(kt_lookup_create(arena, program, setting, &s.lookup));
  KT_TRY(select_by_lineup(&s, setting->is_strict, &best));
  if (!best) KT_TRY(select_by_lineup(&s, !setting->is_strict, &best));
  if (!best) KT_TRY(select_by_cases(&s, &best));
  if (setting->log) KT_TRY(avoid_failures(&s, best));
  best->device = kt_lookup_device(s.lookup);
  *selection = best;
  return NULL;
}
