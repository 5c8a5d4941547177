/* The analytic cost of the Winograd templates. */
#include <math.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"
#include "schedules/cpu/winograd/plan.h"

/* Empirical: the output's transform makes fewer values than it takes; and half of the traffic of
 * activations hides under the transforms. */
#define OUTPUT_TRANSFORM_SHARE 0.8
#define UNHIDDEN_TRAFFIC 0.5
#define COMPACT_LOAD_INTERFERENCE                                                                  \
  0.4 /* the share of the loads that shows, with as many as multiply-adds */
#define PREFETCHING_SLOWDOWN 0.005 /* of the products, for each stream */

#define OUTPUT_PREFETCH_CYCLES 1.0
#define FOREIGN_STORE_CYCLES 3.0

/* Of one patch and one vector of channels. Counted: over the two passes a point takes three loads
 * and stores, and an addition for each pair of opposite interpolation points. */
static double transform_cycles(const kt_winograd_plan *plan) {
  return plan->points * KT_PORT_CYCLES * (3 + (plan->sides[0].pairs + plan->sides[1].pairs));
}

/* Of all the products of one block and one column tile. */
static double product_cycles(const kt_winograd_plan *plan, double tiles) {
  const kt_target *target = plan->filter->nest->problem.target;
  double rows = (double)plan->patches / (double)plan->row_tiles, totals = rows * plan->vectors;
  double channels = (double)plan->filter->channels.points * plan->products / plan->points;
  double loads =
      (rows + plan->vectors * (plan->prefetch == KT_PREFETCH_AHEAD ? 2 : 1)) * KT_PORT_CYCLES;
  double step = fmax(totals * (target->has_fma ? 1 : 2) * KT_PORT_CYCLES,
                     fmax(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN));
  step += kt_load_interference(target) * loads + KT_LOOP_BRANCH_CYCLES / plan->unroll +
          KT_CODE_SIZE_CYCLES * plan->unroll * totals;
  if (kt_tile_is_crowded(target, plan->rows, plan->vectors)) step *= KT_CROWDED_SLOWDOWN;
  double missed = kt_miss_rate(4 * channels * (plan->width + 2 * rows), target->device.caches[0]);
  double bytes = 4 * (plan->width * fmax(missed, 1 / tiles) + rows);
  double storing =
      plan->prefetches_products ? totals / 2 + channels * step * PREFETCHING_SLOWDOWN : totals;
  return plan->points * tiles *
         (channels * kt_overlapped(step, bytes / kt_panel_rate(target)) + KT_TILE_START_CYCLES +
          storing);
}

/* The values that are stored of a filter. */
static int stored_points(const kt_winograd_plan *plan) {
  if (plan->form == KT_TRANSFORMED) return plan->products;
  return KT_WINOGRAD_TAPS * (plan->form == KT_COMPACT ? KT_WINOGRAD_TAPS : plan->sides[0].points);
}

/* The multiply-adds that transform one filter for one row tile. */
static double filter_operations(const kt_winograd_plan *plan) {
  if (plan->form == KT_TRANSFORMED) return 0;
  if (plan->form == KT_SEMICOMPACT) return 4 * plan->sides[0].points * plan->sides[1].pairs;
  return 4 * KT_WINOGRAD_TAPS * plan->sides[0].pairs +
         3 * plan->sides[0].points * plan->sides[1].pairs;
}

/* As product_cycles. Each multiply-add loads its input. */
static double compact_product_cycles(const kt_winograd_plan *plan, double tiles) {
  const kt_winograd *down = &plan->sides[0];
  double totals = plan->points * (double)plan->patches / (double)plan->row_tiles;
  double loads = totals + KT_WINOGRAD_TAPS * (down->points + 4 * down->pairs);
  double step =
      (totals + filter_operations(plan) + COMPACT_LOAD_INTERFERENCE * loads) * KT_PORT_CYCLES;
  double channels = (double)plan->filter->channels.points;
  return tiles * channels *
         (step + (totals + down->points * 2 * KT_TILE_START_CYCLES) / plan->chunk);
}

/* As product_cycles. A point that is evaluated loads all three taps. */
static double semicompact_product_cycles(const kt_winograd_plan *plan, double tiles) {
  const kt_target *target = plan->filter->nest->problem.target;
  double rows = (double)plan->patches / (double)plan->row_tiles, totals = rows * plan->vectors;
  double evaluating = plan->vectors * filter_operations(plan) / plan->points;
  double loads = (rows + plan->vectors + evaluating + (plan->prefetch != 0)) * KT_PORT_CYCLES;
  double step = fmax((totals + evaluating) * KT_PORT_CYCLES,
                     fmax(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN));
  step += kt_load_interference(target) * loads + KT_LOOP_BRANCH_CYCLES;
  if (kt_tile_is_crowded(target, plan->rows, plan->vectors)) step *= KT_CROWDED_SLOWDOWN;
  double taps = 4.0 * KT_WINOGRAD_TAPS * plan->width;
  double missed = kt_miss_rate(plan->chunk * (taps + 8 * rows), target->device.caches[0]);
  step = kt_overlapped(step, (taps * missed + 4 * rows) / kt_panel_rate(target));
  return plan->points * tiles * (double)plan->filter->channels.points *
         (step + (totals + KT_TILE_START_CYCLES) / plan->chunk);
}

double kt_estimate_winograd(const kt_winograd_plan *plan) {
  const kt_problem *problem = &plan->filter->nest->problem;
  int64_t cache = problem->target->device.caches[1];
  double tasks = (double)kt_ceil_quotient(plan->row_blocks * plan->column_blocks, problem->threads);
  double tiles = (double)plan->row_tiles / (double)plan->row_blocks;
  if (tasks == 1) tiles = ceil(tiles);
  double patches = tiles * (double)plan->patches / (double)plan->row_tiles;
  double column_tiles = (double)kt_ceil_quotient(plan->column_tiles, plan->column_blocks);
  double channels = (double)plan->filter->channels.points, vectors = column_tiles * plan->vectors;

  double weights = 4 * channels * stored_points(plan) * column_tiles * plan->width;
  double inputs = 4.0 * (double)plan->steps * plan->points * patches,
         products = 4.0 * plan->width * plan->points * patches;
  double again = (tasks - 1) * kt_miss_rate(weights + inputs + products, cache);
  double fetching =
      weights / kt_weight_rate(&plan->filter->nest->problem) + weights * again / KT_SHARED_RATE;
  double spilt = kt_miss_rate(inputs + products + weights / column_tiles, cache);
  fetching +=
      tasks * spilt * (inputs * (column_tiles + 1) + 2 * products * column_tiles) / KT_SHARED_RATE;
  double multiplying = tasks * column_tiles *
                       (plan->form == KT_COMPACT       ? compact_product_cycles
                        : plan->form == KT_SEMICOMPACT ? semicompact_product_cycles
                                                       : product_cycles)(plan, tiles);
  double hiding = plan->prefetch == KT_PREFETCH_NEXT_PANEL ? multiplying : multiplying / tiles;
  double cycles = multiplying - hiding +
                  kt_overlapped(hiding, fetching * (plan->prefetch ? 1 : KT_UNPREFETCHED_SLOWDOWN));

  double outputs = plan->sides[0].outputs * plan->sides[1].outputs;
  cycles += tasks * patches *
            (transform_cycles(plan) *
                 (ceil((double)plan->steps / plan->lanes) + OUTPUT_TRANSFORM_SHARE * vectors) +
             vectors * outputs * (plan->result.loads + plan->result.arithmetic));
  double share = tasks * patches / (double)plan->patches;
  double data = share * (plan->input_bytes + plan->result_bytes / (double)plan->column_blocks);
  cycles += (plan->streams ? KT_UNHIDDEN_SHARE : UNHIDDEN_TRAFFIC) * data *
            kt_miss_rate(data + inputs + products, cache) / KT_SHARED_RATE;
  if (plan->streams) cycles += PREFETCHING_SLOWDOWN * plan->streams->count * multiplying;
  /* Columns divide the output otherwise than its readers do, so half of its lines are elsewhere. */
  double lines = tasks * patches * vectors * outputs;
  cycles += lines * (plan->prefetches_results ? OUTPUT_PREFETCH_CYCLES
                                              : plan->splits_columns * FOREIGN_STORE_CYCLES);
  if (problem->threads > 1) cycles += KT_BARRIER_CYCLES;
  return cycles / KT_CYCLES_PER_SECOND;
}

kt_effort kt_winograd_effort(const kt_winograd_plan *plan) {
  double filters = (double)plan->filter->channels.points * (double)plan->columns;
  return (kt_effort){.flops = 2 * filters *
                              (plan->products * (double)plan->patches +
                               filter_operations(plan) * (double)plan->row_tiles),
                     .bytes =
                         4 * filters * (stored_points(plan) - KT_WINOGRAD_TAPS * KT_WINOGRAD_TAPS)};
}
