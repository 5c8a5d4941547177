/* The files that come with Kerntune, found from the path of its program or library. */
#ifndef KT_API_INSTALLATION_H
#define KT_API_INSTALLATION_H

#include "base/text.h"

/* The words that start a worker, ending in NULL: the shell command `runner`, or if that is NULL,
 * the kerntune-worker of this installation. */
kt_status kt_worker_command(kt_arena *arena, const char *runner, const char *const **words);

/* The paths of the files in configs/<folder> whose names end in `suffix`, sorted. configs/ is
 * beside the program in a build, and is share/kerntune once installed. */
kt_words kt_shipped_files(kt_arena *arena, const char *folder, const char *suffix);

#endif
