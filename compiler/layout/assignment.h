/* A layout assignment: a layout for each tensor of a program. A producer stores straight into its
 * tensor's layout, so no assignment needs a conversion. */
#ifndef KT_COMPILER_LAYOUT_ASSIGNMENT_H
#define KT_COMPILER_LAYOUT_ASSIGNMENT_H

#include "compiler/layout/aliases.h"
#include "compiler/layout/io_layouts.h"
#include "schedules/schedule.h"

/* A workload in particular layouts: the unit that is tuned and compiled. */
typedef struct kt_kernel_instance {
  int workload; /* of the program */
  int count;    /* its calls that run */
  kt_io_layouts layouts;
  const kt_space *space; /* its nest holds the problem */
} kt_kernel_instance;

typedef struct kt_layout_assignment {
  const kt_layout *layouts; /* of each tensor */
  KT_LIST(kt_kernel_instance) instances;
  const int *instance_of_call;
  const bool *is_in_place; /* of each call: it does not run */
  const kt_alias *aliases; /* of each tensor */
} kt_layout_assignment;

typedef KT_LIST(const kt_layout_assignment *) kt_assignment_list;

/* The layouts that a feature map may have on `target`. */
enum { KT_LAYOUT_CHOICES = 2 };
kt_layout kt_layout_choice(const kt_target *target, int choice);

/* What tensor `tensor` takes when `wanted` is asked of it. */
kt_layout kt_layout_of(const kt_program *program, int tensor, kt_layout wanted);

/* Makes assignments for one program. An instance that is in several has one space for them all. */
typedef struct kt_layout_assigner kt_layout_assigner;
kt_layout_assigner *kt_layout_assigner_create(kt_arena *arena, const kt_program *program,
                                              const kt_target *target, int threads, bool is_strict);

/* `wanted` has a layout for each tensor, of which those of the feature maps count. */
kt_status kt_assign_layouts(kt_layout_assigner *assigner, const kt_layout *wanted,
                            const kt_layout_assignment **assignment);

/* The distinct assignments that ask one layout of all the feature maps; at least one. */
kt_status kt_uniform_assignments(kt_layout_assigner *assigner, kt_assignment_list *assignments);

/* Those of a workload's text on its own, not strict. Each has one instance. */
kt_status kt_workload_assignments(kt_arena *arena, const char *text, const kt_target *target,
                                  int threads, kt_assignment_list *assignments);

#endif
