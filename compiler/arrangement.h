/* An arrangement: a layout for each tensor of a program. A producer stores straight into its
 * tensor's layout, so no arrangement needs a conversion. */
#ifndef KT_COMPILER_ARRANGEMENT_H
#define KT_COMPILER_ARRANGEMENT_H

#include "compiler/program.h"
#include "schedules/schedule.h"

/* A workload in particular layouts: the unit that is tuned and compiled. */
typedef struct kt_case {
  int workload;          /* of the program */
  int count;             /* its calls */
  const char *layouts;   /* of the operands that are not weights, and the output: "last->plain" */
  const kt_space *space; /* its nest holds the problem */
} kt_case;

typedef struct kt_arrangement {
  kt_layout activations; /* the layout of the feature maps between convolutions and pools */
  KT_LIST(kt_case) cases;
  const int *case_of_call;
} kt_arrangement;

typedef KT_LIST(const kt_arrangement *) kt_arrangement_list;

/* The distinct arrangements worth trying on `target`; at least one. */
kt_status kt_arrange(kt_arena *arena, const kt_program *program, const kt_target *target,
                     int threads, kt_arrangement_list *arrangements);

#endif
