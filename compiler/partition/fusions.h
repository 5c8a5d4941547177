/* Finding the calls of a program that could run as one block, and making the program that runs some
 * of them so. Both go by the graph's structure alone; selection decides which are worth it. */
#ifndef KT_COMPILER_PARTITION_FUSIONS_H
#define KT_COMPILER_PARTITION_FUSIONS_H

#include "compiler/partition/program.h"

/* Fills `program->fusions`, with chains whose inner tensors nothing else reads, and with siblings:
 * products of one input. */
void kt_find_fusions(kt_program *program);

/* The fusions that share no call and are together worth most by their `gains`. One flag for each;
 * NULL if none gains. */
const bool *kt_choose_fusions(kt_arena *arena, const kt_program *program, const double *gains);

/* A program with the same graph and no fusions of its own. NULL if two that are chosen share a
 * call. */
const kt_program *kt_fuse(const kt_program *program, const bool *is_fused);

#endif
