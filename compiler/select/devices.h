/* Which of a log's devices stand for the target, and which run the same code. */
#ifndef KT_COMPILER_SELECT_DEVICES_H
#define KT_COMPILER_SELECT_DEVICES_H

#include "base/listener.h"
#include "ir/target.h"

typedef struct kt_device_match kt_device_match;

kt_device_match *kt_device_match_create(kt_arena *arena, const kt_target *target);

/* Notes that the log has so many more record keys for a device, named by its identity. */
void kt_count_device(kt_device_match *match, const char *identity, int64_t keys);

/* Once all are counted. Times from different devices never compete, so a target that describes
 * several takes the one with the most keys, and says so to the listener. */
void kt_choose_device(kt_device_match *match, const kt_listener *listener);

/* The device whose records are exact. */
const char *kt_chosen_device(const kt_device_match *match);

/* An earlier release's name for it, which serves for the keys that it lacks; NULL if none. */
const char *kt_former_device(const kt_device_match *match);

/* Whether `identity` is either of those. */
bool kt_is_chosen_device(const kt_device_match *match, const char *identity);

/* Whether the device runs the same code as the target. */
bool kt_is_compatible_device(kt_device_match *match, const char *identity);

#endif
