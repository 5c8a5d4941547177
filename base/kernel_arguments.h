/* The arguments and the launch of a user's kernel, as a specification gives them to a worker. */
#ifndef KT_BASE_KERNEL_ARGUMENTS_H
#define KT_BASE_KERNEL_ARGUMENTS_H

#include "base/dtype.h"
#include "base/text.h"

enum { KT_MOST_KERNEL_ARGUMENTS = 128 };
#define KT_LARGEST_KERNEL_ARGUMENT ((int64_t)1 << 35) /* bytes */

typedef enum kt_argument_memory {
  KT_SCALAR_ARGUMENT,
  KT_VECTOR_ARGUMENT,
  KT_LOCAL_ARGUMENT,  /* a block's shared memory, which has only a size */
  KT_SYMBOL_ARGUMENT, /* CUDA: a variable of the module, which is not passed */
} kt_argument_memory;

/* `pattern` repeated, or without one, uniform random numbers from 0 up to `limit`. */
typedef struct kt_fill {
  kt_bytes pattern;
  double limit;
  int64_t seed;
} kt_fill;

typedef enum kt_validation {
  KT_NOT_VALIDATED,
  KT_WITHIN_ROUNDING,
  KT_SUM_OF_DIFFERENCES, /* these three are at most the threshold */
  KT_EACH_DIFFERENCE,
  KT_EACH_RELATIVE_DIFFERENCE,
} kt_validation;

typedef struct kt_kernel_argument {
  const char *name;
  kt_argument_memory memory;
  kt_dtype dtype;
  int64_t elements; /* of that type; a float4 is four */
  kt_fill fill;
  bool is_read_only;
  bool is_restored;    /* before each run, since the kernel both reads and writes it */
  bool is_also_symbol; /* CUDA: a variable of that name gets a copy, if there is one */

  kt_validation validation;
  double threshold;
  bool has_reference; /* or else the default configuration's output is that */
  kt_fill reference;
} kt_kernel_argument;

typedef KT_LIST(kt_kernel_argument) kt_kernel_arguments;

typedef struct kt_kernel_launch {
  int64_t blocks[3], threads[3], shared_bytes;
  int64_t local_bytes[KT_MOST_KERNEL_ARGUMENTS]; /* of each local argument */
} kt_kernel_launch;

#endif
