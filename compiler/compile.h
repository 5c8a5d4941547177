/* The compiler's last step: from a program and its schedules to an artifact. */
#ifndef KT_COMPILER_COMPILE_H
#define KT_COMPILER_COMPILE_H

#include "compiler/select/selection.h"
#include "runtime/artifact.h"

typedef struct kt_compilation {
  kt_artifact artifact;   /* in the arena; kt_artifact_encode gives the file */
  int spilling_instances; /* GPU: those whose kernels spill registers, where the compiler says */
} kt_compilation;

/* If `dump_folder` is not NULL it is created, and gets graph.txt and, for each case, the loop nest,
 * the generated source and the assembly. */
kt_status kt_compile(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                     const kt_selection *selection, const char *dump_folder,
                     kt_compilation *compilation);

#endif
