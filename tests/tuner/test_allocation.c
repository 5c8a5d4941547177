/* The time allocator, on tasks whose times are given. */
#include <math.h>

#include "tests/support/check.h"
#include "tuner/tasks/allocation.h"

enum { BATCH = 12, PATIENCE = 3, MOST_TASKS = 16 };

/* One model with one layout assignment, and one runner. A build takes so much longer than a run
 * that all candidates cost about the same. */
typedef struct fixture {
  kt_tune_options options;
  kt_tune_context tuner;
} fixture;

static void add_layout(fixture *f) {
  kt_arena *arena = f->tuner.arena;
  KT_PUSH(arena, f->tuner.models.items->layout_candidates,
          (kt_layout_candidate){.assignment = KT_NEW(arena, kt_layout_assignment, 1),
                                .tasks = KT_NEW(arena, kt_task *, MOST_TASKS)});
}

static fixture *new_fixture(kt_arena *arena) {
  fixture *f = KT_NEW(arena, fixture, 1);
  f->options.preset = (kt_preset){.batch = BATCH, .patience = PATIENCE};
  f->tuner = (kt_tune_context){
      .arena = arena, .options = &f->options, .runners = {.count = 1}, .build_seconds = 1};
  KT_PUSH(arena, f->tuner.models, (kt_tune_model){.program = KT_NEW(arena, kt_program, 1)});
  add_layout(f);
  return f;
}

/* To the latest layout assignment. The allocator only counts observations. */
static kt_task *add_task(fixture *f, double seconds, int calls, int observations) {
  kt_arena *arena = f->tuner.arena;
  kt_task *task = KT_NEW(arena, kt_task, 1);
  task->seconds = task->default_seconds = seconds;
  task->is_measured = task->is_confirmed = observations > 0;
  task->history.observations.count = observations;
  KT_PUSH(arena, f->tuner.tasks, task);
  kt_tune_model *model = f->tuner.models.items;
  kt_layout_candidate *layout = &model->layout_candidates.items[model->layout_candidates.count - 1];
  kt_layout_assignment *assignment = (kt_layout_assignment *)layout->assignment;
  layout->tasks[assignment->instances.count] = task;
  KT_PUSH(arena, assignment->instances, (kt_kernel_instance){.count = calls});
  return task;
}

static kt_allocation_list allocate(fixture *f, double seconds) {
  return kt_allocate_round(&f->tuner, f->tuner.arena, seconds);
}

static const kt_task *next_task(fixture *f) {
  kt_allocation_list round = allocate(f, INFINITY);
  assert_in_range(round.count, 0, 1);
  return round.count ? round.items[0].task : NULL;
}

static void defaults_come_first_by_their_share_of_the_latency(void **state) {
  fixture *f = new_fixture(*state);
  add_task(f, 9e-3, 1, 1);
  kt_task *light = add_task(f, 2e-3, 1, 0), *heavy = add_task(f, 1e-3, 3, 0);
  light->has_no_default = true;
  kt_allocation_list round = allocate(f, INFINITY);
  assert_int_equal(round.count, 2);
  assert_ptr_equal(round.items[0].task, heavy);
  assert_int_equal(round.items[0].candidates, 0);
  assert_ptr_equal(round.items[1].task, light);
  assert_int_equal(round.items[1].candidates, 1); /* the fallback */
}

static void other_layouts_wait_and_are_skipped_if_trials_are_few(void **state) {
  fixture *f = new_fixture(*state);
  kt_task *first = add_task(f, 1e-3, 1, 0);
  add_layout(f);
  kt_task *second = add_task(f, 1.01e-3, 1, 0);
  assert_ptr_equal(next_task(f), first);
  first->is_measured = true;
  assert_ptr_equal(next_task(f), second);
  f->options.trials = 5;
  assert_ptr_equal(next_task(f), first);
}

static void each_sign_of_less_gain_moves_the_batch_to_the_other_task(void **state) {
  fixture *f = new_fixture(*state);
  kt_task *other = add_task(f, 3e-3, 1, 13), *task = add_task(f, 1e-3, 4, 13), as_it_was = *task;
  assert_ptr_equal(next_task(f), task);
  task->seconds = 0.5e-3;
  assert_ptr_equal(next_task(f), other);
  *task = as_it_was, task->history.observations.count = 37;
  assert_ptr_equal(next_task(f), other);
  *task = as_it_was, task->history.idle_batches = 1;
  assert_ptr_equal(next_task(f), other);
  *task = as_it_was, task->least_seconds = 0.9e-3;
  assert_ptr_equal(next_task(f), other);
}

static void of_equal_gains_the_cheaper_to_measure_goes_first(void **state) {
  fixture *f = new_fixture(*state);
  add_task(f, 1, 1, 13);
  kt_task *cheap = add_task(f, 1e-3, 900, 13);
  assert_ptr_equal(next_task(f), cheap);
}

static void a_slower_layout_weighs_less_and_less(void **state) {
  fixture *f = new_fixture(*state);
  f->options.trials = 1000;
  kt_task *slower = add_task(f, 1.05e-3, 2, 13);
  add_layout(f);
  kt_task *faster = add_task(f, 1e-3, 2, 13);
  assert_ptr_equal(next_task(f), faster);
  double early = slower->weight;
  assert_true(faster->weight == 2 && early > 0.5 && early < 1);
  f->tuner.trials = 900;
  next_task(f);
  assert_true(faster->weight == 2 && slower->weight < early / 10);
}

/* A model of calls that each have their own task, of a millisecond and never searched. */
static kt_task **add_calls(fixture *f, int count) {
  kt_arena *arena = f->tuner.arena;
  kt_tune_model *model = f->tuner.models.items;
  kt_layout_assignment *assignment =
      (kt_layout_assignment *)model->layout_candidates.items->assignment;
  int *instances = KT_NEW(arena, int, count);
  for (int i = 0; i < count; i++) add_task(f, 1e-3, 1, 1), instances[i] = i;
  assignment->instance_of_call = instances, assignment->layouts = KT_NEW(arena, kt_layout, 1);
  assignment->is_in_place = KT_NEW(arena, bool, count);
  ((kt_program *)model->program)->calls.count = count;
  f->tuner.tasks_by_key.arena = arena;
  return model->layout_candidates.items->tasks;
}

/* Of call `first` and the next. */
static kt_task *add_block(fixture *f, int first, double seconds) {
  kt_arena *arena = f->tuner.arena;
  kt_fusion fusion = {.tensors = KT_NEW(arena, int, 2),
                      .calls = kt_duplicate(arena, (int[]){first, first + 1}, sizeof(int[2]))};
  const char *text =
      kt_format(arena, "A:f32[4,%d]; B:f32[i:4]=sum[r:%d] A[i,r]; C:f32[]=sum[r:4] B[r]", first + 2,
                first + 2);
  assert_null(kt_workload_parse(arena, text, &fusion.block));
  KT_PUSH(arena, ((kt_program *)f->tuner.models.items->program)->fusions, fusion);
  kt_task *task = KT_NEW(arena, kt_task, 1);
  *task = (kt_task){.seconds = seconds, .is_measured = true, .history.observations.count = 13};
  kt_add_task(&f->tuner, fusion.block->text, &(kt_io_layouts){.input_count = 1}, task);
  return task;
}

static void a_layer_weighs_by_its_own_block_alone(void **state) {
  fixture *f = new_fixture(*state);
  f->options.trials = 1000, f->tuner.trials = 500;
  kt_task **layers = add_calls(f, 5);
  kt_task *narrow = add_block(f, 0, 1.96e-3), *overlapping = add_block(f, 1, 1.97e-3);
  kt_task *wide = add_block(f, 2, 1e-3);
  kt_weigh_tasks(&f->tuner);
  assert_true(narrow->weight == 1 && wide->weight == 1 && layers[4]->weight == 1);
  assert_true(layers[0]->weight > 0.5 && layers[0]->weight < 1);
  assert_true(layers[3]->weight < 0.01 && overlapping->weight < 0.01);

  double unsearched = layers[0]->weight;
  layers[0]->history.observations.count = 13;
  kt_weigh_tasks(&f->tuner);
  assert_true(layers[0]->weight < 0.8 * unsearched);

  layers[0]->seconds = 0.9e-3;
  kt_weigh_tasks(&f->tuner);
  assert_true(layers[0]->weight == 1 && narrow->weight > 0.05 && narrow->weight < 0.5);
}

static void the_run_ends_when_every_task_has_converged(void **state) {
  fixture *f = new_fixture(*state);
  kt_task *idle = add_task(f, 1e-3, 1, 13), *at_roofline = add_task(f, 1e-3, 1, 13);
  add_task(f, 1e-7, 1, 13); /* too small to matter */
  add_task(f, 1e-3, 1, 1)->is_finished = true;
  at_roofline->least_seconds = 0.99e-3;
  idle->history.idle_batches = PATIENCE - 1;
  assert_ptr_equal(next_task(f), idle);
  assert_false(f->tuner.has_converged);
  idle->history.idle_batches = PATIENCE;
  assert_null(next_task(f));
  assert_true(f->tuner.has_converged);

  at_roofline->history.observations.count = 1; /* never searched */
  assert_ptr_equal(next_task(f), at_roofline);
  f->options.preset.patience = 0;
  assert_ptr_equal(next_task(f), idle);
}

static void a_resumed_run_starts_with_what_was_not_searched(void **state) {
  fixture *f = new_fixture(*state);
  kt_task *large = add_task(f, 1e-3, 100, 13), *unsearched = add_task(f, 1e-3, 1, 1);
  assert_ptr_equal(next_task(f), large);
  assert_true(kt_seconds_to_search(&f->tuner) > BATCH &&
              kt_seconds_to_search(&f->tuner) < BATCH + 1);
  f->tuner.is_resumed = true;
  assert_ptr_equal(next_task(f), unsearched);
  unsearched->history.observations.count = 2;
  assert_ptr_equal(next_task(f), large);
  assert_true(kt_seconds_to_search(&f->tuner) == 0);
}

static void batches_fit_the_runners_the_trials_and_the_time(void **state) {
  fixture *f = new_fixture(*state);
  for (int i = 0; i < 3; i++) add_task(f, 1e-3, 1, 13);
  f->tuner.runners.count = 2;
  kt_allocation_list round = allocate(f, INFINITY);
  assert_int_equal(round.count, 2);
  assert_ptr_not_equal(round.items[0].task, round.items[1].task);
  assert_int_equal(round.items[1].candidates, BATCH);
  assert_int_equal(allocate(f, 5.5).items[0].candidates, 5);
  assert_int_equal(allocate(f, 0.5).count, 0);
  assert_false(f->tuner.has_converged);

  f->options.trials = 100, f->tuner.trials = 100 - BATCH - 3;
  assert_int_equal(allocate(f, INFINITY).items[1].candidates, 3);
  f->tuner.trials = 100;
  assert_int_equal(allocate(f, INFINITY).count, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(defaults_come_first_by_their_share_of_the_latency),
      cmocka_unit_test(other_layouts_wait_and_are_skipped_if_trials_are_few),
      cmocka_unit_test(each_sign_of_less_gain_moves_the_batch_to_the_other_task),
      cmocka_unit_test(of_equal_gains_the_cheaper_to_measure_goes_first),
      cmocka_unit_test(a_slower_layout_weighs_less_and_less),
      cmocka_unit_test(a_layer_weighs_by_its_own_block_alone),
      cmocka_unit_test(the_run_ends_when_every_task_has_converged),
      cmocka_unit_test(a_resumed_run_starts_with_what_was_not_searched),
      cmocka_unit_test(batches_fit_the_runners_the_trials_and_the_time),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
