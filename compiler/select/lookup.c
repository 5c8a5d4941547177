/* Matching a log's rankings to instances. A record is data: it is read against today's space. */
#include "compiler/select/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "compiler/select/devices.h"
#include "compiler/select/former_workloads.h"
#include "compiler/select/model_record.h"

/* Of the other devices that run the target's code, only so many are read for a family. */
enum { MOST_OTHER_DEVICES = 3 };

typedef struct key_ranking {
  kt_ranking ranking;
  kt_key_layouts layouts; /* of its key */
} key_ranking;

typedef struct family {
  uint64_t key;
  kt_device_count_list devices;
  KT_LIST(key_ranking) rankings;
} family;

struct kt_lookup {
  kt_arena *arena;
  const kt_setting *setting;
  kt_device_match *devices;
  kt_map families;         /* by their keys */
  kt_map workloads;        /* parsed, by their text */
  kt_map former_workloads; /* of the program's workloads that were spelt otherwise, by their keys */
  kt_map skipped;          /* the records that have been warned about */
  kt_record_list model_records[2]; /* by whether their runs were strict */
};

/* A GPU's target string starts with the name of its back end. */
static kt_backend backend_of(const char *device) {
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    const char *name = kt_backend_name(backend);
    if (strncmp(device, name, strlen(name)) == 0) return backend;
  }
  return KT_CPU;
}

bool kt_is_usable_trial(const kt_trial *trial) {
  if (kt_is_model_key(&trial->key)) return trial->template_version == KT_MODEL_RECORD_VERSION;
  return kt_is_readable_schedule(backend_of(trial->key.device), trial->schedule,
                                 trial->template_version);
}

/* Whether the key is of that workload, with the setting's device and threads. */
static bool is_own(const kt_lookup *lookup, const kt_record_key *key, const char *workload) {
  return key->threads == lookup->setting->threads &&
         kt_is_chosen_device(lookup->devices, key->device) && strcmp(key->workload, workload) == 0;
}

static kt_status read_model_records(kt_lookup *lookup, const kt_program *program,
                                    const kt_workload *const *spellings) {
  if (!kt_program_is_model(program)) return NULL;
  kt_record_key model = kt_model_key(lookup->arena, program, lookup->setting, spellings);
  kt_ranking_list rankings = {0};
  /* The later one wins. */
  const char *names[] = {kt_former_device(lookup->devices), kt_chosen_device(lookup->devices)};
  for (int i = !names[0]; i < KT_COUNT(names); i++) {
    KT_TRY(kt_log_rankings(lookup->setting->log, lookup->arena,
                           &(kt_log_filter){.family = model.family, .device = names[i]},
                           &rankings));
  }
  for (int i = 0; i < rankings.count; i++) {
    const kt_record_key *key = &rankings.items[i].key;
    if (!is_own(lookup, key, model.workload)) continue;
    lookup->model_records[kt_is_strict_model_key(key)] = rankings.items[i].records;
  }
  return NULL;
}

const char *kt_lookup_device(const kt_lookup *lookup) {
  return kt_chosen_device(lookup->devices);
}

kt_record_list kt_find_model_records(const kt_lookup *lookup, bool is_strict) {
  return lookup->model_records[is_strict];
}

static int compare_key_counts(const void *first, const void *second) {
  const kt_device_count *a = first, *b = second;
  if (a->keys != b->keys) return a->keys > b->keys ? -1 : 1;
  return strcmp(a->device, b->device);
}

static kt_status read_family(kt_lookup *lookup, family *f) {
  kt_device_count *counts = f->devices.items;
  if (counts) qsort(counts, (size_t)f->devices.count, sizeof *counts, compare_key_counts);
  kt_ranking_list rankings = {0};
  for (int i = 0, others = 0; i < f->devices.count; i++) {
    const char *identity = counts[i].device;
    if (!kt_is_chosen_device(lookup->devices, identity) &&
        (!kt_is_compatible_device(lookup->devices, identity) || ++others > MOST_OTHER_DEVICES)) {
      continue;
    }
    KT_TRY(kt_log_rankings(lookup->setting->log, lookup->arena,
                           &(kt_log_filter){.family = f->key, .device = identity}, &rankings));
  }
  for (int i = 0; i < rankings.count; i++) {
    key_ranking e = {.ranking = rankings.items[i]};
    if (kt_read_key_layouts(&e.ranking.key, &e.layouts)) KT_PUSH(lookup->arena, f->rankings, e);
  }
  return NULL;
}

static const kt_workload *const *find_former_workloads(kt_lookup *lookup,
                                                       const kt_program *program) {
  const kt_workload **former_workloads =
      KT_NEW(lookup->arena, const kt_workload *, program->workloads.count);
  for (int i = 0; i < program->workloads.count; i++) {
    const kt_workload *workload = program->workloads.items[i].workload;
    former_workloads[i] = kt_former_workload(lookup->arena, workload);
    if (former_workloads[i] == workload) continue;
    kt_map_put(&lookup->former_workloads, &workload->key, sizeof workload->key,
               (void *)former_workloads[i]);
  }
  return former_workloads;
}

kt_status kt_lookup_create(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                           kt_lookup **lookup) {
  kt_lookup *made = *lookup = KT_NEW(arena, kt_lookup, 1);
  *made = (kt_lookup){.arena = arena,
                      .setting = setting,
                      .devices = kt_device_match_create(arena, setting->target),
                      .families = {.arena = arena},
                      .workloads = {.arena = arena},
                      .former_workloads = {.arena = arena},
                      .skipped = {.arena = arena}};
  KT_LIST(family *) families = {0};
  kt_workload_list all = kt_possible_workloads(arena, program);
  for (int i = 0; i < all.count; i++) {
    uint64_t key = all.items[i]->family;
    if (kt_map_get(&made->families, &key, sizeof key)) continue;
    family *f = kt_duplicate(arena, &(family){.key = key}, sizeof *f);
    kt_map_put(&made->families, &key, sizeof key, f);
    KT_PUSH(arena, families, f);
    if (setting->log) KT_TRY(kt_log_devices(setting->log, arena, &key, &f->devices));
    for (int j = 0; j < f->devices.count; j++) {
      kt_count_device(made->devices, f->devices.items[j].device, f->devices.items[j].keys);
    }
  }
  kt_choose_device(made->devices, &setting->listener);
  for (int i = 0; i < families.count; i++) KT_TRY(read_family(made, families.items[i]));
  if (!setting->log) return NULL;
  const kt_workload *const *former_workloads = find_former_workloads(made, program);
  if (made->former_workloads.count) KT_TRY(read_model_records(made, program, former_workloads));
  return read_model_records(made, program, NULL);
}

static const family *family_of(const kt_lookup *lookup, const kt_workload *workload) {
  return kt_map_get(&lookup->families, &workload->family, sizeof workload->family);
}

static bool has_layouts(const key_ranking *e, const kt_io_layouts *layouts, bool is_restricted) {
  return e->layouts.is_restricted == is_restricted && kt_io_layouts_equal(&e->layouts.io, layouts);
}

static kt_ranking ranking_within(const kt_lookup *lookup, const family *f, const char *text,
                                 const kt_io_layouts *layouts, bool is_restricted) {
  kt_ranking found = {0};
  for (int i = 0; i < f->rankings.count; i++) {
    const key_ranking *e = &f->rankings.items[i];
    if (!has_layouts(e, layouts, is_restricted) || !is_own(lookup, &e->ranking.key, text)) continue;
    bool has_present_name = strcmp(e->ranking.key.device, kt_lookup_device(lookup)) == 0;
    if (!found.records.count || (has_present_name && e->ranking.records.count)) found = e->ranking;
  }
  return found;
}

/* Empty if the log has nothing. */
static kt_ranking ranking_of(const kt_lookup *lookup, const kt_workload *workload,
                             const kt_io_layouts *layouts, bool is_restricted) {
  const family *f = family_of(lookup, workload);
  kt_ranking found = ranking_within(lookup, f, workload->text, layouts, is_restricted);
  const kt_workload *former =
      kt_map_get(&lookup->former_workloads, &workload->key, sizeof workload->key);
  if (!former || found.trials) return found;
  return ranking_within(lookup, f, former->text, layouts, is_restricted);
}

static kt_ranking ranking_of_instance(const kt_lookup *lookup, const kt_kernel_instance *instance) {
  return ranking_of(lookup, instance->space->nest->problem.workload, &instance->layouts,
                    instance->space->is_restricted);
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
                           const kt_io_layouts *layouts) {
  const kt_record *best = NULL;
  if (lookup->setting->is_strict) {
    best = best_allowed(lookup, ranking_of(lookup, workload, layouts, true).records);
  }
  if (!best) best = best_allowed(lookup, ranking_of(lookup, workload, layouts, false).records);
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
      ranking_of(lookup, instance->space->nest->problem.workload, &instance->layouts, false)
          .records;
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
    kt_choice found = *choice;
    if (records.items[i].is_confirmed &&
        read_record(instance, records, i, &found) == KT_AS_WRITTEN &&
        kt_schedule_hash(lookup->arena, &found.schedule) == hash) {
      *choice = found;
      return true;
    }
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
static bool are_alike(const kt_io_layouts *a, const kt_io_layouts *b) {
  return a->output == b->output &&
         (!a->input_count || (b->input_count && a->inputs[0] == b->inputs[0]));
}

/* In units of the logarithm of a ratio of sizes. The weights are judged, not measured: they only
 * put the records in order. */
static double distance_to(const kt_lookup *lookup, const kt_kernel_instance *instance,
                          const key_ranking *e, const kt_workload *other) {
  const double other_anchor = 2, other_layouts = 1, other_device = 0.5;
  const kt_problem *problem = &instance->space->nest->problem;
  const kt_record_key *key = &e->ranking.key;
  return fabs(log((1 + other->flops) / (1 + problem->workload->flops))) +
         other_anchor * (other->anchor_key != problem->workload->anchor_key) +
         fabs(log((double)kt_greater(key->threads, 1) / problem->threads)) +
         other_layouts * !are_alike(&instance->layouts, &e->layouts.io) +
         other_device * (strcmp(key->device, kt_lookup_device(lookup)) != 0);
}

static int compare_distances(const void *left, const void *right) {
  const kt_similar_record *a = left, *b = right;
  return (a->distance > b->distance) - (a->distance < b->distance);
}

kt_similar_list kt_find_similar(kt_lookup *lookup, const kt_kernel_instance *instance) {
  const kt_space *space = instance->space;
  const kt_workload *workload = space->nest->problem.workload;
  const family *f = family_of(lookup, workload);
  const char *identity = kt_target_identity(lookup->arena, lookup->setting->target);
  kt_similar_list found = {0};
  for (int i = 0; i < f->rankings.count; i++) {
    const key_ranking *e = &f->rankings.items[i];
    const kt_record_key *key = &e->ranking.key;
    /* Under another of the device's names its own record counts, so that tuning starts from it. */
    if (has_layouts(e, &instance->layouts, space->is_restricted) &&
        is_own(lookup, key, workload->text) && strcmp(key->device, identity) == 0) {
      continue;
    }
    /* One that lost when it was screened is not worth a transfer. */
    const kt_record *record = best_allowed(lookup, e->ranking.records);
    if (!record || (record != e->ranking.records.items && !record->is_confirmed)) continue;
    kt_similar_record similar = {.is_strict = e->layouts.is_restricted};
    if (kt_read_schedule(space, record->schedule, record->template_version, &similar.schedule) >
        KT_LEGALIZED) {
      continue;
    }
    const kt_workload *other = workload_of(lookup, key->workload);
    if (!other) continue;
    similar.is_same_anchor = other->anchor_key == workload->anchor_key;
    similar.distance = distance_to(lookup, instance, e, other) + 1e-9 * i; /* a stable order */
    KT_PUSH(lookup->arena, found, similar);
  }
  if (found.count) qsort(found.items, (size_t)found.count, sizeof *found.items, compare_distances);
  return found;
}
