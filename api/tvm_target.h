/* TVM's other two ways to give a target, as target strings. */
#ifndef KT_API_TVM_TARGET_H
#define KT_API_TVM_TARGET_H

#include "base/status.h"
#include "base/text.h"

/* The string for a tag such as "nvidia/nvidia-a100". KT_NOT_FOUND if `tag` is not of a family of
 * TVM's tags, and KT_UNSUPPORTED, with the remedy, for another of that family. */
kt_status kt_tag_string(kt_arena *arena, const char *tag, const char **text);

/* The string for `given`, which may be TVM's JSON form; any other text stays as it is. */
kt_status kt_target_string(kt_arena *arena, const char *given, const char **text);

#endif
