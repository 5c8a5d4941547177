/* NonMaxSuppression. The boxes that pass the score threshold in some class are set apart. Then each
 * trip of a loop selects the best live box of every image and class at once, and ends the life of
 * those that overlap it. */
#include <math.h>

#include "compiler/ops/compaction.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/found_sizes.h"

enum { BOXES, SCORES, MOST_PER_CLASS, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { LOW_Y, LOW_X, HIGH_Y, HIGH_X, CORNERS };

typedef struct candidates {
  const kt_node_value *corners[CORNERS]; /* [image, box] */
  const kt_node_value *scores;           /* [image, class, box] */
  const kt_expr *overlap_threshold;
} candidates;

static const kt_expr *scalar_input(kt_node *node, int input) {
  if (!kt_input(node, input)) return NULL;
  kt_need_scalar(node, "each threshold and limit", node->inputs[input]);
  return kt_element_of(node, node->inputs[input], 0);
}

static const kt_node_value *passing_scores(kt_node *node, const kt_node_value *scores) {
  const kt_expr *score = kt_at(node, scores, kt_axes(node, &scores->shape));
  const kt_expr *threshold = scalar_input(node, SCORE_THRESHOLD);
  return kt_compute(node, KT_BOOL, &scores->shape,
                    threshold ? kt_binary(node->pool, KT_LESS, threshold, score)
                              : kt_binary(node->pool, KT_EQUAL, score, score));
}

static const kt_node_value *any_of(kt_node *node, const kt_node_value *flags, kt_axis_set axes) {
  kt_sweep sweep = kt_sweep_over(node, &flags->shape, axes, false);
  const kt_node_value *most =
      kt_reduce(node, KT_REDUCE_MAX, KT_INT32, &sweep.kept, &sweep.swept,
                kt_cast(node->pool, kt_at(node, flags, sweep.source), KT_INT64), NULL);
  return kt_compute(node, KT_BOOL, &sweep.kept,
                    kt_binary(node->pool, KT_LESS, kt_int(node->pool, 0),
                              kt_at(node, most, kt_axes(node, &sweep.kept))));
}

static void find_corners(kt_node *node, const kt_node_value *boxes, candidates *c) {
  kt_pool *pool = node->pool;
  bool has_centres = kt_flag_attribute(node, "center_point_box", false);
  kt_shape shape = kt_shape_part(&boxes->shape, 0, 2);
  kt_indices i = kt_axes(node, &shape);
  for (int axis = 0; axis < 2; axis++) {
    const kt_expr *a = kt_at(node, boxes, (kt_indices){{i.at[0], i.at[1], kt_int(pool, axis)}});
    const kt_expr *b = kt_at(node, boxes, (kt_indices){{i.at[0], i.at[1], kt_int(pool, axis + 2)}});
    const kt_expr *half = kt_times_real(pool, b, 0.5F);
    c->corners[LOW_Y + axis] =
        kt_compute(node, KT_FLOAT32, &shape,
                   has_centres ? kt_sub(pool, a, half) : kt_binary(pool, KT_MIN, a, b));
    c->corners[HIGH_Y + axis] =
        kt_compute(node, KT_FLOAT32, &shape,
                   has_centres ? kt_add(pool, a, half) : kt_binary(pool, KT_MAX, a, b));
  }
}

static const kt_expr *area(kt_pool *pool, const kt_expr *const *box) {
  const kt_expr *sides[2];
  for (int axis = 0; axis < 2; axis++)
    sides[axis] = kt_binary(pool, KT_MAX, kt_sub(pool, box[HIGH_Y + axis], box[LOW_Y + axis]),
                            kt_float(pool, 0));
  return kt_mul(pool, sides[0], sides[1]);
}

/* Whether each box overlaps the one that its class has `chosen` too much. */
static const kt_expr *overlaps(kt_node *node, const candidates *c, const kt_node_value *chosen) {
  kt_pool *pool = node->pool;
  kt_indices i = kt_axes(node, &c->scores->shape), j = kt_axes(node, &chosen->shape);
  const kt_expr *own[CORNERS], *other[CORNERS], *common[CORNERS];
  j.at[1] = kt_clamp_index(node, kt_at(node, chosen, j), c->scores->shape.dims[2]);
  for (int k = 0; k < CORNERS; k++) {
    own[k] = kt_at(node, c->corners[k], (kt_indices){{i.at[0], i.at[2]}});
    other[k] =
        kt_at(node, kt_compute(node, KT_FLOAT32, &chosen->shape, kt_at(node, c->corners[k], j)), i);
    common[k] = kt_binary(pool, k < HIGH_Y ? KT_MAX : KT_MIN, own[k], other[k]);
  }
  const kt_expr *both = area(pool, common);
  const kt_expr *either = kt_sub(pool, kt_add(pool, area(pool, own), area(pool, other)), both);
  return kt_binary(pool, KT_LESS, c->overlap_threshold, kt_binary(pool, KT_DIV, both, either));
}

/* It carries whether any box lives, and which do. It collects the choices, INT32_MAX for none. */
static void select_best(kt_node *node, void *context, const kt_node_value *number,
                        const kt_node_value *const *arguments, const kt_node_value **results) {
  (void)number;
  kt_pool *pool = node->pool;
  const candidates *c = context;
  const kt_node_value *lives = arguments[1];
  kt_sweep s = kt_sweep_over(node, &lives->shape, 1U << 2, false);
  const kt_expr *is_live = kt_at(node, lives, s.source), *score = kt_at(node, c->scores, s.source);
  const kt_node_value *best =
      kt_reduce(node, KT_REDUCE_MAX, KT_FLOAT32, &s.kept, &s.swept,
                kt_select(pool, is_live, score, kt_float(pool, -INFINITY)), NULL);
  const kt_expr *is_best =
      kt_and(pool, is_live, kt_binary(pool, KT_EQUAL, score, kt_at(node, best, s.source)));
  const kt_node_value *chosen =
      kt_reduce(node, KT_REDUCE_MIN, KT_INT32, &s.kept, &s.swept,
                kt_select(pool, is_best, s.source.at[2], kt_int(pool, INT32_MAX)), NULL);
  kt_indices i = kt_axes(node, &lives->shape);
  const kt_expr *ends =
      kt_binary(pool, KT_OR, kt_binary(pool, KT_EQUAL, i.at[2], kt_at(node, chosen, i)),
                overlaps(node, c, chosen));
  results[1] = kt_compute(node, KT_BOOL, &lives->shape,
                          kt_and(pool, kt_at(node, lives, i), kt_unary(pool, KT_NOT, ends)));
  results[0] = any_of(node, results[1], kt_axis_range(0, 3));
  results[2] = chosen;
}

/* From the choices of each trip to rows of an image, a class and a box. */
static const kt_node_value *list_choices(kt_node *node, const kt_node_value *choices,
                                         const kt_node_value *kept) {
  kt_pool *pool = node->pool;
  choices = kt_move_axis(node, choices, 0, 2, false);
  const kt_node_value *all = kt_as_vector(node, choices);
  const kt_expr *is_box = kt_binary(pool, KT_LESS, kt_at(node, all, kt_axes(node, &all->shape)),
                                    kt_int(pool, INT32_MAX));
  const kt_node_value *places =
      kt_true_positions(node, kt_compute(node, KT_BOOL, &all->shape, is_box));
  const kt_node_value *rows = kt_coordinates(node, places, &choices->shape, 1);
  const kt_node_value *boxes = kt_take(node, kept, 0, kt_take(node, all, 0, places));
  kt_indices i = kt_axes(node, &rows->shape);
  return kt_compute(
      node, KT_INT64, &rows->shape,
      kt_select(pool, kt_inside(pool, i.at[1], 2), kt_at(node, rows, i), kt_at(node, boxes, i)));
}

static const kt_node_value *suppress(kt_node *node) {
  kt_pool *pool = node->pool;
  const kt_node_value *scores = node->inputs[SCORES];
  kt_need_rank(node, scores, 3, 3);
  kt_need_shape(node, "the boxes", node->inputs[BOXES],
                &(kt_shape){.rank = 3, .dims = {scores->shape.dims[0], scores->shape.dims[2], 4}});
  const kt_node_value *kept =
      kt_true_positions(node, any_of(node, passing_scores(node, scores), kt_axis_range(0, 2)));
  candidates c = {.scores = kt_take(node, scores, 2, kept),
                  .overlap_threshold = scalar_input(node, OVERLAP_THRESHOLD)};
  if (!c.overlap_threshold) c.overlap_threshold = kt_float(pool, 0);
  find_corners(node, kt_take(node, node->inputs[BOXES], 1, kept), &c);
  const kt_expr *most = scalar_input(node, MOST_PER_CLASS);
  const kt_node_value *lives = passing_scores(node, c.scores), *results[3];
  kt_repeat(node, &(kt_repetition){
                      .most_trips = kt_clamp(pool, most ? most : kt_int(pool, 0), 0,
                                             kt_bound_of(scores->shape.dims[2])),
                      .has_condition = true,
                      .carried_count = 2,
                      .collected_count = 1,
                      .inputs = (const kt_node_value *[]){any_of(node, lives, kt_axis_range(0, 3)),
                                                          lives},
                      .outputs = results,
                      .trip = select_best,
                      .context = &c});
  return list_choices(node, results[2], kept);
}

const kt_operator kt_suppression_operators[] = {
    {"NonMaxSuppression", 10, "ff|iff", suppress},
    {0},
};
