/* Only the order among a task's fast schedules matters, so slow ones weigh little and their times
 * are capped. XGBoost runs on one thread: more gain nothing, and spin into the next measurement. */
#include "tuner/model/cost_model.h"

#include <math.h>
#include <string.h>
#include <xgboost/c_api.h>

enum { KNOB_COLUMNS = 40, TASK_COLUMNS = 12, COLUMNS = KNOB_COLUMNS + TASK_COLUMNS };
enum { FEWEST_ROWS = 10, MOST_ROWS = 6000, TREES = 40 };

static const double slowest = 1, trust_in_estimate = 0.6, growth = 1.15;

struct kt_cost_model {
  kt_arena *arena;
  bool is_analytic;
  BoosterHandle booster; /* NULL until it has learnt */
  int learnt;            /* the run's own attempts that there were then */
  kt_task_list prior_tasks;
  kt_words knobs, templates;
};

static void free_booster(void *resource) {
  kt_cost_model *model = resource;
  if (model->booster) XGBoosterFree(model->booster);
  model->booster = NULL;
}

kt_cost_model *kt_cost_model_create(kt_arena *arena, bool is_analytic) {
  kt_cost_model *model = kt_duplicate(
      arena, &(kt_cost_model){.arena = arena, .is_analytic = is_analytic}, sizeof *model);
  kt_arena_defer(arena, free_booster, model);
  return model;
}

void kt_cost_model_warm_start(kt_cost_model *model, kt_task_list prior_tasks) {
  model->prior_tasks = prior_tasks;
}

static kt_status checked(int result) {
  return result ? kt_fail(KT_INTERNAL, "XGBoost failed: %.200s", XGBGetLastError()) : NULL;
}

static int position_of(kt_arena *arena, kt_words *names, const char *name) {
  for (int i = 0; i < names->count; i++) {
    if (names->items[i] == name || strcmp(names->items[i], name) == 0) return i;
  }
  KT_PUSH(arena, *names, name);
  return names->count - 1;
}

/* Fills a row, and returns the analytic model's part of the score. */
static float describe(kt_cost_model *model, const kt_task *task, const kt_schedule *schedule,
                      float *row) {
  const kt_template *template = schedule->variant->template;
  for (int i = 0; i < KNOB_COLUMNS; i++) row[i] = NAN;
  for (int i = 0; i < template->knob_count; i++) {
    int column = position_of(model->arena, &model->knobs, template->knobs[i].name);
    if (column < KNOB_COLUMNS) row[column] = (float)schedule->values[i];
  }
  const kt_nest *nest = task->instance->space->nest;
  const kt_problem *problem = &nest->problem;
  double estimate = model->is_analytic ? log(kt_estimate(schedule) / task->estimate) : 0;
  double outputs = (double)kt_nest_points(nest, 0, nest->spatial_count);
  double terms = (double)kt_nest_points(nest, nest->spatial_count, nest->axis_count);
  double innermost = nest->spatial_count ? (double)nest->extents[nest->spatial_count - 1] : 1;
  const double facts[TASK_COLUMNS] = {
      estimate,
      position_of(model->arena, &model->templates, template->name),
      (double)schedule->values[1] * schedule->values[2],
      task->estimate,
      problem->workload->flops / task->estimate,
      outputs,
      terms,
      innermost,
      outputs / innermost,
      nest->axis_count - nest->spatial_count,
      problem->layouts[0],
      problem->layouts[problem->workload->operand_count],
  };
  for (int i = 0; i < TASK_COLUMNS; i++) row[KNOB_COLUMNS + i] = (float)facts[i];
  return (float)(trust_in_estimate * estimate);
}

typedef struct lesson {
  int rows;
  float *features, *labels, *weights;
} lesson;

static void add_task(kt_cost_model *model, const kt_task *task, int stride, lesson *l) {
  double best = task->seconds / task->default_seconds;
  for (int i = 0; i < task->attempts.count; i++) {
    const kt_attempt *attempt = &task->attempts.items[i];
    double behind = fmax(0, fmin(log(attempt->ratio / best), slowest));
    if (i % stride && behind > 0.03) continue;
    float *row = &l->features[(size_t)l->rows * COLUMNS];
    l->labels[l->rows] =
        (float)(behind + log(best)) - describe(model, task, &attempt->schedule, row);
    l->weights[l->rows++] = (float)(0.15 + exp(-5 * behind));
  }
}

static kt_status train(kt_cost_model *model, DMatrixHandle matrix, const lesson *l) {
  static const char *const parameters[][2] = {
      {"nthread", "1"},
      {"verbosity", "0"},
      {"tree_method", "hist"},
      {"max_bin", "32"},
      {"max_depth", "6"},
      {"eta", "0.2"},
      {"min_child_weight", "1"},
      {"lambda", "2"},
      {"base_score", "0"},
      {"subsample", "0.8"},
      {"objective", "reg:squarederror"},
  };
  KT_TRY(checked(XGDMatrixSetFloatInfo(matrix, "label", l->labels, (bst_ulong)l->rows)));
  KT_TRY(checked(XGDMatrixSetFloatInfo(matrix, "weight", l->weights, (bst_ulong)l->rows)));
  free_booster(model);
  KT_TRY(checked(XGBoosterCreate(&matrix, 1, &model->booster)));
  for (int i = 0; i < KT_COUNT(parameters); i++) {
    KT_TRY(checked(XGBoosterSetParam(model->booster, parameters[i][0], parameters[i][1])));
  }
  for (int tree = 0; tree < TREES; tree++) {
    KT_TRY(checked(XGBoosterUpdateOneIter(model->booster, tree, matrix)));
  }
  return NULL;
}

static int count_attempts(const kt_task_list *tasks) {
  int attempts = 0;
  for (int i = 0; i < tasks->count; i++) attempts += tasks->items[i]->attempts.count;
  return attempts;
}

kt_status kt_cost_model_learn(kt_cost_model *model, const kt_task_list *tasks) {
  int own = count_attempts(tasks);
  if (own > count_attempts(&model->prior_tasks)) model->prior_tasks.count = 0;
  int attempts = own + count_attempts(&model->prior_tasks);
  if (attempts < FEWEST_ROWS || (model->booster && own <= model->learnt * growth)) return NULL;
  model->learnt = own;
  kt_arena *scratch = kt_arena_child(model->arena);
  lesson l = {.rows = 0,
              .features = KT_NEW(scratch, float, (size_t)attempts *COLUMNS),
              .labels = KT_NEW(scratch, float, attempts),
              .weights = KT_NEW(scratch, float, attempts)};
  for (int i = 0; i < tasks->count; i++) {
    add_task(model, tasks->items[i], 1 + attempts / MOST_ROWS, &l);
  }
  for (int i = 0; i < model->prior_tasks.count; i++)
    add_task(model, model->prior_tasks.items[i], 1, &l);
  DMatrixHandle matrix;
  KT_TRY(checked(XGDMatrixCreateFromMat(l.features, (bst_ulong)l.rows, COLUMNS, NAN, &matrix)));
  kt_status status = train(model, matrix, &l);
  XGDMatrixFree(matrix);
  kt_arena_destroy(scratch);
  return status;
}

kt_status kt_cost_model_score(kt_cost_model *model, kt_arena *arena, const kt_task *task,
                              kt_schedule_list schedules, const float **scores) {
  static const char settings[] = "{\"type\": 0, \"training\": false, \"iteration_begin\": 0, "
                                 "\"iteration_end\": 0, \"strict_shape\": false}";
  size_t count = (size_t)schedules.count;
  float *sums = KT_NEW(arena, float, count), *rows = KT_NEW(arena, float, count *COLUMNS);
  *scores = sums;
  for (size_t i = 0; i < count; i++) {
    sums[i] = describe(model, task, &schedules.items[i], &rows[i * COLUMNS]);
  }
  if (!model->booster || !count) return NULL;
  DMatrixHandle matrix;
  KT_TRY(checked(XGDMatrixCreateFromMat(rows, count, COLUMNS, NAN, &matrix)));
  const bst_ulong *shape;
  bst_ulong rank;
  const float *corrections;
  kt_status status = checked(
      XGBoosterPredictFromDMatrix(model->booster, matrix, settings, &shape, &rank, &corrections));
  for (size_t i = 0; !status && i < count; i++) sums[i] += corrections[i];
  XGDMatrixFree(matrix);
  return status;
}
