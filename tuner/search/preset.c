/* Reading a preset's JSON. */
#include "tuner/search/preset.h"

#include <jansson.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tuner/search/search.h"

static const struct built_in {
  const char *name, *text;
} built_ins[] = {
#include "presets.inc"
};

static kt_status check_ranges(const kt_preset *p) {
  const char *wanted =
      !(p->seconds > 0 && p->seconds < 1e9)               ? "seconds above 0"
      : p->batch < 1 || p->batch > 256                    ? "a batch from 1 to 256"
      : p->patience < 0                                   ? "a patience of 0 or more"
      : !(p->exploration >= 0 && p->exploration <= 1)     ? "an exploration from 0 to 1"
      : !(p->bayesian >= 0 && p->bayesian <= 1)           ? "a bayesian share from 0 to 1"
      : !(p->model_timing >= 0 && p->model_timing <= 0.5) ? "a rehearsal from 0 to 0.5"
                                                          : NULL;
  return wanted ? kt_fail(KT_INVALID, "it needs %s", wanted) : NULL;
}

static void release_json(void *json) {
  json_decref(json);
}

/* Jansson's own message for a wrong type does not say where it is. */
static kt_status check_types(const json_t *json) {
  static const struct key {
    const char *name, *format, *wanted;
  } keys[] = {
      {"search", "s", "a strategy's name in quotes"},
      {"seconds", "F", "a number"},
      {"batch", "i", "a whole number"},
      {"patience", "i", "a whole number"},
      {"exploration", "F", "a number"},
      {"bayesian", "F", "a number"},
      {"rehearsal", "F", "a number"},
      {"analytic_start", "b", "true or false"},
      {"transfer", "b", "true or false"},
      {"learning", "b", "true or false"},
      {"descent", "b", "true or false"},
  };
  for (const struct key *key = keys; key != keys + KT_COUNT(keys); key++) {
    json_t *value = json_object_get(json, key->name);
    if (value && json_unpack_ex(value, NULL, JSON_VALIDATE_ONLY, key->format) != 0) {
      return kt_fail(KT_INVALID, "'%s' must be %s", key->name, key->wanted);
    }
    if (*key->format == 'i' && json_integer_value(value) != (int)json_integer_value(value)) {
      return kt_fail(KT_INVALID, "'%s' is out of range; docs/tuning.md lists the keys", key->name);
    }
  }
  return NULL;
}

static kt_status apply(kt_arena *arena, kt_bytes text, kt_preset *p) {
  size_t skipped = (size_t)(kt_after_byte_order_mark(text.data) - (const char *)text.data);
  json_error_t error;
  json_t *json = json_loadb((const char *)text.data + skipped, text.size - skipped,
                            JSON_REJECT_DUPLICATES, &error);
  if (!json) return kt_fail(KT_INVALID, "line %d is not JSON: %s", error.line, error.text);
  kt_arena_defer(arena, release_json, json);
  KT_TRY(check_types(json));
  const char *strategy = NULL;
  int flags[] = {p->analytic_start, p->transfer, p->learning, p->descent};
  if (json_unpack_ex(json, &error, JSON_STRICT, "{s?s s?F s?i s?i s?F s?F s?F s?b s?b s?b s?b}",
                     "search", &strategy, "seconds", &p->seconds, "batch", &p->batch, "patience",
                     &p->patience, "exploration", &p->exploration, "bayesian", &p->bayesian,
                     "rehearsal", &p->model_timing, "analytic_start", &flags[0], "transfer",
                     &flags[1], "learning", &flags[2], "descent", &flags[3]) != 0) {
    return kt_fail(KT_INVALID, "%s; docs/tuning.md lists the keys", error.text);
  }
  p->analytic_start = flags[0], p->transfer = flags[1];
  p->learning = flags[2], p->descent = flags[3];
  if (strategy) KT_TRY(kt_find_strategy(strategy, &p->strategy));
  return check_ranges(p);
}

static kt_status read_text(kt_arena *arena, const char *name, kt_bytes *text) {
  kt_text names = {.arena = arena};
  for (int i = 0; i < KT_COUNT(built_ins); i++) {
    *text = (kt_bytes){built_ins[i].text, strlen(built_ins[i].text)};
    if (strcmp(name, built_ins[i].name) == 0) return NULL;
    kt_append(&names, "%s, ", built_ins[i].name);
  }
  if (access(name, F_OK) == 0) return kt_read_file(arena, name, text);
  return kt_fail(KT_NOT_FOUND, "there is no preset '%s'; use %sor a JSON file", name, names.data);
}

kt_status kt_load_preset(kt_arena *arena, const char *name, kt_preset *preset) {
  *preset = (kt_preset){0};
  const char *names[] = {"default", name};
  for (int i = 0; i < KT_COUNT(names) && names[i]; i++) {
    kt_bytes text;
    KT_TRY(read_text(arena, names[i], &text));
    KT_TRY(kt_annotate(apply(arena, text, preset), "the preset %s", names[i]));
  }
  return NULL;
}
