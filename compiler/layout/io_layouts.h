/* The layouts that one kernel reads and writes. Weights have none: their template packs them. */
#ifndef KT_COMPILER_LAYOUT_IO_LAYOUTS_H
#define KT_COMPILER_LAYOUT_IO_LAYOUTS_H

#include "ir/workload.h"

/* Entries past `input_count` are 0, so its bytes can be the key of a map. */
typedef struct kt_io_layouts {
  int input_count;
  kt_layout inputs[KT_MOST_TENSORS];
  kt_layout output;
} kt_io_layouts;

/* `layouts` has one for each port, weights too. All outputs but the last count among the inputs. */
kt_io_layouts kt_io_layouts_of(const kt_workload *workload, const kt_layout *layouts);

bool kt_io_layouts_equal(const kt_io_layouts *a, const kt_io_layouts *b);

/* As logs and artifacts hold them, such as "last,block16->plain". */
const char *kt_io_layouts_text(kt_arena *arena, const kt_io_layouts *layouts);

/* Reads such a text at `*text`, and moves past it. False if there is none. */
bool kt_read_io_layouts(const char **text, kt_io_layouts *layouts);

#endif
