/* Control flow, and sizes that depend on data. The host follows a list of directives, which runs
 * the plan's steps a segment at a time. So kernels know nothing of it, on any back end. */
#ifndef KT_RUNTIME_CONTROL_H
#define KT_RUNTIME_CONTROL_H

#include "runtime/sizes.h"

enum { KT_DEEPEST_NESTING = 32 };

/* Stored: never renumber. A slice is one index of the first axis: the number of the trip. */
typedef enum kt_directive_op {
  KT_DO_NOTHING,
  KT_DO_STEPS,       /* of the segment `first` */
  KT_DO_COPY,        /* to the variable `first`, from the variable `second` */
  KT_DO_TAKE_SLICE,  /* likewise, from a slice */
  KT_DO_PUT_SLICE,   /* likewise, to a slice */
  KT_DO_STORE_TRIP,  /* in the variable `first` */
  KT_DO_READ_SIZE,   /* of the dimension `first`, from the variable `second` */
  KT_DO_SET_SIZE,    /* likewise, to the term `second`; terms see it after the next jump or loop */
  KT_DO_COUNT_TRIPS, /* likewise, to the number of trips that have begun */
  KT_DO_CHECK,       /* the size table's check `first` */
  KT_DO_LOOP,        /* starts counting trips */
  KT_DO_REPEAT,      /* counts one, and goes to the directive `first` */
  KT_DO_JUMP,        /* to the directive `first`, as do the rest */
  KT_DO_JUMP_UNLESS, /* the variable `second` is true */
  KT_DO_JUMP_AT,     /* once there have been as many trips as the term `second` */
  KT_DO_JUMP_AT_LIMIT, /* likewise, as the variable `second` */
} kt_directive_op;

typedef struct kt_directive {
  kt_directive_op op;
  int first, second;
  int loop; /* whose trips it means: the number of loops around that one */
} kt_directive;

/* A tensor that directives read or write. It keeps its place in the arena for the whole run. */
typedef struct kt_control_variable {
  kt_dtype dtype;
  kt_shape shape; /* the greatest */
  kt_port_extents extents;
  size_t offset;
} kt_control_variable;

typedef struct kt_step_range {
  int first, count;
} kt_step_range;

/* All is empty for a model that has no directives. */
typedef struct kt_control {
  KT_LIST(kt_directive) directives;
  KT_LIST(kt_control_variable) variables;
  int segment_count;
  KT_LIST(kt_step_range) segments;         /* of each plan in turn */
  const char *finders[KT_MOST_DIMENSIONS]; /* for each found dimension: the node that finds it */
} kt_control;

#endif
