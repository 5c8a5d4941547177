/* A device to test on, and kernels loaded onto it. Everything is released when the arena dies. */
#ifndef KT_TESTS_SUPPORT_RIG_H
#define KT_TESTS_SUPPORT_RIG_H

#include "runtime/driver.h"
#include "schedules/schedule.h"
#include "tests/support/check.h"

typedef struct kt_rig {
  kt_arena *arena;
  kt_target target;
  const kt_driver *driver;
  kt_device device;
  int threads; /* of its spaces and sequences; 1 at first */
} kt_rig;

/* The first device of the kind that $KT_TEST_TARGET names, or the CPU. "host", "cuda" and "opencl"
 * take the target from the device. */
kt_rig *kt_rig_open(kt_arena *arena);

/* Device memory that holds `contents`, unless that is NULL. */
const kt_memory *kt_rig_memory(kt_rig *rig, const void *contents, size_t size);

/* A workload, given as text, whose activations have `layout` where it fits; and its space. */
kt_problem kt_rig_problem(kt_rig *rig, const char *text, kt_layout layout);
const kt_space *kt_rig_space(kt_rig *rig, const char *text, kt_layout layout);

/* A random schedule of variant number `variant`. */
kt_schedule kt_random_of_variant(const kt_space *space, int variant, kt_random *random);

kt_bytes kt_rig_compile(kt_rig *rig, const kt_routine *routine);
kt_code_handle *kt_rig_load(kt_rig *rig, kt_bytes unit);

/* A launch of one of the routine's kernels. The arguments are copied. */
kt_launch kt_rig_launch(kt_rig *rig, const kt_routine *routine, int entry, kt_code_handle *code,
                        const kt_argument *arguments);

/* The launches are copied. */
kt_sequence_handle *kt_rig_prepare(kt_rig *rig, const kt_launch *launches, int count);

/* Compiles the routine and runs its kernels once. */
void kt_rig_run(kt_rig *rig, const kt_routine *routine, const kt_argument *arguments);

/* Runs a schedule, and returns its output in the problem's layout. `tensors` are the workload's,
 * with row-major data for its operands. What is not written has all its bits set. */
const void *kt_rig_output(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                          const kt_tensor *tensors);

/* The same for each output of a block. */
const void *const *kt_rig_outputs(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                                  const kt_tensor *tensors);

/* As kt_rig_output, with the output in the memory of an operand. */
const void *kt_rig_output_over(kt_rig *rig, const kt_space *space, const kt_schedule *schedule,
                               const kt_tensor *tensors, int operand);

/* One of the integers that follow `random`. */
#define ANY(random, ...)                                                                           \
  ((const int[]){__VA_ARGS__})[kt_random_below(random, KT_COUNT(((const int[]){__VA_ARGS__})))]

/* The workload's tensors, with random elements for its operands and room for its output. Narrow
 * integers take their whole range. */
kt_tensor *kt_random_tensors(kt_arena *arena, const kt_workload *workload, kt_random *random);

/* A tensor's data in `layout`. */
const void *kt_arranged(kt_arena *arena, const kt_tensor *tensor, kt_layout layout);

/* The number in an environment variable, or `usual`. */
uint64_t kt_test_setting(const char *name, uint64_t usual);

#endif
