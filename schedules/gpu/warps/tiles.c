/* Staging tiles. An asynchronous one is sent for as soon as its slot is free. Any other is fetched
 * into registers one tile ahead, and deposited just before the barrier after which it is read. */
#include "schedules/gpu/warps/tiles.h"

#include "schedules/scope.h"

kt_staged_tile kt_new_tile(kt_builder *b, const kt_tile_plan *plan) {
  kt_dtype element = plan->source->element;
  return (kt_staged_tile){.plan = *plan,
                          .buffer =
                              kt_add_scratch(b, KT_SHARED, element,
                                             kt_tile_bytes(plan) / (int64_t)kt_dtype_size(element)),
                          .side_tile = kt_int(b->pool, 0),
                          .depth_tile = kt_int(b->pool, 0)};
}

kt_address kt_tile_address(kt_builder *b, const kt_staged_tile *tile, const kt_expr *number,
                           const kt_expr *line, const kt_expr *along) {
  kt_pool *pool = b->pool;
  kt_tile_layout l = kt_tile_layout_of(&tile->plan);
  const kt_expr *chunk = kt_quotient(pool, along, l.chunk),
                *in_panel = kt_remainder(pool, chunk, l.panel_chunks);
  if (tile->plan.shared == KT_SWIZZLED) {
    const kt_expr *key =
        kt_remainder(pool, kt_quotient(pool, line, KT_GROUP / l.panel_chunks), l.panel_chunks);
    in_panel = kt_binary(pool, KT_BIT_XOR, in_panel, key);
  }
  const int64_t extents[] = {l.slots, l.panels, l.lines, l.pitch, l.chunk};
  const kt_expr *at[] = {kt_remainder(pool, number, l.slots),
                         kt_quotient(pool, chunk, l.panel_chunks), line, in_panel,
                         kt_remainder(pool, along, l.chunk)};
  return (kt_address){tile->buffer, kt_flatten(pool, KT_COUNT(at), extents, at)};
}

/* What a thread stages in one round: a chunk, or a vector. */
typedef struct item {
  const kt_expr *is_due, *line;
  const kt_expr *first; /* along the line */
  int width;            /* its lanes: 1 for a chunk */
} item;

static item item_of(kt_builder *b, const kt_staged_tile *tile, int round) {
  kt_pool *pool = b->pool;
  kt_tile_layout l = kt_tile_layout_of(&tile->plan);
  kt_staging staging = tile->plan.source->staging;
  bool is_copied = staging <= KT_COPIED_TRANSPOSED;
  int size = is_copied ? l.chunk : KT_TILE_LANES, in_panel = l.panel_chunks * l.chunk / size;
  int64_t count = (int64_t)l.panels * l.lines * in_panel;
  const kt_expr *number = kt_offset(pool, b->kernel->thread, (int64_t)round * tile->plan.threads);
  item own = {.is_due = kt_below(b, number, count), .width = is_copied ? 1 : KT_TILE_LANES};
  number = kt_spread_within(b, number, 1, count);
  const kt_expr *near = staging == KT_COMPUTED_ALONG_SIDE
                            ? kt_int(pool, 0)
                            : kt_take_digit(b, &number, kt_int(pool, in_panel));
  own.line = kt_take_digit(b, &number, kt_int(pool, l.lines));
  own.first = kt_scale(
      pool, kt_step(pool, number, staging == KT_COMPUTED_ALONG_SIDE ? 1 : in_panel, near), size);
  return own;
}

static const kt_expr *position_of_line(kt_pool *pool, const kt_staged_tile *tile,
                                       const kt_expr *line) {
  if (!tile->is_interleaved) return line;
  const kt_expr *pair = kt_step(pool, kt_remainder(pool, kt_quotient(pool, line, 2), 4), 2,
                                kt_remainder(pool, kt_quotient(pool, line, KT_GROUP), 2));
  return kt_step(pool, kt_quotient(pool, line, KT_LEAST_TILE), KT_LEAST_TILE,
                 kt_step(pool, pair, 2, kt_remainder(pool, line, 2)));
}

/* A point of the factor, and whether there is one. What is not a plain read gets a valid point even
 * where there is none. */
typedef struct element {
  kt_builder *b;
  bool is_clamped;
  kt_point point;
  const kt_expr *exists;
} element;

static const kt_expr *within(element *e, const kt_expr *position, const kt_expr *count) {
  e->exists = kt_and(e->b->pool, e->exists, kt_less(e->b, position, count));
  return e->is_clamped ? kt_clamp_below(e->b, position, count) : position;
}

static void locate_depth(element *e, const kt_tile_source *source, const kt_expr *first, int chunk,
                         int width) {
  kt_builder *b = e->b;
  kt_pool *pool = b->pool;
  const kt_expr *chunks = kt_group_vectors(pool, &source->chunks, 1);
  kt_locate(b, &source->chunks, within(e, kt_quotient(pool, first, chunk), chunks), &e->point);
  const kt_expr **last = &e->point.at[kt_last_axis(&source->depth)];
  const kt_expr *extent = kt_group_extent(pool, &source->depth, source->depth.count - 1);
  *last = kt_step(pool, *last, chunk, kt_remainder(pool, first, chunk));
  if (source->is_padded || kt_last_extent(&source->depth) % chunk == 0) {
    *last = kt_add(pool, *last, kt_lane(b, width));
  } else if (kt_last_extent(&source->depth) % width == 0) {
    *last = kt_spread(
        b, within(e, kt_quotient(pool, *last, width), kt_quotient(pool, extent, width)), width);
  } else {
    *last = within(e, kt_add(pool, *last, kt_lane(b, width)), extent);
  }
}

/* The factor for an item of tile number `number`; 0 unless `is_wanted`. */
static const kt_expr *factor_at(kt_builder *b, const kt_staged_tile *tile, const item *what,
                                const kt_expr *number, const kt_expr *is_wanted) {
  kt_pool *pool = b->pool;
  const kt_tile_source *source = tile->plan.source;
  const kt_expr *factor = source->factor;
  bool is_transposed = source->staging == KT_COPIED_TRANSPOSED;
  const kt_expr *side =
      kt_step(pool, tile->moves_along_side ? number : tile->side_tile, tile->plan.side,
              is_transposed ? what->first : position_of_line(pool, tile, what->line));
  const kt_expr *depth = kt_step(
      pool, tile->moves_along_side ? tile->depth_tile : kt_add(pool, tile->depth_tile, number),
      tile->plan.depth, is_transposed ? what->line : what->first);
  element e = {
      .b = b, .is_clamped = factor->op != KT_READ, .point = tile->point, .exists = is_wanted};
  for (int i = 0; i < source->conditions.count; i++)
    e.is_clamped |= (source->conditions.items[i]->flags & KT_READS) != 0;
  e.is_clamped |= factor->op == KT_READ &&
                  ((factor->operands[0]->flags | factor->operands[1]->flags) & KT_READS);
  kt_locate(b, &source->side, within(&e, side, kt_group_vectors(pool, &source->side, 1)), &e.point);
  locate_depth(&e, source, depth, kt_tile_layout_of(&tile->plan).chunk, what->width);
  for (int i = 0; i < source->conditions.count; i++)
    e.exists = kt_and(pool, e.exists, kt_at_point(b, source->conditions.items[i], &e.point));
  if (factor->op != KT_READ)
    return kt_select(pool, e.exists, kt_at_point(b, factor, &e.point), kt_zero(pool, factor->type));
  return kt_read(b, (int)factor->number, kt_at_point(b, factor->operands[0], &e.point),
                 kt_and(pool, e.exists, kt_at_point(b, factor->operands[1], &e.point)));
}

/* Of a chunk that may have been found never to be wanted. */
static kt_address source_of(kt_builder *b, const kt_staged_tile *tile, const kt_expr *read,
                            const kt_expr **wanted) {
  bool is_read = read->op == KT_READ;
  *wanted = is_read ? read->operands[1] : kt_bool(b->pool, false);
  return (kt_address){(int)tile->plan.source->factor->number,
                      is_read ? read->operands[0] : kt_int(b->pool, 0)};
}

static void send_for(kt_builder *b, const kt_staged_tile *tile, const kt_expr *number,
                     const kt_expr *is_wanted) {
  for (int round = 0; round < kt_tile_rounds(&tile->plan) && !kt_is(is_wanted, false); round++) {
    item what = item_of(b, tile, round);
    const kt_expr *wanted;
    kt_address from = source_of(b, tile, factor_at(b, tile, &what, number, is_wanted), &wanted);
    KT_WITHIN(b, kt_if(b, what.is_due)) {
      kt_emit_intrinsic(
          b, &(kt_intrinsic){.kind = KT_START_COPY,
                             .number = tile->plan.source->conditions.count > 0,
                             .to = kt_tile_address(b, tile, number, what.line, what.first),
                             .from = from,
                             .operand_count = 1,
                             .operands = &wanted});
    }
  }
}

static void hold(kt_builder *b, const kt_expr **local, const kt_expr *value, bool varies) {
  if (!*local) {
    *local = kt_unset_local(b, &(kt_expr){.type = value->type,
                                          .flags = varies ? KT_VARIES : 0,
                                          .least = INT32_MIN,
                                          .most = INT32_MAX});
  }
  kt_assign(b, *local, value);
}

static void fetch(kt_builder *b, kt_staged_tile *tile, const kt_expr *number,
                  const kt_expr *is_wanted) {
  for (int round = 0; round < kt_tile_rounds(&tile->plan) && !kt_is(is_wanted, false); round++) {
    item what = item_of(b, tile, round);
    const kt_expr *value = factor_at(b, tile, &what, number, is_wanted), *wanted,
                  *words[KT_CHUNK_WORDS];
    if (what.width > 1) {
      hold(b, &tile->fetched[round][0], value, true);
      continue;
    }
    kt_address from = source_of(b, tile, value, &wanted);
    kt_load_words(b, from, wanted, KT_INT32, KT_CHUNK_WORDS, words);
    for (int i = 0; i < KT_CHUNK_WORDS; i++) hold(b, &tile->fetched[round][i], words[i], false);
  }
}

static void deposit(kt_builder *b, const kt_staged_tile *tile, const kt_expr *number) {
  for (int round = 0; round < kt_tile_rounds(&tile->plan); round++) {
    item what = item_of(b, tile, round);
    kt_address to = kt_tile_address(b, tile, number, what.line, what.first);
    KT_WITHIN(b, kt_if(b, what.is_due)) {
      if (what.width > 1) {
        kt_store(b, to.buffer, kt_add(b->pool, to.index, kt_lane(b, what.width)),
                 tile->fetched[round][0]);
      } else {
        kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_STORE_WORDS,
                                             .to = to,
                                             .operand_count = KT_CHUNK_WORDS,
                                             .operands = tile->fetched[round]});
      }
    }
  }
}

static bool has_copies(const kt_pipeline *p) {
  return kt_is_asynchronous(&p->tiles[0]->plan) || kt_is_asynchronous(&p->tiles[1]->plan) ||
         (p->constant && kt_is_asynchronous(&p->constant->plan));
}

static void commit(kt_builder *b, const kt_pipeline *p) {
  if (has_copies(p)) kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_COMMIT_COPIES});
}

static void await(kt_builder *b, const kt_pipeline *p, int pending) {
  if (has_copies(p))
    kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_AWAIT_COPIES, .number = pending});
}

static int stages_of(const kt_pipeline *p) {
  return p->tiles[0]->plan.stages;
}

/* Starts tile `number` on its way, if it is of the kind. */
static void request(kt_builder *b, const kt_pipeline *p, kt_staged_tile *tile, bool is_asynchronous,
                    const kt_expr *number) {
  if (kt_is_asynchronous(&tile->plan) != is_asynchronous) return;
  const kt_expr *is_wanted =
      kt_is(number, 0) ? kt_bool(b->pool, true) : kt_less(b, number, p->count);
  is_asynchronous ? send_for(b, tile, number, is_wanted) : fetch(b, tile, number, is_wanted);
}

static void request_pair(kt_builder *b, const kt_pipeline *p, bool is_asynchronous,
                         const kt_expr *number) {
  for (int i = 0; i < 2; i++) request(b, p, p->tiles[i], is_asynchronous, number);
  if (is_asynchronous) commit(b, p);
}

static void deposit_pair(kt_builder *b, const kt_pipeline *p, const kt_expr *number) {
  for (int i = 0; i < 2; i++) {
    if (!kt_is_asynchronous(&p->tiles[i]->plan)) deposit(b, p->tiles[i], number);
  }
}

static void request_first(kt_builder *b, const kt_pipeline *p, bool of_weights) {
  for (int stage = 0; stage < stages_of(p); stage++) {
    for (int i = 0; i < 2; i++) {
      if (p->tiles[i]->plan.source->is_weight != of_weights) continue;
      request(b, p, p->tiles[i], true, kt_int(b->pool, stage));
      if (stage == 0) request(b, p, p->tiles[i], false, kt_int(b->pool, 0));
    }
    if (!of_weights) commit(b, p);
  }
}

void kt_fill_pipeline(kt_builder *b, const kt_pipeline *p) {
  const kt_expr *first = kt_int(b->pool, 0);
  request_first(b, p, true);
  if (p->awaits_inputs) kt_emit_intrinsic(b, &(kt_intrinsic){.kind = KT_AWAIT_INPUTS});
  if (p->constant) request(b, p, p->constant, kt_is_asynchronous(&p->constant->plan), first);
  request_first(b, p, false);
  if (p->constant && !kt_is_asynchronous(&p->constant->plan)) deposit(b, p->constant, first);
  deposit_pair(b, p, first);
  request_pair(b, p, false, kt_int(b->pool, 1));
  await(b, p, stages_of(p) - 1);
  kt_barrier(b);
}

void kt_advance_pipeline(kt_builder *b, const kt_pipeline *p, const kt_expr *number) {
  if (p->count->most <= 1) return;
  int stages = stages_of(p);
  const kt_expr *next = kt_offset(b->pool, number, 1);
  if (stages == 1) {
    kt_barrier(b);
    request_pair(b, p, true, next);
  }
  deposit_pair(b, p, next);
  await(b, p, (int)kt_greater(stages - 2, 0));
  kt_barrier(b);
}

void kt_refill_pipeline(kt_builder *b, const kt_pipeline *p, const kt_expr *number) {
  if (p->count->most <= 1) return;
  int stages = stages_of(p);
  request_pair(b, p, false, kt_offset(b->pool, number, 2));
  if (stages > 1) request_pair(b, p, true, kt_offset(b->pool, number, stages));
}

void kt_drain_pipeline(kt_builder *b, const kt_pipeline *p) {
  if (!kt_is(p->count, 1)) await(b, p, 0);
}
