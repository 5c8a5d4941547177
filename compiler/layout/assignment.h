/* A layout assignment: a layout for each tensor of a program. A producer stores straight into its
 * tensor's layout, so no assignment needs a conversion. */
#ifndef KT_COMPILER_LAYOUT_ASSIGNMENT_H
#define KT_COMPILER_LAYOUT_ASSIGNMENT_H

#include "compiler/layout/aliases.h"
#include "compiler/layout/io_layouts.h"
#include "runtime/sizes.h"
#include "schedules/schedule.h"

/* A workload in particular layouts: the unit that is tuned and compiled. */
typedef struct kt_kernel_instance {
  int workload; /* of the program */
  int count;    /* its calls that run */
  kt_io_layouts layouts;
  const kt_space *space; /* its nest holds the problem */
} kt_kernel_instance;

typedef struct kt_sized_calls {
  kt_sizes sizes;
  const int *instance_of_call;
} kt_sized_calls;

typedef struct kt_layout_assignment {
  const bool *is_fused;      /* of each of the assigner's program's fusions; NULL: none is */
  const kt_program *program; /* with those applied; the calls and workloads below are its own */
  const kt_layout *layouts;  /* of each tensor */
  KT_LIST(kt_kernel_instance) instances;
  const int *instance_of_call;
  const bool *is_in_place;       /* of each call: it does not run */
  const kt_alias *aliases;       /* of each tensor */
  KT_LIST(kt_sized_calls) plans; /* with ranges: the instances to run near each of several sizes */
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

/* For a program with ranges, before any assignment: the sizes that its spaces are made for. */
void kt_assign_for_sizes(kt_layout_assigner *assigner, const kt_sizes *sizes);

/* `wanted` has a layout for each tensor, of which those of the feature maps count. */
kt_status kt_assign_layouts(kt_layout_assigner *assigner, const kt_layout *wanted,
                            const kt_layout_assignment **assignment);

/* The same with some fusions. Gives NULL if they share a call, or if one has no schedule. */
kt_status kt_assign_fused(kt_layout_assigner *assigner, const kt_layout *wanted,
                          const bool *is_fused, const kt_layout_assignment **assignment);

/* A fusion in the layouts of an assignment that has none. */
typedef struct kt_fused_instance {
  kt_kernel_instance instance; /* without a space if no template serves it */
  double seconds;              /* estimated, of its default */
} kt_fused_instance;

kt_io_layouts kt_fusion_layouts(const kt_layout_assignment *unfused, const kt_fusion *fusion);

/* Gives one for each fusion. */
kt_status kt_fused_instances(kt_layout_assigner *assigner, const kt_layout_assignment *unfused,
                             const kt_fused_instance **instances);

/* The time of a fusion's calls when they run one by one, from that of each instance. */
double kt_unfused_seconds(const kt_layout_assignment *unfused, const kt_fusion *fusion,
                          const double *seconds);

/* Untuned, a block is fused if it is estimated to take less than this share of that. */
#define KT_WORTHWHILE_FUSION 0.98

/* The distinct assignments that ask one layout of all the feature maps; at least one. */
kt_status kt_uniform_assignments(kt_layout_assigner *assigner, kt_assignment_list *assignments);

/* Those of a workload's text on its own, not strict. Each has one instance. */
kt_status kt_workload_assignments(kt_arena *arena, const char *text, const kt_target *target,
                                  int threads, kt_assignment_list *assignments);

#endif
