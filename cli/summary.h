/* Sentences that several commands, and the report, make from the same keys of a result. */
#ifndef KT_CLI_SUMMARY_H
#define KT_CLI_SUMMARY_H

#include "cli/json.h"
#include "cli/table.h"

/* From a result's "unsearched": how many workloads, and their share. NULL if there are none. */
const char *kt_unsearched_text(kt_arena *arena, const json_t *result);

/* That and the command that would search them, on standard output. */
void kt_print_unsearched(kt_arena *arena, const json_t *result);

/* One of a kernel's "calls": such as "Conv 'stem', Relu 'act'". It is the user's text. */
const char *kt_nodes_text(kt_arena *arena, const json_t *call);

/* A line under the table's last row for each of a kernel's calls; unless `in_full`, the first few.
 * With `has_times` they are from a profile, in which each has its "ms". */
void kt_add_calls(kt_table *table, const json_t *kernel, bool in_full, bool has_times);

#endif
