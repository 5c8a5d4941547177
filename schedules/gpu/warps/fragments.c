/* The loads and the products of fragments.h. */
#include "schedules/gpu/warps/fragments.h"

const char *const kt_fragment_words[] = {"ldmatrix", "words", NULL};

static const kt_expr *digit_of_thread(kt_builder *b, int unit, int base) {
  return kt_remainder(b->pool, kt_quotient(b->pool, b->kernel->thread, unit), base);
}

const kt_expr *kt_own_row(kt_builder *b) {
  return digit_of_thread(b, 4, KT_GROUP);
}

const kt_expr *kt_own_column(kt_builder *b) {
  return kt_scale(b->pool, digit_of_thread(b, 1, 4), 2);
}

typedef struct loader {
  kt_builder *b;
  const kt_warp_span *span;
  const kt_expr *tile_number;
  const kt_expr *depth; /* the step's first element */
  int chunk;
  kt_fragments made;
} loader;

static kt_address address_of(const loader *l, const kt_expr *side, const kt_expr *depth) {
  kt_pool *pool = l->b->pool;
  const kt_staged_tile *tile = l->span->tile;
  side = kt_add(pool, l->span->first, side), depth = kt_add(pool, l->depth, depth);
  bool is_transposed = tile->plan.source->staging == KT_COPIED_TRANSPOSED;
  return kt_tile_address(l->b, tile, l->tile_number, is_transposed ? depth : side,
                         is_transposed ? side : depth);
}

/* Two chunks of two groups, in the order in which the instruction wants its registers. */
static void load_matrices(const loader *l, int first_group) {
  kt_builder *b = l->b;
  bool is_rows = l->span->side == KT_ROWS,
       is_transposed = l->span->tile->plan.source->staging == KT_COPIED_TRANSPOSED;
  const kt_expr *line = digit_of_thread(b, 1, KT_GROUP), *none = kt_int(b->pool, 0), *words[4];
  const kt_expr *group = kt_offset(b->pool, digit_of_thread(b, is_rows ? 8 : 16, 2), first_group);
  const kt_expr *chunk = digit_of_thread(b, is_rows ? 16 : 8, 2);
  for (int i = 0; i < 4; i++) {
    words[i] = l->made.words[first_group + (is_rows ? i % 2 : i / 2)][is_rows ? i / 2 : i % 2] =
        kt_unset_word(b, KT_INT32);
  }
  kt_emit_intrinsic(
      b, &(kt_intrinsic){
             .kind = KT_LOAD_FRAGMENTS,
             .number = is_transposed,
             .from = address_of(l, kt_step(b->pool, group, KT_GROUP, is_transposed ? none : line),
                                kt_step(b->pool, chunk, l->chunk, is_transposed ? line : none)),
             .result_count = 4,
             .results = words});
}

static void load_own_words(const loader *l, int group) {
  kt_builder *b = l->b;
  const kt_expr *line = kt_offset(b->pool, kt_own_row(b), (int64_t)group * KT_GROUP);
  const kt_expr *word = kt_scale(b->pool, digit_of_thread(b, 1, 4), l->chunk / KT_CHUNK_WORDS);
  for (int chunk = 0; chunk < 2; chunk++) {
    kt_load_words(b, address_of(l, line, kt_offset(b->pool, word, (int64_t)chunk * l->chunk)), NULL,
                  KT_INT32, 1, &l->made.words[group][chunk]);
  }
}

static void load_own_chunks(const loader *l, int group) {
  kt_builder *b = l->b;
  bool is_rows = l->span->side == KT_ROWS;
  for (ptrdiff_t i = 0; i < (is_rows ? 1 : 2); i++) {
    const kt_expr *line = kt_offset(b->pool, is_rows ? kt_own_row(b) : kt_own_column(b),
                                    (int64_t)group * KT_GROUP + i);
    kt_load_words(b, address_of(l, line, kt_int(b->pool, 0)), NULL, l->made.element, KT_CHUNK_WORDS,
                  &l->made.words[group][i * KT_CHUNK_WORDS]);
  }
}

static kt_fragments new_fragments(kt_builder *b, int groups, kt_dtype element) {
  kt_fragments made = {.groups = groups, .element = element};
  made.words = kt_allocate(kt_pool_arena(b->pool), (size_t)groups, sizeof *made.words);
  return made;
}

kt_fragments kt_load_fragments(const kt_warp *w, const kt_warp_span *span,
                               const kt_expr *tile_number, const kt_expr *step) {
  kt_builder *b = w->b;
  const kt_tile_source *source = span->tile->plan.source;
  loader l = {.b = b,
              .span = span,
              .tile_number = tile_number,
              .depth = kt_scale(b->pool, step, kt_step_elements(w->instruction)),
              .chunk = kt_chunk_elements(w->instruction),
              .made = new_fragments(b, span->count / KT_GROUP, source->element)};
  for (int group = 0; group < l.made.groups; group++) {
    if (!w->instruction->shape) {
      load_own_chunks(&l, group);
    } else if (w->loading == KT_BY_WORDS && source->staging != KT_COPIED_TRANSPOSED) {
      load_own_words(&l, group);
    } else if (group % 2 == 0) {
      load_matrices(&l, group);
    }
    /* The instruction itself would cut the mantissa short, which biases a sum. */
    for (int chunk = 0; chunk < 2 && w->instruction->shape && source->element == KT_FLOAT32;
         chunk++) {
      const kt_expr **word = &l.made.words[group][chunk];
      *word = kt_intrinsic_value(
          b, (kt_intrinsic){.kind = KT_ROUND_TO_TF32, .operand_count = 1, .operands = word}, *word);
    }
  }
  return l.made;
}

void kt_assign_fragments(kt_builder *b, const kt_fragments *to, const kt_fragments *from) {
  for (int group = 0; group < to->groups; group++) {
    for (int i = 0; i < KT_COUNT(*to->words) && to->words[group][i]; i++)
      kt_assign(b, to->words[group][i], from->words[group][i]);
  }
}

kt_totals kt_new_totals(const kt_warp *w, int rows, int columns) {
  kt_totals totals = {.row_groups = rows / KT_GROUP,
                      .column_groups = columns / KT_GROUP,
                      .count = rows * columns / KT_WARP};
  totals.all = KT_NEW(kt_pool_arena(w->b->pool), const kt_expr *, totals.count);
  for (int i = 0; i < totals.count; i++) {
    totals.all[i] = kt_unset_word(w->b, w->instruction->element);
    kt_assign(w->b, totals.all[i], kt_zero(w->b->pool, totals.all[i]->type));
  }
  return totals;
}

const kt_expr **kt_row_of_totals(const kt_totals *totals, int group) {
  return totals->all + (ptrdiff_t)2 * group * totals->column_groups;
}

static const char *operand_type(kt_dtype element) {
  return element == KT_FLOAT32   ? "tf32"
         : element == KT_FLOAT16 ? "f16"
         : element == KT_INT8    ? "s8"
                                 : "u8";
}

static void multiply_matrices(const kt_warp *w, const kt_totals *totals, const kt_fragments *rows,
                              const kt_fragments *columns, int first_chunk) {
  const kt_gpu_instruction *in = w->instruction;
  const char *sum = kt_is_float(in->element) ? "f32" : "s32";
  const kt_expr *results[4], *operands[6];
  kt_intrinsic product = {.kind = KT_MULTIPLY_FRAGMENTS,
                          .number = in->groups * in->chunks,
                          .spelling = kt_format(kt_pool_arena(w->b->pool),
                                                "mma.sync.aligned.%s.row.col.%s.%s.%s.%s",
                                                in->shape, sum, operand_type(rows->element),
                                                operand_type(columns->element), sum),
                          .result_count = 2 * in->groups,
                          .results = results,
                          .operand_count = (in->groups + 1) * in->chunks,
                          .operands = operands};
  for (int row = 0; row < rows->groups; row += in->groups) {
    for (int turn = 0; turn < columns->groups; turn++) {
      /* There and back, so that each instruction shares an operand with the one before it. */
      int column = row / in->groups % 2 ? columns->groups - 1 - turn : turn;
      for (int i = 0; i < product.result_count; i++)
        results[i] = kt_row_of_totals(totals, row + i / 2)[2 * column + i % 2];
      for (int i = 0; i < product.number; i++)
        operands[i] = rows->words[row + i % in->groups][first_chunk + i / in->groups];
      for (int i = 0; i < in->chunks; i++)
        operands[product.number + i] = columns->words[column][first_chunk + i];
      kt_emit_intrinsic(w->b, &product);
    }
  }
}

static void multiply_words(kt_builder *b, const kt_totals *totals, const kt_fragments *rows,
                           const kt_fragments *columns, int word) {
  bool swaps = rows->element == KT_INT8 && columns->element == KT_UINT8;
  kt_op op = rows->element == KT_FLOAT32         ? KT_FMA
             : rows->element != columns->element ? KT_DOT_U8_I8
             : rows->element == KT_INT8          ? KT_DOT_I8
                                                 : KT_DOT_U8;
  for (int row = 0; row < rows->groups; row++) {
    for (int column = 0; column < 2 * columns->groups; column++) {
      const kt_expr *total = kt_row_of_totals(totals, row)[column],
                    *operands[] = {NULL, NULL, total};
      operands[swaps] = rows->words[row][word];
      operands[!swaps] = columns->words[column / 2][column % 2 * KT_CHUNK_WORDS + word];
      kt_assign(b, total, kt_make(b->pool, &(kt_expr){.op = op, .count = 3, .operands = operands}));
    }
  }
}

void kt_multiply_fragments(const kt_warp *w, const kt_totals *totals, const kt_fragments *rows,
                           const kt_fragments *columns) {
  if (w->instruction->shape) {
    for (int chunk = 0; chunk < 2; chunk += w->instruction->chunks)
      multiply_matrices(w, totals, rows, columns, chunk);
  } else {
    for (int word = 0; word < KT_CHUNK_WORDS; word++)
      multiply_words(w->b, totals, rows, columns, word);
  }
}

kt_fragments kt_fragments_of_totals(const kt_warp *w, const kt_totals *totals, int step) {
  kt_fragments made = new_fragments(w->b, totals->row_groups, KT_FLOAT16);
  for (int group = 0; group < made.groups; group++) {
    for (ptrdiff_t chunk = 0; chunk < 2; chunk++) {
      kt_intrinsic pack = {.kind = KT_PACK_HALVES,
                           .operand_count = 2,
                           .operands =
                               kt_row_of_totals(totals, group) + 2 * (2 * (ptrdiff_t)step + chunk)};
      made.words[group][chunk] = kt_intrinsic_value(
          w->b, pack, &(kt_expr){.type = KT_INT64, .least = INT32_MIN, .most = INT32_MAX});
    }
  }
  return made;
}

const kt_expr *kt_vector_of(kt_builder *b, const kt_expr *const *values, int width) {
  const kt_expr *vector = values[width - 1];
  for (int lane = width - 2; lane >= 0; lane--)
    vector = kt_select(b->pool, kt_below(b, kt_lane(b, width), lane + 1), values[lane], vector);
  return vector;
}

void kt_add_product_work(const kt_gpu_instruction *instruction, int loading, int rows, int columns,
                         double depth, kt_gpu_work *work) {
  double chunks = depth / kt_chunk_elements(instruction), totals = (double)rows * columns / KT_WARP;
  if (!instruction->shape) {
    double loads = chunks * (rows + 2.0 * columns) / KT_GROUP;
    /* Integer products issue at half the rate. */
    work->instructions +=
        loads + chunks * KT_CHUNK_WORDS * totals * (instruction->element == KT_INT8 ? 2 : 1);
    work->accesses += 2 * loads;
    return;
  }
  double words = chunks * (rows + columns) / KT_GROUP;
  work->instructions += words * (loading == KT_BY_WORDS ? 1.5 : 0.4) +
                        (instruction->element == KT_FLOAT32 ? 2 * words : 0) +
                        chunks * totals / (2 * instruction->groups * instruction->chunks);
  work->accesses += words * 0.7;
  work->matrix_work += depth * rows * columns * instruction->slowness;
}

int kt_fragment_registers(const kt_gpu_instruction *instruction, int rows, int columns) {
  return instruction->shape ? (rows + columns) / 2 : 3 * (rows + 2 * columns) / 4;
}
