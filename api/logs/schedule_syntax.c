/* A schedule is `template knob=value ...`, or a model record as compiler/select/model_record.h
 * describes it, or a kernel's configuration. */
#include "api/logs/schedule_syntax.h"

#include <string.h>

#include "base/map.h"
#include "compiler/select/model_record.h"
#include "spec/record.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const char name_characters[] = LETTERS DIGITS "_-.";

/* Moves past one or more of the `characters`. */
static bool skip_some(const char **at, const char *characters) {
  size_t length = strspn(*at, characters);
  *at += length;
  return length > 0;
}

static bool skip_one(const char **at, char character) {
  if (**at != character) return false;
  ++*at;
  return true;
}

static bool is_name(const char *word) {
  return strspn(word, LETTERS) > 0 && skip_some(&word, name_characters) && !*word;
}

/* Such as "last*12,plain*2". */
static bool is_layout_runs(const char *at) {
  do {
    if (!skip_some(&at, name_characters) || !skip_one(&at, '*') || !skip_some(&at, DIGITS)) {
      return false;
    }
  } while (skip_one(&at, ','));
  return !*at;
}

/* Such as "fused=3-7,9-11". */
static bool is_fusions(const char *at) {
  if (strncmp(at, KT_FUSED_WORD, strlen(KT_FUSED_WORD)) != 0) return false;
  at += strlen(KT_FUSED_WORD);
  do {
    if (!skip_some(&at, DIGITS) || !skip_one(&at, '-') || !skip_some(&at, DIGITS)) return false;
  } while (skip_one(&at, ','));
  return !*at;
}

/* Such as "77aa01bc" or "77aa01bc>0c41e9d2". */
static bool is_hashes(const char *at) {
  static const char hexadecimal[] = DIGITS "abcdefABCDEF";
  if (!skip_some(&at, hexadecimal)) return false;
  if (skip_one(&at, '>') && !skip_some(&at, hexadecimal)) return false;
  return !*at;
}

static const char *model_record_error(kt_arena *arena, kt_words words) {
  for (int i = 1; i < words.count; i++) {
    if (i == 2 && is_fusions(words.items[i])) continue;
    if (i == 1 ? is_layout_runs(words.items[i]) : is_hashes(words.items[i])) continue;
    return kt_format(arena, "its schedule has '%.40s' where a lineup has %s", words.items[i],
                     i == 1 ? "layouts" : "a hash");
  }
  return NULL;
}

/* Whether that version of the template has the knob, as a number on every back end that has it. */
static bool takes_number(const char *template_name, int version, const char *knob_name) {
  bool is_known = false;
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    for (const kt_template *const *t = kt_templates_of(backend); *t; t++) {
      if ((*t)->version != version || strcmp((*t)->name, template_name) != 0) continue;
      for (int i = 0; i < (*t)->knob_count; i++) {
        if (strcmp((*t)->knobs[i].name, knob_name) != 0) continue;
        if ((*t)->knobs[i].words) return false;
        is_known = true;
      }
    }
  }
  return is_known;
}

static bool is_template(const char *name) {
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    for (const kt_template *const *t = kt_templates_of(backend); *t; t++) {
      if (strcmp((*t)->name, name) == 0) return true;
    }
  }
  return false;
}

static const char *knobs_error(kt_arena *arena, kt_words words, int version) {
  kt_map seen = {.arena = arena};
  if (words.count == 1 && !is_template(words.items[0])) {
    return kt_format(arena, "its schedule is '%.40s', which is no template and has no knobs",
                     words.items[0]);
  }
  for (int i = 1; i < words.count; i++) {
    const char *word = words.items[i], *value = word + strcspn(word, "=");
    char *knob = kt_string_of(arena, word, (size_t)(value - word));
    if (!is_name(knob) || !skip_one(&value, '=') || !*value ||
        value[strspn(value, name_characters)]) {
      return kt_format(arena, "its schedule has '%.40s' where KNOB=VALUE belongs", word);
    }
    if (kt_map_get(&seen, knob, strlen(knob))) {
      return kt_format(arena, "its schedule sets %.40s twice", knob);
    }
    kt_map_put(&seen, knob, strlen(knob), knob);
    if (!kt_parse_integer(value, 0, INT32_MAX, &(int64_t){0}) &&
        takes_number(words.items[0], version, knob)) {
      return kt_format(arena, "its schedule has '%.40s', but that knob is a whole number from 0",
                       word);
    }
  }
  return NULL;
}

const char *kt_schedule_syntax_error(kt_arena *arena, const kt_trial *trial) {
  if (kt_is_kernel_text(trial->key.workload))
    return kt_read_configuration(trial->schedule, (kt_parameter_list){0}, NULL) < 0
               ? "its configuration is not a JSON object"
               : NULL;
  kt_words words = {0};
  for (const char *at = trial->schedule; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
    KT_PUSH(arena, words, kt_string_of(arena, at, strcspn(at, " ")));
  }
  if (words.count == 0) return "its schedule is empty";
  if (!is_name(words.items[0])) {
    return kt_format(arena, "its schedule has '%.40s' where a template's name belongs",
                     words.items[0]);
  }
  if (strcmp(words.items[0], "lineup") != 0) {
    return knobs_error(arena, words, trial->template_version);
  }
  return trial->template_version > KT_MODEL_RECORD_VERSION ? NULL
                                                           : model_record_error(arena, words);
}
