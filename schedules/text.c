/* A schedule's text, as logs and artifacts hold it. */
#include <stdio.h>
#include <string.h>

#include "schedules/schedule.h"

enum { LONGEST_WORD = 64 };

const char *kt_schedule_text(kt_arena *arena, const kt_schedule *schedule) {
  const kt_variant *variant = schedule->variant;
  kt_text text = {.arena = arena};
  kt_append(&text, "%s", variant->name);
  for (int i = 0; i < variant->knob_count; i++) {
    const kt_knob *knob = &variant->knobs[i];
    if (knob->is_added && schedule->values[i] == knob->absent) continue;
    if (knob->words) {
      kt_append(&text, " %s=%s", knob->name, knob->words[schedule->values[i]]);
    } else {
      kt_append(&text, " %s=%d", knob->name, schedule->values[i]);
    }
  }
  return text.data;
}

/* False at the end. A word that is too long is cut, and then matches nothing. */
static bool next_word(const char **text, char word[LONGEST_WORD]) {
  *text += strspn(*text, " ");
  size_t length = strcspn(*text, " ");
  snprintf(word, LONGEST_WORD, "%.*s", (int)kt_lesser((int64_t)length, LONGEST_WORD), *text);
  *text += length;
  return length > 0;
}

static bool read_value(const kt_knob *knob, const char *word, int *value) {
  int64_t number = 0;
  if (knob->words) {
    while (knob->words[number] && strcmp(knob->words[number], word) != 0) number++;
    if (!knob->words[number]) return false;
  } else if (!kt_parse_integer(word, 0, INT32_MAX, &number)) {
    return false;
  }
  *value = (int)number;
  return true;
}

static bool read_knobs(const kt_template *template, const char *text, int *values) {
  for (int i = 0; i < template->knob_count; i++) values[i] = template->knobs[i].absent;
  for (char word[LONGEST_WORD]; next_word(&text, word);) {
    char *equals = strchr(word, '=');
    if (!equals) return false;
    *equals = '\0';
    int knob = 0;
    while (knob < template->knob_count && strcmp(template->knobs[knob].name, word) != 0) knob++;
    if (knob == template->knob_count) return false;
    if (!read_value(&template->knobs[knob], equals + 1, &values[knob])) return false;
  }
  return true;
}

/* The template that the text names, with the knobs' values; NULL if it cannot be read. */
static const kt_template *parse(kt_backend backend, const char *text, int version, int *values) {
  char name[LONGEST_WORD];
  next_word(&text, name);
  const kt_template *const *t = kt_templates_of(backend);
  while (*t && strcmp((*t)->name, name) != 0) t++;
  return *t && (*t)->version == version && read_knobs(*t, text, values) ? *t : NULL;
}

static bool has_only_added_knobs(const kt_template *template) {
  for (int i = 0; i < template->knob_count; i++) {
    if (!template->knobs[i].is_added) return false;
  }
  return true;
}

bool kt_knobless_schedule(const kt_space *space, kt_schedule *schedule) {
  for (int i = 0; i < space->variants.count; i++) {
    const kt_template *template = space->variants.items[i]->template;
    if (!has_only_added_knobs(template)) continue;
    return kt_read_schedule(space, template->name, template->version, schedule) == KT_AS_WRITTEN;
  }
  return false;
}

bool kt_is_readable_schedule(kt_backend backend, const char *text, int version) {
  int values[KT_MOST_KNOBS];
  return parse(backend, text, version, values);
}

kt_reading kt_read_schedule(const kt_space *space, const char *text, int version,
                            kt_schedule *schedule) {
  kt_schedule written = {0};
  const kt_template *template =
      parse(space->nest->problem.target->device.backend, text, version, written.values);
  if (!template) return KT_UNREADABLE;
  for (int i = 0; i < space->variants.count; i++) {
    if (space->variants.items[i]->template == template) written.variant = space->variants.items[i];
  }
  kt_schedule legal = written;
  if (!written.variant || !template->legalize(written.variant->analysis, legal.values)) {
    return KT_NOT_APPLICABLE;
  }
  *schedule = legal;
  return kt_schedule_equal(&legal, &written) ? KT_AS_WRITTEN : KT_LEGALIZED;
}
