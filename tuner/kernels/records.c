/* The keys of one kernel, in the order of how much they say about another. */
#include "tuner/kernels/records.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "compiler/select/devices.h"
#include "tuner/model/prior.h"

/* In doublings of the problem size. */
static const double other_arguments = 0.25, other_threads = 1, unknown_source = 1,
                    other_size_rank = 4, other_device = 8;

kt_record_key kt_kernel_key(kt_arena *arena, const kt_kernel_identity *identity, const char *device,
                            int threads) {
  return (kt_record_key){kt_kernel_text(arena, identity), KT_KERNEL_FAMILY, device, threads, ""};
}

typedef struct legality {
  kt_arena *arena;
  const kt_own_kernel *kernel;
  uint64_t shard, shards;
} legality;

static bool legalize(void *context, int *choices) {
  enum { SPARE_TESTS = 200 };
  const legality *l = context;
  const kt_specification *space = &l->kernel->space;
  size_t size = (size_t)space->parameters.count * sizeof *choices;
  if (!kt_satisfy_conditions(l->arena, space, SPARE_TESTS + 8 * space->conditions.count, choices))
    return false;
  return l->shards < 2 || kt_hash(choices, size) % l->shards == l->shard ||
         memcmp(choices, l->kernel->default_choices, size) == 0;
}

kt_status kt_kernel_space(kt_arena *arena, const kt_own_kernel *kernel, int shard, int shards,
                          const kt_parameter_space **space) {
  legality *l =
      kt_duplicate(arena, &(legality){arena, kernel, (uint64_t)shard, (uint64_t)shards}, sizeof *l);
  return kt_parameter_space_create(arena, kernel->space.parameters, legalize, l, space);
}

typedef struct relative {
  kt_record_key key;
  kt_kernel_identity identity;
  double distance;
  int position;
} relative;

typedef KT_LIST(relative) relative_list;

static bool is_same_kernel(const kt_kernel_identity *a, const kt_kernel_identity *b) {
  return *a->name && *b->name ? strcmp(a->name, b->name) == 0 : a->parameters == b->parameters;
}

static double size_distance(kt_datum a, kt_datum b) {
  double sum = 0;
  for (int i = 0; i < a.count && i < b.count; i++)
    sum += fabs(log2((double)a.items[i].integer / (double)b.items[i].integer));
  return sum + (a.count != b.count) * other_size_rank;
}

/* By the share of their words that differ, so that a device of the same model or family is nearer.
 */
static double device_distance(kt_arena *arena, const char *own, const char *other) {
  static const char separators[] = " '=";
  if (strcmp(own, other) == 0) return 0;
  int words = 0, missing = 0;
  for (size_t length; *(other += strspn(other, separators)); other += length, words++) {
    length = strcspn(other, separators);
    missing += !strstr(own, kt_string_of(arena, other, length));
  }
  return other_device * (1 + (double)missing / (words + 1));
}

static int compare_relatives(const void *first, const void *second) {
  const relative *a = first, *b = second;
  return a->distance != b->distance ? (a->distance > b->distance) - (a->distance < b->distance)
                                    : a->position - b->position;
}

static kt_status read_relatives(kt_arena *arena, kt_log *log, const kt_kernel_identity *own,
                                relative_list *all) {
  kt_device_count_list devices;
  kt_ranking_list keys = {0};
  KT_TRY(kt_log_devices(log, arena, &(uint64_t){KT_KERNEL_FAMILY}, &devices));
  for (int i = 0; i < devices.count; i++)
    KT_TRY(kt_log_keys(log, arena, &(kt_log_filter){KT_KERNEL_FAMILY, devices.items[i].device},
                       &keys));
  *all = (relative_list){0};
  for (int i = 0; i < keys.count; i++) {
    relative r = {.key = keys.items[i].key, .position = i};
    if (kt_read_kernel_text(arena, r.key.workload, &r.identity) && is_same_kernel(own, &r.identity))
      KT_PUSH(arena, *all, r);
  }
  return NULL;
}

static void sort_relatives(kt_arena *arena, const kt_record_key *key, const kt_kernel_identity *own,
                           relative_list all) {
  for (relative *r = all.items; r != all.items + all.count; r++) {
    r->distance =
        size_distance(own->size, r->identity.size) +
        device_distance(arena, key->device, r->key.device) +
        (r->key.threads != key->threads) * other_threads +
        (r->identity.source != own->source) * unknown_source +
        (r->identity.arguments != own->arguments || r->identity.parameters != own->parameters) *
            other_arguments;
  }
  if (all.count) qsort(all.items, (size_t)all.count, sizeof *all.items, compare_relatives);
}

/* A time counts against the default's beside it, where there was one. Each configuration's last
 * trial stands for it, which is its confirmation or its failure if it had one. */
static kt_status read_observations(kt_log *log, kt_arena *arena, const kt_record_key *key,
                                   const kt_parameter_space *space, const int *others,
                                   kt_observations *all) {
  kt_arena *scratch = kt_arena_child(arena);
  kt_trial_list trials;
  KT_TRY(kt_log_trials(log, scratch, key, &trials));
  double usual = 0;
  for (int i = 0; i < trials.count && usual == 0; i++) usual = (double)trials.items[i].baseline;
  *all = (kt_observations){0};
  kt_map seen = {.arena = scratch};
  for (int i = trials.count - 1; i >= 0; i--) {
    const kt_trial *trial = &trials.items[i];
    kt_observation own = {.ratio =
                              trial->outcome == KT_TRIAL_OK ? kt_trial_seconds(trial) : INFINITY};
    if (trial->is_emulated || !kt_schedule_of_record(space, trial->schedule, others, &own.schedule))
      continue;
    if (kt_map_get(&seen, &own.schedule, sizeof own.schedule)) continue;
    kt_map_put(&seen, &own.schedule, sizeof own.schedule, &seen);
    if (trial->baseline) own.ratio *= usual / (double)trial->baseline;
    KT_PUSH(arena, *all, own);
  }
  kt_arena_destroy(scratch);
  return NULL;
}

kt_status kt_add_priors(kt_log *log, const kt_record_key *own, const kt_parameter_space *space,
                        const int *others, const kt_listener *listener, kt_history *history) {
  kt_arena *arena = history->arena;
  kt_kernel_identity identity;
  relative_list all;
  if (!kt_read_kernel_text(arena, own->workload, &identity)) return NULL;
  KT_TRY(read_relatives(arena, log, &identity, &all));
  sort_relatives(arena, own, &identity, all);
  for (const relative *r = all.items;
       r != all.items + all.count && history->priors.count < KT_MOST_HINTS; r++) {
    if (r->distance == 0) continue;
    kt_observations observations;
    KT_TRY(read_observations(log, arena, &r->key, space, others, &observations));
    const kt_prior *prior = kt_prior_create(arena, observations);
    if (!prior) continue;
    KT_PUSH(arena, history->priors, prior);
    kt_tell(listener, KT_DETAIL, "the search starts from %s of %s on [%s]",
            kt_counted(arena, observations.count, "trial"), kt_kernel_label(arena, &r->identity),
            r->key.device);
  }
  return NULL;
}

/* The best of a key's records that is legal today. */
static kt_status take_best(kt_arena *arena, kt_log *log, const kt_parameter_space *space,
                           const relative *r, kt_found_configuration *found) {
  kt_trial_list trials;
  KT_TRY(kt_log_trials(log, arena, &r->key, &trials));
  kt_record_list records = kt_rank_trials(arena, trials.items, trials.count);
  for (int i = 0; i < records.count; i++) {
    kt_schedule schedule;
    if (!kt_schedule_of_record(space, records.items[i].schedule, NULL, &schedule)) continue;
    int *choices = KT_NEW(arena, int, space->parameters.count);
    kt_choices_of_schedule(space, &schedule, choices);
    found->origin = r->distance == 0 ? KT_EXACT : KT_SIMILAR;
    found->choices = choices, found->key = r->key, found->record = records.items[i];
    break;
  }
  return NULL;
}

kt_status kt_look_up_configuration(kt_arena *arena, const kt_own_kernel *kernel,
                                   const kt_setting *setting, kt_found_configuration *found) {
  const kt_kernel_identity *own = &kernel->identity;
  const kt_parameter_space *space;
  relative_list all;
  KT_TRY(kt_kernel_space(arena, kernel, 0, 1, &space));
  KT_TRY(read_relatives(arena, setting->log, own, &all));
  kt_device_match *devices = kt_device_match_create(arena, setting->target);
  for (int i = 0; i < all.count; i++) {
    if (all.items[i].identity.source == own->source)
      kt_count_device(devices, all.items[i].key.device, 1);
  }
  kt_choose_device(devices, &setting->listener);
  *found = (kt_found_configuration){
      .origin = KT_DEFAULT,
      .choices = kernel->default_choices,
      .own_key = kt_kernel_key(arena, own, kt_chosen_device(devices), setting->threads)};
  sort_relatives(arena, &found->own_key, own, all);
  for (const relative *r = all.items; r != all.items + all.count && found->origin == KT_DEFAULT;
       r++) {
    bool is_changed = own->source && r->identity.source && r->identity.source != own->source;
    found->has_other_sources |= is_changed;
    if (!is_changed) KT_TRY(take_best(arena, setting->log, space, r, found));
  }
  return NULL;
}
