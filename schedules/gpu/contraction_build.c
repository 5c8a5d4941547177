/* The contraction's loop nest; see contraction.h. */
#include "schedules/gpu/contraction.h"

typedef struct operand {
  const kt_gpu_side *side;
  kt_gpu_tiling tiling;
  const kt_expr *tile, *thread; /* this block's and this thread's number along the side */
  int shared;
  const kt_expr *fetched[KT_MOST_ROUNDS]; /* locals that hold the next k tile */
} operand;

typedef struct builder {
  kt_builder *b;
  const kt_gpu_contraction *c;
  const int *values;
  operand operands[2];
  const kt_expr *batch, *part;
  int64_t k_tiles;
  int vectors;                           /* in a thread's row */
  const kt_expr *totals[KT_MOST_TOTALS]; /* by row, then by vector */
} builder;

/* `width` neighbouring positions from `width * vector` on. */
typedef struct span {
  const kt_expr *vector;
  int width;
} span;

/* A weight with one axis on its side is packed in panels of a block's tile, padded with zeros. */
static bool has_panels(const operand *o) {
  return o->tiling.is_packed && o->side->run.count == 1;
}

static void pack_run(kt_packing *packing, const kt_expr *index, const kt_axis_group *run) {
  for (int i = 0; i < run->count; i++) {
    kt_packed_axis *axis = &packing->axes[packing->rank++];
    axis->extent = run->extents[i];
    kt_stride_of(index, run->axes[i], &axis->stride);
  }
}

/* As batch, panel, depth, position in the panel; without panels, the whole side is one. */
static void pack(const builder *job, const operand *o) {
  const kt_expr *index = o->side->factor->operands[0];
  kt_packing packing = {.offset = kt_constant_term(index), .columns = o->side->run.points};
  int64_t stride, panel = o->tiling.block_tile;
  kt_stride_of(index, kt_last_axis(&o->side->run), &stride);
  pack_run(&packing, index, &job->c->batch);
  if (has_panels(o))
    packing.axes[packing.rank++] =
        (kt_packed_axis){.extent = o->tiling.tiles, .stride = panel * stride, .column = panel};
  pack_run(&packing, index, &job->c->depth);
  if (has_panels(o)) {
    packing.axes[packing.rank++] = (kt_packed_axis){.extent = panel, .stride = stride, .column = 1};
  } else {
    pack_run(&packing, index, &o->side->run);
  }
  kt_buffer *weight = &job->b->routine->buffers.items[o->side->factor->number];
  weight->packing = packing;
  weight->elements = kt_packed_elements(&packing);
}

/* The positions of `within`, a span of the block's tile, along the whole side. */
static const kt_expr *side_position(const builder *job, const operand *o, span within) {
  const kt_expr *vector =
      kt_step(job->b->pool, o->tile, o->tiling.block_tile / within.width, within.vector);
  return kt_spread_within(job->b, vector, within.width, o->side->run.points);
}

static const kt_expr *packed_index(const builder *job, const operand *o, span within,
                                   const kt_expr *step) {
  kt_pool *pool = job->b->pool;
  int64_t depth = job->c->depth.points;
  if (!has_panels(o)) {
    return kt_step(pool, kt_step(pool, job->batch, depth, step), o->side->run.points,
                   side_position(job, o, within));
  }
  const kt_expr *panel = kt_step(pool, job->batch, o->tiling.tiles, o->tile);
  return kt_step(pool, kt_step(pool, panel, depth, step), o->tiling.block_tile,
                 kt_spread(job->b, within.vector, within.width));
}

/* `wanted`, and those of the side's conditions that `checked` does not hold already. */
static const kt_expr *add_conditions(kt_builder *b, const kt_gpu_side *side, const kt_point *point,
                                     const kt_expr *checked, const kt_expr *wanted) {
  kt_expr_list known = {0};
  kt_collect_conjuncts(kt_pool_arena(b->pool), checked, &known);
  for (int i = 0; i < side->conditions.count; i++) {
    bool is_known = false;
    for (int j = 0; j < known.count; j++) is_known |= known.items[j] == side->conditions.items[i];
    if (!is_known)
      wanted = kt_and(b->pool, wanted, kt_at_point(b, side->conditions.items[i], point));
  }
  return wanted;
}

/* The factor at `within` the block's tile and at `steps` of k tile number `k_tile` of this part. It
 * is 0 past the depth; past the side it repeats the last element, whose totals are never stored. */
static const kt_expr *factor_at(const builder *job, const operand *o, span within,
                                const kt_expr *k_tile, span steps) {
  kt_builder *b = job->b;
  kt_pool *pool = b->pool;
  const kt_expr *factor = o->side->factor;
  int64_t depth = job->c->depth.points;
  const kt_expr *vector = kt_step(pool, kt_step(pool, job->part, job->k_tiles, k_tile),
                                  job->values[KT_DEPTH] / steps.width, steps.vector);
  const kt_expr *wanted = kt_below(b, vector, depth / steps.width);
  const kt_expr *step = kt_spread_within(b, vector, steps.width, depth);
  kt_point point = {0};
  kt_locate(b, &job->c->batch, job->batch, &point);
  kt_locate(b, &o->side->run, side_position(job, o, within), &point);
  kt_locate(b, &job->c->depth, step, &point);
  if (factor->op != KT_READ) {
    return kt_select(pool, add_conditions(b, o->side, &point, NULL, wanted),
                     kt_at_point(b, factor, &point), kt_float(pool, 0));
  }
  wanted = kt_and(pool, wanted, kt_at_point(b, factor->operands[1], &point));
  const kt_expr *index = o->tiling.is_packed ? packed_index(job, o, within, step)
                                             : kt_at_point(b, factor->operands[0], &point);
  return kt_read(b, (int)factor->number, index,
                 add_conditions(b, o->side, &point, factor->operands[1], wanted));
}

/* What a thread copies in one round of staging. */
typedef struct copy {
  const kt_expr *is_due;
  span within, steps;
} copy;

static copy copy_of(const builder *job, const operand *o, const kt_expr *round) {
  kt_builder *b = job->b;
  const kt_gpu_tiling *t = &o->tiling;
  const kt_expr *number = kt_step(b->pool, round, b->kernel->block_threads, b->kernel->thread);
  const kt_expr *valid = kt_spread_within(b, number, 1, t->vectors);
  int adjacent = (t->copies_along_depth ? job->values[KT_DEPTH] : t->block_tile) / t->width;
  span near = {.vector = kt_remainder(b->pool, valid, adjacent), .width = t->width},
       far = {.vector = kt_quotient(b->pool, valid, adjacent), .width = 1};
  return (copy){.is_due = kt_below(b, number, t->vectors),
                .within = t->copies_along_depth ? far : near,
                .steps = t->copies_along_depth ? near : far};
}

/* In shared memory a k tile is by step, then by position, and k tiles take turns in the buffers. */
static const kt_expr *shared_index(const builder *job, const operand *o, span within,
                                   const kt_expr *k_tile, span steps) {
  kt_builder *b = job->b;
  const kt_expr *turn = kt_remainder(b->pool, k_tile, kt_gpu_buffers_of(job->values[KT_STAGING]));
  const kt_expr *step =
      kt_step(b->pool, turn, job->values[KT_DEPTH], kt_spread(b, steps.vector, steps.width));
  return kt_step(b->pool, step, o->tiling.pitch, kt_spread(b, within.vector, within.width));
}

static void deposit(const builder *job, const operand *o, const copy *what, const kt_expr *k_tile,
                    const kt_expr *value) {
  kt_if(job->b, what->is_due);
  kt_store(job->b, o->shared, shared_index(job, o, what->within, k_tile, what->steps), value);
  kt_end(job->b);
}

static bool fits_registers(const operand *o) {
  return o->tiling.rounds <= KT_MOST_ROUNDS;
}

/* Starts every read of a k tile before any is needed. */
static void fetch_k_tile(builder *job, const kt_expr *k_tile) {
  for (operand *o = job->operands; o < job->operands + 2; o++) {
    for (int round = 0; fits_registers(o) && round < o->tiling.rounds; round++) {
      copy what = copy_of(job, o, kt_int(job->b->pool, round));
      const kt_expr *value = factor_at(job, o, what.within, k_tile, what.steps);
      if (o->fetched[round]) {
        kt_assign(job->b, o->fetched[round], value);
      } else {
        o->fetched[round] = kt_local(job->b, value, o->tiling.width > 1);
      }
    }
  }
}

static void stage_k_tile(const builder *job, const kt_expr *k_tile) {
  for (const operand *o = job->operands; o < job->operands + 2; o++) {
    for (int round = 0; fits_registers(o) && round < o->tiling.rounds; round++) {
      copy what = copy_of(job, o, kt_int(job->b->pool, round));
      deposit(job, o, &what, k_tile, o->fetched[round]);
    }
    if (fits_registers(o)) continue;
    copy what = copy_of(job, o, kt_for_range(job->b, 0, o->tiling.rounds));
    kt_unroll(job->b, 4);
    deposit(job, o, &what, k_tile, factor_at(job, o, what.within, k_tile, what.steps));
    kt_end(job->b);
  }
}

/* A thread's groups are interleaved with the other threads', so that a warp's are neighbours. */
static span row_of(const builder *job, int row) {
  const operand *o = &job->operands[KT_ROWS];
  int group = o->tiling.group;
  const kt_expr *number =
      kt_offset(job->b->pool, o->thread, (int64_t)(row / group) * o->tiling.threads);
  return (span){.vector =
                    kt_offset(job->b->pool, kt_scale(job->b->pool, number, group), row % group),
                .width = 1};
}

static span columns_of(const builder *job, int vector) {
  const operand *o = &job->operands[KT_COLUMNS];
  return (span){.vector = kt_offset(job->b->pool, o->thread, (int64_t)vector * o->tiling.threads),
                .width = o->tiling.group};
}

static const kt_expr *take(const builder *job, int side, span within, const kt_expr *k_tile,
                           span step) {
  const operand *o = &job->operands[side];
  const kt_expr *value =
      job->values[KT_STAGING] == KT_NO_STAGING
          ? factor_at(job, o, within, k_tile, step)
          : kt_read(job->b, o->shared, shared_index(job, o, within, k_tile, step), NULL);
  return kt_local(job->b, value, within.width > 1);
}

static void multiply_k_tile(const builder *job, const kt_expr *k_tile) {
  kt_builder *b = job->b;
  span step = {.vector = kt_for_range(b, 0, job->values[KT_DEPTH]), .width = 1};
  kt_unroll(b, job->values[KT_UNROLL]);
  const kt_expr *columns[KT_MOST_THREAD_TILE];
  for (int vector = 0; vector < job->vectors; vector++)
    columns[vector] = take(job, KT_COLUMNS, columns_of(job, vector), k_tile, step);
  for (int row = 0; row < job->values[KT_THREAD_TILE + KT_ROWS]; row++) {
    const kt_expr *element = take(job, KT_ROWS, row_of(job, row), k_tile, step);
    for (int vector = 0; vector < job->vectors; vector++) {
      const kt_expr *total = job->totals[row * job->vectors + vector],
                    *operands[] = {element, columns[vector], total};
      kt_assign(b, total,
                kt_make(b->pool, &(kt_expr){.op = KT_FMA, .count = 3, .operands = operands}));
    }
  }
  kt_end(b);
}

static void multiply(builder *job) {
  kt_builder *b = job->b;
  int staging = job->values[KT_STAGING];
  if (kt_gpu_buffers_of(staging) == 2) fetch_k_tile(job, kt_int(b->pool, 0));
  if (staging == KT_DOUBLE_STAGING) {
    stage_k_tile(job, kt_int(b->pool, 0));
    kt_barrier(b);
  }
  kt_sum sum = {.b = b,
                .plan = kt_gpu_summation_of(job->c, job->values),
                .totals = job->totals,
                .count = job->values[KT_THREAD_TILE + KT_ROWS] * job->vectors};
  kt_begin_sum(&sum);
  kt_sum_block block = kt_for_blocks(&sum, 0, job->k_tiles);
  const kt_expr *k_tile = kt_for_span(b, block.rounds);
  const kt_expr *next = kt_offset(b->pool, k_tile, 1);
  kt_unroll(b, 1);
  switch (staging) {
    case KT_EARLY_STAGING:
      stage_k_tile(job, k_tile);
      kt_if(b, kt_below(b, next, job->k_tiles));
      fetch_k_tile(job, kt_let(b, next, 1, job->k_tiles - 1));
      kt_end(b);
      kt_end(b);
      kt_barrier(b);
      multiply_k_tile(job, k_tile);
      break;
    case KT_DOUBLE_STAGING:
      /* The last k tile is fetched twice: NVIDIA's compiler would move a branch past the products.
       */
      fetch_k_tile(job, kt_spread_within(b, next, 1, job->k_tiles));
      multiply_k_tile(job, k_tile);
      stage_k_tile(job, next);
      kt_barrier(b);
      break;
    case KT_SINGLE_STAGING:
      fetch_k_tile(job, k_tile);
      stage_k_tile(job, k_tile);
      kt_barrier(b);
      multiply_k_tile(job, k_tile);
      kt_barrier(b);
      break;
    default: multiply_k_tile(job, k_tile);
  }
  kt_end(b);
  kt_end_blocks(&block);
  kt_end_sum(&sum);
}

/* Adds `lanes` totals in each row, from the thread's vector number `vector`. */
static void add_outputs(const builder *job, int vector, const kt_expr *first, int lanes,
                        const kt_expr *is_due, kt_output_list *outputs) {
  kt_builder *b = job->b;
  const operand *rows = &job->operands[KT_ROWS];
  kt_output output = {0};
  kt_locate(b, &job->c->batch, job->batch, &output.point);
  kt_locate(b, &job->c->sides[KT_COLUMNS].run, kt_add(b->pool, first, kt_lane(b, lanes)),
            &output.point);
  for (int row = 0; row < rows->tiling.tile && !kt_is(is_due, false); row++) {
    const kt_expr *position =
        kt_step(b->pool, rows->tile, rows->tiling.block_tile, row_of(job, row).vector);
    output.is_due = kt_and(b->pool, is_due, kt_below(b, position, rows->side->run.points));
    output.total = job->totals[row * job->vectors + vector];
    kt_locate(b, &rows->side->run, kt_spread_within(b, position, 1, rows->side->run.points),
              &output.point);
    KT_PUSH(kt_pool_arena(b->pool), *outputs, output);
  }
}

static void store_totals(const builder *job, const kt_split *split) {
  kt_builder *b = job->b;
  const operand *rows = &job->operands[KT_ROWS], *columns = &job->operands[KT_COLUMNS];
  int width = columns->tiling.group, left_over = (int)(columns->side->run.points % width);
  int64_t whole = columns->side->run.points / width;
  kt_output_list outputs = {0};
  for (int vector = 0; vector < job->vectors; vector++) {
    const kt_expr *number = kt_step(b->pool, columns->tile, columns->tiling.block_tile / width,
                                    columns_of(job, vector).vector);
    add_outputs(job, vector,
                kt_scale(b->pool, kt_clamp_below(b, number, kt_int(b->pool, whole)), width), width,
                kt_below(b, number, whole), &outputs);
    if (!left_over ||
        whole % (columns->tiling.block_tile / width) / columns->tiling.threads != vector)
      continue;
    add_outputs(job, vector, kt_int(b->pool, whole * width), left_over,
                kt_binary(b->pool, KT_EQUAL, number, kt_int(b->pool, whole)), &outputs);
  }
  const kt_expr *tile =
      kt_step(b->pool, kt_step(b->pool, job->batch, rows->tiling.tiles, rows->tile),
              columns->tiling.tiles, columns->tile);
  kt_store_outputs(b, split, job->part, tile, outputs);
}

/* In a patch, threads 1 apart share their columns and threads 2 apart their rows, which is what
 * lets shared memory serve a vector to both at once. */
static void place_thread(builder *job) {
  kt_pool *pool = job->b->pool;
  operand *rows = &job->operands[KT_ROWS], *columns = &job->operands[KT_COLUMNS];
  const kt_expr *thread = job->b->kernel->thread;
  if (job->values[KT_WARP_SHAPE] == KT_WARP_LINE) {
    rows->thread = kt_quotient(pool, thread, columns->tiling.threads);
    columns->thread = kt_remainder(pool, thread, columns->tiling.threads);
    return;
  }
  const int64_t digits[] = {rows->tiling.threads / KT_PATCH_ROWS,
                            columns->tiling.threads / KT_PATCH_COLUMNS, KT_PATCH_ROWS / 2,
                            KT_PATCH_COLUMNS, 2};
  const kt_expr *at[KT_COUNT(digits)];
  kt_unflatten(pool, thread, KT_COUNT(digits), digits, at);
  rows->thread = kt_step(pool, at[0], KT_PATCH_ROWS, kt_step(pool, at[2], 2, at[4]));
  columns->thread = kt_step(pool, at[1], KT_PATCH_COLUMNS, at[3]);
}

static void begin_kernel(builder *job) {
  kt_builder *b = job->b;
  const int *values = job->values;
  operand *near = &job->operands[values[KT_ORDER]], *far = &job->operands[!values[KT_ORDER]];
  const int64_t grid[] = {job->c->batch.points, values[KT_SPLIT], far->tiling.tiles,
                          near->tiling.tiles};
  int threads = near->tiling.threads * far->tiling.threads;
  kt_kernel *kernel =
      kt_begin_kernel(b, grid[0] * grid[1] * grid[2] * grid[3], threads, values[KT_VECTOR]);
  if (values[KT_REGISTERS] < job->c->nest->problem.target->registers) {
    kernel->resident_blocks = kt_gpu_resident_blocks(threads, values[KT_REGISTERS]);
  }
  const kt_expr *place[4];
  kt_unflatten(b->pool, kernel->task, 4, grid, place);
  job->batch = place[0], job->part = place[1], far->tile = place[2], near->tile = place[3];
  place_thread(job);
}

void kt_gpu_build_contraction(kt_builder *b, const void *analysis, const int *values) {
  const kt_gpu_contraction *c = analysis;
  builder job = {.b = b,
                 .c = c,
                 .values = values,
                 .k_tiles = kt_gpu_k_tiles_of(c, values),
                 .vectors = values[KT_THREAD_TILE + KT_COLUMNS] / values[KT_VECTOR]};
  kt_split split = kt_begin_split(b, c->nest, values[KT_SPLIT], values[KT_JOIN], KT_FLOAT32);
  for (int side = 0; side < 2; side++) {
    operand *o = &job.operands[side];
    *o = (operand){.side = &c->sides[side], .tiling = kt_gpu_tiling_of(c, values, side)};
    if (o->tiling.is_packed) pack(&job, o);
    if (values[KT_STAGING] == KT_NO_STAGING) continue;
    int64_t steps = (int64_t)values[KT_DEPTH] * kt_gpu_buffers_of(values[KT_STAGING]);
    o->shared = kt_add_scratch(b, KT_SHARED, KT_FLOAT32, steps * o->tiling.pitch);
  }
  begin_kernel(&job);
  for (int i = 0; i < values[KT_THREAD_TILE + KT_ROWS] * job.vectors; i++)
    job.totals[i] = kt_local(b, kt_float(b->pool, 0), true);
  multiply(&job);
  store_totals(&job, &split);
  kt_end_split(b, &split);
}
