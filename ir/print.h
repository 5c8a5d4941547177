/* The text of tensors and loop nests. */
#ifndef KT_IR_PRINT_H
#define KT_IR_PRINT_H

#include "ir/loop.h"

/* One line in the grammar of ir/workload.h. Logs are keyed by it: a change to this text needs a
 * migration that reads each stored workload and writes it anew. */
const char *kt_print_tensors(kt_arena *arena, const kt_tensor *tensors, int count);

/* One entry of that line. */
void kt_print_tensor(kt_text *out, const kt_tensor *tensors, int index);

const char *kt_print_expr(kt_arena *arena, const kt_expr *e);
const char *kt_print_routine(kt_arena *arena, const kt_routine *routine);

/* Its word in the grammar, which the parser shares. NULL for no reducer. */
const char *kt_reducer_word(kt_reducer reducer);

#endif
