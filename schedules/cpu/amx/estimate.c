/* The analytic cost of amx.h, for its busiest thread. */
#include <math.h>

#include "schedules/cpu/amx/amx.h"
#include "schedules/cpu/core.h"

/* Empirical, as schedules/cpu/core.h means it; from Emerald Rapids. */
#define MATRIX_SLOWDOWN 1.25 /* over the architectural rate */
#define NEAR_LOAD_CYCLES 10.0
#define FAR_LOAD_CYCLES 9.0   /* what a register from the second cache adds, beside the products */
#define POLLUTION 0.75        /* of that, for an operand that is loaded past the first cache */
#define SPLIT_LOAD_CYCLES 6.0 /* what rows across two cache lines add */
#define TILE_CYCLES 30.0      /* counters and addresses */
#define FINE_UNHIDDEN_SHARE 0.4 /* of the shorter of the products and the epilogue */
#define COARSE_UNHIDDEN_SHARE 0.9
#define SLOT_CYCLES 0.5
#define ROW_COPY_CYCLES 4.0
#define VECTOR_COPY_CYCLES 1.3
#define SHORT_COPY_CYCLES 0.8
#define SPLIT_COPY_CYCLES 3.0 /* of a vector that crosses cache lines */
#define PREFETCHED_OUTPUT_SHARE 0.7
#define NARROW_STRIP_SLOWDOWN 1.5 /* of the results' traffic, if each line is visited twice */
#define TASK_CYCLES 400.0         /* setting up, and the half-idle first and last stages */

/* Of one task; sizes are in bytes. */
typedef struct footprint {
  double row_tiles, column_tiles, strips, steps;
  double panel, tile_input, block_input;
} footprint;

static footprint footprint_of(const kt_amx_plan *plan) {
  const kt_amx_product *p = plan->product;
  footprint f = {.row_tiles = (double)kt_ceil_quotient(plan->row_tiles, plan->row_blocks),
                 .column_tiles = (double)kt_ceil_quotient(plan->column_tiles, plan->column_blocks),
                 .steps = (double)(p->taps.points * p->steps)};
  double line = (double)(KT_QUAD_BYTES * p->steps * p->step_quads);
  f.strips = ceil(f.column_tiles / (double)plan->strip);
  f.panel = line * (double)p->taps.points * plan->vectors * KT_AMX_LANES;
  f.tile_input = line * (double)p->taps.points * plan->rows;
  f.block_input = plan->gather == KT_GATHER_NONE ? f.row_tiles * f.tile_input
                                                 : line * (double)kt_gathered_rows(plan);
  return f;
}

static double step_cycles(const kt_amx_plan *plan, const footprint *f, double down) {
  int64_t cache = plan->mapping->nest->problem.target->device.caches[0];
  double strip = (double)plan->strip, weights = strip * f->panel;
  double weight_misses =
      kt_miss_rate(weights + (plan->streamed == KT_STREAM_INPUTS ? 0 : f->tile_input), cache);
  double input_misses =
      kt_miss_rate(f->tile_input + (plan->streamed == KT_STREAM_WEIGHTS ? 0 : f->panel), cache);
  weight_misses =
      plan->streamed == KT_STREAM_WEIGHTS ? POLLUTION : fmax(weight_misses, 1 / f->row_tiles);
  input_misses = plan->streamed == KT_STREAM_INPUTS ? POLLUTION : fmax(input_misses, 1 / strip);
  double cycles = fmax(down * plan->vectors * KT_MATRIX_PRODUCT_CYCLES,
                       (down + plan->vectors) * NEAR_LOAD_CYCLES);
  cycles += FAR_LOAD_CYCLES * (down * input_misses + plan->vectors * weight_misses);
  if (plan->gather == KT_GATHER_NONE && KT_CACHE_LINE % plan->mapping->factors.run &&
      plan->mapping->row_stride % KT_CACHE_LINE) {
    cycles += down * SPLIT_LOAD_CYCLES;
  }
  return cycles;
}

static double tile_cycles(const kt_amx_plan *plan, const footprint *f) {
  const kt_work *result = &plan->mapping->result_work;
  double down = (double)kt_ceil_quotient(plan->rows, KT_MATRIX_ROWS), count = down * plan->vectors;
  double matrices =
      MATRIX_SLOWDOWN * (f->steps * step_cycles(plan, f, down) + count * KT_MATRIX_PRODUCT_CYCLES);
  double epilogue = plan->rows * plan->vectors * (result->arithmetic + result->loads / 2);
  double slots =
      fmin(fmax(plan->slots, f->steps), count * f->steps) + fmin(plan->slots / 2.0, count);
  double share = FINE_UNHIDDEN_SHARE + (COARSE_UNHIDDEN_SHARE - FINE_UNHIDDEN_SHARE) * 1.5 / slots;
  return fmax(matrices, epilogue) + share * fmin(matrices, epilogue) + slots * SLOT_CYCLES +
         TILE_CYCLES;
}

static double gather_cycles(const kt_amx_plan *plan, const footprint *f) {
  if (plan->gather == KT_GATHER_NONE) return 0;
  int64_t run = plan->mapping->factors.run,
          cache = plan->mapping->nest->problem.target->device.caches[0];
  double vectors = (double)(plan->product->runs.points * kt_ceil_quotient(run, KT_CACHE_LINE));
  double row = ROW_COPY_CYCLES + vectors * (run % KT_CACHE_LINE == 0  ? VECTOR_COPY_CYCLES
                                            : kt_is_power_of_two(run) ? SHORT_COPY_CYCLES
                                                                      : SPLIT_COPY_CYCLES);
  return (double)kt_gathered_rows(plan) * row +
         f->block_input * kt_miss_rate(f->block_input + f->panel, cache) / KT_LEVEL_2_RATE;
}

/* The cycles that weights take to arrive, beyond those that the `busy` ones hide. */
static double weight_wait(const kt_amx_plan *plan, const footprint *f, double tasks, double busy) {
  const kt_axis_mapping *m = plan->mapping;
  int64_t cache = m->nest->problem.target->device.caches[1];
  double weights = f->column_tiles * f->panel, strip = (double)plan->strip * f->panel;
  double visits = fmax(1, tasks / (double)m->batches.points),
         first = weights * tasks / visits / kt_weight_rate(&m->nest->problem);
  double again = (visits - 1) * kt_miss_rate(weights + f->block_input, cache) +
                 visits * (f->row_tiles - 1) * kt_miss_rate(strip, cache);
  double hiding = busy / visits / (plan->prefetches && f->strips > 1 ? 1 : f->row_tiles);
  double unfetched = plan->prefetches ? first / f->strips : 0;
  return kt_overlapped(hiding, first * (plan->prefetches ? 1 : KT_UNPREFETCHED_SLOWDOWN)) - hiding +
         unfetched + again * weights / KT_SHARED_RATE;
}

double kt_estimate_amx(const kt_amx_plan *plan) {
  const kt_axis_mapping *m = plan->mapping;
  const kt_problem *problem = &m->nest->problem;
  int64_t cache = problem->target->device.caches[1];
  int64_t all =
      m->batches.points * plan->product->images.points * plan->row_blocks * plan->column_blocks;
  double tasks = (double)kt_ceil_quotient(all, problem->threads), share = tasks / (double)all;
  footprint f = footprint_of(plan);
  double row_tiles = tasks > 1 ? (double)plan->row_tiles / (double)plan->row_blocks : f.row_tiles;
  double busy = tasks * (row_tiles * f.column_tiles * tile_cycles(plan, &f) +
                         gather_cycles(plan, &f) + TASK_CYCLES);
  if (plan->prefetches) busy += tasks * f.column_tiles * f.panel / KT_CACHE_LINE * KT_PORT_CYCLES;

  double results = m->result_bytes * share,
         inputs = m->input_bytes * share * (double)plan->column_blocks;
  bool is_narrow = f.strips > 1 && plan->strip * plan->vectors * KT_AMX_LANES < KT_CACHE_LINE;
  double traffic = results / KT_LEVEL_2_RATE * (is_narrow ? NARROW_STRIP_SLOWDOWN : 1);
  traffic +=
      (inputs + results) * kt_miss_rate(inputs + results + f.block_input, cache) / KT_SHARED_RATE;
  if (plan->prefetches_output)
    traffic *= PREFETCHED_OUTPUT_SHARE, busy += results / KT_CACHE_LINE * KT_PORT_CYCLES;
  traffic += tasks * f.strips * f.block_input *
             kt_miss_rate(f.block_input + (double)plan->strip * f.panel, cache) / KT_SHARED_RATE;
  if (plan->column_blocks > 1) traffic += inputs / 2 / KT_SHARED_RATE;
  double cycles = fmax(busy, traffic) + FINE_UNHIDDEN_SHARE * fmin(busy, traffic) +
                  weight_wait(plan, &f, tasks, busy);
  return (cycles + (all > 1 && problem->threads > 1 ? KT_BARRIER_CYCLES : 0)) /
         KT_CYCLES_PER_SECOND;
}
