/* The fastest model record, if the model was timed whole. Otherwise, for each instance an exact
 * record, else a similar one, else the default; then the best layout assignment, and the blocks to
 * fuse in it. Last, whatever is known to fail is replaced. */
#include "compiler/select/selection.h"

#include <math.h>

#include "base/parallel.h"
#include "compiler/layout/search.h"
#include "compiler/partition/fusions.h"
#include "compiler/select/failures.h"
#include "compiler/select/lookup.h"
#include "compiler/select/model_record.h"
#include "compiler/select/size.h"
#include "runtime/cpu/host.h"

const char *kt_origin_name(kt_origin origin) {
  static const char *const names[KT_ORIGIN_COUNT] = {"fixed", "exact", "similar", "default"};
  return names[origin];
}

typedef struct assigned_choices {
  const kt_layout_assignment *assignment;
  kt_choice *choices;
  bool is_tuned; /* some instance has an exact record */
} assigned_choices;

/* A release that gave an instance no knobs never tuned it. In a model that such a release tuned it
 * keeps the code that it had, and having no record is no fallback. */
static kt_status choose_default(kt_arena *arena, int index, void *context) {
  (void)arena;
  const assigned_choices *all = context;
  const kt_space *space = all->assignment->instances.items[index].space;
  kt_choice *choice = &all->choices[index];
  if (choice->origin == KT_EXACT) return NULL;
  bool was_knobless = kt_knobless_schedule(space, &choice->schedule);
  if (!was_knobless || !all->is_tuned) choice->schedule = kt_default_schedule(space);
  choice->origin = was_knobless ? KT_FIXED : KT_DEFAULT;
  choice->seconds = kt_estimate(&choice->schedule);
  return NULL;
}

/* The default has the least estimate, so a similar record always looks slower to the estimate.
 * A measurement is trusted over that, and the more so the nearer it was. */
static void prefer_similar(kt_lookup *lookup, const kt_kernel_instance *instance,
                           kt_choice *choice) {
  kt_similar_list similar_records = kt_find_similar(lookup, instance);
  for (int i = 0; i < similar_records.count; i++) {
    const kt_similar_record *similar = &similar_records.items[i];
    if (similar->schedule.variant->needs_trial) continue;
    /* A strict record was never timed against a default of that kind. */
    if (similar->is_strict && choice->schedule.variant->template->mixes_inputs) continue;
    if (kt_estimate(&similar->schedule) > choice->seconds * (similar->is_same_anchor ? 2 : 1.2))
      continue;
    choice->schedule = similar->schedule;
    choice->origin = KT_SIMILAR;
    return;
  }
}

static void summarize(kt_arena *arena, kt_selection *selection) {
  const kt_program *program = selection->assignment->program;
  kt_choice *workloads = KT_NEW(arena, kt_choice, program->workloads.count);
  for (int i = 0; i < selection->assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &selection->assignment->instances.items[i];
    const kt_choice *choice = &selection->choices[i];
    if (choice->origin >= workloads[instance->workload].origin)
      workloads[instance->workload] = *choice;
    selection->seconds += instance->count * choice->seconds;
    if (choice->origin > KT_EXACT) selection->fallback_seconds += instance->count * choice->seconds;
  }
  for (int i = 0; i < program->workloads.count; i++) selection->counts[workloads[i].origin]++;
  selection->workloads = workloads;
}

typedef struct selector {
  kt_arena *arena;
  const kt_program *program;
  const kt_setting *setting;
  kt_layout_assigner *assigner;
  kt_lookup *lookup;
} selector;

static kt_choice *find_exact_choices(const selector *s, const kt_layout_assignment *assignment) {
  kt_choice *choices = KT_NEW(s->arena, kt_choice, assignment->instances.count);
  for (int i = 0; i < assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &assignment->instances.items[i];
    if (kt_space_has_knobs(instance->space)) kt_find_exact(s->lookup, instance, &choices[i]);
  }
  return choices;
}

static kt_status fill_in_fallbacks(const selector *s, const kt_layout_assignment *assignment,
                                   kt_choice *choices, kt_selection **selection) {
  assigned_choices all = {.assignment = assignment, .choices = choices};
  for (int i = 0; i < assignment->instances.count; i++)
    all.is_tuned |= choices[i].origin == KT_EXACT;
  KT_TRY(kt_parallel_for(s->arena, assignment->instances.count, kt_usable_cores(), choose_default,
                         &all));
  for (int i = 0; i < assignment->instances.count; i++) {
    if (choices[i].origin != KT_DEFAULT) continue;
    prefer_similar(s->lookup, &assignment->instances.items[i], &choices[i]);
  }
  *selection = kt_duplicate(s->arena, &(kt_selection){.assignment = assignment, .choices = choices},
                            sizeof **selection);
  summarize(s->arena, *selection);
  return NULL;
}

/* Puts the schedules that the model record ran in place. Returns the number of instances that have
 * had a new best since, or -1 if one lacks the record that it needs. */
static int apply_model_record(const selector *s, const kt_model_record *model_record,
                              const kt_layout_assignment *assignment, kt_choice *choices) {
  if (model_record->instances.count != assignment->instances.count) return -1;
  int outdated = 0;
  for (int i = 0; i < assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &assignment->instances.items[i];
    const kt_schedule_hashes *hashes = &model_record->instances.items[i];
    if (choices[i].origin != KT_EXACT) {
      kt_schedule knobless;
      if (!kt_knobless_schedule(instance->space, &knobless)) return -1;
      outdated += kt_schedule_hash(s->arena, &knobless) != hashes->used;
      continue;
    }
    bool is_still_best = kt_schedule_hash(s->arena, &choices[i].schedule) == hashes->best;
    outdated +=
        !is_still_best || (hashes->used != hashes->best &&
                           !kt_find_confirmed(s->lookup, instance, hashes->used, &choices[i]));
  }
  return outdated;
}

/* The fastest of the model records that are most up to date; none if that is less than half. One
 * from a run of the other kind, strict or not, serves only if it is wholly up to date. */
static kt_status select_by_model_record(const selector *s, bool is_strict,
                                        kt_selection **selection) {
  kt_record_list records = kt_find_model_records(s->lookup, is_strict);
  const kt_record *best = NULL;
  assigned_choices chosen = {0};
  int least = is_strict == s->setting->is_strict ? INT32_MAX : 1;
  for (int i = 0; i < records.count && least > 0; i++) {
    const kt_record *record = &records.items[i];
    kt_model_record model_record;
    if (record->template_version != KT_MODEL_RECORD_VERSION ||
        !kt_read_model_record(s->arena, s->program, s->setting->target, record->schedule,
                              &model_record)) {
      continue;
    }
    const kt_layout_assignment *assignment;
    KT_TRY(kt_assign_fused(s->assigner, model_record.layouts, model_record.is_fused, &assignment));
    if (!assignment) continue;
    kt_choice *choices = find_exact_choices(s, assignment);
    int outdated = apply_model_record(s, &model_record, assignment, choices);
    if (outdated < 0 || outdated >= least || 2 * outdated > assignment->instances.count) continue;
    best = record, least = outdated;
    chosen = (assigned_choices){.assignment = assignment, .choices = choices};
  }
  if (!best) return NULL;
  KT_TRY(fill_in_fallbacks(s, chosen.assignment, chosen.choices, selection));
  (*selection)->is_timed_whole = least == 0;
  if (least == 0) (*selection)->seconds = best->seconds;
  if (least == 0 && is_strict == s->setting->is_strict) {
    (*selection)->default_seconds = best->seconds / best->ratio;
  }
  return NULL;
}

/* Times compare if both sides are measured, or neither is. Otherwise what is measured is kept, so a
 * log without blocks goes on giving what it gave. */
static double gain_of(const selector *s, const kt_selection *unfused, const kt_fusion *fusion,
                      const kt_fused_instance *fused, const double *seconds) {
  if (!fused->instance.space) return 0;
  bool has_record = false, has_fallback = false;
  for (int i = 0; i < fusion->block->member_count; i++) {
    kt_origin origin =
        unfused->choices[unfused->assignment->instance_of_call[fusion->calls[i]]].origin;
    has_record |= origin == KT_EXACT, has_fallback |= origin > KT_EXACT;
  }
  double apart = kt_unfused_seconds(unfused->assignment, fusion, seconds);
  kt_choice choice = {0};
  if (kt_find_exact(s->lookup, &fused->instance, &choice))
    return has_fallback ? apart : apart - choice.seconds;
  bool is_untuned = !has_record &&
                    (has_fallback || (!unfused->counts[KT_EXACT] && unfused->fallback_seconds > 0));
  return is_untuned ? KT_WORTHWHILE_FUSION * apart - fused->seconds : 0;
}

static kt_status fuse_blocks(const selector *s, kt_selection **selection) {
  const kt_selection *unfused = *selection;
  const kt_fused_instance *instances;
  KT_TRY(kt_fused_instances(s->assigner, unfused->assignment, &instances));
  double *seconds = KT_NEW(s->arena, double, unfused->assignment->instances.count);
  double *gains = KT_NEW(s->arena, double, s->program->fusions.count);
  for (int i = 0; i < unfused->assignment->instances.count; i++)
    seconds[i] = unfused->choices[i].seconds;
  for (int i = 0; i < s->program->fusions.count; i++)
    gains[i] = gain_of(s, unfused, &s->program->fusions.items[i], &instances[i], seconds);
  const bool *is_fused = kt_choose_fusions(s->arena, s->program, gains);
  if (!is_fused) return NULL;
  const kt_layout_assignment *assignment;
  KT_TRY(kt_assign_fused(s->assigner, unfused->assignment->layouts, is_fused, &assignment));
  return fill_in_fallbacks(s, assignment, find_exact_choices(s, assignment), selection);
}

static bool has_block_records(const selector *s, const kt_layout_assignment *unfused) {
  for (int i = 0; i < s->program->fusions.count; i++) {
    const kt_fusion *fusion = &s->program->fusions.items[i];
    kt_io_layouts layouts = kt_fusion_layouts(unfused, fusion);
    if (!isinf(kt_recorded_seconds(s->lookup, fusion->block, &layouts))) return true;
  }
  return false;
}

/* Measured and estimated times do not compare well, so what is better known comes first. */
static bool is_better(const kt_selection *a, const kt_selection *b) {
  int a_fallbacks = a->counts[KT_SIMILAR] + a->counts[KT_DEFAULT];
  int b_fallbacks = b->counts[KT_SIMILAR] + b->counts[KT_DEFAULT];
  return a_fallbacks != b_fallbacks ? a_fallbacks < b_fallbacks : a->seconds < b->seconds;
}

static kt_status keep_if_better(const selector *s, const kt_layout_assignment *assignment,
                                kt_selection **best) {
  kt_selection *candidate;
  KT_TRY(fill_in_fallbacks(s, assignment, find_exact_choices(s, assignment), &candidate));
  if (has_block_records(s, assignment)) KT_TRY(fuse_blocks(s, &candidate));
  if (!*best || is_better(candidate, *best)) *best = candidate;
  return NULL;
}

/* A call without a reduction has no records, and is estimated once the layouts are chosen. */
static double call_cost(void *context, int call, const kt_io_layouts *layouts) {
  const selector *s = context;
  const kt_workload *workload =
      s->program->workloads.items[s->program->calls.items[call].workload].workload;
  return kt_workload_anchor(workload) ? kt_recorded_seconds(s->lookup, workload, layouts) : 0;
}

static kt_status select_by_instances(selector *s, kt_selection **best) {
  kt_assignment_list assignments;
  KT_TRY(kt_uniform_assignments(s->assigner, &assignments));
  for (int i = 0; i < assignments.count; i++) KT_TRY(keep_if_better(s, assignments.items[i], best));
  if (assignments.count < 2 || !(*best)->counts[KT_EXACT] || !kt_program_is_model(s->program)) {
    return NULL;
  }
  double seconds;
  const kt_layout *layouts =
      kt_search_layouts(s->arena, s->program, s->setting->target, call_cost, s, &seconds);
  if (isinf(seconds)) return NULL;
  const kt_layout_assignment *mixed;
  KT_TRY(kt_assign_layouts(s->assigner, layouts, &mixed));
  return keep_if_better(s, mixed, best);
}

static kt_status limit_size(const selector *s, kt_selection *selection) {
  const kt_layout_assignment *assignment = selection->assignment;
  size_t size = (size_t)assignment->instances.count * sizeof(kt_choice);
  kt_choice *choices = kt_duplicate(s->arena, selection->choices, size);
  KT_TRY(kt_limit_size(s->arena, s->lookup, assignment, choices));
  bool has_changed = false, was_tuned = selection->fallback_seconds == 0;
  for (int i = 0; i < assignment->instances.count; i++)
    has_changed |= !kt_schedule_equal(&choices[i].schedule, &selection->choices[i].schedule);
  if (!has_changed) return NULL;
  *selection = (kt_selection){
      .assignment = assignment, .choices = choices, .lacks_strict_records = was_tuned};
  summarize(s->arena, selection);
  return NULL;
}

/* A schedule that has run on the device is safe unless it has failed since. */
static bool replace_if_risky(const selector *s, const kt_kernel_instance *instance,
                             const kt_failures *failures, kt_choice *choice) {
  kt_risk risk = kt_risk_of(failures, &choice->schedule);
  if (risk == KT_NO_KNOWN_RISK || (risk == KT_SUSPECT && choice->origin == KT_EXACT)) {
    return false;
  }
  kt_choice_list records = kt_find_records(s->lookup, instance);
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
  const kt_layout_assignment *assignment = selection->assignment;
  kt_choice *choices = kt_duplicate(s->arena, selection->choices,
                                    (size_t)assignment->instances.count * sizeof *choices);
  bool has_replaced = false;
  for (int i = 0; i < assignment->instances.count; i++) {
    const kt_kernel_instance *instance = &assignment->instances.items[i];
    if (!kt_space_has_knobs(instance->space)) continue;
    kt_arena *scratch = kt_arena_child(s->arena);
    kt_failures failures;
    KT_TRY(kt_find_failures(scratch, s->setting->log, kt_lookup_device(s->lookup), instance,
                            &failures));
    has_replaced |= replace_if_risky(s, instance, &failures, &choices[i]);
    kt_arena_destroy(scratch);
  }
  if (!has_replaced) return NULL;
  *selection = (kt_selection){.assignment = assignment, .choices = choices};
  summarize(s->arena, selection);
  return NULL;
}

kt_status kt_select_schedules(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                              const kt_selection **selection) {
  selector s = {.arena = arena,
                .program = program,
                .setting = setting,
                .assigner = kt_layout_assigner_create(arena, program, setting->target,
                                                      setting->threads, setting->is_strict)};
  kt_selection *best = NULL;
  KT_TRY(kt_lookup_create(arena, program, setting, &s.lookup));
  KT_TRY(select_by_model_record(&s, setting->is_strict, &best));
  if (!best) KT_TRY(select_by_model_record(&s, !setting->is_strict, &best));
  if (!best) {
    KT_TRY(select_by_instances(&s, &best));
    if (!best->assignment->is_fused) KT_TRY(fuse_blocks(&s, &best));
  }
  if (setting->prefers_size) KT_TRY(limit_size(&s, best));
  if (setting->log) KT_TRY(avoid_failures(&s, best));
  best->device = kt_lookup_device(s.lookup);
  *selection = best;
  return NULL;
}
