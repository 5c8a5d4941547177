/* A kernel of two register tiles, the second reading what the first stored, under every instruction
 * that the target has: Z = (X W mod 64) V. */
#include "schedules/cpu/register_tile.h"
#include "tests/support/rig.h"

enum { ROWS = 3, VECTORS = 2, LANES = 4, SIZE = VECTORS * LANES, MODULUS = 64 };
enum { X, W, V, Z, Y };

typedef struct product {
  kt_builder *b;
  const kt_instruction *instruction;
  int inputs, weights;
} product;

static const kt_expr *input_at(const void *context, const kt_expr *step, int row) {
  const product *p = context;
  const kt_expr *at =
      kt_step(p->b->pool, step, p->instruction->k, kt_int(p->b->pool, (int64_t)row * SIZE));
  return kt_read_operand(p->b->pool, p->instruction, kt_read(p->b, p->inputs, at, NULL));
}

/* The weights are not packed, so their words are joined here. */
static const kt_expr *weight_at(const void *context, const kt_expr *step, int vector) {
  const product *p = context;
  const kt_expr *values[KT_MOST_GROUP];
  for (int i = 0; i < p->instruction->k; i++) {
    const kt_expr *column = kt_offset(p->b->pool, kt_lane(p->b, LANES), i * SIZE + vector * LANES);
    values[i] = kt_read(p->b, p->weights,
                        kt_step(p->b->pool, step, (int64_t)p->instruction->k * SIZE, column), NULL);
  }
  return kt_join_operand(p->b->pool, p->instruction, values);
}

static void multiply(product p, int output) {
  kt_register_tile tile = {.b = p.b,
                           .instruction = p.instruction,
                           .accumulator = KT_INT32,
                           .rows = ROWS,
                           .vectors = VECTORS,
                           .summation.loop = -1};
  kt_tile_operands operands = {.context = &p, .input = input_at, .weight = weight_at};
  kt_multiply_tile(&tile, &operands, SIZE / p.instruction->k, 2);
  for (int i = 0; i < ROWS * VECTORS; i++) {
    const kt_expr *total =
        output == Y ? kt_remainder(p.b->pool, tile.totals[i], MODULUS) : tile.totals[i];
    kt_store(p.b, output, kt_offset(p.b->pool, kt_lane(p.b, LANES), (int64_t)i * LANES), total);
  }
}

static const kt_routine *two_tiles(kt_arena *arena, const kt_instruction *instruction) {
  kt_builder *b = kt_builder_create(kt_pool_create(arena));
  for (int i = X; i <= Y; i++) {
    kt_add_buffer(b, &(kt_buffer){.storage = i == Y ? KT_SHARED : KT_OPERAND,
                                  .dtype = i == Z ? KT_INT32 : KT_UINT8,
                                  .elements = (int64_t)SIZE * SIZE,
                                  .is_written = i >= Z});
  }
  kt_begin_kernel(b, 1, 0, LANES);
  multiply((product){.b = b, .instruction = instruction, .inputs = X, .weights = W}, Y);
  multiply((product){.b = b, .instruction = instruction, .inputs = Y, .weights = V}, Z);
  assert_ok(kt_verify_routine(b->routine));
  return b->routine;
}

static int sum_at(const uint8_t *inputs, const uint8_t *weights, int at) {
  int sum = 0;
  for (int r = 0; r < SIZE; r++)
    sum += inputs[at / SIZE * SIZE + r] * weights[r * SIZE + at % SIZE];
  return sum;
}

static void two_tiles_chain(void **state) {
  kt_rig *rig = kt_rig_open(*state);
  kt_random random = {.state = 1};
  uint8_t data[Y + 1][SIZE * SIZE];
  for (int i = 0; i < Z * SIZE * SIZE; i++)
    data[i % Z][i / Z] = (uint8_t)kt_random_below(&random, INT8_MAX + 1);
  for (int i = 0; i < ROWS * SIZE; i++)
    data[Y][i] = (uint8_t)(sum_at(data[X], data[W], i) % MODULUS);
  const kt_expr *small = kt_variable(kt_pool_create(rig->arena), 0, 0, INT8_MAX);
  kt_factors factors = {
      .input = small, .weight = small, .sum = KT_INT32, .run = SIZE, .input_bits = 8};
  int tried = 0;
  for (int row = 0; row < KT_INSTRUCTION_COUNT; row++) {
    kt_instruction instruction;
    if (!kt_legalize_instruction(&rig->target, &factors, row, &instruction)) continue;
    int32_t result[SIZE * SIZE];
    kt_argument arguments[Z + 1] = {[Z].memory = kt_rig_memory(rig, NULL, sizeof result)};
    for (int i = X; i < Z; i++) arguments[i].memory = kt_rig_memory(rig, data[i], sizeof data[i]);
    kt_rig_run(rig, two_tiles(rig->arena, &instruction), arguments);
    assert_ok(
        rig->driver->download(rig->device.handle, arguments[Z].memory, result, sizeof result));
    for (int i = 0; i < ROWS * SIZE; i++) assert_int_equal(result[i], sum_at(data[Y], data[V], i));
    tried++;
  }
  assert_true(tried >= (kt_target_has(&rig->target, KT_CPU_SSE2) ? 2 : 1));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(two_tiles_chain)};
  return kt_run_tests(tests, KT_COUNT(tests));
}
