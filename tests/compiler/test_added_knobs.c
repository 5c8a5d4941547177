/* A log that was written before a template gained a knob selects the same schedules after. This
 * program links its own table of templates, in which `contraction` and `map` can gain one. */
#include <string.h>

#include "compiler/partition/partition.h"
#include "compiler/select/model_record.h"
#include "schedules/cpu/templates.h"
#include "tests/support/check.h"

enum { CONTRACTION, MAP, TEMPLATE_COUNT };
static const kt_template *const released[TEMPLATE_COUNT] = {&kt_contraction_template,
                                                            &kt_map_template};
static const kt_template *table[TEMPLATE_COUNT + 1];

const kt_template *const *kt_templates_of(kt_backend backend) {
  (void)backend;
  return table;
}

typedef struct extended_analysis {
  const kt_template *template;
  const void *analysis;
} extended_analysis;

static const void *analyze(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices,
                           const kt_template *template) {
  extended_analysis made = {.template = template,
                            .analysis = template->analyze(arena, nest, choices)};
  choices[template->knob_count] = (kt_knob_values){.count = 2, .values = {1, 2}};
  return made.analysis ? kt_duplicate(arena, &made, sizeof made) : NULL;
}

static const void *analyze_contraction(kt_arena *arena, const kt_nest *nest,
                                       kt_knob_values *choices) {
  return analyze(arena, nest, choices, released[CONTRACTION]);
}

static const void *analyze_map(kt_arena *arena, const kt_nest *nest, kt_knob_values *choices) {
  return analyze(arena, nest, choices, released[MAP]);
}

static bool legalize(const void *given, int *values) {
  const extended_analysis *a = given;
  if (values[a->template->knob_count] != 2) values[a->template->knob_count] = 1;
  return a->template->legalize(a->analysis, values);
}

/* The new value looks faster, so that the default takes it. */
static double estimate(const void *given, const int *values) {
  const extended_analysis *a = given;
  return a->template->estimate(a->analysis, values) / values[a->template->knob_count];
}

static void add_knobs(kt_arena *arena) {
  for (int i = 0; i < TEMPLATE_COUNT; i++) {
    kt_template *made = kt_duplicate(arena, released[i], sizeof *made);
    kt_knob *knobs = KT_NEW(arena, kt_knob, made->knob_count + 1);
    for (int k = 0; k < made->knob_count; k++) knobs[k] = made->knobs[k];
    knobs[made->knob_count++] = (kt_knob){.name = "boost", .absent = 1, .is_added = true};
    made->knobs = knobs, made->legalize = legalize, made->estimate = estimate;
    made->analyze = i == MAP ? analyze_map : analyze_contraction;
    table[i] = made;
  }
}

/* A matrix product and then an element-wise stage, as a kernel each, with an empty log. */
typedef struct fixture {
  kt_arena *arena;
  kt_target target;
  kt_setting setting;
  kt_program *program;
} fixture;

static fixture *open_fixture(kt_arena *arena) {
  memcpy(table, released, sizeof released);
  fixture *f = KT_NEW(arena, fixture, 1);
  *f = (fixture){.arena = arena, .setting = {.target = &f->target, .threads = 1}};
  assert_ok(kt_target_parse(arena, "llvm -mcpu=haswell", &f->target));
  const char *path = kt_format(arena, "%s/log.db", kt_temporary_folder(arena));
  assert_ok(kt_log_open(arena, &path, 1, KT_LOG_WRITE, NULL, &f->setting.log));

  const kt_workload *layer;
  assert_ok(kt_workload_parse(arena,
                              "A:f32[24,32]; B:const f32[32,48];"
                              "C:f32[i:24,j:48]=sum[r:32] A[i,r]*B[r,j];"
                              "D:f32[i:24,j:48]=tanh(C[i,j])",
                              &layer));
  kt_graph *graph = kt_graph_create(arena);
  for (int i = 0; i < layer->count; i++) kt_graph_add(graph, &layer->tensors[i], NULL);
  KT_PUSH(arena, graph->outputs, (kt_graph_port){.name = "y", .tensor = layer->count - 1});
  assert_ok(kt_partition(graph, false, &f->program));
  return f;
}

static const kt_selection *select_schedules(const fixture *f) {
  const kt_selection *selection;
  assert_ok(kt_select_schedules(f->arena, f->program, &f->setting, &selection));
  assert_int_equal(selection->assignment->instances.count, 2);
  return selection;
}

static const char *text_of(const fixture *f, const kt_selection *selection, int instance) {
  return kt_schedule_text(f->arena, &selection->choices[instance].schedule);
}

static void log_confirmed(const fixture *f, kt_record_key key, const char *text, int64_t time) {
  kt_trial trial = {.key = key,
                    .schedule = text,
                    .template_version = 1,
                    .samples = &time,
                    .sample_count = 1,
                    .is_confirmed = true,
                    .baseline = 1000};
  assert_ok(kt_log_append(f->setting.log, &trial, 1));
}

static void log_kernel(const fixture *f, int instance, const char *text, int64_t time) {
  const kt_layout_assignment *assignment = select_schedules(f)->assignment;
  log_confirmed(f, kt_record_key_of(f->arena, &assignment->instances.items[instance]), text, time);
}

/* Logs a best and a second for the product, and a model record that runs the second. Returns the
 * second's text, which the log holds without `omitted`. */
static const char *log_timed_model(const fixture *f, const char *omitted) {
  const kt_selection *untuned = select_schedules(f);
  kt_schedule bests[] = {untuned->choices[0].schedule, untuned->choices[1].schedule};
  kt_schedule used[] = {bests[0], bests[1]};
  const kt_space *space = untuned->assignment->instances.items[0].space;
  assert_true(kt_read_schedule(space, "contraction lanes=8 rows=1 vectors=1", 1, &used[0]) <=
              KT_LEGALIZED);
  const char *second = kt_schedule_text(f->arena, &used[0]), *cut = strstr(second, omitted);
  assert_non_null(cut);
  log_kernel(f, 0, text_of(f, untuned, 0), 500);
  log_kernel(
      f, 0, kt_format(f->arena, "%.*s%s", (int)(cut - second), second, cut + strlen(omitted)), 700);
  log_confirmed(f, kt_model_key(f->arena, f->program, &f->setting, NULL),
                kt_model_record_text(f->arena, f->program, untuned->assignment, bests, used), 900);
  return second;
}

static void assert_selects(const fixture *f, const char *product, const char *map, bool is_timed) {
  const kt_selection *selection = select_schedules(f);
  assert_string_equal(text_of(f, selection, 0), product);
  assert_string_equal(text_of(f, selection, 1), map);
  assert_int_equal(selection->counts[KT_SIMILAR] + selection->counts[KT_DEFAULT], 0);
  assert_int_equal(selection->is_timed_whole, is_timed);
}

static void a_model_record_still_holds(void **state) {
  const fixture *f = open_fixture(*state);
  const char *second = log_timed_model(f, "");
  assert_selects(f, second, "map", true);
  add_knobs(*state);
  assert_selects(f, second, "map", true);
}

static void a_model_record_finds_a_schedule_however_its_trial_spells_it(void **state) {
  const fixture *f = open_fixture(*state);
  assert_selects(f, log_timed_model(f, " epilogue=unrolled"), "map", true);
}

static void kernel_records_alone_leave_no_fallback(void **state) {
  const fixture *f = open_fixture(*state);
  const char *best = text_of(f, select_schedules(f), 0);
  log_kernel(f, 0, best, 500);
  add_knobs(*state);
  assert_selects(f, best, "map", false);
}

static void an_untuned_model_and_later_tuning_use_the_new_knob(void **state) {
  const fixture *f = open_fixture(*state);
  add_knobs(*state);
  assert_string_equal(text_of(f, select_schedules(f), 1), "map boost=2");
  memcpy(table, released, sizeof released);
  const char *second = log_timed_model(f, "");
  add_knobs(*state);
  log_kernel(f, 1, "map boost=2", 500);
  assert_selects(f, second, "map boost=2", false);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_model_record_still_holds),
      cmocka_unit_test(a_model_record_finds_a_schedule_however_its_trial_spells_it),
      cmocka_unit_test(kernel_records_alone_leave_no_fallback),
      cmocka_unit_test(an_untuned_model_and_later_tuning_use_the_new_knob),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
