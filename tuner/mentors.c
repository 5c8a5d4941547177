/* Mentors: cases outside the run that the log has many trials of, on this device. The cost model
 * learns from them before the run has measured anything. */
#include <stdlib.h>
#include <string.h>

#include "compiler/lineup.h"
#include "tuner/campaign.h"

/* The limits bound what is read at the start of a run, and learnt in each training. */
enum { FEWEST_TRIALS = 24, MOST_TRIALS = 3000, MOST_MENTORS = 24 };

static int compare_standings(const void *first, const void *second) {
  const kt_standing *a = *(const kt_standing *const *)first,
                    *b = *(const kt_standing *const *)second;
  return a->trials != b->trials ? (a->trials < b->trials) - (a->trials > b->trials)
                                : (a > b) - (a < b);
}

/* NULL if this release cannot read the workload, or its layouts are mixed. */
static const kt_case *case_of(const kt_campaign *campaign, const kt_subject *subject) {
  kt_arrangement_list arrangements = {0};
  kt_status_free(kt_arrange_workload(campaign->arena, subject->workload, campaign->setting.target,
                                     subject->threads, &arrangements));
  for (int i = 0; i < arrangements.count; i++) {
    const kt_case *c = arrangements.items[i]->cases.items;
    if (strcmp(c->layouts, subject->layouts) == 0) return c;
  }
  return NULL;
}

kt_status kt_recall_mentors(kt_campaign *campaign) {
  kt_arena *arena = campaign->arena;
  const kt_setting *setting = &campaign->setting;
  kt_scope scope = {0, kt_target_identity(arena, setting->target), .has_all_families = true};
  kt_standing_list all = {0};
  KT_TRY(kt_log_subjects(setting->log, arena, &scope, &all));
  KT_LIST(const kt_standing *) fit = {0};
  for (int i = 0; i < all.count; i++) {
    const kt_standing *standing = &all.items[i];
    if (standing->trials < FEWEST_TRIALS || standing->subject.threads != setting->threads) continue;
    if (strstr(standing->subject.layouts, KT_STRICT_MARK)) continue;
    if (kt_is_model_subject(&standing->subject) || kt_find_task(campaign, &standing->subject))
      continue;
    KT_PUSH(arena, fit, standing);
  }
  if (fit.count) qsort(fit.items, (size_t)fit.count, sizeof(kt_standing *), compare_standings);

  kt_task_list mentors = {0};
  int64_t room = MOST_TRIALS, attempts = 0;
  for (int i = 0, looked_at = 0; i < fit.count && looked_at < MOST_MENTORS; i++) {
    if (fit.items[i]->trials > room) continue;
    looked_at++;
    const kt_case *c = case_of(campaign, &fit.items[i]->subject);
    if (!c) continue;
    kt_task *mentor = kt_make_task(campaign, c);
    mentor->leaders = kt_leading_schedules(arena, c->space, 1);
    KT_TRY(kt_task_recall(mentor, setting->log));
    if (!mentor->is_confirmed) continue;
    KT_PUSH(arena, mentors, mentor);
    room -= fit.items[i]->trials, attempts += mentor->attempts.count;
  }
  if (!mentors.count) return NULL;
  kt_cost_model_follow(campaign->search.model, mentors);
  kt_tell(&setting->listener, KT_DETAIL, "the ranking model starts from %s of %s in the log",
          kt_counted(arena, attempts, "candidate"),
          kt_counted(arena, mentors.count, "other workload"));
  return NULL;
}
