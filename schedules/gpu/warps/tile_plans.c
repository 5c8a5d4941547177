/* How a factor can be staged, and what its tiles take. */
#include <math.h>

#include "schedules/gpu/warps/tiles.h"

const char *const kt_shared_words[] = {"swizzled", "padded", NULL};
const char *const kt_copy_words[] = {"async", "registers", NULL};

/* Whether each aligned `count` points of the group's last axis are one chunk of memory, which is
 * wanted whole or not at all. */
static bool has_chunks_along(kt_arena *arena, const kt_tile_source *source,
                             const kt_axis_group *run, int count) {
  enum { CHUNK = KT_MOST_AXES, WITHIN };
  if (!run->count || kt_last_extent(run) % count) return false;
  kt_pool *pool = kt_pool_create(arena);
  kt_point first = {0}, any = {0};
  int axis = kt_last_axis(run);
  const kt_expr *within = kt_variable(pool, WITHIN, 0, count - 1);
  first.at[axis] =
      kt_scale(pool, kt_variable(pool, CHUNK, 0, run->bounds[run->count - 1] / count - 1), count);
  any.at[axis] = kt_add(pool, first.at[axis], within);
  const kt_expr *const *read = source->factor->operands;
  for (int i = 0; i <= source->conditions.count; i++) {
    const kt_expr *condition = i ? source->conditions.items[i - 1] : read[1];
    if (kt_uses(kt_substitute(pool, condition, KT_MOST_AXES, any.at), WITHIN)) return false;
  }
  const kt_expr *index = kt_substitute(pool, read[0], KT_MOST_AXES, first.at);
  return kt_is_multiple(index, count) &&
         kt_sub(pool, kt_substitute(pool, read[0], KT_MOST_AXES, any.at), index) == within;
}

static kt_staging staging_of(kt_arena *arena, const kt_problem *problem,
                             const kt_gpu_instruction *instruction, const kt_tile_source *source) {
  const kt_expr *factor = source->factor;
  int count = kt_chunk_elements(instruction);
  if (factor->op == KT_READ &&
      problem->workload->tensors[factor->number].dtype == source->element) {
    if (source->is_padded || has_chunks_along(arena, source, &source->depth, count))
      return KT_COPIED;
    if (source->element == KT_FLOAT16 && has_chunks_along(arena, source, &source->side, count))
      return KT_COPIED_TRANSPOSED;
  }
  int64_t along_side = 0, along_depth = 0;
  kt_expr_list reads = kt_reads_of(arena, factor);
  for (int i = 0; i < reads.count; i++) {
    along_side =
        kt_greater(along_side, kt_gpu_stride(arena, reads.items[i], kt_last_axis(&source->side)));
    along_depth =
        kt_greater(along_depth, kt_gpu_stride(arena, reads.items[i], kt_last_axis(&source->depth)));
  }
  bool is_long = along_depth == 1 && kt_last_extent(&source->depth) >= count;
  return along_side && along_side <= 4 && !is_long ? KT_COMPUTED_ALONG_SIDE
                                                   : KT_COMPUTED_ALONG_DEPTH;
}

void kt_analyze_source(kt_arena *arena, const kt_problem *problem,
                       const kt_gpu_instruction *instruction, kt_tile_source *source) {
  bool is_unsigned = instruction->element == KT_INT8 && source->factor->most > INT8_MAX;
  source->element = is_unsigned ? KT_UINT8 : instruction->element;
  source->staging = staging_of(arena, problem, instruction, source);
  source->chunks = kt_cut_group(kt_pool_create(arena), &source->depth, source->depth.count - 1,
                                kt_chunk_elements(instruction));
  kt_expr_list reads = kt_reads_of(arena, source->factor);
  source->instructions = kt_gpu_instructions(arena, source->factor) + reads.count;
  if (source->staging == KT_COMPUTED_ALONG_SIDE || kt_last_extent(&source->depth) % KT_TILE_LANES)
    source->instructions += 2 + source->conditions.count;
  for (int i = 0; i < source->conditions.count; i++)
    kt_collect(arena, source->conditions.items[i], KT_READ, &reads);
  source->is_weight = true;
  for (int i = 0; i < reads.count; i++)
    source->is_weight &= problem->workload->tensors[reads.items[i]->number].role == KT_WEIGHT;
}

bool kt_has_asynchronous_copies(const kt_target *target) {
  return target->capability >= 80;
}

static bool is_copied(const kt_tile_plan *plan) {
  return plan->source->staging <= KT_COPIED_TRANSPOSED;
}

bool kt_is_asynchronous(const kt_tile_plan *plan) {
  return is_copied(plan) && plan->copies == KT_ASYNCHRONOUS_COPIES;
}

static int64_t payload_bytes(const kt_tile_plan *plan) {
  return (int64_t)plan->side * plan->depth * (int64_t)kt_dtype_size(plan->source->element);
}

/* What comes through registers waits there, and so needs two slots at most. */
static int slots_of(const kt_tile_plan *plan) {
  return kt_is_asynchronous(plan) ? plan->stages : (int)kt_lesser(plan->stages, 2);
}

kt_tile_layout kt_tile_layout_of(const kt_tile_plan *plan) {
  bool is_transposed = plan->source->staging == KT_COPIED_TRANSPOSED;
  kt_tile_layout layout = {.chunk = KT_CHUNK_BYTES / (int)kt_dtype_size(plan->source->element),
                           .lines = is_transposed ? plan->depth : plan->side,
                           .slots = slots_of(plan)};
  int chunks = (is_transposed ? plan->side : plan->depth) / layout.chunk;
  layout.panel_chunks = (int)kt_lesser(chunks & -chunks, KT_GROUP);
  layout.panels = chunks / layout.panel_chunks;
  layout.pitch = layout.panel_chunks + (plan->shared == KT_PADDED && layout.panel_chunks > 1);
  return layout;
}

int64_t kt_tile_bytes(const kt_tile_plan *plan) {
  kt_tile_layout layout = kt_tile_layout_of(plan);
  return (int64_t)layout.slots * layout.panels * layout.lines * layout.pitch * KT_CHUNK_BYTES;
}

int kt_tile_rounds(const kt_tile_plan *plan) {
  int64_t items = is_copied(plan) ? payload_bytes(plan) / KT_CHUNK_BYTES
                                  : plan->side * plan->depth / KT_TILE_LANES;
  return (int)kt_ceil_quotient(items, plan->threads);
}

void kt_add_staging_work(const kt_tile_plan *plan, double count, kt_gpu_work *work) {
  const kt_tile_source *source = plan->source;
  int rounds = kt_tile_rounds(plan), conditions = source->conditions.count;
  double each = is_copied(plan) ? 3 + 2 * conditions + !kt_is_asynchronous(plan)
                                : 3 + KT_TILE_LANES * source->instructions;
  work->instructions += count * (rounds * each + 5 * (source->depth.count - 1)) +
                        rounds * (4 + 4 * source->side.count);
  work->accesses +=
      count * rounds * (kt_is_asynchronous(plan) ? 4 : 8) * (plan->shared == KT_PADDED ? 1.05 : 1);
  work->registers += rounds * (kt_is_asynchronous(plan)
                                   ? 1 + conditions
                                   : KT_CHUNK_WORDS + 1 + conditions + (is_copied(plan) ? 0 : 3));
  work->shared_bytes += kt_tile_bytes(plan);
  /* What lies past the side is not read, and what is read in less than a line costs more. */
  double bytes = (double)payload_bytes(plan) * fmin(1, (double)source->side.points / plan->side);
  work->cache_bytes += count * bytes * (1 + 0.4 / kt_tile_layout_of(plan).panel_chunks);
}

double kt_pipeline_waits(const kt_tile_plan plans[2], double count, double hidden) {
  const double barrier = 0.12;
  double ahead =
      kt_is_asynchronous(&plans[0]) && kt_is_asynchronous(&plans[1]) ? plans[0].stages : 1;
  if (plans[0].stages == 1) hidden = 0;
  return 1 + fmax(0, count / ahead - 1) * fmax(0, 1 - (hidden + barrier) * fmax(1, ahead - 1)) +
         barrier * count;
}
