/* Rehearsal: the whole model is timed, since a kernel also depends on its neighbours, on how they
 * split their data among threads and on what they leave in the caches.
 *
 * First each case's finalists and its default are timed kernel by kernel, in casts that take turns.
 * Then the model with the winners of that, the model with the best schedules alone, and the untuned
 * model meet in a contest. The log gets it as lineups, of which `compile` takes the fastest. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "compiler/assemble.h"
#include "compiler/lineup.h"
#include "tuner/campaign.h"

enum { MOST_UNDERSTUDIES = 5, MOST_ROUNDS = 101 };

/* Behind the leader by more, an arrangement is not tried. A case's best alone keeps its place
 * unless another beats it by more than noise. */
static const double contending = 1.12, overruling = 0.985;

/* A model that takes this many seconds is timed in fewer rounds. */
static const double long_latency = 0.1;

/* The builds that one case can be played by: its best alone first, and its default last. */
typedef KT_LIST(int) role;

typedef struct company {
  const kt_prospect *prospect;
  role *roles;
  int depth;   /* the most builds of any role */
  int *chosen; /* for each case, a position in its role */
} company;

typedef struct cast {
  const company *company;
  const int *parts; /* for each case, a position in its role */
  kt_artifact plan;
  kt_rival rival;
} cast;

typedef struct theatre {
  kt_campaign *campaign;
  kt_arena *arena;
  const kt_entry *entry;
  kt_link *link;
  KT_LIST(company) companies; /* the first has the untuned model's arrangement */
  kt_batch batch;
  int contenders;
  double reach; /* how far behind the leader an arrangement may be, and be tried */
  double end, latency;
} theatre;

static bool contends(const kt_entry *entry, const kt_prospect *prospect, double reach) {
  return kt_prospect_is_measured(prospect) &&
         kt_prospect_seconds(prospect, false) <=
             reach * kt_prospect_seconds(kt_leading_prospect(entry), false);
}

static int fewest_rounds(const kt_entry *entry) {
  return kt_prospect_seconds(entry->prospects.items, true) < long_latency ? 5 : 3;
}

static bool can_rehearse(const kt_campaign *campaign, const kt_entry *entry) {
  const kt_prospect *first = entry->prospects.items;
  bool has_task = false;
  for (int i = 0; i < first->arrangement->cases.count; i++) {
    if (first->tasks[i] && first->tasks[i]->has_no_default) return false;
    has_task |= first->tasks[i] != NULL;
  }
  return has_task && kt_program_is_model(entry->program) && !campaign->stamp.is_emulated &&
         campaign->options->shard_count < 2 && campaign->options->preset.rehearsal > 0;
}

/* To build the arrangements within `reach` and the untuned one, and to play them for `rounds`. A
 * case without a task has one build, and the others their best and default at least. */
static double cost_of(const kt_campaign *campaign, const kt_entry *entry, double reach,
                      int understudies, int rounds) {
  double seconds = kt_prospect_seconds(entry->prospects.items, true); /* to fill its memory */
  for (int p = 0; p < entry->prospects.count; p++) {
    const kt_prospect *prospect = &entry->prospects.items[p];
    bool is_tried = contends(entry, prospect, reach);
    if (p > 0 && !is_tried) continue;
    int parts = 2 + (is_tried ? understudies : 0), builds = 0;
    for (int i = 0; i < prospect->arrangement->cases.count; i++) {
      builds += prospect->tasks[i] ? parts : 1;
    }
    int casts = (p == 0) + (!is_tried ? 0 : understudies ? parts + 2 : 1);
    seconds += builds * campaign->build_seconds +
               casts * (rounds + 1) * kt_prospect_seconds(prospect, p == 0);
  }
  return seconds;
}

kt_time_needed kt_rehearsal_seconds(const kt_campaign *campaign, const kt_entry *entry) {
  if (!can_rehearse(campaign, entry)) return (kt_time_needed){0};
  return (kt_time_needed){
      0.1 + cost_of(campaign, entry, 1, 0, fewest_rounds(entry)),
      0.1 + cost_of(campaign, entry, contending, MOST_UNDERSTUDIES, MOST_ROUNDS / 3)};
}

static void add_part(theatre *t, role *r, const kt_space *space, const kt_schedule *schedule) {
  int build = 0;
  for (; build < t->batch.builds.count; build++) {
    if (kt_schedule_equal(&t->batch.builds.items[build].schedule, schedule)) break;
  }
  if (build == t->batch.builds.count)
    KT_PUSH(t->arena, t->batch.builds, (kt_build){space, *schedule});
  KT_PUSH(t->arena, *r, build);
}

static void add_company(theatre *t, const kt_prospect *prospect, int understudies) {
  int count = prospect->arrangement->cases.count;
  company made = {prospect, KT_NEW(t->arena, role, count), 1, KT_NEW(t->arena, int, count)};
  for (int i = 0; i < count; i++) {
    const kt_task *task = prospect->tasks[i];
    const kt_space *space = task ? task->c->space : prospect->arrangement->cases.items[i].space;
    kt_schedule standard = task ? task->leaders.items[0] : kt_default_schedule(space);
    role *r = &made.roles[i];
    if (task) add_part(t, r, space, &task->best);
    for (int k = 1; task && k < task->finalists.count && r->count <= understudies; k++) {
      if (kt_schedule_equal(&task->finalists.items[k], &standard)) continue;
      add_part(t, r, space, &task->finalists.items[k]);
    }
    if (!task || !task->has_no_default) add_part(t, r, space, &standard);
    made.depth = (int)kt_greater(made.depth, r->count);
  }
  KT_PUSH(t->arena, t->companies, made);
}

static const kt_build *build_of(const theatre *t, const company *c, int index, int part) {
  return &t->batch.builds.items[c->roles[index].items[part]];
}

static kt_status send_plan(theatre *t, const kt_artifact *plan) {
  const kt_graph *graph = t->entry->program->graph;
  kt_text request = kt_begin_request(t->arena, KT_PLAN);
  kt_put_integer(&request, (int64_t)plan->arena_bytes);
  kt_put_integer(&request, (int64_t)plan->weights.size);
  for (int side = 0; side < 2; side++) {
    int count = side ? graph->outputs.count : graph->inputs.count;
    kt_put_integer(&request, count);
    for (int i = 0; i < count; i++) {
      const kt_port *port = side ? &graph->outputs.items[i] : &graph->inputs.items[i];
      const kt_tensor *tensor = &graph->tensors.items[port->tensor];
      if (!side) kt_put_integer(&request, tensor->dtype);
      kt_put_integer(&request, (int64_t)kt_tensor_bytes(tensor->dtype, &tensor->shape));
    }
  }
  int *numbers = KT_NEW(t->arena, int, t->batch.units.count); /* in the worker, from 1 */
  kt_put_integer(&request, plan->steps.count);
  for (int s = 0; s < plan->steps.count; s++) {
    const kt_plan_step *step = &plan->steps.items[s];
    kt_kernel_entry kernel = step->kernel;
    int *number = &numbers[kernel.unit];
    if (!*number) {
      KT_TRY(kt_link_unit(t->link, t->arena, t->batch.units.items[kernel.unit], number));
      ++*number;
    }
    kernel.unit = *number - 1;
    kt_put_kernel_entry(&request, &kernel);
    kt_put_integer(&request, step->operand_count);
    for (int i = 0; i < step->operand_count; i++) {
      const kt_place *place = &plan->operands.items[step->first_operand + i];
      kt_put_integer(&request, place->region);
      kt_put_integer(&request, place->index);
      kt_put_integer(&request, (int64_t)place->offset);
    }
  }
  return kt_link_call(t->link, &request, 300, NULL);
}

typedef KT_LIST(cast *) cast_list;

/* With `parts` NULL, each case has its part number `level`, or its default if that is -1. */
static kt_status add_cast(theatre *t, const company *c, const int *parts, int level,
                          cast_list *casts) {
  const kt_arrangement *arrangement = c->prospect->arrangement;
  int count = arrangement->cases.count, *own = KT_NEW(t->arena, int, count);
  kt_build *builds = KT_NEW(t->arena, kt_build, count);
  for (int i = 0; i < count; i++) {
    own[i] = parts ? parts[i] : (level + c->roles[i].count) % c->roles[i].count;
    builds[i] = *build_of(t, c, i, own[i]);
  }
  cast *made = KT_NEW(t->arena, cast, 1);
  *made = (cast){c, own, {.backend = t->link->facts.backend}, {t->contenders++}};
  kt_plan_calls(t->arena, t->entry->program, arrangement, builds, &made->plan);
  KT_PUSH(t->arena, *casts, made);
  return send_plan(t, &made->plan);
}

/* A first round warms up, and says what a round takes. */
static kt_status perform(theatre *t, cast_list casts, double share, bool *is_sound) {
  kt_rival **rivals = KT_NEW(t->arena, kt_rival *, casts.count);
  for (int i = 0; i < casts.count; i++) rivals[i] = &casts.items[i]->rival;
  double patience = t->link->facts.backend == KT_OPENCL ? 600 : 1 + casts.count * t->latency;
  KT_TRY(kt_time_rivals(t->link, t->arena, rivals, casts.count, 1, patience, NULL));
  double each = 0;
  for (int i = 0; i < casts.count; i++) {
    each += rivals[i]->totals.items[0];
    rivals[i]->totals.count = rivals[i]->by_launch.count = 0;
  }
  each = fmin(each, 1.5 * casts.count * t->latency);
  int rounds =
      kt_rounds_within((t->end - kt_now()) * share, each, fewest_rounds(t->entry), MOST_ROUNDS);
  return kt_time_rivals(t->link, t->arena, rivals, casts.count, rounds, each, is_sound);
}

/* For each round, the time of all the calls of one case. */
static kt_samples samples_of(kt_arena *arena, const cast *c, int index) {
  kt_samples samples = {0};
  for (int round = 0; round < c->rival.by_launch.count; round++) {
    double seconds = 0;
    for (int s = 0; s < c->plan.steps.count; s++) {
      if (c->plan.steps.items[s].note == index) seconds += c->rival.by_launch.items[round][s];
    }
    KT_PUSH(arena, samples, seconds);
  }
  return samples;
}

static kt_status audition(theatre *t, company *c, double share) {
  cast_list casts = {0};
  for (int level = 0; level < c->depth; level++) {
    KT_TRY(add_cast(t, c, NULL, level, &casts));
    casts.items[level]->rival.launches = casts.items[level]->plan.steps.count;
  }
  KT_TRY(perform(t, casts, share, NULL));
  for (int i = 0; i < c->prospect->arrangement->cases.count; i++) {
    kt_samples first = samples_of(t->arena, casts.items[0], i);
    double least = overruling;
    for (int part = 1; part < c->roles[i].count; part++) {
      double ratio = kt_paired_ratio(t->arena, samples_of(t->arena, casts.items[part], i), first);
      if (ratio < least) least = ratio, c->chosen[i] = part;
    }
  }
  return NULL;
}

static int count_overruled(const theatre *t, const cast *c) {
  int count = 0;
  for (int i = 0; i < c->company->prospect->arrangement->cases.count; i++) {
    count += build_of(t, c->company, i, c->parts[i]) != build_of(t, c->company, i, 0);
  }
  return count;
}

static kt_trial trial_of(const theatre *t, const cast *c, kt_trial trial) {
  const kt_arrangement *arrangement = c->company->prospect->arrangement;
  kt_schedule *bests = KT_NEW(t->arena, kt_schedule, arrangement->cases.count);
  kt_schedule *played = KT_NEW(t->arena, kt_schedule, arrangement->cases.count);
  for (int i = 0; i < arrangement->cases.count; i++) {
    bests[i] = build_of(t, c->company, i, 0)->schedule;
    played[i] = build_of(t, c->company, i, c->parts[i])->schedule;
  }
  trial.schedule = kt_lineup_text(t->arena, t->entry->program, arrangement, bests, played);
  kt_set_samples(t->arena, c->rival.totals, &trial);
  return trial;
}

static kt_status hold_final(theatre *t, kt_timed_model *timed) {
  kt_campaign *campaign = t->campaign;
  cast_list casts = {0};
  KT_TRY(add_cast(t, t->companies.items, NULL, -1, &casts));
  for (int i = 0; i < t->companies.count; i++) {
    const company *c = &t->companies.items[i];
    if (!contends(t->entry, c->prospect, t->reach)) continue;
    KT_TRY(add_cast(t, c, c->chosen, 0, &casts));
    if (count_overruled(t, casts.items[casts.count - 1])) KT_TRY(add_cast(t, c, NULL, 0, &casts));
  }
  bool is_sound;
  KT_TRY(perform(t, casts, 0.9, &is_sound));
  if (!is_sound) {
    kt_tell(&campaign->setting.listener, KT_WARNING,
            "other work on the device made the whole model's times meaningless, so they are not "
            "logged; tune again when it is quiet");
    return NULL;
  }
  kt_trial stamp = kt_stamp_trial(campaign), *trials = KT_NEW(t->arena, kt_trial, casts.count);
  stamp.subject = kt_model_subject(t->arena, t->entry->program, &campaign->setting, NULL);
  stamp.template_version = KT_LINEUP_VERSION, stamp.is_confirmed = true, stamp.caches = "model";
  for (int i = 0; i < casts.count; i++) {
    trials[i] = trial_of(t, casts.items[i], stamp);
    /* As in a race, so that the log's ratio is the paired one. */
    double ratio =
        kt_paired_ratio(t->arena, casts.items[i]->rival.totals, casts.items[0]->rival.totals);
    trials[i].baseline = llround(kt_trial_seconds(&trials[i]) * 1e9 / ratio);
    trials[i].is_default = strcmp(trials[i].schedule, trials[0].schedule) == 0;
  }
  KT_TRY(kt_log_append(campaign->setting.log, trials, casts.count));
  kt_record_list ranking = kt_rank_trials(t->arena, trials, casts.count);
  int winner = 0;
  while (strcmp(trials[winner].schedule, ranking.items[0].schedule) != 0) winner++;
  timed->default_seconds = (double)trials[winner].baseline / 1e9;
  timed->seconds = kt_trial_seconds(&trials[winner]);
  timed->overruled = count_overruled(t, casts.items[winner]);
  return NULL;
}

/* Takes as many finalists as there is time for, or else the leading arrangement alone. Returns the
 * number of companies that contend. */
static int engage_companies(theatre *t, double seconds) {
  const kt_entry *entry = t->entry;
  int understudies = MOST_UNDERSTUDIES, count = 0;
  while (understudies && cost_of(t->campaign, entry, contending, understudies,
                                 fewest_rounds(t->entry)) > 0.8 * seconds) {
    understudies--;
  }
  t->reach = cost_of(t->campaign, entry, contending, 0, fewest_rounds(t->entry)) > seconds
                 ? 1
                 : contending;
  for (int p = 0; p < entry->prospects.count; p++) {
    bool is_tried = contends(entry, &entry->prospects.items[p], t->reach);
    if (is_tried || p == 0) add_company(t, &entry->prospects.items[p], is_tried ? understudies : 0);
    count += is_tried;
  }
  return count;
}

static bool has_time_for(const theatre *t, int casts) {
  return t->end - kt_now() >= casts * (fewest_rounds(t->entry) + 1) * t->latency;
}

static kt_status give_up(const kt_campaign *campaign) {
  if (kt_is_interrupted(campaign)) return NULL;
  kt_tell(&campaign->setting.listener, KT_WARNING,
          "there was no time to compare the whole model with the untuned one, so `compile` will go "
          "by its kernels' times alone; tune again with a longer --time");
  return NULL;
}

kt_status kt_rehearse(kt_campaign *campaign, kt_arena *arena, const kt_entry *entry, double seconds,
                      kt_timed_model *timed) {
  const kt_prospect *prospects = entry->prospects.items;
  if (!can_rehearse(campaign, entry) || !kt_prospect_is_measured(prospects)) return NULL;
  theatre t = {campaign,
               arena,
               entry,
               campaign->links.items[0],
               .end = kt_now() + seconds,
               .latency = kt_prospect_seconds(prospects, true)};
  if (!has_time_for(&t, 2)) return give_up(campaign);
  int companies = engage_companies(&t, seconds), finalists = 1 + companies;
  int asked = t.batch.builds.count;
  t.batch.deadline = t.end, t.batch.interrupted = campaign->options->interrupted;
  KT_TRY(kt_build_batch(arena, &campaign->toolchain, &t.batch));
  if (t.batch.builds.count < asked || !has_time_for(&t, finalists)) return give_up(campaign);
  for (int i = 0; i < asked; i++) {
    const kt_build *build = &t.batch.builds.items[i];
    if (build->failure) return kt_fail(build->failure_code, "%s", build->failure);
  }
  KT_TRY(kt_link_reset(t.link, arena, campaign->setting.threads, 0));
  for (int i = 0; i < t.companies.count; i++) {
    company *c = &t.companies.items[i];
    if (!contends(entry, c->prospect, t.reach)) continue;
    finalists++; /* for the cast that its audition may add */
    if (!has_time_for(&t, c->depth + finalists)) break;
    KT_TRY(audition(&t, c, 0.65 / companies--));
  }
  return hold_final(&t, timed);
}
