/* What a warp's threads do together. The places of a fragment's elements are worked out one by one,
 * from the thread and value layouts of CUTLASS's MMA_Traits, which the templates do not use. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/ptx.h"

/* A layout takes the digits of a thread (4, 8) and of a value, the least significant first, to
 * row + rows * column. B's rows are the product's columns. */
typedef struct layout {
  int thread_strides[2], value_extents[3], value_strides[3];
} layout;

static const layout totals_16 = {{32, 1}, {2, 2, 1}, {16, 8}}, totals_8 = {{16, 1}, {2, 1, 1}, {8}};

static const struct shape {
  int m, k, bits;
  layout a, b;
} shapes[] = {
    {16, 8, 16, {{32, 1}, {2, 2, 1}, {16, 8}}, {{16, 1}, {2, 1, 1}, {8}}},
    {16, 16, 16, {{32, 1}, {2, 2, 2}, {16, 8, 128}}, {{16, 1}, {2, 2, 1}, {8, 64}}},
    {16, 8, 32, {{16, 1}, {2, 2, 1}, {8, 64}}, {{8, 1}, {2, 1, 1}, {32}}},
    {8, 16, 8, {{32, 1}, {4, 1, 1}, {8}}, {{32, 1}, {4, 1, 1}, {8}}},
    {16, 32, 8, {{64, 1}, {4, 2, 2}, {16, 8, 256}}, {{32, 1}, {4, 2, 1}, {8, 128}}},
};

static int values_of(const layout *l) {
  return l->value_extents[0] * l->value_extents[1] * l->value_extents[2];
}

static int place_of(const layout *l, int thread, int value) {
  int place = thread % 4 * l->thread_strides[0] + thread / 4 * l->thread_strides[1];
  for (int i = 0; i < 3; value /= l->value_extents[i++])
    place += value % l->value_extents[i] * l->value_strides[i];
  return place;
}

/* Reads a matrix from the operands that start at `*next`, and moves that past them. */
static void gather(const int **next, uint64_t *const *registers, const layout *l, ptx_type type,
                   double *matrix) {
  int in_register = 32 / type.bits, count = values_of(l);
  for (int thread = 0; thread < PTX_WARP; thread++) {
    for (int value = 0; value < count; value++) {
      uint64_t bits = ptx_narrow(
          registers[thread][(*next)[value / in_register]] >> value % in_register * type.bits, type);
      matrix[place_of(l, thread, value)] =
          strchr("su", type.kind) ? (double)(int64_t)bits : ptx_real(bits, type);
    }
  }
  *next += count / in_register;
}

void ptx_multiply_matrices(const ptx_instruction *in, uint64_t *const *registers) {
  const struct shape *s = shapes, *end = shapes + sizeof shapes / sizeof *shapes;
  while (s < end && (s->m != in->m || s->k != in->k || s->bits != in->factor_types[0].bits)) s++;
  if (s == end || in->n != 8) abort();
  const layout *totals = s->m == 16 ? &totals_16 : &totals_8;
  const int *next = in->operands + values_of(totals);
  double a[16 * 32], b[8 * 32], c[16 * 8];
  gather(&next, registers, &s->a, in->factor_types[0], a);
  gather(&next, registers, &s->b, in->factor_types[1], b);
  gather(&next, registers, totals, in->source_type, c);
  if (next != in->operands + in->count) abort();
  bool is_faulty = getenv("KT_STANDIN_WRONG_MMA");
  for (int thread = 0; thread < PTX_WARP; thread++) {
    for (int value = 0; value < values_of(totals); value++) {
      int place = place_of(totals, thread, value);
      double sum = c[place];
      for (int k = is_faulty; k < s->k; k++)
        sum += a[place % s->m + s->m * k] * b[place / s->m + 8 * k];
      registers[thread][in->operands[value]] =
          in->type.kind == 'f' ? ptx_bits(sum, in->type) : (uint64_t)(int64_t)sum;
    }
  }
}

void ptx_shuffle(const ptx_instruction *in, uint64_t *const *registers) {
  if (!ptx_has(in, PTX_BFLY)) abort();
  uint64_t values[PTX_WARP];
  for (int thread = 0; thread < PTX_WARP; thread++)
    values[thread] = registers[thread][in->operands[1]];
  for (int thread = 0; thread < PTX_WARP; thread++)
    registers[thread][in->operands[0]] =
        values[thread ^ (int)(registers[thread][in->operands[2]] & 31)];
}

void ptx_distribute_matrices(const ptx_instruction *in, uint64_t *const *registers,
                             const uint16_t *const *rows) {
  for (int matrix = 0; matrix < in->count - 1; matrix++, rows += 8) {
    for (int thread = 0; thread < PTX_WARP; thread++) {
      uint32_t word = 0;
      for (int half = 0; half < 2; half++) {
        int row = thread / 4, column = thread % 4 * 2 + half;
        word |= (uint32_t)(ptx_has(in, PTX_TRANS) ? rows[column][row] : rows[row][column])
                << 16 * half;
      }
      registers[thread][in->operands[matrix]] = word;
    }
  }
}

/* There are 32 banks of 4 bytes. Wider accesses are served for as many threads at once as fill
 * them, and threads that want the same word share it. */
int ptx_bank_conflicts(const int64_t addresses[PTX_WARP], size_t size) {
  int words = size < 4 ? 1 : (int)size / 4, at_once = PTX_WARP / words, conflicts = 0;
  for (int first = 0; first < PTX_WARP; first += at_once) {
    int in_bank[PTX_WARP] = {0}, most = 1;
    for (int thread = first; thread < first + at_once; thread++) {
      bool is_new = addresses[thread] >= 0;
      for (int other = first; other < thread; other++)
        is_new &= addresses[other] < 0 || addresses[other] / 4 != addresses[thread] / 4;
      if (is_new && ++in_bank[addresses[thread] / 4 % PTX_WARP] > most) most++;
    }
    conflicts += most - 1;
  }
  return conflicts;
}
