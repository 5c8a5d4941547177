/* The keys under which a log holds the trials of kernel instances. The log has layouts as text, and
 * only these functions spell or read it. */
#ifndef KT_COMPILER_SELECT_RECORD_KEY_H
#define KT_COMPILER_SELECT_RECORD_KEY_H

#include "compiler/layout/assignment.h"
#include "db/log.h"

/* Times are ranked by their ratios to a key's one default, so a space that strictness has
 * restricted has a key of its own. */
typedef struct kt_key_layouts {
  kt_io_layouts io;
  bool is_restricted;
} kt_key_layouts;

kt_record_key kt_record_key_of(kt_arena *arena, const kt_kernel_instance *instance);

/* The same on another device, or for the space as it is with or without strictness. */
kt_record_key kt_record_key_on(kt_arena *arena, const kt_kernel_instance *instance,
                               const char *device, bool is_restricted);

/* False for a model's key, and for layouts that this version does not know. */
bool kt_read_key_layouts(const kt_record_key *key, kt_key_layouts *layouts);

#endif
