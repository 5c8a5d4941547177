/* Once each uniform arrangement has had some tuning, their best parts may be worth joining. The
 * calls at the seams have not been measured, and become tasks if the mixture looks faster. */
#include <math.h>
#include <string.h>

#include "compiler/mixture.h"
#include "tuner/campaign.h"

enum { MOST_MIXTURES = 2 };
static const double progress_between = 0.25, worthwhile = 0.985, seam_penalty = 1.05;

typedef struct appraisal {
  const kt_campaign *campaign;
  const kt_entry *entry;
  kt_arena *arena;
} appraisal;

/* A case that has no task is taken to be about as slow as the slowest that its call has. */
static double appraise(void *context, int call, const char *layouts) {
  const appraisal *a = context;
  const kt_program *program = a->entry->program;
  const kt_workload *workload =
      program->workloads.items[program->calls.items[call].workload].workload;
  const char *key = kt_format(a->arena, "%s %s", layouts, workload->text);
  const kt_task *own = kt_map_get(&a->campaign->tasks_by_subject, key, strlen(key));
  if (own && own->is_measured) return own->seconds;
  double sum = 0;
  bool is_seam = true;
  for (int p = 0; p < a->entry->prospects.count; p++) {
    const kt_prospect *prospect = &a->entry->prospects.items[p];
    int index = prospect->arrangement->case_of_call[call];
    const kt_case *c = &prospect->arrangement->cases.items[index];
    kt_schedule schedule =
        prospect->tasks[index] ? (kt_schedule){0} : kt_default_schedule(c->space);
    sum += prospect->tasks[index] ? prospect->tasks[index]->seconds : kt_estimate(&schedule);
    is_seam &= strcmp(c->layouts, layouts) != 0;
  }
  return sum / a->entry->prospects.count * (is_seam ? seam_penalty : 1);
}

static kt_status consider(kt_campaign *campaign, kt_entry *entry) {
  for (int p = 0; p < entry->prospects.count; p++) {
    if (!kt_prospect_is_measured(&entry->prospects.items[p])) return NULL;
  }
  if (entry->prospects.count < 2 || !kt_program_is_model(entry->program)) return NULL;
  appraisal a = {campaign, entry, kt_arena_child(campaign->arena)};
  double seconds;
  const kt_layout *layouts = kt_cheapest_layouts(a.arena, entry->program, campaign->setting.target,
                                                 appraise, &a, &seconds);
  kt_status status = NULL;
  if (seconds < worthwhile * kt_prospect_seconds(kt_leading_prospect(entry), false)) {
    const kt_arrangement *arrangement;
    status = kt_arrange(entry->arranger, layouts, &arrangement);
    if (!status) status = kt_add_prospect(campaign, entry, arrangement);
  }
  kt_arena_destroy(a.arena);
  return status;
}

kt_status kt_consider_mixtures(kt_campaign *campaign) {
  if (campaign->mixtures == MOST_MIXTURES || campaign->options->shard_count > 1) return NULL;
  bool is_due = kt_campaign_progress(campaign) >= progress_between * (campaign->mixtures + 1);
  if (!is_due && !campaign->has_converged) return NULL;
  campaign->mixtures++;
  for (int i = 0; i < campaign->entries.count; i++) {
    KT_TRY(consider(campaign, &campaign->entries.items[i]));
  }
  return NULL;
}
