/* A block's members as routines that its kernel calls. Each is built by a template of its own, from
 * the schedule with the least estimate, and with a register tile that the block's knobs may set. */
#ifndef KT_SCHEDULES_BLOCKS_MEMBERS_H
#define KT_SCHEDULES_BLOCKS_MEMBERS_H

#include "schedules/schedule.h"

enum { KT_MOST_MEMBERS = 8, KT_TILED_MEMBERS = 4, KT_TILE_KNOBS = 4 };
enum { KT_MEMBER_KNOBS = KT_TILED_MEMBERS * KT_TILE_KNOBS };

/* Of the first members that have a tile. 0 leaves one to the estimate, and out of the text. */
extern const char *const kt_member_epilogues[];
#define KT_TILE_KNOB_NAMES(n)                                                                      \
  {"rows" n, .is_added = true}, {"vectors" n, .is_added = true}, {"unroll" n, .is_added = true}, { \
    "epilogue" n, kt_member_epilogues, .is_added = true                                            \
  }
#define KT_MEMBER_KNOB_NAMES                                                                       \
  KT_TILE_KNOB_NAMES("1"), KT_TILE_KNOB_NAMES("2"), KT_TILE_KNOB_NAMES("3"), KT_TILE_KNOB_NAMES("4")

typedef struct kt_member_plans {
  int count;
  const kt_space *spaces[KT_MOST_MEMBERS];
  kt_schedule defaults[KT_MOST_MEMBERS];
} kt_member_plans;

/* False if the block has too many, or if two of them could want a weight packed differently. */
bool kt_can_call_members(kt_arena *arena, const kt_workload *block);

/* The port that holds a tensor of the block, or -1. */
int kt_port_of(const kt_workload *block, int tensor);

/* Gives each of the block's tensors that is a port the buffer of that port. */
void kt_place_ports(const kt_workload *block, int *buffers);

/* Member `index` on its own. Between members, feature maps have their channels last. */
kt_problem kt_member_problem(kt_arena *arena, const kt_problem *block, int index);

/* Appends a member. Its default is sought from `like`, or from scratch if that is NULL, in which
 * case the best tiles are offered in the KT_MEMBER_KNOBS `choices`. False if it has no schedule. */
bool kt_plan_member(kt_arena *arena, const kt_problem *problem, const kt_schedule *like,
                    kt_member_plans *plans, kt_knob_values *choices);

/* Legalises the KT_MEMBER_KNOBS `values`, and gives each member's schedule. */
void kt_legalize_members(const kt_member_plans *plans, int *values, kt_schedule *schedules);

/* Sets the KT_MEMBER_KNOBS `values` as kt_template's `inherit` does. */
void kt_inherit_member_tiles(const kt_member_plans *plans, const kt_schedule *alone, int *values);

/* A routine of several kernels needs its barriers. A tile of another size adds none. */
bool kt_has_one_kernel(kt_arena *arena, const kt_space *space, const kt_schedule *schedule);

/* A member that is lowered, with a place for each of its arguments and for its scratch. */
typedef struct kt_callee {
  const kt_routine *routine;
  kt_address *arguments;
} kt_callee;

/* `buffers` has the caller's for each tensor of the block. Packs the caller's weights as the member
 * wants them, and adds scratch for its temporaries. Members that never run at once may
 * share one buffer for their own scratch, which grows to suit; without `common` it gets a new one.
 */
kt_callee kt_lower_member(kt_builder *b, const kt_member *member, const kt_space *space,
                          const kt_schedule *schedule, const int *buffers, const int *common);

/* Adds a kernel for each of the callee's, with the same tasks. */
void kt_call_in_turn(kt_builder *b, kt_callee callee);

#endif
