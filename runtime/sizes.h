/* What an artifact says of shapes that vary from run to run, and of states.
 *
 * Every tensor is laid out for its greatest extents. Kernels read the sizes of a run, as 64-bit
 * integers, from the start of the arena. */
#ifndef KT_RUNTIME_SIZES_H
#define KT_RUNTIME_SIZES_H

#include "base/arena.h"
#include "base/shape.h"

/* Stored: never renumber. Division and remainder round down, and give 0 for a divisor of 0. */
typedef enum kt_term_op {
  KT_TERM_CONSTANT, /* `first` */
  KT_TERM_SIZE,     /* of the dimension `first` */
  KT_TERM_ADD,      /* this and the rest: of the earlier terms `first` and `second` */
  KT_TERM_MUL,
  KT_TERM_DIV,
  KT_TERM_MOD,
  KT_TERM_MIN,
  KT_TERM_MAX,
  KT_TERM_LESS,
} kt_term_op;

typedef struct kt_term {
  kt_term_op op;
  int64_t first, second;
} kt_term;

enum { KT_NO_TERM = -1 };

typedef struct kt_sizes {
  int64_t of[KT_MOST_DIMENSIONS];
} kt_sizes;

/* Two terms that must be equal, or of which the left must be at least the right. */
typedef struct kt_size_check {
  int left, right;
  bool is_equality;
  bool is_deferred; /* a directive makes it, during the run */
  const char *node; /* that needs it */
} kt_size_check;

typedef struct kt_port_extents {
  int terms[KT_MAX_RANK]; /* KT_NO_TERM for a fixed axis; an input's are KT_TERM_SIZE */
  bool is_appended;       /* a state's output that adds to its input, in the same memory */
} kt_port_extents;

/* Steps that are right at any sizes, and were scheduled for these. */
typedef struct kt_sized_plan {
  int first_step, step_count;
  kt_sizes sizes;
} kt_sized_plan;

/* All is empty for fixed shapes without states. */
typedef struct kt_size_table {
  int dimension_count;
  int found_count; /* the last so many get their sizes during a run; see runtime/control.h */
  kt_dimension dimensions[KT_MOST_DIMENSIONS];
  int definitions[KT_MOST_DIMENSIONS]; /* the term that a size must equal, or KT_NO_TERM */
  int state_count; /* the last so many inputs get the values of as many last outputs, in order */
  KT_LIST(kt_term) terms;
  KT_LIST(kt_size_check) checks;
  KT_LIST(kt_port_extents) ports; /* the inputs, then the outputs */
  KT_LIST(kt_sized_plan) plans;
} kt_size_table;

static inline int kt_given_dimensions(const kt_size_table *table) {
  return table->dimension_count - table->found_count;
}

/* Sets the sizes that are negative, to their definition or else to their least, and then `values`,
 * which has room for every term. */
void kt_evaluate_terms(const kt_size_table *table, kt_sizes *sizes, int64_t *values);

/* KT_INVALID unless the sizes are in their ranges and pass the checks. */
kt_status kt_check_sizes(const kt_size_table *table, const kt_sizes *sizes, const int64_t *values);

kt_status kt_check_size(const kt_size_table *table, int check, const kt_sizes *sizes,
                        const int64_t *values);

/* The shape of a tensor, or of the port, whose layout is `greatest`. */
kt_shape kt_shape_within(const kt_port_extents *extents, const kt_shape *greatest,
                         const int64_t *values);
kt_shape kt_port_shape(const kt_size_table *table, int port, const kt_shape *greatest,
                       const int64_t *values);

/* How far apart two sets of sizes are: the product of their ratios, which is at least 1. */
double kt_size_distance(int dimension_count, const kt_sizes *a, const kt_sizes *b);

int kt_nearest_plan(const kt_size_table *table, const kt_sizes *sizes);

/* "batch=1, seq=43". Use as `kt_sizes_text(...).text` within one expression. */
typedef struct kt_sizes_string {
  char text[KT_MOST_DIMENSIONS * 84];
} kt_sizes_string;
kt_sizes_string kt_sizes_text(const kt_dimension *dimensions, int count, const kt_sizes *sizes);

#endif
