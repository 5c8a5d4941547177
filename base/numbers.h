/* Small integer helpers and a seeded random generator. */
#ifndef KT_BASE_NUMBERS_H
#define KT_BASE_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

#define KT_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t kt_lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t kt_greater(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t kt_bounded(int64_t value, int64_t least, int64_t most) {
  return kt_greater(least, kt_lesser(value, most));
}

/* Rounds towards minus infinity. Division by zero gives 0, and INT64_MIN / -1 wraps. */
static inline int64_t kt_floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Has the sign of `b`; 0 when `b` is 0. */
static inline int64_t kt_floor_remainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* For a >= 0 and b > 0. */
static inline int64_t kt_ceil_quotient(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

static inline int64_t kt_round_up(int64_t a, int64_t multiple) {
  return kt_ceil_quotient(a, multiple) * multiple;
}

static inline bool kt_is_power_of_two(int64_t a) {
  return a > 0 && (a & (a - 1)) == 0;
}

/* SplitMix64: any seed is a good one. */
typedef struct kt_random {
  uint64_t state;
} kt_random;

static inline uint64_t kt_random_bits(kt_random *random) {
  uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/* In [0, limit), for limit > 0. */
static inline int kt_random_below(kt_random *random, int limit) {
  return (int)((kt_random_bits(random) >> 32) * (uint64_t)limit >> 32);
}

/* In [0, 1). */
static inline double kt_random_unit(kt_random *random) {
  return (double)(kt_random_bits(random) >> 11) * 0x1p-53;
}

/* For qsort of int64_t. */
static inline int kt_compare_integers(const void *first, const void *second) {
  const int64_t *a = first, *b = second;
  return (*a > *b) - (*a < *b);
}

#endif
