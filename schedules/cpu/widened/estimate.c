/* The analytic cost of widened.h, from the vector operations of its busiest thread. */
#include <math.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/widened/widened.h"

/* Counted in the generated code, in operations on one vector. */
#define WIDEN_OPERATIONS 5.0             /* of a quad: three shifts at the most, and two stores */
#define INPUT_TRANSFORM_OPERATIONS 700.0 /* of a patch's quads, both halves */
#define WEIGHT_TRANSFORM_OPERATIONS 260.0
#define SUM_TRANSFORM_OPERATIONS 280.0
#define CORRECTION_OPERATIONS 5.0 /* of a quad, for its row's or its column's term */
#define FOLD_OPERATIONS 10.0

/* Empirical: what AMD's cores, with four vector pipes, and Intel's, with three, reach on average.
 */
#define OPERATION_CYCLES 0.33
#define PAIRED_CYCLES 1.2 /* of three additions and a multiplication */
#define UNPAIRED_SLOWDOWN 1.1
#define SPILL_SLOWDOWN 1.1 /* where no register is spare, and LLVM interleaves the rounds */

static double tile_cycles(const kt_widened_plan *plan, double rows) {
  const kt_widened_analysis *s = plan->analysis;
  const kt_instruction *instruction = &s->instruction;
  double totals = rows * plan->vectors, loads = 2 * (rows + plan->vectors) * KT_PORT_CYCLES;
  double each = plan->is_paired
                    ? PAIRED_CYCLES
                    : 2 * instruction->cycles * (instruction->temporaries ? UNPAIRED_SLOWDOWN : 1);
  double step =
      fmax(fmax(totals * each, loads), instruction->temporaries ? 0 : 2 * KT_ARITHMETIC_LATENCY);
  step += 2 * KT_LOAD_INTERFERENCE * loads + 2 * KT_LOOP_BRANCH_CYCLES / plan->unroll +
          KT_CODE_SIZE_CYCLES * plan->unroll * totals;
  if (plan->is_paired && (plan->unroll > 2 || plan->vectors > plan->rows)) step *= SPILL_SLOWDOWN;

  double weights = 8.0 * (double)plan->depth * plan->strip * plan->lanes,
         inputs = 8 * rows * (double)plan->depth;
  double missed = kt_miss_rate(weights + 2 * inputs, s->nest->problem.target->device.caches[0]);
  double bytes = 8 * (missed * plan->vectors * plan->lanes + rows * plan->vectors / plan->strip);
  return (double)plan->depth * kt_overlapped(step, bytes / KT_LEVEL_2_RATE) + KT_TILE_START_CYCLES +
         1.5 * totals;
}

double kt_estimate_widened(const kt_widened_plan *plan) {
  const kt_widened_analysis *s = plan->analysis;
  const kt_problem *problem = &s->nest->problem;
  const int64_t *caches = problem->target->device.caches;
  double tasks = (double)kt_ceil_quotient(
      s->batches.points * plan->row_blocks * plan->column_blocks, problem->threads);
  double tiles = (double)plan->row_tiles / (double)plan->row_blocks;
  if (tasks == 1) tiles = ceil(tiles);
  double tile_rows = (double)s->rows / (double)plan->row_tiles, rows = tiles * tile_rows;
  double strips = (double)kt_ceil_quotient(plan->strips, plan->column_blocks);
  double vectors =
      fmin(strips * plan->strip,
           (double)kt_round_up(kt_ceil_quotient(s->columns, plan->lanes), plan->vectors));
  double quads = (double)s->quads, chunks = (double)plan->chunks;

  double reads = (double)(s->runs.points * kt_ceil_quotient(s->run_quads, plan->lanes));
  double operations = rows * reads * (s->filter ? INPUT_TRANSFORM_OPERATIONS : WIDEN_OPERATIONS);
  operations += vectors * quads * (s->filter ? WEIGHT_TRANSFORM_OPERATIONS : WIDEN_OPERATIONS);
  operations += s->filter ? rows * vectors * SUM_TRANSFORM_OPERATIONS : 0;
  if (plan->is_paired) {
    operations += s->points * (CORRECTION_OPERATIONS * quads * (vectors + rows / plan->lanes) +
                               FOLD_OPERATIONS * rows * chunks);
  }
  double cycles = operations * OPERATION_CYCLES + s->points * chunks * tiles * vectors /
                                                      plan->vectors * tile_cycles(plan, tile_rows);
  double outputs = rows * (s->filter ? KT_PATCH_OUTPUTS * KT_PATCH_OUTPUTS : 1);
  cycles += outputs * (vectors * (s->result.loads + s->result.arithmetic) +
                       strips * KT_LATENCY_MARGIN * KT_ARITHMETIC_LATENCY);

  double weights = 8.0 * s->points * (double)plan->depth * plan->strip * plan->lanes;
  double inputs = 8 * s->points * rows * quads,
         sums = s->filter ? 4 * s->points * rows * plan->strip * plan->lanes : 0;
  double spilt = kt_miss_rate(weights + inputs + sums, caches[1]);
  cycles += strips * spilt * (inputs + chunks * (weights + sums)) / KT_SHARED_RATE;
  cycles += strips * chunks *
            (kt_miss_rate(weights, caches[0]) * weights +
             kt_miss_rate(weights + sums, caches[0]) * sums) *
            2 / KT_LEVEL_2_RATE;
  cycles *= tasks;

  double packed = KT_QUAD_BYTES * quads * s->taps * vectors * plan->lanes;
  cycles = kt_overlapped(cycles, packed / kt_weight_rate(problem) +
                                     (tasks - 1) * packed *
                                         kt_miss_rate(packed + inputs, caches[1]) / KT_SHARED_RATE);
  return (cycles + (problem->threads > 1 ? KT_BARRIER_CYCLES : 0)) / KT_CYCLES_PER_SECOND;
}
