/* Reads back the trials of the cases that `compile` would use. */
#include "cli/report/findings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/shape.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/peak.h"

enum { MOST_MILESTONES = 200 };

/* A longer silence in the log is taken for a break between two runs. */
static const double longest_pause = 30;

static double bytes_of(const kt_workload *workload) {
  double bytes = 0;
  for (int i = 0; i <= workload->operand_count; i++) {
    const kt_tensor *tensor =
        i < workload->operand_count ? &workload->tensors[i] : kt_workload_output(workload);
    bytes += (double)kt_tensor_bytes(tensor->dtype, &tensor->shape);
  }
  return bytes;
}

/* The best confirmed record up to `date`; its ratio is 1 and its time 0 if there is none. */
static kt_record best_by(kt_arena *arena, kt_trial_list trials, int64_t date) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_trial_list known = {0};
  for (int i = 0; i < trials.count && trials.items[i].date <= date; i++) {
    if (trials.items[i].is_confirmed) KT_PUSH(scratch, known, trials.items[i]);
  }
  kt_record_list records = kt_rank_trials(scratch, known.items, known.count);
  kt_record best = {.ratio = 1};
  if (records.count) best.ratio = records.items->ratio, best.seconds = records.items->seconds;
  kt_arena_destroy(scratch);
  return best;
}

static kt_status read_case(kt_arena *arena, const kt_model_findings *all, kt_case_findings *found) {
  kt_subject subject = kt_subject_of(arena, found->c);
  subject.device = all->selection->device;
  kt_trial_list trials;
  KT_TRY(kt_log_trials(all->setting->log, arena, &subject, &trials));
  for (const kt_trial *trial = trials.items; trial != trials.items + trials.count; trial++) {
    if (trial->is_emulated) continue;
    KT_PUSH(arena, found->trials, *trial);
    found->tried += !trial->is_confirmed;
    found->failed += trial->outcome != KT_TRIAL_OK;
  }
  kt_record best = best_by(arena, found->trials, INT64_MAX);
  bool is_known = found->choice->origin == KT_EXACT && best.seconds > 0;
  found->default_seconds = is_known ? best.seconds / best.ratio : found->choice->seconds;
  found->bytes = bytes_of(found->workload);
  return NULL;
}

static int compare_costs(const void *first, const void *second) {
  const kt_case_findings *a = first, *b = second;
  double x = a->c->count * a->choice->seconds, y = b->c->count * b->choice->seconds;
  return x != y ? (x < y) - (x > y) : (a->c > b->c) - (a->c < b->c);
}

static double seconds_by(kt_arena *arena, const kt_model_findings *all, int64_t date) {
  double seconds = 0;
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    seconds += found->c->count * found->default_seconds * best_by(arena, found->trials, date).ratio;
  }
  return seconds;
}

static void trace_history(kt_arena *arena, kt_model_findings *all) {
  KT_LIST(int64_t) dates = {0};
  for (int i = 0; i < all->cases.count; i++) {
    kt_trial_list trials = all->cases.items[i].trials;
    for (int j = 0; j < trials.count; j++) KT_PUSH(arena, dates, trials.items[j].date);
  }
  if (!dates.count) return;
  qsort(dates.items, (size_t)dates.count, sizeof *dates.items, kt_compare_integers);
  KT_PUSH(arena, all->history, (kt_milestone){0, all->default_seconds});
  int stride = 1 + dates.count / MOST_MILESTONES;
  double elapsed = 0;
  for (int i = 0; i < dates.count; i++) {
    double pause = i ? ((double)dates.items[i] - (double)dates.items[i - 1]) / 1e6 : 0;
    if (pause < longest_pause) elapsed += pause;
    if ((dates.count - 1 - i) % stride) continue;
    KT_PUSH(arena, all->history, (kt_milestone){elapsed, seconds_by(arena, all, dates.items[i])});
  }
}

static kt_status measure_roofs(kt_arena *arena, const kt_program *program, kt_model_findings *all) {
  kt_device_facts facts;
  kt_target host;
  kt_probe_cpu(&facts);
  KT_TRY(kt_target_from_device(&facts, &host));
  if (strcmp(kt_target_identity(arena, &host), all->selection->device) != 0) return NULL;
  return kt_measure_peak(&facts, all->setting->threads, kt_program_weight_bytes(program),
                         &all->peak);
}

kt_status kt_gather_findings(kt_arena *arena, const char *name, const kt_program *program,
                             const kt_setting *setting, kt_model_findings *all) {
  *all = (kt_model_findings){name, setting};
  KT_TRY(kt_select_schedules(arena, program, setting, &all->selection));
  for (int i = 0; i < all->selection->arrangement->cases.count; i++) {
    const kt_case *c = &all->selection->arrangement->cases.items[i];
    kt_case_findings found = {c->space->nest->problem.workload, c, &all->selection->choices[i]};
    KT_TRY(read_case(arena, all, &found));
    KT_PUSH(arena, all->cases, found);
    all->default_seconds += c->count * found.default_seconds;
    all->seconds += c->count * found.choice->seconds;
    all->tried += found.tried, all->failed += found.failed;
  }
  if (!all->cases.count) return NULL;
  qsort(all->cases.items, (size_t)all->cases.count, sizeof *all->cases.items, compare_costs);
  trace_history(arena, all);
  return all->tried ? measure_roofs(arena, program, all) : NULL;
}
