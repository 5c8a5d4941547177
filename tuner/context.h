/* Within tuner/: the state of one run of kt_tune. */
#ifndef KT_TUNER_CONTEXT_H
#define KT_TUNER_CONTEXT_H

#include "tuner/search/search.h"
#include "tuner/tasks/task.h"
#include "tuner/tune.h"

/* A layout assignment, with the task of each instance; NULL for one that is not tuned here. */
typedef struct kt_layout_candidate {
  const kt_layout_assignment *assignment;
  kt_task **tasks;
  const double **fixed_seconds; /* of each instance without a task; see kt_fixed_seconds_of */
} kt_layout_candidate;

typedef struct kt_tune_model {
  const kt_program *program;
  kt_layout_assigner *assigner;
  kt_lookup *lookup;
  size_t weight_bytes; /* that a run reads, as the defaults pack them */

  /* The first is what compiling takes when nothing is tuned. */
  KT_LIST(kt_layout_candidate) layout_candidates;
  kt_map fixed_seconds; /* by space */
  int calibrations, calibrated_candidates;
  double calibrating; /* the seconds that those have taken */
  double slowness;    /* during those: see kt_trust_in. 0 before the first */
} kt_tune_model;

typedef struct kt_tune_context {
  kt_arena *arena;
  const kt_tune_options *options;
  kt_setting setting;
  kt_toolchain toolchain;
  KT_LIST(kt_runner *) runners;
  kt_peak peak;
  kt_trial common_trial; /* what all the trials have in common */

  KT_LIST(kt_tune_model) models;
  kt_task_list tasks;
  kt_map tasks_by_key; /* see kt_find_task */
  kt_map workloads;    /* the position of each that has knobs, by its key */
  kt_map units;        /* of the code that tasks keep, by hash */
  kt_search search;

  int64_t trials, failed;
  double build_seconds; /* of a candidate, on average, with all cores building */
  int noisy_batches;    /* in a row */
  int layout_searches;  /* the times that they were considered */
  int inheritances;     /* the times that blocks were offered their members' tiles */
  bool is_resumed;      /* the log had trials of some task */
  bool has_converged, has_warned_of_noise;
} kt_tune_context;

bool kt_is_interrupted(const kt_tune_context *tuner);
kt_status kt_interrupted_tuning(void);

/* Starts the workers, and sets the target to the device that they reach. */
kt_status kt_start_workers(kt_tune_context *tuner);
kt_status kt_measure_device_peak(kt_tune_context *tuner);

/* Adds a program with all its layout assignments, or a further layout assignment of one. */
kt_status kt_add_model(kt_tune_context *tuner, const kt_program *program);
kt_status kt_add_layout_candidate(kt_tune_context *tuner, kt_tune_model *model,
                                  const kt_layout_assignment *assignment);

/* Puts a task among the run's, as that of a workload's text in those layouts. */
void kt_add_task(kt_tune_context *tuner, const char *workload, const kt_io_layouts *layouts,
                 kt_task *task);

/* The run's task of a workload's text in those layouts, or NULL. */
kt_task *kt_find_task(const kt_tune_context *tuner, const char *workload,
                      const kt_io_layouts *layouts);

/* That of a fusion in the layouts of an assignment that has none, or NULL. */
kt_task *kt_find_block_task(const kt_tune_context *tuner, const kt_layout_candidate *unfused,
                            const kt_fusion *fusion);

/* A task that is yet to be loaded, and is not among the run's. */
kt_task *kt_make_task(kt_tune_context *tuner, const kt_kernel_instance *instance);

/* Gives the cost model what the log has of other workloads, thread counts and devices. */
kt_status kt_warm_start(kt_tune_context *tuner);

/* Adds layout assignments that mix layouts, if it is time to and they look faster. */
kt_status kt_consider_mixed_layouts(kt_tune_context *tuner);

/* Adds the blocks that the estimate would fuse in the model's first assignment, as its new first,
 * and in another the ones that it leaves in doubt. */
kt_status kt_add_estimated_fusions(kt_tune_context *tuner, kt_tune_model *model);

/* Adds an assignment that fuses just the blocks that were measured to gain, if that looks faster.
 * With `can_measure`, in the best layouts also those that have no task but are estimated to. */
kt_status kt_consider_fusions(kt_tune_context *tuner, bool can_measure);

/* If it is time to, gives each block that may still gain its members' best tiles to try. */
void kt_offer_member_tiles(kt_tune_context *tuner);

/* The last member's best schedule as one of the block's, if a template of that `extends` it. */
bool kt_extend_last_member(const kt_layout_candidate *unfused, const kt_fusion *fusion,
                           const kt_space *block, kt_schedule *schedule);

/* Of one call of an instance that has no task: its estimate, until a calibration corrects it. */
double *kt_fixed_seconds_of(kt_tune_model *model, const kt_space *space);

/* The time of one call within a model, with the best schedule so far. */
double kt_task_seconds(const kt_task *task);
double kt_instance_seconds(const kt_layout_candidate *layout, int instance);
double *kt_seconds_of_instances(kt_arena *arena, const kt_layout_candidate *layout);

/* The time of one run with the best schedules so far, or with the defaults. */
double kt_layout_seconds(const kt_layout_candidate *layout, bool with_defaults);
bool kt_layout_is_measured(const kt_layout_candidate *layout);

/* The fastest of those that are measured; the first if none is. */
const kt_layout_candidate *kt_best_layout_candidate(const kt_tune_model *model);

/* The common part of a new trial, dated later than any before. */
kt_trial kt_new_trial(kt_tune_context *tuner);

#endif
