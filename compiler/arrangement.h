/* An arrangement: a layout for each tensor of a program. A producer stores straight into its
 * tensor's layout, so no arrangement needs a conversion. */
#ifndef KT_COMPILER_ARRANGEMENT_H
#define KT_COMPILER_ARRANGEMENT_H

#include "compiler/in_place.h"
#include "schedules/schedule.h"

/* A workload in particular layouts: the unit that is tuned and compiled. */
typedef struct kt_case {
  int workload;          /* of the program */
  int count;             /* its calls that run */
  const char *layouts;   /* of the operands that are not weights, and the output: "last->plain" */
  const kt_space *space; /* its nest holds the problem */
} kt_case;

typedef struct kt_arrangement {
  const kt_layout *layouts; /* of each tensor */
  KT_LIST(kt_case) cases;
  const int *case_of_call;
  const bool *is_in_place;    /* of each call: it does not run */
  const kt_lodging *lodgings; /* of each tensor */
} kt_arrangement;

typedef KT_LIST(const kt_arrangement *) kt_arrangement_list;

/* The layouts that a feature map may have on `target`. */
enum { KT_LAYOUT_CHOICES = 2 };
kt_layout kt_layout_choice(const kt_target *target, int choice);

/* What tensor `tensor` takes when `wanted` is asked of it. */
kt_layout kt_layout_of(const kt_program *program, int tensor, kt_layout wanted);

/* As in a case. `layouts` has one for each operand and one for the output. */
const char *kt_spell_layouts(kt_arena *arena, const kt_workload *workload,
                             const kt_layout *layouts);

/* Makes arrangements of one program, which share the spaces of the cases that they share. */
typedef struct kt_arranger kt_arranger;
kt_arranger *kt_arranger_create(kt_arena *arena, const kt_program *program, const kt_target *target,
                                int threads, bool is_strict);

/* `wanted` has a layout for each tensor, of which those of the feature maps count. */
kt_status kt_arrange(kt_arranger *arranger, const kt_layout *wanted,
                     const kt_arrangement **arrangement);

/* The distinct arrangements that ask one layout of all the feature maps; at least one. */
kt_status kt_arrange_uniformly(kt_arranger *arranger, kt_arrangement_list *arrangements);

/* Those of a workload's text on its own, not strict. Each has one case. */
kt_status kt_arrange_workload(kt_arena *arena, const char *text, const kt_target *target,
                              int threads, kt_arrangement_list *arrangements);

#endif
