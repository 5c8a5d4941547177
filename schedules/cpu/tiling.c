/* The knobs of a tiling: their choices, and their one spelling. */
#include "schedules/cpu/tiling.h"

#include <string.h>

#include "schedules/cpu/core.h"

enum { MOST_UNROLLED_OPERATIONS = 512, MOST_SCRATCH_ELEMENTS = 1 << 20 };

const kt_knob kt_tiling_knobs[KT_TILING_KNOBS] = {
    [KT_KNOB_LANES] = {"lanes"},
    [KT_KNOB_ROWS] = {"rows"},
    [KT_KNOB_VECTORS] = {"vectors"},
    [KT_KNOB_ORDER] = {"order", (const char *const[]){"weights", "inputs", NULL}},
    [KT_KNOB_SPLIT] = {"split", (const char *const[]){"rows", "columns", "none", NULL}},
    [KT_KNOB_BLOCK_ROWS] = {"block_rows"},
    [KT_KNOB_BLOCK_COLUMNS] = {"block_columns"},
    [KT_KNOB_UNROLL] = {"unroll", .absent = 1},
    [KT_KNOB_PREFETCH_OUTPUT] = {"prefetch_output"},
    [KT_KNOB_EPILOGUE] = {"epilogue",
                          (const char *const[]){"unrolled", "looped", "pipelined", NULL}},
    [KT_KNOB_INSTRUCTION] = {"instruction", kt_instruction_names, .is_added = true},
    [KT_KNOB_PREFETCH_ROWS] = {"prefetch_rows", .is_added = true},
    [KT_KNOB_PREFETCH_WEIGHTS] = {"prefetch_weights", .is_added = true},
    [KT_KNOB_DEPTH] = {"depth"},
    [KT_KNOB_PACKING] = {"packing",
                         (const char *const[]){"panels", "vectors", "scratch", "none", NULL}},
    [KT_KNOB_PREFETCH] = {"prefetch", (const char *const[]){"none", "next", "ahead", NULL}},
    [KT_KNOB_WIDEN_INPUT] = {"widen_input", .is_added = true},
    [KT_KNOB_TWO_LANES] = {"two_lanes", .is_added = true},
};

int64_t kt_balanced(int64_t total, int64_t size) {
  return kt_ceil_quotient(total, kt_ceil_quotient(total, size));
}

int kt_group_along(const kt_tiling *t, int axis) {
  return axis == t->mapping->grouped ? t->instruction.k : 1;
}

int kt_panel_lane_bytes(const kt_tiling *t) {
  return t->mapping->can_pack ? t->instruction.k * t->mapping->panel_size : 4;
}

static bool can_widen(const kt_axis_mapping *mapping, const kt_instruction *instruction) {
  if (!mapping->is_contraction || mapping->bare_term->op != KT_READ) return false;
  const kt_slice *slices = mapping->nest->problem.slices;
  if (slices && !slices[mapping->bare_term->number].is_apart) return false;
  if (mapping->factors.sum == KT_FLOAT32) return mapping->input_size < (int)sizeof(float);
  return instruction->k > 1 && mapping->factors.input_bits < kt_traits_of(instruction->input)->bits;
}

int kt_summed_vectors(const kt_tiling *t, int64_t columns) {
  return (int)kt_ceil_quotient(columns << t->knobs[KT_KNOB_TWO_LANES], t->knobs[KT_KNOB_LANES]);
}

/* It gains where the last vector would be half empty, or the only one. */
static bool can_use_two_lanes(const kt_axis_mapping *m, int lanes) {
  const kt_nest *nest = m->nest;
  bool leaves_half = m->columns % lanes && m->columns % lanes <= lanes / 2;
  return m->is_contraction && m->can_pack && nest->accumulator == KT_FLOAT32 && lanes >= 8 &&
         m->factors.run % 2 == 0 && m->input_size == 4 && m->panel_size == 4 &&
         !kt_uses(nest->guard, m->column) && (leaves_half || m->columns == lanes);
}

static void legalize_instruction(kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  const kt_target *target = mapping->nest->problem.target;
  int *row = &t->knobs[KT_KNOB_INSTRUCTION], *widens = &t->knobs[KT_KNOB_WIDEN_INPUT];
  while (!kt_legalize_instruction(target, &mapping->factors, *row, &t->instruction)) {
    *row = kt_fastest_instruction(target, &mapping->factors);
  }
  *widens = *widens && can_widen(mapping, &t->instruction);
}

static bool legalize_tile(kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  const kt_target *target = mapping->nest->problem.target;
  int *knobs = t->knobs, lanes = target->lanes;
  while (lanes > 4 && (lanes > knobs[KT_KNOB_LANES] || lanes / 2 >= mapping->columns)) lanes /= 2;
  knobs[KT_KNOB_LANES] = mapping->column < 0 ? 1 : lanes;
  int64_t vectors = kt_ceil_quotient(mapping->columns, knobs[KT_KNOB_LANES]);
  knobs[KT_KNOB_VECTORS] =
      (int)kt_balanced(vectors, kt_bounded(knobs[KT_KNOB_VECTORS], 1, KT_MOST_TILE));
  knobs[KT_KNOB_ROWS] =
      (int)kt_balanced(mapping->rows, kt_bounded(knobs[KT_KNOB_ROWS], 1, KT_MOST_TILE));
  t->width = knobs[KT_KNOB_VECTORS] * knobs[KT_KNOB_LANES];
  t->column_tiles = kt_ceil_quotient(vectors, knobs[KT_KNOB_VECTORS]);
  t->line_tiles = kt_ceil_quotient(mapping->rows, knobs[KT_KNOB_ROWS]);
  t->row_tiles = t->line_tiles * mapping->lines.points;
  int *has_two = &knobs[KT_KNOB_TWO_LANES];
  *has_two = *has_two && can_use_two_lanes(mapping, knobs[KT_KNOB_LANES]);
  *has_two = *has_two && kt_tile_fits(target, &t->instruction, knobs[KT_KNOB_ROWS],
                                      kt_summed_vectors(t, kt_lesser(t->width, mapping->columns)));
  if (*has_two) t->instruction.k = 2, knobs[KT_KNOB_PACKING] = KT_PACK_PANELS;
  return kt_tile_fits(target, &t->instruction, knobs[KT_KNOB_ROWS], knobs[KT_KNOB_VECTORS]);
}

int64_t kt_legalize_block(int *block, int64_t tiles, int tile_size, int64_t parts) {
  int64_t wanted = *block ? kt_ceil_quotient(tiles, kt_ceil_quotient(*block, tile_size)) : 1;
  int64_t each = kt_ceil_quotient(tiles, kt_round_up(wanted, parts));
  int64_t blocks = kt_lesser(kt_round_up(kt_ceil_quotient(tiles, each), parts), tiles);
  *block = blocks <= parts ? 0 : (int)(each * tile_size);
  return blocks;
}

static void legalize_blocks(kt_tiling *t) {
  int *knobs = t->knobs, threads = t->mapping->nest->problem.threads;
  int64_t batches = t->mapping->batches.points;
  if (t->row_tiles == 1 || t->column_tiles == 1) knobs[KT_KNOB_ORDER] = KT_WEIGHTS_OUTER;
  if (knobs[KT_KNOB_SPLIT] != KT_SPLIT_NONE || threads == 1) {
    if (knobs[KT_KNOB_SPLIT] == KT_SPLIT_NONE || t->column_tiles * batches == 1) {
      knobs[KT_KNOB_SPLIT] = KT_SPLIT_ROWS;
    }
    if (t->row_tiles == 1) knobs[KT_KNOB_SPLIT] = KT_SPLIT_COLUMNS;
  }
  bool batches_suffice = batches % threads == 0 || batches >= 8 * (int64_t)threads;
  int row_parts = knobs[KT_KNOB_SPLIT] == KT_SPLIT_ROWS ? threads : 1;
  int column_parts = knobs[KT_KNOB_SPLIT] == KT_SPLIT_COLUMNS && !batches_suffice ? threads : 1;
  t->row_blocks =
      kt_legalize_block(&knobs[KT_KNOB_BLOCK_ROWS], t->row_tiles, knobs[KT_KNOB_ROWS], row_parts);
  t->column_blocks =
      kt_legalize_block(&knobs[KT_KNOB_BLOCK_COLUMNS], t->column_tiles, t->width, column_parts);
  if (threads == 1 && (t->row_blocks == 1 || t->column_blocks * batches == 1)) {
    knobs[KT_KNOB_SPLIT] = t->row_tiles == 1 ? KT_SPLIT_COLUMNS : KT_SPLIT_ROWS;
  }
}

static void legalize_reduction(kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  const kt_nest *nest = mapping->nest;
  int *knobs = t->knobs, last = nest->axis_count - 1;
  for (int axis = nest->spatial_count; axis <= last; axis++) {
    t->extents[axis] = nest->extents[axis] / kt_group_along(t, axis);
  }
  t->chunks = 1;
  if (mapping->chunked >= 0 && knobs[KT_KNOB_DEPTH] && kt_owns_output(&nest->problem)) {
    int64_t *extent = &t->extents[mapping->chunked], whole = *extent;
    int64_t unit = mapping->chunk_unit * kt_group_along(t, mapping->chunked);
    *extent = kt_divisor_up_to(whole, knobs[KT_KNOB_DEPTH] / unit);
    t->chunks = whole / *extent;
    knobs[KT_KNOB_DEPTH] = (int)(*extent * unit);
  }
  if (t->chunks == 1) knobs[KT_KNOB_DEPTH] = 0;
  t->steps =
      kt_nest_points(nest, nest->spatial_count, nest->axis_count) / t->chunks / t->instruction.k;

  int weight = mapping->bare_term && (mapping->bare_term->flags & KT_IS_COSTLY) ? 16 : 1;
  int most = MOST_UNROLLED_OPERATIONS / (knobs[KT_KNOB_ROWS] * knobs[KT_KNOB_VECTORS] * weight);
  int64_t innermost = last < nest->spatial_count || nest->limits[last] ? 1 : t->extents[last];
  knobs[KT_KNOB_UNROLL] =
      kt_divisor_up_to(innermost, kt_lesser(knobs[KT_KNOB_UNROLL], kt_lesser(most, 16)));
}

static void legalize_panel(kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  int *knobs = t->knobs, *packing = &knobs[KT_KNOB_PACKING], *prefetch = &knobs[KT_KNOB_PREFETCH];
  bool has_next = knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER;
  if (mapping->can_pack) {
    if (*packing != KT_PACK_VECTORS || knobs[KT_KNOB_VECTORS] == 1) *packing = KT_PACK_PANELS;
  } else {
    bool may_copy =
        mapping->is_contraction && has_next && t->row_tiles > 1 &&
        t->steps <= MOST_SCRATCH_ELEMENTS / t->width &&
        !kt_has_range(mapping->nest, mapping->nest->spatial_count, mapping->nest->axis_count);
    *packing = may_copy && *packing != KT_PACK_NOTHING ? KT_PACK_SCRATCH : KT_PACK_NOTHING;
    *prefetch = KT_PREFETCH_NOTHING;
  }
  has_next = has_next && *packing == KT_PACK_PANELS && t->row_tiles > t->row_blocks;
  if (*prefetch == KT_PREFETCH_NEXT_PANEL && !has_next) *prefetch = KT_PREFETCH_AHEAD;
}

bool kt_finishes_row_tiles(const kt_tiling *t) {
  return t->chunks == 1 && (t->column_tiles == 1 || t->knobs[KT_KNOB_ORDER] == KT_INPUTS_OUTER);
}

kt_stream_pace kt_pace_of(const kt_tiling *t) {
  int64_t size = kt_finishes_row_tiles(t) ? 1 : kt_ceil_quotient(t->row_tiles, t->row_blocks);
  return (kt_stream_pace){.parts = t->row_tiles,
                          .size = size,
                          .tiles = size * t->column_tiles * t->chunks,
                          .steps = t->steps};
}

/* After a band's last pass comes the next band's first. */
static bool can_prefetch_rows(const kt_tiling *t) {
  const kt_problem *problem = &t->mapping->nest->problem;
  bool has_next =
      kt_finishes_row_tiles(t) || t->row_blocks > problem->threads || problem->is_repeated;
  if (!has_next || t->column_blocks > 1 || t->knobs[KT_KNOB_WIDEN_INPUT]) return false;
  kt_stream_pace pace = kt_pace_of(t);
  for (int i = 0; i < t->mapping->streams.count; i++) {
    if (kt_stream_prefetches(&t->mapping->streams.items[i], &pace, t->knobs[KT_KNOB_UNROLL]))
      return true;
  }
  return false;
}

int64_t kt_column_lead(const kt_tiling *t) {
  return t->knobs[KT_KNOB_ORDER] == KT_WEIGHTS_OUTER
             ? 1
             : kt_ceil_quotient(t->column_tiles, t->column_blocks);
}

/* A contraction's are large, and are asked for within its loop instead. */
static bool can_prefetch_weights(const kt_tiling *t) {
  enum { MOST_LINES = 64 }; /* for one tile */
  const kt_axis_mapping *mapping = t->mapping;
  return !mapping->is_contraction && mapping->can_pack &&
         t->column_tiles * mapping->batches.points > kt_column_lead(t) &&
         t->steps * t->width * kt_panel_lane_bytes(t) / KT_CACHE_LINE <=
             MOST_LINES * (t->row_tiles / t->row_blocks);
}

int kt_epilogue_rows(const kt_tiling *t) {
  enum { CHAINS = 4 };
  return t->knobs[KT_KNOB_VECTORS] > 2 ? 1 : CHAINS / t->knobs[KT_KNOB_VECTORS];
}

static void legalize_epilogue(kt_tiling *t) {
  const kt_axis_mapping *mapping = t->mapping;
  int *epilogue = &t->knobs[KT_KNOB_EPILOGUE];
  bool can_pipeline = mapping->activation && mapping->columns % t->knobs[KT_KNOB_LANES] == 0;
  bool can_loop = mapping->nest->reducer && kt_dtype_size(mapping->nest->accumulator) == 4 &&
                  t->knobs[KT_KNOB_ROWS] - 1 >= 2 * kt_epilogue_rows(t);
  if (*epilogue == KT_PIPELINED_EPILOGUE && !can_pipeline) *epilogue = KT_LOOPED_EPILOGUE;
  if (*epilogue == KT_LOOPED_EPILOGUE && !can_loop) *epilogue = KT_UNROLLED_EPILOGUE;
}

bool kt_legalize_tiling(const kt_axis_mapping *mapping, int *values, int count, kt_tiling *t) {
  t->mapping = mapping;
  memset(t->knobs, 0, sizeof t->knobs);
  memcpy(t->knobs, values, (size_t)count * sizeof *values);
  legalize_instruction(t);
  if (!legalize_tile(t)) return false;
  legalize_blocks(t);
  legalize_reduction(t);
  legalize_panel(t);
  t->knobs[KT_KNOB_PREFETCH_OUTPUT] = t->knobs[KT_KNOB_PREFETCH_OUTPUT] > 0;
  t->knobs[KT_KNOB_PREFETCH_ROWS] = t->knobs[KT_KNOB_PREFETCH_ROWS] && can_prefetch_rows(t);
  t->knobs[KT_KNOB_PREFETCH_WEIGHTS] =
      t->knobs[KT_KNOB_PREFETCH_WEIGHTS] && can_prefetch_weights(t);
  legalize_epilogue(t);
  memcpy(values, t->knobs, (size_t)count * sizeof *values);
  return true;
}

kt_tiling kt_tiling_of(const kt_axis_mapping *mapping, const int *values, int count) {
  int copy[KT_TILING_KNOBS];
  memcpy(copy, values, (size_t)count * sizeof *values);
  kt_tiling tiling;
  kt_legalize_tiling(mapping, copy, count, &tiling);
  return tiling;
}

static void offer_range(kt_knob_values *choices, int first, int last) {
  for (int value = first; value <= last; value++) kt_offer(choices, value);
}

void kt_offer_blocks(kt_knob_values *choices, int64_t least, int64_t total) {
  kt_offer(choices, 0);
  for (int64_t size = least; size < total && size <= 16384; size *= 2) {
    kt_offer(choices, size);
    if (size * 3 <= total && size >= 32) kt_offer(choices, size * 3 / 2);
  }
}

static void offer_contractions(const kt_axis_mapping *mapping, kt_knob_values *choices) {
  kt_offer(&choices[KT_KNOB_DEPTH], 0);
  int64_t extent = mapping->chunked < 0 ? 1 : mapping->nest->extents[mapping->chunked];
  for (int64_t limit = 16; limit <= 2048; limit += limit / 3) {
    int part = kt_divisor_up_to(extent, kt_greater(limit / mapping->chunk_unit, 1));
    int64_t depth = part * mapping->chunk_unit;
    if (part < extent && depth >= 8) kt_offer(&choices[KT_KNOB_DEPTH], depth);
  }
  if (mapping->can_pack) {
    offer_range(&choices[KT_KNOB_PACKING], KT_PACK_PANELS, KT_PACK_VECTORS);
  } else {
    offer_range(&choices[KT_KNOB_PACKING], KT_PACK_SCRATCH, KT_PACK_NOTHING);
  }
  offer_range(&choices[KT_KNOB_PREFETCH], 0, mapping->can_pack ? KT_PREFETCH_AHEAD : 0);
}

void kt_offer_tilings(const kt_axis_mapping *mapping, int count, kt_knob_values *choices) {
  const kt_nest *nest = mapping->nest;
  const kt_target *target = nest->problem.target;
  for (int lanes = target->lanes; lanes >= 4 && lanes >= target->lanes / 2; lanes /= 2) {
    kt_offer(&choices[KT_KNOB_LANES], lanes);
    int64_t vectors = kt_ceil_quotient(mapping->columns, lanes);
    for (int size = 1; size <= 12; size++)
      kt_offer(&choices[KT_KNOB_VECTORS], kt_balanced(vectors, size));
  }
  for (int size = 1; size <= target->registers - 2; size += 1 + size / 16) {
    kt_offer(&choices[KT_KNOB_ROWS], kt_balanced(mapping->rows, size));
  }
  offer_range(&choices[KT_KNOB_ORDER], KT_WEIGHTS_OUTER, KT_INPUTS_OUTER);
  offer_range(&choices[KT_KNOB_SPLIT], 0,
              nest->problem.threads > 1 ? KT_SPLIT_NONE : KT_SPLIT_COLUMNS);
  kt_offer_blocks(&choices[KT_KNOB_BLOCK_ROWS], 16, mapping->rows * mapping->lines.points);
  kt_offer_blocks(&choices[KT_KNOB_BLOCK_COLUMNS], 32, mapping->columns);
  int64_t innermost =
      nest->axis_count > nest->spatial_count ? nest->extents[nest->axis_count - 1] : 1;
  for (int limit = 1; limit <= 8; limit++) {
    kt_offer(&choices[KT_KNOB_UNROLL], kt_divisor_up_to(innermost, limit));
  }
  offer_range(&choices[KT_KNOB_PREFETCH_OUTPUT], 0, 1);
  offer_range(&choices[KT_KNOB_PREFETCH_ROWS], 0, mapping->streams.count > 0);
  offer_range(&choices[KT_KNOB_EPILOGUE], KT_UNROLLED_EPILOGUE,
              mapping->activation ? KT_PIPELINED_EPILOGUE : KT_LOOPED_EPILOGUE);
  int fastest = kt_fastest_instruction(target, &mapping->factors);
  kt_offer(&choices[KT_KNOB_INSTRUCTION], fastest);
  offer_range(&choices[KT_KNOB_PREFETCH_WEIGHTS], 0, !mapping->is_contraction && mapping->can_pack);
  if (count == KT_WINDOW_KNOBS) return;
  kt_instruction instruction;
  kt_legalize_instruction(target, &mapping->factors, fastest, &instruction);
  offer_range(&choices[KT_KNOB_WIDEN_INPUT], 0, can_widen(mapping, &instruction));
  offer_range(&choices[KT_KNOB_TWO_LANES], 0, can_use_two_lanes(mapping, target->lanes));
  offer_contractions(mapping, choices);
}
