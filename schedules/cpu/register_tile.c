/* The totals of a register tile, and the plain loop over them. */
#include "schedules/cpu/register_tile.h"

#include "schedules/scope.h"

bool kt_tile_fits(const kt_target *target, const kt_instruction *instruction, int rows,
                  int vectors) {
  int operands = (int)kt_lesser(rows, vectors) + 1 + instruction->temporaries;
  return rows * vectors + operands <= target->registers;
}

void kt_begin_tile(kt_register_tile *tile, const kt_expr *identity) {
  kt_builder *b = tile->b;
  kt_arena *arena = kt_pool_arena(b->pool);
  int count = tile->rows * tile->vectors;
  tile->totals = KT_NEW(arena, const kt_expr *, count);
  for (int i = 0; i < count; i++) tile->totals[i] = kt_new_total(b, tile->accumulator, identity);
  tile->sum = KT_NEW(arena, kt_sum, 1);
  *tile->sum = (kt_sum){.b = b,
                        .plan = tile->summation,
                        .totals = tile->totals,
                        .count = count,
                        .scratch = kt_duplicate(arena, &tile->spill, sizeof tile->spill)};
  kt_begin_sum(tile->sum);
}

void kt_end_tile(const kt_register_tile *tile) {
  kt_end_sum(tile->sum);
}

kt_tile_cell kt_cell_in_order(const kt_register_tile *tile, int i) {
  if (tile->vectors <= tile->rows) {
    return (kt_tile_cell){.row = i / tile->vectors, .vector = i % tile->vectors};
  }
  return (kt_tile_cell){.row = i % tile->rows, .vector = i / tile->rows};
}

const kt_expr *kt_total_at(const kt_register_tile *tile, kt_tile_cell cell) {
  return tile->totals[cell.row * tile->vectors + cell.vector];
}

/* What the kernel itself writes would be read again after every assignment. */
static const kt_expr *held(kt_builder *b, const kt_expr *operand) {
  return operand->flags & KT_CHANGES ? kt_bounded_local(b, operand, operand->least, operand->most)
                                     : operand;
}

static void multiply_step(const kt_register_tile *tile, const kt_tile_operands *operands,
                          const kt_expr *step) {
  kt_builder *b = tile->b;
  const kt_expr *inputs[KT_MOST_TILE] = {0}, *weights[KT_MOST_TILE] = {0};
  for (int i = 0; i < tile->rows * tile->vectors; i++) {
    kt_tile_cell cell = kt_cell_in_order(tile, i);
    const kt_expr **input = &inputs[cell.row], **weight = &weights[cell.vector];
    if (!*weight) *weight = held(b, operands->weight(operands->context, step, cell.vector));
    if (!*input) *input = held(b, operands->input(operands->context, step, cell.row));
    const kt_expr *total = kt_total_at(tile, cell);
    kt_assign(b, total, kt_multiply_add(b, tile->instruction, *input, *weight, total));
  }
}

void kt_multiply_tile(kt_register_tile *tile, const kt_tile_operands *operands, int64_t steps,
                      int unroll) {
  kt_multiply_rounds(tile, operands, kt_int(tile->b->pool, steps / unroll), unroll);
}

void kt_multiply_rounds(kt_register_tile *tile, const kt_tile_operands *operands,
                        const kt_expr *rounds, int unroll) {
  kt_builder *b = tile->b;
  const kt_expr *round;
  kt_begin_tile(tile, kt_zero(b->pool, tile->accumulator));
  kt_sum_block block = kt_for_run_blocks(tile->sum, 0, rounds);
  KT_WITHIN(b, round = kt_for_span(b, block.rounds)) {
    if (operands->prefetch) operands->prefetch(operands->context, kt_scale(b->pool, round, unroll));
    for (int i = 0; i < unroll; i++) {
      multiply_step(tile, operands, kt_step(b->pool, round, unroll, kt_int(b->pool, i)));
    }
  }
  kt_end_blocks(&block);
  kt_end_tile(tile);
}
