/* A device may refuse a kernel that its stated limits allow, as OpenCL does with a large block of a
 * kernel that needs many registers. Only the log knows. */
#include "compiler/select/failures.h"

#include <stdlib.h>

#include "db/count.h"
#include "db/trial.h"

enum { BEST_ESTIMATED = 24, WITH_NEIGHBOURS = 3, RANDOM_SCHEDULES = 256 };

typedef struct code_summary {
  bool is_built, uses_tensor_cores;
  uint64_t fingerprint;
  int block_threads; /* of its largest block */
} code_summary;

static code_summary summarize_code(const kt_failures *failures, const kt_schedule *schedule) {
  kt_arena *scratch = kt_arena_child(failures->arena);
  const kt_routine *routine;
  kt_status status = kt_lower(scratch, failures->space, schedule, &routine);
  code_summary made = {.is_built = !status};
  kt_status_free(status);
  if (made.is_built) made.fingerprint = kt_routine_fingerprint(routine);
  made.uses_tensor_cores = made.is_built && routine->uses_tensor_cores;
  for (int i = 0; made.is_built && i < routine->kernels.count; i++) {
    made.block_threads =
        (int)kt_greater(made.block_threads, routine->kernels.items[i]->block_threads);
  }
  kt_arena_destroy(scratch);
  return made;
}

typedef struct deciding_trial {
  kt_schedule schedule;
  const kt_trial *trial; /* that rules it out for good, or else its latest */
} deciding_trial;

typedef struct deciding_trials {
  kt_map by_schedule;
  KT_LIST(deciding_trial *) all;
} deciding_trials;

static kt_status read_deciding_trials(kt_log *log, const kt_record_key *key, const kt_space *space,
                                      deciding_trials *found) {
  kt_arena *arena = found->by_schedule.arena;
  bool may_hold_failures;
  kt_trial_list trials = {0};
  KT_TRY(kt_log_may_hold_failures(log, key, &may_hold_failures));
  if (may_hold_failures) KT_TRY(kt_log_trials(log, arena, key, &trials));
  for (int i = 0; i < trials.count; i++) {
    const kt_trial *trial = &trials.items[i];
    deciding_trial read = {.trial = trial};
    if (trial->is_emulated || kt_read_schedule(space, trial->schedule, trial->template_version,
                                               &read.schedule) != KT_AS_WRITTEN) {
      continue;
    }
    deciding_trial *known = kt_map_get(&found->by_schedule, &read.schedule, sizeof read.schedule);
    if (!known) {
      known = kt_duplicate(arena, &read, sizeof read);
      kt_map_put(&found->by_schedule, &read.schedule, sizeof read.schedule, known);
      KT_PUSH(arena, found->all, known);
    }
    if (kt_trial_disqualifies(known->trial)) continue;
    if (kt_trial_disqualifies(trial) || trial->date >= known->trial->date) known->trial = trial;
  }
  return NULL;
}

kt_status kt_find_failures(kt_arena *arena, kt_log *log, const char *device,
                           const kt_kernel_instance *instance, kt_failures *failures) {
  *failures =
      (kt_failures){.arena = arena, .space = instance->space, .fingerprints = {.arena = arena}};
  deciding_trials found = {.by_schedule = {.arena = arena}};
  /* What failed in a strict run fails in any other, and the reverse. */
  for (int is_restricted = 0; is_restricted < 2; is_restricted++) {
    kt_record_key key = kt_record_key_on(arena, instance, device, is_restricted);
    KT_TRY(read_deciding_trials(log, &key, instance->space, &found));
  }
  for (int i = 0; i < found.all.count; i++) {
    const deciding_trial *decided = found.all.items[i];
    if (decided->trial->outcome == KT_TRIAL_OK) continue;
    code_summary failed = summarize_code(failures, &decided->schedule);
    kt_map_put(&failures->fingerprints, &failed.fingerprint, sizeof failed.fingerprint, arena);
    failures->doubts_tensor_cores |=
        failed.uses_tensor_cores && decided->trial->outcome == KT_TRIAL_WRONG;
    if (decided->trial->outcome != KT_TRIAL_UNLAUNCHED || !failed.block_threads) continue;
    if (!failures->block_threads || failed.block_threads < failures->block_threads) {
      failures->block_threads = failed.block_threads;
    }
  }
  return NULL;
}

kt_risk kt_risk_of(const kt_failures *failures, const kt_schedule *schedule) {
  if (!failures->fingerprints.count) return KT_NO_KNOWN_RISK;
  code_summary made = summarize_code(failures, schedule);
  if (!made.is_built ||
      kt_map_get(&failures->fingerprints, &made.fingerprint, sizeof made.fingerprint)) {
    return KT_KNOWN_TO_FAIL;
  }
  bool is_large = failures->block_threads && 2 * made.block_threads > failures->block_threads;
  return is_large || (made.uses_tensor_cores && failures->doubts_tensor_cores) ? KT_SUSPECT
                                                                               : KT_NO_KNOWN_RISK;
}

typedef struct candidate {
  kt_schedule schedule;
  double seconds;
  int order;
} candidate;

typedef struct candidates {
  kt_map seen;
  KT_LIST(candidate) all;
} candidates;

static void add_candidate(candidates *pool, kt_schedule schedule) {
  if (kt_map_get(&pool->seen, &schedule, sizeof schedule)) return;
  kt_map_put(&pool->seen, &schedule, sizeof schedule, pool);
  candidate made = {
      .schedule = schedule, .seconds = kt_estimate(&schedule), .order = pool->all.count};
  KT_PUSH(pool->seen.arena, pool->all, made);
}

static void add_neighbours(candidates *pool, const kt_schedule *schedule) {
  const kt_variant *variant = schedule->variant;
  for (int knob = 0; knob < variant->template->knob_count; knob++) {
    for (int i = 0; i < variant->choices[knob].count; i++) {
      kt_schedule next = *schedule;
      if (kt_set_knob(&next, knob, variant->choices[knob].values[i])) add_candidate(pool, next);
    }
  }
}

static int compare_candidates(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  return a->seconds != b->seconds ? KT_ORDER(a->seconds, b->seconds) : a->order - b->order;
}

/* The best by estimate are much alike, so their neighbours and seeded random schedules are added.
 */
kt_risk kt_find_safest(const kt_failures *failures, kt_schedule *schedule) {
  candidates pool = {.seen = {.arena = failures->arena}};
  kt_schedule_list best = kt_best_estimated(failures->arena, failures->space, BEST_ESTIMATED);
  for (int i = 0; i < best.count; i++) add_candidate(&pool, best.items[i]);
  for (int i = 0; i < best.count && i < WITH_NEIGHBOURS; i++) {
    add_neighbours(&pool, &best.items[i]);
  }
  kt_random random = {0};
  for (int i = 0; i < RANDOM_SCHEDULES; i++) {
    add_candidate(&pool, kt_random_schedule(failures->space, &random));
  }
  qsort(pool.all.items, (size_t)pool.all.count, sizeof(candidate), compare_candidates);
  kt_risk least = KT_KNOWN_TO_FAIL;
  *schedule = best.items[0];
  for (int i = 0; i < pool.all.count && least != KT_NO_KNOWN_RISK; i++) {
    kt_risk risk = kt_risk_of(failures, &pool.all.items[i].schedule);
    if (risk < least) least = risk, *schedule = pool.all.items[i].schedule;
  }
  return least;
}
