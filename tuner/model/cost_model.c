/* Only the order among a space's fast schedules matters, so slow ones weigh little and their times
 * are capped. XGBoost runs on one thread: more gain nothing, and spin into the next measurement. */
#include "tuner/model/cost_model.h"

#include <math.h>
#include <string.h>
#include <xgboost/c_api.h>

#include "base/text.h"

/* A row. Knobs of the same name share a column, and what a schedule lacks is NaN. */
enum {
  KNOB_COLUMNS = 48,
  ESTIMATE_COLUMN = KNOB_COLUMNS, /* the logarithm of its ratio to the default's */
  VARIANT_COLUMN,
  SCHEDULE_FEATURES,
  DEFAULT_ESTIMATE_COLUMN = SCHEDULE_FEATURES + KT_MOST_FEATURES,
  FLOP_RATE_COLUMN, /* of the default, by the estimate */
  SPACE_FEATURES,
  COLUMNS = SPACE_FEATURES + KT_MOST_FEATURES,
};
enum { FEWEST_ROWS = 10, MOST_ROWS = 6000, TREES = 40 };

/* Times count as at most e^`slowest` times the best. The trees add to `estimate_weight` of the
 * estimate, and are trained again when the observations have grown by `growth`. */
static const double slowest = 1, estimate_weight = 0.6, growth = 1.15;

struct kt_cost_model {
  kt_arena *arena;
  bool uses_estimate;
  BoosterHandle booster; /* NULL until it is trained */
  int trained_on;        /* the run's own observations that there were then */
  kt_history_list priors;
  kt_words knobs, variants;
};

static void free_booster(void *resource) {
  kt_cost_model *model = resource;
  if (model->booster) XGBoosterFree(model->booster);
  model->booster = NULL;
}

kt_cost_model *kt_cost_model_create(kt_arena *arena, bool uses_estimate) {
  kt_cost_model *model = kt_duplicate(
      arena, &(kt_cost_model){.arena = arena, .uses_estimate = uses_estimate}, sizeof *model);
  kt_arena_defer(arena, free_booster, model);
  return model;
}

void kt_cost_model_warm_start(kt_cost_model *model, kt_history_list priors) {
  model->priors = priors;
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

/* Returns the estimate's part of the score. */
static float fill_row(kt_cost_model *model, const kt_history *history, const kt_schedule *schedule,
                      float *row) {
  const kt_variant *variant = schedule->variant;
  const kt_space *space = history->space;
  for (int i = 0; i < COLUMNS; i++) row[i] = NAN;
  for (int i = 0; i < variant->knob_count; i++) {
    int column = position_of(model->arena, &model->knobs, variant->knobs[i].name);
    if (column < KNOB_COLUMNS) row[column] = (float)schedule->values[i];
  }
  bool has_estimate = model->uses_estimate && kt_space_has_estimate(space);
  double estimate = has_estimate ? log(kt_estimate(schedule) / history->default_estimate) : 0;
  row[ESTIMATE_COLUMN] = (float)estimate;
  row[VARIANT_COLUMN] = (float)position_of(model->arena, &model->variants, variant->name);
  if (variant->features) {
    variant->features(variant->analysis, schedule->values, &row[SCHEDULE_FEATURES]);
  }
  row[DEFAULT_ESTIMATE_COLUMN] = (float)history->default_estimate;
  row[FLOP_RATE_COLUMN] = (float)(space->flops / history->default_estimate);
  for (int i = 0; i < space->feature_count; i++) row[SPACE_FEATURES + i] = space->features[i];
  return (float)(estimate_weight * estimate);
}

typedef struct training_set {
  int rows;
  float *features, *labels, *weights;
} training_set;

/* Takes those near the best, and one in `stride` of the others. */
static void add_rows(kt_cost_model *model, const kt_history *history, int stride,
                     training_set *set) {
  double best = history->best_ratio;
  for (int i = 0; i < history->observations.count; i++) {
    const kt_observation *observation = &history->observations.items[i];
    double behind = fmax(0, fmin(log(observation->ratio / best), slowest));
    if (i % stride && behind > 0.03) continue;
    float *row = &set->features[(size_t)set->rows * COLUMNS];
    set->labels[set->rows] =
        (float)(behind + log(best)) - fill_row(model, history, &observation->schedule, row);
    set->weights[set->rows++] = (float)(0.15 + exp(-5 * behind));
  }
}

static kt_status train(kt_cost_model *model, DMatrixHandle matrix, const training_set *set) {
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
  KT_TRY(checked(XGDMatrixSetFloatInfo(matrix, "label", set->labels, (bst_ulong)set->rows)));
  KT_TRY(checked(XGDMatrixSetFloatInfo(matrix, "weight", set->weights, (bst_ulong)set->rows)));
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

static int count_observations(kt_history_list histories) {
  int count = 0;
  for (int i = 0; i < histories.count; i++) count += histories.items[i]->observations.count;
  return count;
}

kt_status kt_cost_model_train(kt_cost_model *model, kt_history_list histories) {
  int own = count_observations(histories);
  if (own > count_observations(model->priors)) model->priors.count = 0;
  int all = own + count_observations(model->priors);
  if (all < FEWEST_ROWS || (model->booster && own <= model->trained_on * growth)) return NULL;
  model->trained_on = own;
  kt_arena *scratch = kt_arena_child(model->arena);
  training_set set = {.features = KT_NEW(scratch, float, (size_t)all *COLUMNS),
                      .labels = KT_NEW(scratch, float, all),
                      .weights = KT_NEW(scratch, float, all)};
  for (int i = 0; i < histories.count; i++) {
    add_rows(model, histories.items[i], 1 + all / MOST_ROWS, &set);
  }
  for (int i = 0; i < model->priors.count; i++) add_rows(model, model->priors.items[i], 1, &set);
  DMatrixHandle matrix;
  KT_TRY(checked(XGDMatrixCreateFromMat(set.features, (bst_ulong)set.rows, COLUMNS, NAN, &matrix)));
  kt_status status = train(model, matrix, &set);
  XGDMatrixFree(matrix);
  kt_arena_destroy(scratch);
  return status;
}

kt_status kt_cost_model_score(kt_cost_model *model, kt_arena *arena, const kt_history *history,
                              kt_schedule_list schedules, const float **scores) {
  static const char settings[] = "{\"type\": 0, \"training\": false, \"iteration_begin\": 0, "
                                 "\"iteration_end\": 0, \"strict_shape\": false}";
  size_t count = (size_t)schedules.count;
  float *sums = KT_NEW(arena, float, count), *rows = KT_NEW(arena, float, count *COLUMNS);
  *scores = sums;
  for (size_t i = 0; i < count; i++) {
    sums[i] = fill_row(model, history, &schedules.items[i], &rows[i * COLUMNS]);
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
