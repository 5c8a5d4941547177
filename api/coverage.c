/* Telling a workload that was searched from one whose default was merely measured. */
#include "api/coverage.h"

#include "api/installation.h"
#include "api/tuning_command.h"

/* More records than this are not just the defaults of different releases. */
enum { MOST_DEFAULTS = 2, MOST_LOWERINGS = 64 };

/* The later, the less is known. */
typedef enum search_state { SEARCHED, DEFAULT_ONLY, UNMEASURED } search_state;

kt_coverage kt_begin_coverage(const kt_job_call *call) {
  return (kt_coverage){.call = call, .workloads = {.arena = call->arena}};
}

static kt_status lower(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                       uint64_t *fingerprint) {
  kt_arena *scratch = kt_arena_child(arena);
  const kt_routine *routine;
  kt_status status = kt_lower(scratch, space, schedule, &routine);
  if (!status) *fingerprint = kt_routine_fingerprint(routine);
  kt_arena_destroy(scratch);
  return status;
}

/* In a tiny workload all the knobs may give the same code, which the tuner measures once. */
static kt_status find_other_code(kt_arena *arena, const kt_space *space,
                                 const kt_schedule *schedule, bool *exists) {
  const kt_variant *variant = schedule->variant;
  uint64_t own = 0, other = 0;
  int lowerings = 0;
  *exists = space->variants.count > 1;
  if (!*exists) KT_TRY(lower(arena, space, schedule, &own));
  for (int knob = 0; !*exists && knob < variant->template->knob_count; knob++) {
    for (int i = 0; !*exists && i < variant->choices[knob].count; i++) {
      kt_schedule next = *schedule;
      if (!kt_set_knob(&next, knob, variant->choices[knob].values[i])) continue;
      if (kt_schedule_equal(&next, schedule)) continue;
      KT_TRY(lower(arena, space, &next, &other));
      *exists = other != own || ++lowerings > MOST_LOWERINGS;
    }
  }
  return NULL;
}

/* A pack keeps the winner of a full tuning, and none of what it beat. That may be the default. */
static kt_status find_in_packs(kt_coverage *coverage, const kt_record_key *key, bool *is_there) {
  kt_arena *arena = coverage->call->arena;
  if (!coverage->packs) {
    kt_words paths = kt_shipped_files(arena, "packs", ".jsonl");
    KT_TRY(kt_log_open(arena, paths.items, paths.count, KT_LOG_READ, &(kt_listener){0},
                       &coverage->packs));
  }
  kt_trial_list trials;
  KT_TRY(kt_log_trials(coverage->packs, arena, key, &trials));
  *is_there = trials.count > 0;
  return NULL;
}

static kt_status find_search(kt_coverage *coverage, kt_log *log, const kt_record_key *key,
                             const kt_kernel_instance *instance, const kt_choice *choice,
                             search_state *state) {
  kt_arena *arena = coverage->call->arena;
  bool is_exact = choice->origin == KT_EXACT;
  bool is_searched = is_exact && choice->records > MOST_DEFAULTS, is_winner_alone = false;
  kt_trial_list trials = {0};
  if (!is_searched) KT_TRY(kt_log_trials(log, arena, key, &trials));
  for (int i = 0; i < trials.count; i++) {
    if (trials.items[i].is_emulated) continue;
    is_searched |= !trials.items[i].is_default;
    is_winner_alone |= trials.items[i].is_confirmed;
  }
  if (!is_searched && is_winner_alone && !coverage->call->job->no_packs) {
    KT_TRY(find_in_packs(coverage, key, &is_searched));
  }
  bool has_choice = true;
  if (!is_searched && is_exact) {
    KT_TRY(find_other_code(arena, instance->space, &choice->schedule, &has_choice));
  }
  *state = is_searched || !has_choice ? SEARCHED : is_exact ? DEFAULT_ONLY : UNMEASURED;
  return NULL;
}

static void note_workload(kt_coverage *coverage, const kt_workload *workload, search_state state) {
  search_state *known = kt_map_get(&coverage->workloads, &workload->key, sizeof workload->key);
  if (!known) {
    known = KT_NEW(coverage->call->arena, search_state, 1);
    kt_map_put(&coverage->workloads, &workload->key, sizeof workload->key, known);
    coverage->tunable++;
  }
  if (state <= *known) return;
  coverage->unsearched += *known == SEARCHED;
  coverage->default_only += (state == DEFAULT_ONLY) - (*known == DEFAULT_ONLY);
  *known = state;
}

kt_status kt_add_coverage(kt_coverage *coverage, const kt_setting *setting,
                          const kt_selection *selection) {
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &selection->assignment->instances.items[i];
    const kt_choice *choice = &selection->choices[i];
    coverage->seconds += instance->count * choice->seconds;
    if (choice->origin == KT_FIXED) continue;
    kt_record_key key =
        kt_record_key_on(coverage->call->arena, instance, selection->device,
                         instance->space->is_restricted && !choice->is_unrestricted);
    search_state state = SEARCHED;
    KT_TRY(find_search(coverage, setting->log, &key, instance, choice, &state));
    note_workload(coverage, instance->space->nest->problem.workload, state);
    if (state != SEARCHED) coverage->unsearched_seconds += instance->count * choice->seconds;
  }
  return NULL;
}

bool kt_is_unsearched(const kt_coverage *coverage, const kt_workload *workload) {
  const search_state *state =
      kt_map_get(&coverage->workloads, &workload->key, sizeof workload->key);
  return state && *state != SEARCHED;
}

kt_status kt_count_trials(kt_arena *arena, const kt_setting *setting, const kt_selection *selection,
                          const kt_workload *workload, kt_trial_count *count) {
  kt_record_key key = {.workload = workload->text,
                       .family = workload->family,
                       .device = selection->device,
                       .threads = setting->threads};
  return kt_log_count_trials(setting->log, arena, &key, count);
}

json_t *kt_json_coverage(const kt_coverage *coverage) {
  kt_arena *arena = coverage->call->arena;
  double share = coverage->seconds > 0 ? coverage->unsearched_seconds / coverage->seconds : 0;
  const char *command = coverage->unsearched ? kt_tuning_command(arena, coverage->call->job) : NULL;
  if (command && coverage->needed_seconds > 0) {
    command = kt_format(arena, "%s --time %.0fs", command, coverage->needed_seconds);
  }
  return json_pack("{si si si so so}", "workloads", coverage->unsearched, "default_only",
                   coverage->default_only, "tunable", coverage->tunable, "share",
                   kt_json_number(share), "command", kt_json_text(arena, command));
}
