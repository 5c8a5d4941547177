/* The analytic model of a tiling: the busiest thread's arithmetic, plus its waits for data. Weights
 * are taken to start in memory, as they do in any large model. */
#include <math.h>

#include "schedules/cpu/core.h"
#include "schedules/cpu/tiling.h"

/* Counted in the generated code. */
#define LOOP_INSTRUCTIONS 3.0 /* two pointers move, and a fused compare and branch */
#define JOIN_CYCLES 2.5       /* a partial sum is stored, loaded and added */
#define SPILL_CYCLES 0.75     /* a total is stored and loaded, partly under the epilogue */
#define BYTE_STORE_CYCLES 1.5 /* an extraction and its store */
#define COPY_CYCLES 2.0       /* the store of a panel's vector, and the loop around it */

/* Empirical, as schedules/cpu/core.h means it. */
#define CONFLICT_SLOWDOWN 0.3   /* for each row that a cache set has no way for */
#define WAYS_FOR_OTHERS 3       /* of a set: for the panel, the output and the stack */
#define SLIDING_RELOADS 1.3     /* an input of a sliding window is loaded this often */
#define UNPACKED_SLOWDOWN 1.5   /* of a panel's loads, whose steps lie far apart */
#define SHORT_LOOP_END_CYCLES 3 /* where the branch predictor can count the rounds */
#define PREDICTED_ROUNDS 64
#define MOST_EPILOGUE_REGISTERS 12
#define SHORT_EPILOGUE_CYCLES 1.5 /* up to which it needs no registers to speak of */
#define SPILL_SLOWDOWN 0.05
#define PIPELINED_CYCLES 1.5 /* of each total's activation, which the next tile's sum hides */
#define PIPELINE_REGISTERS 6
#define PIPELINE_BRANCH_CYCLES 0.5
#define PREFETCHED_OUTPUT_SHARE 0.8 /* of its traffic, which still shows */
#define STRIDED_SLOWDOWN 0.5        /* of traffic in narrow strips, when they are far apart */
#define LEAST_SPREAD 0.1
#define UNHIDDEN_TRAFFIC 0.4    /* as KT_UNHIDDEN_SHARE; activations come in bursts */
#define PREFETCHED_TRAFFIC 0.15 /* of it, which prefetching the next rows hides */
#define MANY_STREAMS_SHARE 0.9  /* of the wait for weights, if each vector has its own pages */
#define BLOCK_START_CYCLES 20
#define LANE_JOIN_CYCLES 2.5 /* two shuffles and an addition */
#define PREFETCH_CYCLES 0.15 /* of one in a loop, where the load ports have room */

static const kt_target *target_of(const kt_tiling *t) {
  return t->mapping->nest->problem.target;
}

static double larger(double a, double b) {
  return a > b ? a : b;
}

/* Sizes in bytes, for one block and one chunk. */
typedef struct footprint {
  double rows, columns; /* tiles in the block */
  double panel, tile_input, block_input, tile_output;
} footprint;

static footprint footprint_of(const kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  footprint f = {.rows = (double)t->row_tiles / (double)t->row_blocks,
                 .columns = (double)t->column_tiles / (double)t->column_blocks};
  kt_dtype output = kt_workload_output(mapping->nest->problem.workload)->dtype;
  double share = (double)(t->row_tiles * t->chunks * mapping->batches.points);
  if (!mapping->is_contraction) share *= (double)t->column_tiles;
  f.panel = mapping->panel ? (double)t->steps * t->width * kt_panel_lane_bytes(t) : 0;
  f.tile_input = mapping->input_bytes * (t->knobs[KT_KNOB_WIDEN_INPUT] ? 2 : 1) / share;
  f.block_input = f.tile_input * f.rows;
  f.tile_output = (double)t->knobs[KT_KNOB_ROWS] * t->width *
                  (t->chunks == 1 && kt_is_narrow(output) ? (double)kt_dtype_size(output) : 4);
  return f;
}

/* Rows a multiple of 4 KiB apart compete for one set of the first cache. */
static double conflict_factor(const kt_tiling *t, double rows) {
  int64_t stride = t->mapping->row_stride * kt_lesser(t->mapping->input_size, 4);
  double sets = stride == 0 || stride % 1024 ? 64 : stride % 2048 ? 4 : stride % 4096 ? 2 : 1;
  double ways = (double)target_of(t)->device.caches[0] / 4096;
  return 1 + CONFLICT_SLOWDOWN * larger(0, rows / sets - (ways - WAYS_FOR_OTHERS));
}

/* A shuffle for each operand that fills less of a lane in memory than in a register. There are more
 * ports for those than for products, so half of the time shows. */
static double widening_cycles(const kt_tiling *t, double inputs, double weights) {
  const kt_axis_mapping *mapping = t->mapping;
  int input_bytes = mapping->input_size * t->instruction.k;
  bool widens_inputs = input_bytes && input_bytes < 4 && !t->knobs[KT_KNOB_WIDEN_INPUT];
  double shuffles = widens_inputs * inputs * (mapping->is_contraction ? 2 : 1) +
                    (kt_panel_lane_bytes(t) < 4) * weights;
  return mapping->panel ? shuffles * KT_PORT_CYCLES / 2 : 0;
}

static double step_cycles(const kt_tiling *t, const footprint *f, double rows, double vectors) {
  const kt_axis_mapping *mapping = t->mapping;
  const kt_target *target = target_of(t);
  double totals = rows * vectors, unroll = t->knobs[KT_KNOB_UNROLL];
  double terms = mapping->is_contraction ? rows : totals;
  bool slides = mapping->slides && unroll > 1;
  double loads = mapping->term_work.loads *
                 (slides ? vectors * (rows * SLIDING_RELOADS + unroll) / unroll : terms);
  double arithmetic = totals * t->instruction.cycles + terms * mapping->term_work.arithmetic;
  arithmetic += widening_cycles(t, slides ? vectors * (rows + unroll) / unroll : terms, vectors);
  if (t->knobs[KT_KNOB_PACKING] == KT_PACK_NOTHING) {
    loads += vectors * mapping->panel_work.loads * UNPACKED_SLOWDOWN;
    arithmetic += vectors * mapping->panel_work.arithmetic;
  } else {
    loads += vectors * KT_PORT_CYCLES;
  }
  int spare = target->registers > 16 ? 3 : 1; /* as in kt_tile_is_crowded */
  if (slides && totals + unroll + spare > target->registers) loads += totals * KT_PORT_CYCLES;
  if (t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_AHEAD) loads += vectors * KT_PORT_CYCLES;
  if (t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_NEXT_PANEL) loads += KT_PORT_CYCLES / unroll;

  /* An instruction with a temporary is two operations, though they share ports with little else. */
  double extra =
      t->instruction.temporaries ? totals * (2 - t->instruction.cycles / KT_PORT_CYCLES) : 0;
  double issue =
      ((arithmetic + loads) / KT_PORT_CYCLES + extra + LOOP_INSTRUCTIONS / unroll) / KT_ISSUE_WIDTH;
  double cycles =
      larger(larger(arithmetic, issue), larger(loads, KT_ARITHMETIC_LATENCY * KT_LATENCY_MARGIN));
  cycles +=
      (mapping->is_contraction ? kt_load_interference(target) : KT_LOAD_INTERFERENCE) * loads +
      KT_LOOP_BRANCH_CYCLES / unroll + KT_CODE_SIZE_CYCLES * unroll * totals;

  bool keeps_panel = t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER;
  double resident = f->panel * (keeps_panel ? 1 : f->columns) + 2 * f->tile_input + f->tile_output;
  double missed = kt_miss_rate(resident, target->device.caches[0]);
  double columns = vectors * t->knobs[KT_KNOB_LANES] / (1 + t->knobs[KT_KNOB_TWO_LANES]);
  double bytes =
      mapping->panel ? kt_panel_lane_bytes(t) * columns * larger(missed, 1 / f->rows) : 0;
  double shared = keeps_panel || !mapping->is_contraction ? 1 : f->columns;
  bytes += 2 * f->tile_input / (double)t->steps / shared;
  if (!slides && kt_tile_is_crowded(target, t->knobs[KT_KNOB_ROWS], (int)vectors))
    cycles *= KT_CROWDED_SLOWDOWN;
  return kt_overlapped(cycles, bytes / KT_LEVEL_2_RATE) * conflict_factor(t, rows);
}

/* Only a product's one long loop is sure to hide an activation; a window's short ones may not. */
static double pipeline_cycles(const kt_tiling *t, double totals) {
  const kt_nest *nest = t->mapping->nest;
  double rounds = (double)(t->steps * t->chunks) / t->knobs[KT_KNOB_UNROLL];
  bool hides = t->mapping->is_contraction && t->extents[nest->axis_count - 1] == t->steps &&
               t->row_tiles > t->row_blocks &&
               totals + PIPELINE_REGISTERS <= target_of(t)->registers;
  return rounds * PIPELINE_BRANCH_CYCLES + totals * (SPILL_CYCLES - hides * PIPELINED_CYCLES);
}

static double tile_cycles(const kt_tiling *t, const footprint *f, int64_t columns) {
  const kt_axis_mapping *mapping = t->mapping;
  double vectors = (double)kt_ceil_quotient(columns, t->knobs[KT_KNOB_LANES]);
  const kt_nest *nest = mapping->nest;
  double rows = (double)mapping->rows / (double)t->line_tiles, totals = rows * vectors;
  double chunks = (double)t->chunks, steps = nest->reducer ? (double)t->steps * chunks : 0;
  int64_t innermost = nest->axis_count > nest->spatial_count ? t->extents[nest->axis_count - 1] : 1;
  double loop_ends = innermost == t->knobs[KT_KNOB_UNROLL] ? 1
                     : innermost / t->knobs[KT_KNOB_UNROLL] > PREDICTED_ROUNDS
                         ? KT_MISPREDICTION_CYCLES
                         : SHORT_LOOP_END_CYCLES;
  double cycles = steps * (step_cycles(t, f, rows, kt_summed_vectors(t, columns)) +
                           loop_ends / (double)innermost);
  if (t->knobs[KT_KNOB_TWO_LANES]) cycles += chunks * totals * LANE_JOIN_CYCLES;
  cycles += chunks * KT_TILE_START_CYCLES + (chunks - 1) * totals * JOIN_CYCLES;
  cycles += totals * (mapping->result_work.loads + mapping->result_work.arithmetic);
  /* Bytes are packed four vectors at a time, which are taken apart again for each row. */
  kt_dtype output = kt_workload_output(nest->problem.workload)->dtype;
  if (kt_is_integer(output) && kt_dtype_size(output) == 1)
    cycles += rows * ceil(vectors / 4) * BYTE_STORE_CYCLES;
  /* An epilogue without registers to spare makes the allocator spill totals in the loop above. */
  double crowding = totals + mapping->result_work.loads * vectors +
                    fmin(MOST_EPILOGUE_REGISTERS, 2 * mapping->result_work.arithmetic) -
                    target_of(t)->registers;
  if (t->knobs[KT_KNOB_EPILOGUE] == KT_LOOPED_EPILOGUE) {
    cycles += SPILL_CYCLES * totals;
  } else if (t->knobs[KT_KNOB_EPILOGUE] == KT_PIPELINED_EPILOGUE) {
    cycles += pipeline_cycles(t, totals);
  } else if (crowding > 0 && !kt_is_integer(output) &&
             mapping->result_work.arithmetic > SHORT_EPILOGUE_CYCLES) {
    cycles += totals + SPILL_SLOWDOWN * cycles;
  }
  return cycles + (t->knobs[KT_KNOB_PREFETCH_OUTPUT] ? totals : 0);
}

static double arithmetic_cycles(const kt_tiling *t, const footprint *f) {
  const kt_axis_mapping *mapping = t->mapping;
  int64_t all = kt_ceil_quotient(mapping->columns, t->knobs[KT_KNOB_LANES]);
  int64_t whole = mapping->columns / t->width, rest = mapping->columns % t->width;
  double across = whole ? (double)whole * tile_cycles(t, f, t->width) : 0;
  if (rest) across += tile_cycles(t, f, rest);
  double cycles = across * (double)t->row_tiles;
  if (t->knobs[KT_KNOB_PACKING] == KT_PACK_SCRATCH) {
    double copies = (double)(all * t->steps * t->chunks * t->row_blocks);
    cycles += copies * (mapping->panel_work.loads + mapping->panel_work.arithmetic + COPY_CYCLES);
  }
  cycles *= (double)mapping->batches.points;
  if (t->knobs[KT_KNOB_WIDEN_INPUT]) {
    cycles += KT_BARRIER_CYCLES + COPY_CYCLES * mapping->input_bytes / target_of(t)->lanes;
  }
  return cycles;
}

/* What the busiest thread has of all the work, of the row tiles, and of the column tiles. */
typedef struct shares {
  double work, rows, columns;
} shares;

static double busiest_share(int64_t outer, int64_t tiles, int64_t blocks, int64_t inner,
                            int threads) {
  int64_t tasks = outer * blocks * inner, own = kt_ceil_quotient(tasks, threads);
  double share = (double)own / (double)tasks;
  return own % inner ? share
                     : ceil(share * (double)(outer * tiles) - 1e-9) / (double)(outer * tiles);
}

static shares shares_of(const kt_tiling *t) {
  int threads = t->mapping->nest->problem.threads;
  int64_t batches = t->mapping->batches.points, strips = batches * t->column_blocks;
  if (threads == 1 || t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_NONE)
    return (shares){.work = 1, .rows = 1, .columns = 1};
  if (t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_ROWS) {
    double work = busiest_share(1, t->row_tiles, t->row_blocks, strips, threads);
    double rows = larger(work, 1 / (double)t->row_blocks);
    return (shares){.work = work, .rows = rows, .columns = work / rows};
  }
  double work = busiest_share(batches, t->column_tiles, t->column_blocks, t->row_blocks, threads);
  double columns = larger(work, 1 / (double)strips);
  return (shares){.work = work, .rows = work / columns, .columns = columns};
}

/* The cycles that weights take to arrive, beyond those that arithmetic hides. */
static double weight_wait(const kt_tiling *t, const footprint *f, const shares *share,
                          double busy) {
  const kt_axis_mapping *mapping = t->mapping;
  double bytes = mapping->panel_bytes * share->columns,
         visits = larger(1, (double)t->row_blocks * share->rows);
  double block = f->panel * f->columns, inputs = f->block_input * (double)t->chunks;
  double between = t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_COLUMNS ? block * (double)t->chunks : bytes;
  int64_t cache = target_of(t)->device.caches[1];
  double again = (visits - 1) * kt_miss_rate(between + inputs, cache);
  double near = t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER ? f->panel : block;
  double thrash = visits * (f->rows - 1) * kt_miss_rate(near, cache);
  double first =
      bytes / (mapping->can_pack ? kt_weight_rate(&mapping->nest->problem) : KT_SHARED_RATE);
  double later = bytes * (again + thrash) / KT_SHARED_RATE;
  if (t->knobs[KT_KNOB_PREFETCH_WEIGHTS]) {
    double unfetched = near / kt_weight_rate(&mapping->nest->problem);
    double asking = PREFETCH_CYCLES * visits * (bytes / KT_CACHE_LINE + f->rows * bytes / f->panel);
    return kt_overlapped(busy, first + later) - busy + unfetched + asking;
  }
  if (t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_NEXT_PANEL) {
    double unfetched = f->panel / kt_weight_rate(&mapping->nest->problem);
    return kt_overlapped(busy, first + later) - busy + unfetched + bytes * thrash / KT_SHARED_RATE;
  }
  double tile = busy / (visits * f->rows) * (1 + again + thrash);
  double slowness = t->knobs[KT_KNOB_PREFETCH] == KT_PREFETCH_AHEAD ? 1 : KT_UNPREFETCHED_SLOWDOWN;
  if (t->row_tiles == 1 && t->knobs[KT_KNOB_PACKING] == KT_PACK_VECTORS)
    slowness *= MANY_STREAMS_SHARE;
  return kt_overlapped(tile, (first + later) * slowness) - tile;
}

/* The cycles that activations take to come from, and go to, beyond the core's own caches. */
static double activation_traffic(const kt_tiling *t, const footprint *f, const shares *share) {
  const kt_axis_mapping *mapping = t->mapping;
  int64_t cache = target_of(t)->device.caches[1];
  bool keeps_panel = t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER;
  bool splits_input = !mapping->is_contraction || mapping->batches.points > 1;
  double input = mapping->input_bytes * (splits_input ? share->work : share->rows);
  double results = mapping->result_bytes * share->work;
  double far = kt_miss_rate(input + results, cache);
  double bytes = results * far * (t->knobs[KT_KNOB_PREFETCH_OUTPUT] ? PREFETCHED_OUTPUT_SHARE : 1) +
                 input * far;
  if (t->knobs[KT_KNOB_SPLIT] != KT_SPLIT_ROWS && mapping->nest->problem.threads > 1)
    bytes += input / 2;
  double block = f->block_input * (double)t->chunks + f->rows * f->tile_output;
  if (mapping->is_contraction) {
    double passes = keeps_panel ? f->columns - 1 : 0;
    double blocks = larger(1, (double)t->column_blocks * share->columns) - 1;
    double between = t->knobs[KT_KNOB_SPLIT] == KT_SPLIT_COLUMNS ? input : block;
    bytes +=
        input * (blocks + 1) * passes * kt_miss_rate(block + f->panel * (double)t->chunks, cache);
    bytes +=
        input * blocks * kt_miss_rate(between + f->panel * f->columns * (double)t->chunks, cache);
    double partial = f->rows * f->tile_output * (keeps_panel ? 1 : f->columns);
    bytes += results * (double)(t->chunks - 1) * kt_miss_rate(partial + f->block_input, cache);
  }
  /* A pass that takes a narrow strip of each row defeats the hardware's prefetching. */
  bool is_strided = t->column_tiles > 1 && (keeps_panel || t->column_blocks > 1) &&
                    mapping->row_stride > t->width;
  double spread = is_strided ? LEAST_SPREAD + kt_miss_rate(block * f->columns, cache / 8) : 0;
  return bytes / KT_SHARED_RATE * (1 + STRIDED_SLOWDOWN * spread) +
         (results + (mapping->is_contraction ? 0 : input)) / KT_LEVEL_2_RATE *
             (1 + STRIDED_SLOWDOWN * spread);
}

/* What prefetching the next rows takes off the waiting, less what its instructions take. */
static double prefetching_gain(const kt_tiling *t, double busy) {
  const kt_streams *streams = &t->mapping->streams;
  int unroll = t->knobs[KT_KNOB_UNROLL];
  kt_stream_pace pace = kt_pace_of(t);
  double bytes = 0, prefetches = 0;
  for (int i = 0; i < streams->count; i++) {
    int64_t own = kt_stream_prefetches(&streams->items[i], &pace, unroll);
    prefetches += (double)own, bytes += own ? kt_stream_bytes(&streams->items[i]) : 0;
  }
  double waiting = bytes * kt_stream_miss_rate(t->mapping->nest, streams) / KT_SHARED_RATE;
  double rounds = (double)(t->row_tiles * t->column_tiles * t->chunks * t->steps) / unroll;
  /* The next pass has to fit the cache beside this one. */
  double crowding = kt_miss_rate(4 * bytes * (double)pace.size / (double)pace.parts,
                                 target_of(t)->device.caches[1]);
  return PREFETCHED_TRAFFIC * fmin(waiting, busy) * (1 - crowding) -
         rounds * prefetches * PREFETCH_CYCLES;
}

double kt_estimate_tiling(const kt_tiling *t) {
  footprint f = footprint_of(t);
  shares share = shares_of(t);
  double busy = arithmetic_cycles(t, &f) * share.work;
  double traffic = activation_traffic(t, &f, &share);
  double cycles = larger(busy, traffic) + UNHIDDEN_TRAFFIC * (busy < traffic ? busy : traffic);
  if (t->knobs[KT_KNOB_PREFETCH_ROWS])
    cycles -= share.work * prefetching_gain(t, busy / share.work);
  if (t->mapping->panel) cycles += weight_wait(t, &f, &share, busy);
  cycles += BLOCK_START_CYCLES * share.work *
            (double)(t->row_blocks * t->column_blocks * t->mapping->batches.points);
  if (share.work < 1) cycles += KT_BARRIER_CYCLES;
  return cycles / KT_CYCLES_PER_SECOND;
}
