/* A greedy knapsack over the instances whose schedules have a smaller alternative. */
#include "compiler/select/size.h"

#include <stdlib.h>

/* Shares of the weights' bytes. The whole is to stay within a tenth, with its code; a schedule that
 * adds less than the second merely pads its panels. */
static const double allowance = 0.07, padding = 0.02;

enum { ESTIMATED_ALTERNATIVES = 32 };

typedef struct replacement {
  int instance;
  kt_choice choice;
  double saved_bytes, seconds_per_byte;
} replacement;

/* What packing adds to the weights of one call. */
static kt_status added_bytes(kt_arena *arena, const kt_space *space, const kt_schedule *schedule,
                             double *bytes) {
  const kt_workload *workload = space->nest->problem.workload;
  kt_arena *scratch = kt_arena_child(arena);
  const kt_routine *routine;
  KT_TRY(kt_lower(scratch, space, schedule, &routine));
  *bytes = 0;
  for (int i = 0; i < workload->operand_count; i++) {
    const kt_tensor *tensor = &workload->tensors[i];
    const kt_buffer *buffer = &routine->buffers.items[i];
    if (tensor->role != KT_WEIGHT) continue;
    *bytes += (double)buffer->elements * (double)kt_dtype_size(buffer->dtype) -
              (double)kt_tensor_bytes(tensor->dtype, &tensor->shape);
  }
  kt_arena_destroy(scratch);
  return NULL;
}

static void add_estimated(kt_arena *arena, const kt_choice *choice, const kt_schedule *schedule,
                          kt_choice_list *list) {
  double seconds = choice->seconds * kt_estimate(schedule) / kt_estimate(&choice->schedule);
  KT_PUSH(arena, *list,
          (kt_choice){.schedule = *schedule, .origin = KT_DEFAULT, .seconds = seconds});
}

/* Of each algorithm that is expected to beat `direct` without adding to the weights. */
static void add_faster_algorithms(kt_arena *arena, const kt_space *space, const kt_choice *choice,
                                  const kt_schedule *direct, kt_choice_list *list) {
  for (int i = 0; i < space->variants.count; i++) {
    const kt_variant *variant = space->variants.items[i];
    if (!variant->template->effort || variant->needs_trial) continue;
    kt_schedule own = kt_default_of_variant(variant);
    if (variant->template->effort(variant->analysis, own.values).bytes == 0 &&
        kt_estimate(&own) < kt_estimate(direct))
      add_estimated(arena, choice, &own, list);
  }
}

/* The best known first: what the log has for strict schedules, and then compact algorithms and the
 * direct schedules with the least estimates. */
static kt_status list_alternatives(kt_arena *arena, kt_lookup *lookup,
                                   const kt_kernel_instance *instance, const kt_choice *choice,
                                   kt_choice_list *list) {
  kt_problem problem = instance->space->nest->problem;
  kt_kernel_instance strict = *instance;
  problem.is_strict = true;
  KT_TRY(kt_space_create(arena, &problem, &strict.space));
  kt_schedule_list best = kt_best_estimated(arena, strict.space, ESTIMATED_ALTERNATIVES);
  kt_choice exact = {0};
  if (!strict.space->is_restricted) {
    *list = kt_find_records(lookup, instance);
  } else {
    if (kt_find_exact(lookup, &strict, &exact)) KT_PUSH(arena, *list, exact);
    add_faster_algorithms(arena, instance->space, choice, best.items, list);
  }
  for (int i = 0; i < best.count; i++) add_estimated(arena, choice, &best.items[i], list);
  return NULL;
}

/* The first alternative that merely pads, or else the smallest. Saves nothing if none is smaller.
 */
static kt_status find_replacement(kt_arena *arena, kt_lookup *lookup,
                                  const kt_kernel_instance *instance, const kt_choice *choice,
                                  double added, replacement *found) {
  double tolerated = padding * kt_workload_effort(instance->space->nest->problem.workload).bytes,
         least = added;
  if (added <= tolerated) return NULL;
  kt_choice_list alternatives = {0};
  KT_TRY(list_alternatives(arena, lookup, instance, choice, &alternatives));
  for (int i = 0; i < alternatives.count && least > tolerated; i++) {
    kt_choice other = alternatives.items[i];
    double bytes;
    if (!kt_transfer_schedule(instance->space, &alternatives.items[i].schedule, &other.schedule))
      continue;
    KT_TRY(added_bytes(arena, instance->space, &other.schedule, &bytes));
    if (bytes > least - tolerated) continue;
    least = bytes;
    found->choice = other;
    found->saved_bytes = instance->count * (added - bytes);
    found->seconds_per_byte = (other.seconds - choice->seconds) / (added - bytes);
  }
  return NULL;
}

static int compare_costs(const void *first, const void *second) {
  const replacement *a = first, *b = second;
  if (a->seconds_per_byte == b->seconds_per_byte) return a->instance - b->instance;
  return a->seconds_per_byte > b->seconds_per_byte ? -1 : 1;
}

kt_status kt_limit_size(kt_arena *arena, kt_lookup *lookup, const kt_layout_assignment *assignment,
                        kt_choice *choices) {
  int count = assignment->instances.count;
  replacement *replacements = KT_NEW(arena, replacement, count);
  double room = allowance * (double)kt_program_weight_bytes(assignment->program);
  for (int i = 0; i < count; i++) {
    const kt_kernel_instance *instance = &assignment->instances.items[i];
    double added;
    KT_TRY(added_bytes(arena, instance->space, &choices[i].schedule, &added));

    replacements[i].instance = i;
    KT_TRY(find_replacement(arena, lookup, instance, &choices[i], added, &replacements[i]));
    room -= instance->count * added - replacements[i].saved_bytes;
  }
  if (count) qsort(replacements, (size_t)count, sizeof *replacements, compare_costs);
  for (const replacement *r = replacements; r < replacements + count; r++) {
    if (r->saved_bytes <= room) {
      room -= r->saved_bytes;
    } else if (r->saved_bytes > 0) {
      choices[r->instance] = r->choice;
    }
  }
  return NULL;
}
