/* Logs hold schedules as text, and model records hold hashes of it, so no released text changes. */
#include <string.h>

#include "schedules/schedule.h"
#include "tests/support/check.h"

typedef struct released {
  kt_backend backend;
  int version;
  const char *text;  /* of the schedule whose knobs all have their `absent` values */
  const char *words; /* every other value that has a name */
} released;

static const released templates[] = {
    {KT_CPU, 1,
     "contraction lanes=0 rows=0 vectors=0 order=weights split=rows block_rows=0 block_columns=0 "
     "unroll=1 prefetch_output=0 epilogue=unrolled depth=0 packing=panels prefetch=none",
     "order=inputs split=columns split=none epilogue=looped packing=vectors packing=scratch "
     "packing=none prefetch=next prefetch=ahead"},
    {KT_CPU, 1,
     "window lanes=0 rows=0 vectors=0 order=weights split=rows block_rows=0 block_columns=0 "
     "unroll=1 prefetch_output=0 epilogue=unrolled",
     "order=inputs split=columns split=none epilogue=looped"},
    {KT_CPU, 1, "across lanes=0 totals=0 threaded=0", ""},
    {KT_CPU, 1,
     "winograd patch_height=0 rows=0 vectors=0 patch_width=0 block_patches=0 split=rows unroll=1 "
     "prefetch=none",
     "split=columns prefetch=next prefetch=ahead"},
    {KT_CPU, 1, "map", ""},
    {KT_CUDA, 1, "elementwise threads=0 vector=0 items=0", ""},
    {KT_CUDA, 1, "direct threads=0 vector=0 rows=0 unroll=0", ""},
    {KT_CUDA, 1, "cooperative team=0 outputs=0 neighbours=members vector=0 split=0 unroll=0",
     "neighbours=outputs"},
    {KT_CUDA, 1,
     "contraction rows=0 columns=0 row_threads=0 column_threads=0 split=0 vector=0 depth=0 "
     "staging=early padding=0 unroll=0 weights=packed order=rows warp=line registers=0",
     "staging=double staging=single staging=none weights=given order=columns warp=patch"},
};

static const kt_template *template_of(kt_arena *arena, const released *r) {
  const char *name = kt_string_of(arena, r->text, strcspn(r->text, " "));
  const kt_template *const *t = kt_templates_of(r->backend);
  while (*t && strcmp((*t)->name, name) != 0) t++;
  assert_non_null(*t);
  return *t;
}

static void every_released_template_spells_its_schedules_as_it_did(void **state) {
  for (const released *r = templates; r != templates + KT_COUNT(templates); r++) {
    const kt_template *template = template_of(*state, r);
    kt_schedule schedule = {.variant = &(kt_variant){.name = template->name,
                                                     .knobs = template->knobs,
                                                     .knob_count = template->knob_count,
                                                     .template = template}};
    for (int i = 0; i < template->knob_count; i++) schedule.values[i] = template->knobs[i].absent;
    assert_string_equal(kt_schedule_text(*state, &schedule), r->text);
  }
}

static void every_released_word_is_read_in_its_own_version_only(void **state) {
  for (const released *r = templates; r != templates + KT_COUNT(templates); r++) {
    const char *text = kt_format(*state, "%s %s", r->text, r->words);
    assert_true(kt_is_readable_schedule(r->backend, text, r->version));
    assert_false(kt_is_readable_schedule(r->backend, text, r->version + 1));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_released_template_spells_its_schedules_as_it_did),
      cmocka_unit_test(every_released_word_is_read_in_its_own_version_only),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
