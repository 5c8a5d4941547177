/* One trial: its outcome, time, validity and identity. */
#include "db/trial.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/wire.h"

/* About eleven days: sums and ratios of times stay exact in a double. */
static const int64_t longest_time = 1000000000000000;

static const char *const outcome_names[KT_OUTCOME_COUNT] = {
    [KT_TRIAL_OK] = "ok",
    [KT_TRIAL_UNBUILT] = "build-failed",
    [KT_TRIAL_UNLAUNCHED] = "launch-failed",
    [KT_TRIAL_CRASHED] = "crashed",
    [KT_TRIAL_HUNG] = "timed-out",
    [KT_TRIAL_WRONG] = "wrong",
};

const char *kt_outcome_name(kt_outcome outcome) {
  return outcome_names[outcome];
}

kt_outcome kt_outcome_named(const char *name) {
  kt_outcome outcome = 0;
  while (outcome < KT_OUTCOME_COUNT && strcmp(name, outcome_names[outcome]) != 0) outcome++;
  return outcome;
}

/* The sample that sorting would put at `position`, found by bisecting the values. */
static int64_t sample_at(const kt_trial *trial, int position) {
  int64_t low = INT64_MAX, high = 0;
  for (int i = 0; i < trial->sample_count; i++) {
    low = kt_lesser(low, trial->samples[i]);
    high = kt_greater(high, trial->samples[i]);
  }
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    int within = 0;
    for (int i = 0; i < trial->sample_count; i++) within += trial->samples[i] <= middle;
    if (within > position) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

int64_t kt_trial_nanoseconds(const kt_trial *trial) {
  int count = trial->sample_count;
  if (trial->outcome != KT_TRIAL_OK || count < 1) return 0;
  int64_t upper = sample_at(trial, count / 2);
  return kt_greater(1, count % 2 ? upper : (sample_at(trial, count / 2 - 1) + upper) / 2);
}

double kt_trial_seconds(const kt_trial *trial) {
  return (double)kt_trial_nanoseconds(trial) / 1e9;
}

int64_t kt_window_start(kt_arena *arena, const kt_trial *trials, int count) {
  KT_LIST(int64_t) dates = {0};
  for (const kt_trial *trial = trials; trial != trials + count; trial++) {
    if (!trial->is_confirmed || trial->is_emulated || trial->outcome != KT_TRIAL_OK) continue;
    KT_PUSH(arena, dates, trial->date);
  }
  if (dates.count <= KT_CONFIRMED_WINDOW) return INT64_MIN;
  qsort(dates.items, (size_t)dates.count, sizeof *dates.items, kt_compare_integers);
  return dates.items[dates.count - KT_CONFIRMED_WINDOW];
}

bool kt_trial_disqualifies(const kt_trial *trial) {
  return !trial->is_emulated &&
         (trial->outcome == KT_TRIAL_WRONG || trial->outcome == KT_TRIAL_CRASHED);
}

static bool is_printable(kt_arena *arena, const char *text) {
  const unsigned char *at = (const unsigned char *)text;
  while (*at >= ' ' && *at < 0x7f) at++;
  return !*at || strcmp(text, kt_printable(arena, text)) == 0;
}

static const char unprintable[] = "its text has control characters or is not UTF-8";

const char *kt_key_error(kt_arena *arena, const kt_record_key *key) {
  if (!*key->workload || !*key->device) return "its workload or device is empty";
  if (key->threads < 1) return "its threads are fewer than 1";
  bool prints = is_printable(arena, key->workload) && is_printable(arena, key->device) &&
                is_printable(arena, key->layouts);
  return prints ? NULL : unprintable;
}

const char *kt_trial_error(kt_arena *arena, const kt_trial *trial) {
  if (trial->outcome >= KT_OUTCOME_COUNT) return "its outcome is unknown";
  if (trial->outcome == KT_TRIAL_OK && trial->sample_count < 1) return "it is ok without a sample";
  for (int i = 0; i < trial->sample_count; i++) {
    if (trial->samples[i] < 0 || trial->samples[i] > longest_time) {
      return "a sample is out of range";
    }
  }
  if (trial->baseline < 0 || trial->baseline > longest_time) return "its baseline is out of range";
  if (trial->template_version < 0) return "its template's version is negative";
  bool prints = is_printable(arena, trial->schedule) && is_printable(arena, trial->message) &&
                is_printable(arena, trial->caches) && is_printable(arena, trial->compiler_version);
  return prints ? NULL : unprintable;
}

static kt_identity identity_of(const kt_text *text) {
  kt_identity identity;
  kt_hash_wide(text->data, text->size, identity.bytes);
  return identity;
}

kt_identity kt_key_identity(kt_arena *arena, const kt_record_key *key) {
  kt_text text = {.arena = arena};
  kt_put_string(&text, key->workload);
  kt_put_integer(&text, (int64_t)key->family);
  kt_put_string(&text, key->device);
  kt_put_integer(&text, key->threads);
  kt_put_string(&text, key->layouts);
  return identity_of(&text);
}

kt_identity kt_trial_identity(kt_text *scratch, const kt_identity *key, const kt_trial *trial) {
  scratch->size = 0;
  kt_append_bytes(scratch, key->bytes, sizeof key->bytes);
  kt_put_string(scratch, trial->schedule);
  kt_put_integer(scratch, trial->template_version);
  kt_put_string(scratch, kt_outcome_name(trial->outcome));
  kt_put_string(scratch, trial->message);
  kt_put_integer(scratch, trial->sample_count);
  for (int i = 0; i < trial->sample_count; i++) kt_put_integer(scratch, trial->samples[i]);
  kt_put_string(scratch, trial->caches);
  kt_put_integer(scratch, trial->is_confirmed + 2 * trial->is_default + 4 * trial->is_emulated);
  kt_put_integer(scratch, trial->baseline);
  kt_put_string(scratch, trial->compiler_version);
  kt_put_integer(scratch, trial->date);
  return identity_of(scratch);
}

int kt_compare_keys(const kt_record_key *a, const kt_record_key *b) {
  int order = strcmp(a->device, b->device);
  if (!order) order = strcmp(a->workload, b->workload);
  if (!order) order = KT_ORDER(a->family, b->family);
  if (!order) order = KT_ORDER(a->threads, b->threads);
  return order ? order : strcmp(a->layouts, b->layouts);
}

int kt_compare_schedules(const kt_trial *a, const kt_trial *b) {
  int order = strcmp(a->schedule, b->schedule);
  return order ? order : KT_ORDER(a->template_version, b->template_version);
}

static double ratio_or_last(int64_t time, int64_t baseline) {
  return baseline ? (double)time / (double)baseline : 1e300;
}

int kt_compare_speeds(const kt_trial *a, const kt_trial *b) {
  int64_t first = kt_trial_nanoseconds(a), second = kt_trial_nanoseconds(b);
  int order = KT_ORDER(ratio_or_last(first, a->baseline), ratio_or_last(second, b->baseline));
  if (!order) order = KT_ORDER(first, second);
  return order ? order : kt_compare_schedules(a, b);
}
