/* The compiler: from an ONNX model to an artifact. compile.c lists its passes. */
#ifndef KT_COMPILER_COMPILE_H
#define KT_COMPILER_COMPILE_H

#include "compiler/codegen/build.h"
#include "compiler/onnx/import.h"
#include "compiler/plan/weights.h"
#include "compiler/select/selection.h"
#include "runtime/artifact.h"

enum { KT_HIGHEST_LEVEL = 3 };

typedef struct kt_model_source {
  const char *name; /* the path, unless it is in memory */
  bool is_in_memory;
  kt_bytes bytes;
  const kt_workload *workload; /* if not NULL, it stands for the model */
} kt_model_source;

/* What the passes have made so far, in order and in the arena. The rest is zero. */
typedef struct kt_compilation {
  const kt_program *program;
  const kt_selection *selection; /* with ranges, that of the samples */
  const kt_selection *compiled;  /* with ranges, the model's own; otherwise the same */
  kt_batch code;                 /* a build for each kernel instance of that */
  kt_weight_list weights;
  kt_artifact artifact; /* kt_artifact_encode gives the file */
} kt_compilation;

/* Lets the caller look at a compilation, and end it by failing. */
typedef kt_status kt_compile_hook(void *context, const kt_compilation *compilation);

typedef struct kt_compile_options {
  kt_import_options import;
  int level; /* of -O */

  /* For tuning and listing, which need only the program. The members below are then not read. */
  bool stops_after_partition;

  const kt_setting *setting;
  const char *dump_folder;          /* for listings; NULL: none */
  kt_compile_hook *before_select;   /* may be NULL */
  kt_compile_hook *before_generate; /* may be NULL */
  void *hook_context;
} kt_compile_options;

kt_status kt_compile(kt_arena *arena, const kt_model_source *model,
                     const kt_compile_options *options, kt_compilation *compilation);

#endif
