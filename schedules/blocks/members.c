/* Choosing the schedules of a block's members, and placing their arguments. */
#include "schedules/blocks/members.h"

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

void kt_place_ports(const kt_workload *block, int *buffers) {
  for (int port = 0; port < block->port_count; port++)
    buffers[kt_port_position(block, port)] = port;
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

const char *const kt_member_epilogues[] = {"estimated", "unrolled", "looped", "pipelined", NULL};

/* A member's knobs that the block sets, in the order of KT_TILE_KNOB_NAMES. */
static const char *const tile_knobs[KT_TILE_KNOBS] = {"rows", "vectors", "unroll", "epilogue"};

/* Their positions, or -1. False if it has no rows and vectors. */
static bool find_tile(const kt_variant *variant, int knobs[KT_TILE_KNOBS]) {
  for (int k = 0; k < KT_TILE_KNOBS; k++) {
    knobs[k] = variant->knob_count - 1;
    while (knobs[k] >= 0 && strcmp(variant->knobs[knobs[k]].name, tile_knobs[k]) != 0) knobs[k]--;
  }
  return knobs[0] >= 0 && knobs[1] >= 0;
}

/* A named knob's values start at 0, and the block counts them from 1. */
static int origin_of(const kt_variant *variant, int knob) {
  return variant->knobs[knob].words != NULL;
}

static int block_value(const kt_schedule *member, int knob) {
  return knob < 0 ? 0 : member->values[knob] + origin_of(member->variant, knob);
}

bool kt_plan_member(kt_arena *arena, const kt_problem *problem, const kt_schedule *like,
                    kt_member_plans *plans, kt_knob_values *choices) {
  int index = plans->count++, tile[KT_TILE_KNOBS];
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
  for (int i = 0; i < index; i++)
    first += KT_TILE_KNOBS * find_tile(plans->defaults[i].variant, tile);
  if (first >= KT_MEMBER_KNOBS || !find_tile(chosen->variant, tile)) return true;
  for (const kt_schedule *other = best.items; other < best.items + best.count; other++) {
    for (int k = 0; k < KT_TILE_KNOBS && other->variant == chosen->variant; k++)
      kt_offer(&choices[first + k], block_value(other, tile[k]));
  }
  return true;
}

/* Sets `member` by the block's knobs `own`, and those to what then differs from its default. */
static void legalize_member(const int *tile, int *own, kt_schedule *member) {
  kt_schedule changed = *member;
  for (int k = 0; k < KT_TILE_KNOBS; k++) {
    if (own[k] && tile[k] >= 0)
      changed.values[tile[k]] = own[k] - origin_of(member->variant, tile[k]);
  }
  bool differs = !kt_schedule_equal(&changed, member) && kt_legalize_schedule(&changed);
  int same = 0;
  for (int k = 0; k < KT_TILE_KNOBS; k++)
    same += block_value(&changed, tile[k]) == block_value(member, tile[k]);
  differs &= same < KT_TILE_KNOBS;
  for (int k = 0; k < KT_TILE_KNOBS; k++) own[k] = differs ? block_value(&changed, tile[k]) : 0;
  if (differs) *member = changed;
}

void kt_legalize_members(const kt_member_plans *plans, int *values, kt_schedule *schedules) {
  int *own = values, tile[KT_TILE_KNOBS];
  for (int i = 0; i < plans->count; i++) {
    schedules[i] = plans->defaults[i];
    if (own == values + KT_MEMBER_KNOBS || !find_tile(schedules[i].variant, tile)) continue;
    legalize_member(tile, own, &schedules[i]);
    own += KT_TILE_KNOBS;
  }
  while (own < values + KT_MEMBER_KNOBS) *own++ = 0;
}

/* A tile is of no use in another template, or with vectors of another width. */
static bool is_alike(const kt_schedule *a, const kt_schedule *b) {
  if (!a->variant || a->variant->template != b->variant->template) return false;
  return strcmp(a->variant->knobs[0].name, "lanes") != 0 || a->values[0] == b->values[0];
}

void kt_inherit_member_tiles(const kt_member_plans *plans, const kt_schedule *alone, int *values) {
  int *own = values, tile[KT_TILE_KNOBS];
  for (int i = 0; i < plans->count && own < values + KT_MEMBER_KNOBS; i++) {
    if (!find_tile(plans->defaults[i].variant, tile)) continue;
    for (int k = 0; k < KT_TILE_KNOBS && is_alike(&alone[i], &plans->defaults[i]); k++)
      own[k] = block_value(&alone[i], tile[k]);
    own += KT_TILE_KNOBS;
  }
}

bool kt_has_one_kernel(kt_arena *arena, const kt_space *space, const kt_schedule *schedule) {
  kt_arena *scratch = kt_arena_child(arena);
  const kt_routine *routine;
  kt_status status = kt_lower(scratch, space, schedule, &routine);
  bool is_so = !status && routine->kernels.count == 1 &&
               kt_routine_argument_count(routine) == space->nest->problem.workload->port_count;
  kt_status_free(status);
  kt_arena_destroy(scratch);
  return is_so;
}

kt_callee kt_lower_member(kt_builder *b, const kt_member *member, const kt_space *space,
                          const kt_schedule *schedule, const int *buffers, const int *common) {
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
    arguments[i].buffer = is_port ? buffers[member->tensors[i]]
                                  : kt_add_scratch(b, KT_SHARED, buffer->dtype, buffer->elements);
    if (!buffer->packing.rank) continue;
    kt_buffer *weight = &b->routine->buffers.items[arguments[i].buffer];
    weight->packing = buffer->packing, weight->elements = buffer->elements;
  }
  arguments[count].buffer = common ? *common : kt_add_scratch(b, KT_SHARED, KT_UINT8, 0);
  int64_t *room = &b->routine->buffers.items[arguments[count].buffer].elements;
  *room = kt_greater(*room, (int64_t)kt_shared_offset(routine, routine->buffers.count));
  return (kt_callee){.routine = routine, .arguments = arguments};
}

void kt_call_in_turn(kt_builder *b, kt_callee callee) {
  for (int k = 0; k < callee.routine->kernels.count; k++) {
    const kt_expr *task = kt_begin_kernel(b, callee.routine->kernels.items[k]->tasks, 0, 1)->task;
    kt_call_site site = {.callee = callee.routine, .kernel = k, .arguments = callee.arguments};
    kt_call_kernel(b, &site, task, kt_offset(b->pool, task, 1));
  }
}
