/* Where each call runs among the directives of a graph's control flow. */
#ifndef KT_COMPILER_PARTITION_PLACEMENT_H
#define KT_COMPILER_PARTITION_PLACEMENT_H

#include "compiler/partition/program.h"

/* Sets the calls' slots, and sorts the calls by them. */
void kt_place_calls(kt_program *program);

#endif
