/* Every default is measured first, or if it fails, a fallback. From then on the trials go to the
 * task that is expected to take most off the models' latency for each second spent on it. */
#include "tuner/tasks/allocation.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

enum { TASKS_IN_A_ROUND = 12 }; /* where each has one schedule to try */

/* A task this near its roofline is finished; so is one that could gain this little of the total. */
static const double near_roofline = 1.03, negligible_share = 2e-4;

double kt_budget_spent(const kt_tune_context *tuner) {
  const kt_tune_options *options = tuner->options;
  double time = options->seconds ? (kt_now() - options->started) / options->seconds : 0;
  return fmax(time, options->trials ? (double)tuner->trials / (double)options->trials : 0);
}

/* Nothing of it has run: its default is yet to be tried, or has failed. */
static bool is_unmeasured(const kt_task *task) {
  return !task->is_finished && !task->is_measured;
}

/* One layout assignment of each model is covered before the next, the heaviest tasks first. With
 * few trials to spend, the others are left alone. */
static kt_allocation_list allocate_defaults(const kt_tune_context *tuner, kt_arena *arena,
                                            int64_t room) {
  int64_t trials = tuner->options->trials;
  bool can_compare = !trials || trials >= 3 * (int64_t)tuner->tasks.count;
  kt_allocation_list allocations = {0};
  kt_map taken = {.arena = arena};
  for (int p = 0, has_more = 1; has_more && allocations.count < room;) {
    kt_task *heaviest = NULL;
    has_more = 0;
    for (int m = 0; m < tuner->models.count; m++) {
      const kt_tune_model *model = &tuner->models.items[m];
      if (p >= model->layout_candidates.count) continue;
      has_more = 1;
      const kt_layout_candidate *layout = &model->layout_candidates.items[p];
      for (int i = 0; i < layout->assignment->instances.count; i++) {
        kt_task *task = layout->tasks[i];
        if (!task || !is_unmeasured(task) || kt_map_get(&taken, &task, sizeof(kt_task *))) continue;
        if (!heaviest || task->weight * task->seconds > heaviest->weight * heaviest->seconds) {
          heaviest = task;
        }
      }
    }
    if (heaviest) {
      kt_map_put(&taken, &heaviest, sizeof(kt_task *), heaviest);
      KT_PUSH(arena, allocations,
              (kt_allocation){.task = heaviest, .candidates = heaviest->has_no_default});
    } else if (!can_compare || allocations.count) {
      break;
    } else {
      p++;
    }
  }
  return allocations;
}

static kt_allocation_list allocate_inherited(const kt_tune_context *tuner, kt_arena *arena,
                                             int64_t room) {
  kt_allocation_list allocations = {0};
  for (int i = 0; i < tuner->tasks.count && allocations.count < room; i++) {
    kt_task *task = tuner->tasks.items[i];
    if (task->inherited.variant && !task->is_finished)
      KT_PUSH(arena, allocations, (kt_allocation){.task = task, .candidates = 1});
  }
  return allocations;
}

/* The seconds that another batch is expected to take off one run of all the models. */
static double expected_gain(const kt_task *task) {
  double headroom = 1 - task->least_seconds / task->seconds;
  double batches = (double)task->history.observations.count / 12;
  return task->weight * task->seconds * fmax(0.01, fmin(headroom, 0.5)) * 0.3 /
         ((1 + batches) * (1 + 0.5 * task->history.idle_batches));
}

static bool has_converged(const kt_tune_context *tuner, const kt_task *task, double total) {
  int patience = tuner->options->preset.patience;
  if (!patience || !task->is_confirmed || !kt_is_searched(&task->history)) return false;
  double gain = task->weight * (task->seconds - task->least_seconds);
  return task->history.idle_batches >= patience ||
         task->seconds < task->least_seconds * near_roofline || gain < total * negligible_share;
}

/* The earlier run told the user that this one would search it. */
static bool was_left_unsearched(const kt_tune_context *tuner, const kt_task *task) {
  return tuner->is_resumed && !kt_is_searched(&task->history) && task->weight >= 1;
}

typedef struct task_priority {
  kt_task *task;
  double cost, gain_per_second;
  bool goes_first;
} task_priority;

static int compare_priorities(const void *first, const void *second) {
  const task_priority *a = first, *b = second;
  if (a->goes_first != b->goes_first) return b->goes_first - a->goes_first;
  return (a->gain_per_second < b->gain_per_second) - (a->gain_per_second > b->gain_per_second);
}

/* Of one candidate: the build, which for a block is that of each member, and a few runs of it and
 * of those it is compared with. */
static double cost_of(const kt_tune_context *tuner, const kt_task *task) {
  double builds = fmax(1, task->members);
  return builds * tuner->build_seconds + fmax(2e-3, kt_screening_seconds(task->seconds));
}

double kt_seconds_to_search(const kt_tune_context *tuner) {
  double seconds = 0;
  for (int m = 0; m < tuner->models.count; m++) {
    const kt_tune_model *model = &tuner->models.items[m];
    const kt_layout_candidate *best = kt_best_layout_candidate(model);
    for (int i = 0; i < best->assignment->instances.count; i++) {
      const kt_task *task = best->tasks[i];
      if (!task || task->is_finished || kt_is_searched(&task->history)) continue;
      seconds += tuner->options->preset.batch * cost_of(tuner, task) +
                 kt_confirmation_seconds(task->seconds);
    }
  }
  for (int i = 0; seconds > 0 && i < tuner->tasks.count; i++) {
    const kt_task *task = tuner->tasks.items[i];
    if (is_unmeasured(task))
      seconds += cost_of(tuner, task) + kt_confirmation_seconds(task->seconds) / 3;
  }
  return seconds / tuner->runners.count;
}

kt_allocation_list kt_allocate_round(kt_tune_context *tuner, kt_arena *arena, double seconds) {
  const kt_tune_options *options = tuner->options;
  int64_t room = options->trials ? options->trials - tuner->trials : INT32_MAX;
  kt_weigh_tasks(tuner);
  tuner->has_converged = false;
  int64_t most_tasks = kt_lesser(room, (int64_t)TASKS_IN_A_ROUND * tuner->runners.count);
  kt_allocation_list allocations = allocate_defaults(tuner, arena, most_tasks);
  if (!allocations.count) allocations = allocate_inherited(tuner, arena, most_tasks);
  if (allocations.count) return allocations;

  double total = 0;
  for (int i = 0; i < tuner->models.count; i++) {
    total += kt_layout_seconds(kt_best_layout_candidate(&tuner->models.items[i]), false);
  }
  KT_LIST(task_priority) queue = {0};
  for (int i = 0; i < tuner->tasks.count; i++) {
    kt_task *task = tuner->tasks.items[i];
    if (task->is_finished || is_unmeasured(task) || has_converged(tuner, task, total)) continue;
    double cost = cost_of(tuner, task);
    KT_PUSH(arena, queue,
            (task_priority){.task = task,
                            .cost = cost,
                            .gain_per_second = expected_gain(task) / cost,
                            .goes_first = was_left_unsearched(tuner, task)});
  }
  tuner->has_converged = !queue.count;
  if (queue.count)
    qsort(queue.items, (size_t)queue.count, sizeof(task_priority), compare_priorities);
  for (int i = 0; i < queue.count && room > 0 && allocations.count < tuner->runners.count; i++) {
    double confirmation = kt_confirmation_seconds(queue.items[i].task->seconds);
    double affordable = (seconds - confirmation) / queue.items[i].cost;
    int candidates = (int)fmin((double)kt_lesser(room, options->preset.batch), affordable);
    if (candidates < 1) continue;
    KT_PUSH(arena, allocations,
            (kt_allocation){.task = queue.items[i].task, .candidates = candidates});
    room -= candidates;
  }
  return allocations;
}
