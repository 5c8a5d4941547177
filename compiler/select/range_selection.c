/* Each instance has candidates at each size: what was measured for its sample, and what the
 * estimate likes. It takes the packing under which they lose least, as shares of each size's whole
 * run. */
#include "compiler/select/range_selection.h"

#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "compiler/select/lookup.h"
#include "runtime/cpu/host.h"

enum { ESTIMATED_CANDIDATES = 12, MEASURED_CANDIDATES = 64, PACKINGS_OF_A_SIZE = 4 };

/* Sizes this far apart get plans of their own. A time that was not measured is taken to be so much
 * more than one that was. */
static const double far_apart = 2.5, doubt = 1.04;

/* An instance at one of the sizes. */
typedef struct sized_instance {
  kt_kernel_instance instance;
  const kt_kernel_instance *sample; /* NULL if it has none */
  const kt_choice *sampled;         /* that one's */
  kt_record_list records;           /* likewise */
  kt_choice_list candidates;        /* the fastest first */
  kt_choice anchor;                 /* a measured one, if any is, which scales the estimates */
  kt_choice chosen;
} sized_instance;

typedef struct range_selector {
  const kt_setting *setting;
  kt_sizes_list sizes;
  int instances;
  sized_instance *all; /* by size, and then by instance */
  double *seconds;     /* of a run at each size */
} range_selector;

static sized_instance *instance_at(const range_selector *s, int sizes, int instance) {
  return &s->all[sizes * s->instances + instance];
}

static kt_packing packing_of(const kt_schedule *schedule) {
  const kt_variant *variant = schedule->variant;
  if (!variant->template->packing) return (kt_packing){0};
  return variant->template->packing(variant->analysis, schedule->values);
}

static bool has_packing(const kt_schedule *schedule, const kt_packing *packing) {
  kt_packing own = packing_of(schedule);
  return kt_packing_equal(&own, packing);
}

static void add_candidate(kt_arena *arena, const range_selector *s, sized_instance *own,
                          kt_choice choice) {
  kt_choice_list *list = &own->candidates;
  if (s->setting->prefers_size && choice.schedule.variant->template->mixes_inputs) return;
  for (int i = 0; i < list->count; i++) {
    if (kt_schedule_equal(&list->items[i].schedule, &choice.schedule)) return;
  }
  KT_PUSH(arena, *list, choice);
  for (int i = list->count - 1; i > 0 && list->items[i - 1].seconds > choice.seconds; i--)
    list->items[i] = list->items[i - 1], list->items[i - 1] = choice;
}

static kt_choice estimated(const sized_instance *own, kt_schedule schedule, kt_origin origin) {
  double seconds = kt_estimate(&schedule);
  if (own->anchor.schedule.variant)
    seconds = doubt * own->anchor.seconds * fmax(1, seconds / kt_estimate(&own->anchor.schedule));
  return (kt_choice){.schedule = schedule, .origin = origin, .seconds = seconds};
}

/* In the order of the log's ranking, whatever their times. */
static void add_measured(kt_arena *arena, const range_selector *s, sized_instance *own) {
  double least = 0;
  for (int i = 0; i < own->records.count && i < MEASURED_CANDIDATES; i++) {
    const kt_record *record = &own->records.items[i];
    kt_choice choice = {.origin = KT_EXACT, .seconds = fmax(least, record->seconds)};
    if (kt_read_schedule(own->instance.space, record->schedule, record->template_version,
                         &choice.schedule) > KT_LEGALIZED)
      continue;
    if (least == 0) own->anchor = choice, least = choice.seconds;
    add_candidate(arena, s, own, choice);
  }
}

static kt_status find_candidates(kt_arena *arena, int index, void *context) {
  const range_selector *s = context;
  sized_instance *own = &s->all[index];
  kt_problem problem = own->instance.space->nest->problem;
  problem.sizes = s->sizes.items[index / s->instances].of;
  problem.is_strict |= s->setting->prefers_size;
  KT_TRY(kt_space_create(arena, &problem, &own->instance.space));
  add_measured(arena, s, own);
  kt_schedule similar;
  if (own->sample && own->sampled->origin == KT_SIMILAR &&
      kt_transfer_schedule(own->instance.space, &own->sampled->schedule, &similar)) {
    own->anchor = estimated(own, similar, KT_SIMILAR);
    add_candidate(arena, s, own, own->anchor);
  }
  kt_schedule_list best = kt_best_estimated(arena, own->instance.space, ESTIMATED_CANDIDATES);
  bool is_tunable = kt_workload_anchor(problem.workload) || problem.workload->member_count;
  for (int i = 0; i < best.count; i++)
    add_candidate(arena, s, own, estimated(own, best.items[i], is_tunable ? KT_DEFAULT : KT_FIXED));
  own->chosen = own->candidates.items[0];
  return NULL;
}

/* As kt_descend, among the schedules that have one packing. */
static kt_schedule descend_within(kt_schedule schedule, const kt_packing *packing) {
  const kt_variant *variant = schedule.variant;
  for (double least = kt_estimate(&schedule), before = INFINITY; least < before;) {
    before = least;
    for (int knob = 0; knob < variant->knob_count; knob++) {
      for (int i = 0; i < variant->choices[knob].count; i++) {
        kt_schedule next = schedule;
        if (!kt_set_knob(&next, knob, variant->choices[knob].values[i])) continue;
        double seconds = kt_estimate(&next);
        if (seconds < least && has_packing(&next, packing)) least = seconds, schedule = next;
      }
    }
  }
  return schedule;
}

/* The best that packs as `model`, a schedule for other sizes, does: a measured one before any
 * estimate. Its time is infinite if there is none. */
static kt_choice best_like(const sized_instance *own, const kt_choice *model) {
  kt_packing packing = packing_of(&model->schedule);
  kt_choice best = {.seconds = INFINITY};
  for (int i = 0; i < own->candidates.count; i++) {
    const kt_choice *candidate = &own->candidates.items[i];
    if (!has_packing(&candidate->schedule, &packing)) continue;
    if (candidate->origin == KT_EXACT) return *candidate;
    if (candidate->seconds < best.seconds) best = *candidate;
  }
  kt_schedule moved;
  if (!kt_transfer_schedule(own->instance.space, &model->schedule, &moved) ||
      !has_packing(&moved, &packing))
    return best;
  kt_origin origin = model->origin == KT_EXACT ? KT_SIMILAR : model->origin;
  kt_choice descended = estimated(own, descend_within(moved, &packing), origin);
  return descended.seconds < best.seconds ? descended : best;
}

static double loss_under(const range_selector *s, int instance, const kt_choice *model) {
  double loss = 0;
  for (int i = 0; i < s->sizes.count; i++)
    loss += best_like(instance_at(s, i, instance), model).seconds / s->seconds[i];
  return loss;
}

static kt_status share_packing(kt_arena *arena, int instance, void *context) {
  const range_selector *s = context;
  KT_LIST(kt_packing) tried = {0};
  const kt_choice *best = NULL;
  double least = INFINITY;
  for (int i = 0; i < s->sizes.count; i++) {
    const kt_choice_list *candidates = &instance_at(s, i, instance)->candidates;
    int most = tried.count + PACKINGS_OF_A_SIZE;
    for (int j = 0; j < candidates->count && tried.count < most; j++) {
      const kt_choice *model = &candidates->items[j];
      bool is_new = true;
      for (int k = 0; k < tried.count; k++)
        is_new &= !has_packing(&model->schedule, &tried.items[k]);
      if (!is_new) continue;
      KT_PUSH(arena, tried, packing_of(&model->schedule));
      double loss = loss_under(s, instance, model);
      if (loss < least) least = loss, best = model;
    }
  }
  for (int i = 0; best && i < s->sizes.count; i++)
    instance_at(s, i, instance)->chosen = best_like(instance_at(s, i, instance), best);
  return NULL;
}

static kt_sizes_list sizes_of_plans(kt_arena *arena, const kt_size_samples *samples) {
  const kt_graph *graph = samples->model->graph;
  kt_sizes_list sizes = {0}, spread = kt_spread_sizes(arena, graph);
  for (int i = 0; i < samples->sizes.count; i++) KT_PUSH(arena, sizes, samples->sizes.items[i]);
  for (int i = 0; i < spread.count; i++) {
    double nearest = INFINITY;
    for (int j = 0; j < samples->sizes.count; j++) {
      nearest = fmin(nearest, kt_size_distance(graph->dimensions.count, &spread.items[i],
                                               &samples->sizes.items[j]));
    }
    if (nearest > far_apart) KT_PUSH(arena, sizes, spread.items[i]);
  }
  return sizes;
}

static kt_status read_records(kt_arena *arena, const range_selector *s, const char *device,
                              sized_instance *own) {
  if (own->sampled->origin != KT_EXACT) return NULL;
  kt_record_key key =
      kt_record_key_on(arena, own->sample, device,
                       own->sample->space->is_restricted && !own->sampled->is_unrestricted);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(s->setting->log, arena, &key, &trials));
  own->records = kt_rank_trials(arena, trials.items, trials.count);
  return NULL;
}

/* An instance without sizes is built once for all plans. */
static const kt_selection *assemble(kt_arena *arena, const range_selector *s,
                                    const kt_layout_assignment *ranged) {
  kt_layout_assignment *made = kt_duplicate(arena, ranged, sizeof *made);
  kt_choice_list choices = {0};
  made->instances.items = NULL, made->instances.count = 0;
  int calls = ranged->program->calls.count, *positions = KT_NEW(arena, int, s->instances);
  for (int i = 0; i < s->sizes.count; i++) {
    for (int j = 0; j < s->instances; j++) {
      const sized_instance *own = instance_at(s, i, j);
      if (i > 0 && !own->instance.space->nest->problem.workload->has_sizes) continue;
      positions[j] = choices.count;
      KT_PUSH(arena, made->instances, own->instance);
      KT_PUSH(arena, choices, own->chosen);
    }
    int *instance_of_call = KT_NEW(arena, int, calls);
    for (int call = 0; call < calls; call++)
      instance_of_call[call] = positions[ranged->instance_of_call[call]];
    KT_PUSH(arena, made->plans,
            (kt_sized_calls){.sizes = s->sizes.items[i], .instance_of_call = instance_of_call});
  }
  kt_selection selection = {.assignment = made, .choices = choices.items};
  return kt_duplicate(arena, &selection, sizeof selection);
}

/* The samples all have one of the choices, where it fits them. */
static int layout_choice_of(const kt_selection *sampled, const kt_target *target) {
  const kt_layout_assignment *assignment = sampled->assignment;
  for (int i = 0; i < assignment->program->graph->tensors.count; i++) {
    if (assignment->layouts[i] == kt_layout_choice(target, 1)) return 1;
  }
  return 0;
}

static int first_call_of(const kt_layout_assignment *assignment, int instance) {
  int call = 0;
  while (assignment->instance_of_call[call] != instance) call++;
  return call;
}

kt_status kt_select_for_ranges(kt_arena *arena, const kt_size_samples *samples,
                               const kt_selection *sampled, const kt_setting *setting,
                               const kt_selection **selection) {
  const kt_layout_assignment *ranged;
  KT_TRY(kt_assign_ranged(arena, samples->model, setting,
                          layout_choice_of(sampled, setting->target),
                          &samples->sizes.items[samples->sizes.count - 1], &ranged));
  range_selector s = {.setting = setting,
                      .sizes = sizes_of_plans(arena, samples),
                      .instances = ranged->instances.count};
  int count = s.sizes.count * s.instances;
  s.all = KT_NEW(arena, sized_instance, count), s.seconds = KT_NEW(arena, double, s.sizes.count);
  for (int i = 0; i < count; i++) {
    int sizes = i / s.instances, instance = i % s.instances;
    int call = sizes < samples->sizes.count
                   ? kt_sample_call(samples, sizes, first_call_of(ranged, instance))
                   : -1;
    s.all[i].instance = ranged->instances.items[instance];
    if (call < 0) continue;
    int own = sampled->assignment->instance_of_call[call];
    s.all[i].sample = &sampled->assignment->instances.items[own];
    s.all[i].sampled = &sampled->choices[own];
    KT_TRY(read_records(arena, &s, sampled->device, &s.all[i]));
  }
  KT_TRY(kt_parallel_for(arena, count, kt_usable_cores(), find_candidates, &s));
  /* What was tuned is what matters to the user. */
  for (int i = 0; i < count; i++) {
    double worth = i / s.instances < samples->sizes.count ? 1 : 0.25;
    s.seconds[i / s.instances] += s.all[i].instance.count * s.all[i].chosen.seconds / worth;
  }
  KT_TRY(kt_parallel_for(arena, s.instances, kt_usable_cores(), share_packing, &s));
  *selection = assemble(arena, &s, ranged);
  return NULL;
}
