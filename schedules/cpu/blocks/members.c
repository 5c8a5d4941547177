/* Choosing the schedules of a block's members, and placing their arguments. */
#include "schedules/cpu/blocks/members.h"

#include <string.h>

#include "ir/feature_maps.h"

enum { OFFERED_TILES = 8 };

bool kt_can_call_members(kt_arena *arena, const kt_workload *block) {
  for (int weight = 0; weight < block->operand_count; weight++) {
    int readers = 0, reductions = 0;
    for (int at = block->operand_count;
         at < block->count && block->tensors[weight].role == KT_WEIGHT; at++) {
      if (!kt_stage_reads(arena, &block->tensors[at], weight)) continue;
      readers++, reductions += block->tensors[at].reducer != KT_NO_REDUCER;
    }
    if (reductions && readers > 1) return false;
  }
  return block->member_count <= KT_MOST_MEMBERS;
}

int kt_port_of(const kt_workload *block, int tensor) {
  int port = block->port_count - 1;
  while (port >= 0 && kt_port_position(block, port) != tensor) port--;
  return port;
}

kt_problem kt_member_problem(kt_arena *arena, const kt_problem *block, int index) {
  const kt_workload *whole = block->workload;
  const kt_member *member = &whole->members[index];
  const bool *is_feature_map = kt_find_feature_maps(arena, whole->tensors, whole->count);
  kt_layout *layouts = KT_NEW(arena, kt_layout, member->workload->port_count);
  for (int i = 0; i < member->workload->port_count; i++) {
    int tensor = member->tensors[i], port = kt_port_of(whole, tensor);
    kt_layout within = is_feature_map[tensor] ? KT_CHANNELS_LAST : KT_PLAIN;
    layouts[i] = port >= 0 ? block->layouts[port]
                           : kt_legalize_layout(within, &whole->tensors[tensor].shape);
  }
  /* Whether a block mixes inputs goes by its own template's name, so no member may. */
  return (kt_problem){.workload = member->workload,
                      .layouts = layouts,
                      .target = block->target,
                      .threads = block->threads,
                      .is_strict = true};
}

/* The knobs `rows` and `vectors`; false if it has no such tile. */
static bool find_tile(const kt_variant *variant, int knobs[2]) {
  knobs[0] = knobs[1] = -1;
  for (int i = 0; i < variant->knob_count; i++) {
    if (strcmp(variant->knobs[i].name, "rows") == 0) knobs[0] = i;
    if (strcmp(variant->knobs[i].name, "vectors") == 0) knobs[1] = i;
  }
  return knobs[0] >= 0 && knobs[1] >= 0;
}

bool kt_plan_member(kt_arena *arena, const kt_problem *problem, const kt_schedule *like,
                    kt_member_plans *plans, kt_knob_values *choices) {
  int index = plans->count++, tile[2];
  kt_status status = kt_space_create(arena, problem, &plans->spaces[index]);
  kt_status_free(status);
  if (status) return false;
  kt_schedule *chosen = &plans->defaults[index];
  if (like && kt_transfer_schedule(plans->spaces[index], like, chosen)) {
    *chosen = kt_descend(*chosen, 0);
    return true;
  }
  kt_schedule_list best = kt_best_estimated(arena, plans->spaces[index], OFFERED_TILES);
  *chosen = best.items[0];
  int first = 0;
  for (int i = 0; i < index; i++) first += 2 * find_tile(plans->defaults[i].variant, tile);
  if (first == KT_MEMBER_KNOBS || !find_tile(chosen->variant, tile)) return true;
  for (int i = 0; i < 2 * best.count; i++) {
    const kt_schedule *other = &best.items[i / 2];
    if (other->variant == chosen->variant)
      kt_offer(&choices[first + i % 2], other->values[tile[i % 2]]);
  }
  return true;
}

void kt_legalize_members(const kt_member_plans *plans, int *values, kt_schedule *schedules) {
  int *own = values, tile[2];
  for (int i = 0; i < plans->count; i++) {
    schedules[i] = plans->defaults[i];
    if (own == values + KT_MEMBER_KNOBS || !find_tile(schedules[i].variant, tile)) continue;
    kt_schedule changed = schedules[i];
    for (int k = 0; k < 2; k++) changed.values[tile[k]] = own[k] ? own[k] : changed.values[tile[k]];
    bool differs = (own[0] || own[1]) && kt_legalize_schedule(&changed) &&
                   (changed.values[tile[0]] != schedules[i].values[tile[0]] ||
                    changed.values[tile[1]] != schedules[i].values[tile[1]]);
    if (differs) schedules[i] = changed;
    for (int k = 0; k < 2; k++) *own++ = differs ? changed.values[tile[k]] : 0;
  }
  while (own < values + KT_MEMBER_KNOBS) *own++ = 0;
}

static int add_scratch(kt_builder *b, kt_dtype dtype, int64_t elements) {
  return kt_add_buffer(
      b,
      &(kt_buffer){.storage = KT_SHARED, .dtype = dtype, .elements = elements, .is_written = true});
}

kt_callee kt_lower_member(kt_builder *b, const kt_member *member, const kt_space *space,
                          const kt_schedule *schedule, const int *buffers) {
  kt_arena *arena = kt_pool_arena(b->pool);
  kt_builder *own = kt_builder_create(kt_pool_create(arena));
  kt_nest_add_buffers(own, space->nest);
  schedule->variant->template->build(own, schedule->variant->analysis, schedule->values);
  const kt_routine *routine = own->routine;
  int count = kt_routine_argument_count(routine);
  kt_address *arguments = KT_NEW(arena, kt_address, count + 1);
  for (int i = 0; i <= count; i++) arguments[i].index = kt_int(b->pool, 0);
  for (int i = 0; i < count; i++) {
    const kt_buffer *buffer = &routine->buffers.items[i];
    bool is_port = i < member->workload->port_count;
    arguments[i].buffer =
        is_port ? buffers[member->tensors[i]] : add_scratch(b, buffer->dtype, buffer->elements);
    if (!buffer->packing.rank) continue;
    kt_buffer *weight = &b->routine->buffers.items[arguments[i].buffer];
    weight->packing = buffer->packing, weight->elements = buffer->elements;
  }
  arguments[count].buffer =
      add_scratch(b, KT_UINT8, (int64_t)kt_shared_offset(routine, routine->buffers.count));
  return (kt_callee){.routine = routine, .arguments = arguments};
}
