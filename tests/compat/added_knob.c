/* What a later release might do: adds the knob "extra" to the CPU's `contraction`, and to `map`,
 * which has none. builds.py copies this into schedules/. It wraps the templates, so that it does
 * not depend on how they are written. The knob changes no code. */
#include <string.h>

#include "schedules/schedule.h"

const kt_template *const *kt_original_templates_of(kt_backend backend);

/* `absent` is not 0, so that a reader which just leaves the value zeroed is caught. */
enum { ABSENT = 1, OTHER = 2, MOST_TEMPLATES = 32 };

typedef struct extension {
  const kt_template *original;
  kt_template template;
  kt_knob knobs[KT_MOST_KNOBS];
} extension;

static extension contraction, map;
static const kt_template *cpu_templates[MOST_TEMPLATES];

static const void *analyze(const extension *e, kt_arena *arena, const kt_nest *nest,
                           kt_knob_values *choices) {
  kt_offer(&choices[e->original->knob_count], ABSENT);
  kt_offer(&choices[e->original->knob_count], OTHER);
  return e->original->analyze(arena, nest, choices);
}

static bool legalize(const extension *e, const void *analysis, int *values) {
  int extra = values[e->original->knob_count] > ABSENT ? OTHER : ABSENT;
  bool is_legal = e->original->legalize(analysis, values);
  values[e->original->knob_count] = extra;
  return is_legal;
}

static const void *analyze_contraction(kt_arena *arena, const kt_nest *nest,
                                       kt_knob_values *choices) {
  return analyze(&contraction, arena, nest, choices);
}

static const void *analyze_map(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  return analyze(&map, arena, nest, choices);
}

static bool legalize_contraction(const void *analysis, int *values) {
  return legalize(&contraction, analysis, values);
}

static bool legalize_map(const void *analysis, int *values) {
  return legalize(&map, analysis, values);
}

static kt_template *extend(extension *e, const kt_template *original) {
  e->original = original;
  e->template = *original;
  for (int i = 0; i < original->knob_count; i++) e->knobs[i] = original->knobs[i];
  e->knobs[e->template.knob_count++] =
      (kt_knob){.name = "extra", .absent = ABSENT, .is_added = true};
  e->template.knobs = e->knobs;
  return &e->template;
}

__attribute__((constructor)) static void add_knobs(void) {
  const kt_template *const *originals = kt_original_templates_of(KT_CPU);
  for (int i = 0; originals[i]; i++) {
    cpu_templates[i] = originals[i];
    if (strcmp(originals[i]->name, "contraction") == 0) {
      cpu_templates[i] = extend(&contraction, originals[i]);
      contraction.template.analyze = analyze_contraction;
      contraction.template.legalize = legalize_contraction;
    } else if (strcmp(originals[i]->name, "map") == 0) {
      cpu_templates[i] = extend(&map, originals[i]);
      map.template.analyze = analyze_map;
      map.template.legalize = legalize_map;
    }
  }
}

const kt_template *const *kt_templates_of(kt_backend backend) {
  return backend == KT_CPU ? cpu_templates : kt_original_templates_of(backend);
}
