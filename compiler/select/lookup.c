/* Matching a log's rankings to instances. A record is data: it is read against today's knob space.
 */
#include "compiler/select/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "compiler/select/former_workloads.h"
#include "compiler/select/model_record.h"

/* Of the other devices that run the target's code, only so many lend a family their records. */
enum { MOST_LENDERS = 3 };

typedef struct family {
  uint64_t key;
  kt_device_tally_list devices;
  kt_ranking_list rankings;
} family;

typedef struct device {
  const char *identity;
  bool is_compatible; /* it runs the same code as the target */
  bool is_named;      /* and the target may mean it */
  int64_t keys;
  kt_target target; /* if it is compatible */
} device;

struct kt_lookup {
  kt_arena *arena;
  const kt_setting *setting;
  kt_map families;  /* by their keys */
  kt_map workloads; /* parsed, by their text */
  kt_map formers;   /* of the program's workloads that were spelt otherwise, by their keys */
  kt_map skipped;   /* the records that have been warned about */
  KT_LIST(device *) devices;
  kt_map identities;               /* of those devices */
  const char *own_device;          /* whose records are exact */
  const char *former_device;       /* its former name, for the record keys that it lacks; or "" */
  kt_record_list model_records[2]; /* by whether their runs were strict */
};

static device *device_of(kt_lookup *lookup, const char *identity) {
  device *known = kt_map_get(&lookup->identities, identity, strlen(identity));
  if (known) return known;
  const kt_device_facts *wanted = &lookup->setting->target->device;
  device found = {.identity = identity};
  kt_target other;
  kt_status status = kt_target_parse(lookup->arena, identity, &other);
  if (!status && other.device.backend == wanted->backend) {
    bool is_same_code = strcmp(other.device.architecture, wanted->architecture) == 0;
    found.target = other;
    found.is_compatible =
        is_same_code || wanted->backend != KT_CPU || kt_target_was(lookup->setting->target, &other);
    found.is_named = kt_target_may_mean(lookup->setting->target, &other);
  }
  kt_status_free(status);
  known = kt_duplicate(lookup->arena, &found, sizeof found);
  kt_map_put(&lookup->identities, identity, strlen(identity), known);
  KT_PUSH(lookup->arena, lookup->devices, known);
  return known;
}

/* Whether `former` is an earlier release's name for `present`, with times of the same code. */
static bool was_named(const kt_target *present, const device *former) {
  return former->is_compatible && kt_target_was(present, &former->target) &&
         strcmp(present->device.architecture, former->target.device.architecture) == 0;
}

static bool has_later_name(const kt_lookup *lookup, const device *former) {
  for (int i = 0; i < lookup->devices.count; i++) {
    const device *d = lookup->devices.items[i];
    if (d->is_named && was_named(&d->target, former)) return true;
  }
  return false;
}

/* Times from different devices never compete, so a target that describes several takes one. */
static void choose_device(kt_lookup *lookup) {
  const device *best = NULL;
  kt_text matches = {.arena = lookup->arena};
  int count = 0;
  lookup->own_device = kt_target_identity(lookup->arena, lookup->setting->target);
  if (kt_map_get(&lookup->identities, lookup->own_device, strlen(lookup->own_device))) return;
  for (int i = 0; i < lookup->devices.count; i++) {
    const device *d = lookup->devices.items[i];
    if (!d->is_named || has_later_name(lookup, d)) continue;
    kt_append(&matches, "%s[%s]", count++ ? ", " : "", d->identity);
    if (!best || d->keys > best->keys) best = d;
  }
  if (best) lookup->own_device = best->identity;
  if (count > 1) {
    kt_tell(&lookup->setting->listener, KT_NOTE,
            "the log has %d devices that match the target: %s; using [%s], which has the most "
            "records; give one as --target to choose",
            count, matches.data, best->identity);
  }
}

static void choose_former_device(kt_lookup *lookup) {
  const device *own = device_of(lookup, lookup->own_device), *best = NULL;
  for (int i = 0; own->is_compatible && i < lookup->devices.count; i++) {
    const device *d = lookup->devices.items[i];
    if (was_named(&own->target, d) && (!best || d->keys > best->keys)) best = d;
  }
  lookup->former_device = best ? best->identity : "";
}

static bool is_own_device(const kt_lookup *lookup, const char *identity) {
  return strcmp(identity, lookup->own_device) == 0 || strcmp(identity, lookup->former_device) == 0;
}

static bool is_own(const kt_lookup *lookup, const kt_record_key *key, const char *workload,
                   const char *layouts) {
  return key->threads == lookup->setting->threads && strcmp(key->layouts, layouts) == 0 &&
         is_own_device(lookup, key->device) && strcmp(key->workload, workload) == 0;
}

static kt_status read_model_records(kt_lookup *lookup, const kt_program *program,
                                    const kt_workload *const *spellings) {
  if (!kt_program_is_model(program)) return NULL;
  kt_record_key model = kt_model_key(lookup->arena, program, lookup->setting, spellings);
  kt_ranking_list rankings = {0};
  const char *names[] = {lookup->former_device, lookup->own_device}; /* the later one wins */
  for (int i = !*lookup->former_device; i < KT_COUNT(names); i++) {
    KT_TRY(kt_log_rankings(lookup->setting->log, lookup->arena,
                           &(kt_log_filter){.family = model.family, .device = names[i]},
                           &rankings));
  }
  for (int i = 0; i < rankings.count; i++) {
    const kt_record_key *key = &rankings.items[i].key;
    if (!is_own(lookup, key, model.workload, key->layouts)) continue;
    lookup->model_records[*key->layouts != 0] = rankings.items[i].records;
  }
  return NULL;
}

const char *kt_lookup_device(const kt_lookup *lookup) {
  return lookup->own_device;
}

kt_record_list kt_find_model_records(const kt_lookup *lookup, bool is_strict) {
  return lookup->model_records[is_strict];
}

static int compare_tallies(const void *first, const void *second) {
  const kt_device_tally *a = first, *b = second;
  if (a->keys != b->keys) return a->keys > b->keys ? -1 : 1;
  return strcmp(a->device, b->device);
}

static kt_status read_rankings(kt_lookup *lookup, family *f) {
  kt_device_tally *tallies = f->devices.items;
  if (tallies) qsort(tallies, (size_t)f->devices.count, sizeof *tallies, compare_tallies);
  for (int i = 0, lenders = 0; i < f->devices.count; i++) {
    const char *identity = tallies[i].device;
    if (!is_own_device(lookup, identity) &&
        (!device_of(lookup, identity)->is_compatible || ++lenders > MOST_LENDERS)) {
      continue;
    }
    KT_TRY(kt_log_rankings(lookup->setting->log, lookup->arena,
                           &(kt_log_filter){.family = f->key, .device = identity}, &f->rankings));
  }
  return NULL;
}

static const kt_workload *const *find_formers(kt_lookup *lookup, const kt_program *program) {
  const kt_workload **formers =
      KT_NEW(lookup->arena, const kt_workload *, program->workloads.count);
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    formers[i] = kt_former_workload(lookup->arena, workload);
    if (formers[i] == workload) continue;
    kt_map_put(&lookup->formers, &workload->key, sizeof workload->key, (void *)formers[i]);
  }
  return formers;
}

kt_status kt_lookup_create(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                           kt_lookup **lookup) {
  kt_lookup *made = *lookup = KT_NEW(arena, kt_lookup, 1);
  *made = (kt_lookup){.arena = arena,
                      .setting = setting,
                      .families = {.arena = arena},
                      .workloads = {.arena = arena},
                      .formers = {.arena = arena},
                      .skipped = {.arena = arena},
                      .identities = {.arena = arena}};
  KT_LIST(family *) families = {0};
  for (int i = 0; i < program->workloads.count; i++) {
    uint64_t key = program->workloads.items[i].workload->family;
    if (kt_map_get(&made->families, &key, sizeof key)) continue;
    family *f = kt_duplicate(arena, &(family){.key = key}, sizeof *f);
    kt_map_put(&made->families, &key, sizeof key, f);
    KT_PUSH(arena, families, f);
    if (setting->log) KT_TRY(kt_log_devices(setting->log, arena, key, &f->devices));
    for (int j = 0; j < f->devices.count; j++) {
      device_of(made, f->devices.items[j].device)->keys += f->devices.items[j].keys;
    }
  }
  choose_device(made);
  choose_former_device(made);
  for (int i = 0; i < families.count; i++) KT_TRY(read_rankings(made, families.items[i]));
  if (!setting->log) return NULL;
  const kt_workload *const *formers = find_formers(made, program);
  if (made->formers.count) KT_TRY(read_model_records(made, program, formers));
  return read_model_records(made, program, NULL);
}

static const kt_ranking_list *rankings_of(const kt_lookup *lookup, const kt_workload *workload) {
  const family *f = kt_map_get(&lookup->families, &workload->family, sizeof workload->family);
  return &f->rankings;
}

static kt_ranking ranking_among(const kt_lookup *lookup, const kt_ranking_list *kin,
                                const char *text, const char *layouts) {
  kt_ranking found = {0};
  for (int i = 0; i < kin->count; i++) {
    if (!is_own(lookup, &kin->items[i].key, text, layouts)) continue;
    bool is_present = strcmp(kin->items[i].key.device, lookup->own_device) == 0;
    if (!found.records.count || (is_present && kin->items[i].records.count)) found = kin->items[i];
  }
  return found;
}

/* Empty if the log has nothing. */
static kt_ranking ranking_of(const kt_lookup *lookup, const kt_workload *workload,
                             const char *layouts) {
  const kt_ranking_list *kin = rankings_of(lookup, workload);
  kt_ranking found = ranking_among(lookup, kin, workload->text, layouts);
  const kt_workload *former = kt_map_get(&lookup->formers, &workload->key, sizeof workload->key);
  return former && !found.trials ? ranking_among(lookup, kin, former->text, layouts) : found;
}

static const char *marked_strict(const kt_lookup *lookup, const char *layouts) {
  return kt_format(lookup->arena, "%s" KT_STRICT_MARK, layouts);
}

static kt_ranking ranking_of_instance(const kt_lookup *lookup, const kt_kernel_instance *instance) {
  return ranking_of(lookup, instance->space->nest->problem.workload,
                    instance->space->is_restricted ? marked_strict(lookup, instance->layouts)
                                                   : instance->layouts);
}

/* Whether the setting allows the record's template. */
static bool is_allowed(const kt_lookup *lookup, const kt_record *record) {
  const kt_setting *setting = lookup->setting;
  return !setting->is_strict || !kt_mixes_inputs(setting->target->device.backend, record->schedule);
}

/* NULL if there is none. */
static const kt_record *best_allowed(const kt_lookup *lookup, kt_record_list records) {
  for (int i = 0; i < records.count; i++) {
    if (is_allowed(lookup, &records.items[i])) return &records.items[i];
  }
  return NULL;
}

double kt_recorded_seconds(const kt_lookup *lookup, const kt_workload *workload,
                           const char *layouts) {
  const kt_record *best = NULL;
  if (lookup->setting->is_strict) {
    best =
        best_allowed(lookup, ranking_of(lookup, workload, marked_strict(lookup, layouts)).records);
  }
  if (!best) best = best_allowed(lookup, ranking_of(lookup, workload, layouts).records);
  return best ? best->seconds : INFINITY;
}

static kt_reading read_record(const kt_kernel_instance *instance, kt_record_list records, int rank,
                              kt_choice *choice) {
  const kt_record *record = &records.items[rank];
  kt_schedule schedule;
  kt_reading reading =
      kt_read_schedule(instance->space, record->schedule, record->template_version, &schedule);
  if (reading == KT_AS_WRITTEN) {
    *choice = (kt_choice){.schedule = schedule,
                          .origin = KT_EXACT,
                          .seconds = record->seconds,
                          .trials = choice->trials,
                          .records = records.count};
  }
  return reading;
}

/* A schedule that was only screened, and lost, may be slower than the strict default. It is taken
 * if it ranks before that. */
static bool find_unrestricted(const kt_lookup *lookup, const kt_kernel_instance *instance,
                              kt_choice *choice) {
  kt_record_list records =
      ranking_of(lookup, instance->space->nest->problem.workload, instance->layouts).records;
  if (!best_allowed(lookup, records)) return false;
  kt_schedule default_schedule = kt_default_schedule(instance->space);
  kt_choice best = *choice, found = *choice;
  for (int i = 0; i < records.count; i++) {
    if (read_record(instance, records, i, &found) != KT_AS_WRITTEN) continue;
    if (best.origin != KT_EXACT) best = found;
    if (records.items[i].is_confirmed || kt_schedule_equal(&found.schedule, &default_schedule)) {
      *choice = best;
      choice->is_unrestricted = true;
      return true;
    }
  }
  return false;
}

bool kt_find_exact(kt_lookup *lookup, const kt_kernel_instance *instance, kt_choice *choice) {
  const kt_workload *workload = instance->space->nest->problem.workload;
  kt_ranking ranking = ranking_of_instance(lookup, instance);
  choice->trials = ranking.trials;
  for (int i = 0; i < ranking.records.count; i++) {
    const kt_record *record = &ranking.records.items[i];
    if (!is_allowed(lookup, record)) continue;
    kt_reading reading = read_record(instance, ranking.records, i, choice);
    if (reading == KT_AS_WRITTEN) return true;
    if (i > 0 || kt_map_get(&lookup->skipped, &record, sizeof(const kt_record *))) continue;
    kt_map_put(&lookup->skipped, &record, sizeof(const kt_record *), lookup);
    kt_tell(&lookup->setting->listener, KT_WARNING,
            "skipped the record '%.200s' of %s: %s; tune again to replace it", record->schedule,
            workload->label,
            reading == KT_UNREADABLE ? "it is malformed or from another version"
                                     : "its knobs are not legal for it");
  }
  return instance->space->is_restricted && find_unrestricted(lookup, instance, choice);
}

kt_choice_list kt_find_records(const kt_lookup *lookup, const kt_kernel_instance *instance) {
  kt_record_list records = ranking_of_instance(lookup, instance).records;
  kt_choice_list choices = {0};
  for (int i = 0; i < records.count; i++) {
    kt_choice choice = {0};
    if (read_record(instance, records, i, &choice) == KT_AS_WRITTEN)
      KT_PUSH(lookup->arena, choices, choice);
  }
  return choices;
}

bool kt_find_confirmed(const kt_lookup *lookup, const kt_kernel_instance *instance, uint32_t hash,
                       kt_choice *choice) {
  kt_record_list records = ranking_of_instance(lookup, instance).records;
  for (int i = 0; i < records.count; i++) {
    const kt_record *record = &records.items[i];
    if (!record->is_confirmed || kt_schedule_hash(record->schedule) != hash) continue;
    if (read_record(instance, records, i, choice) == KT_AS_WRITTEN) return true;
  }
  return false;
}

static const kt_workload *workload_of(kt_lookup *lookup, const char *text) {
  const kt_workload *workload = kt_map_get(&lookup->workloads, text, strlen(text));
  if (workload) return workload;
  kt_status status = kt_workload_parse(lookup->arena, text, &workload);
  kt_status_free(status);
  if (status) return NULL;
  kt_map_put(&lookup->workloads, text, strlen(text), (void *)workload);
  return workload;
}

/* Whether the first operands have one layout, and so do the outputs. */
static bool has_like_layouts(const char *a, const char *b) {
  const char *a_output = strrchr(a, '>'), *b_output = strrchr(b, '>');
  return b_output && strcspn(b_output, " ") == strlen(a_output) &&
         strncmp(a_output, b_output, strlen(a_output)) == 0 && strncmp(a, b, strcspn(a, ",-")) == 0;
}

static int compare_distances(const void *left, const void *right) {
  const kt_similar_record *a = left, *b = right;
  return (a->distance > b->distance) - (a->distance < b->distance);
}

kt_similar_list kt_find_similar(kt_lookup *lookup, const kt_kernel_instance *instance) {
  const kt_problem *problem = &instance->space->nest->problem;
  const kt_ranking_list *kin = rankings_of(lookup, problem->workload);
  const char *layouts =
      instance->space->is_restricted ? marked_strict(lookup, instance->layouts) : instance->layouts;
  const char *identity = kt_target_identity(lookup->arena, lookup->setting->target);
  kt_similar_list similar_records = {0};
  for (int i = 0; i < kin->count; i++) {
    const kt_record_key *key = &kin->items[i].key;
    const kt_record *record = best_allowed(lookup, kin->items[i].records);
    /* Tuning starts from the winner under another of the device's names. */
    if (!record || (is_own(lookup, key, problem->workload->text, layouts) &&
                    strcmp(key->device, identity) == 0))
      continue;
    /* One that lost when it was screened is no winner. */
    if (record != kin->items[i].records.items && !record->is_confirmed) continue;
    kt_similar_record similar = {.is_strict = strstr(key->layouts, KT_STRICT_MARK) != NULL};
    if (kt_read_schedule(instance->space, record->schedule, record->template_version,
                         &similar.schedule) > KT_LEGALIZED)
      continue;
    const kt_workload *other = workload_of(lookup, key->workload);
    if (!other) continue;
    similar.is_same_anchor = other->anchor_key == problem->workload->anchor_key;
    similar.distance = fabs(log((1 + other->flops) / (1 + problem->workload->flops))) +
                       2 * !similar.is_same_anchor +
                       fabs(log((double)kt_greater(key->threads, 1) / problem->threads)) +
                       !has_like_layouts(instance->layouts, key->layouts) +
                       0.5 * (strcmp(key->device, lookup->own_device) != 0) + 1e-9 * i;
    KT_PUSH(lookup->arena, similar_records, similar);
  }
  if (similar_records.count)
    qsort(similar_records.items, (size_t)similar_records.count, sizeof(kt_similar_record),
          compare_distances);
  return similar_records;
}
