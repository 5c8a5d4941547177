/* A kernel's source as one text, so that it can be hashed, and built on another machine. */
#ifndef KT_SPEC_SOURCE_H
#define KT_SPEC_SOURCE_H

#include "spec/t1.h"

/* How a header of tuned values starts. Such a file is never a part of the source. */
#define KT_TUNED_HEADER_MARK "/* Written by kerntune compile"

/* `path`, as seen from the folder that the file `beside` is in. */
const char *kt_path_beside(kt_arena *arena, const char *beside, const char *path);

/* Replaces each `#include "FILE"` in `text`, which is the file `path`'s, by that file if it is
 * beside the includer or in one of `folders`, and each `#include <FILE>` if it is in one of those.
 * Their paths are appended to `included`. Line ends become "\n". */
kt_status kt_gather_source(kt_arena *arena, const char *path, const char *text, kt_words folders,
                           const char **source, kt_words *included);

/* Refuses a name or a value that a #define could not hold as it is. */
kt_status kt_check_definable(kt_parameter_list parameters);

/* As C spells it; a string stands for its contents. */
const char *kt_defined_value(kt_arena *arena, kt_datum value);

/* A line `#define NAME VALUE` for each parameter. */
const char *kt_definitions(kt_arena *arena, kt_parameter_list parameters, const int *choices);

#endif
