/* The options of every command: one table, which drives both parsing and help. */
#ifndef KT_CLI_OPTIONS_H
#define KT_CLI_OPTIONS_H

#include "base/option_field.h"
#include "kerntune/compiler.h"

typedef enum kt_option_id {
  KT_NO_OPTION, /* ends a list */
  KT_OPTION_OUTPUT,
  KT_OPTION_OUTPUT_DIR,
  KT_OPTION_INPUT,
  KT_OPTION_WORKLOAD,
  KT_OPTION_WORKLOADS,
  KT_OPTION_COMPILED_WORKLOAD,
  KT_OPTION_TARGET,
  KT_OPTION_THREADS,
  KT_OPTION_RUN_THREADS,
  KT_OPTION_DB,
  KT_OPTION_NO_PACKS,
  KT_OPTION_SHAPE,
  KT_OPTION_DIM,
  KT_OPTION_STATE,
  KT_OPTION_CONSTANT,
  KT_OPTION_TYPICAL,
  KT_OPTION_PROBLEM_SIZE,
  KT_OPTION_TIMED_SHAPE,
  KT_OPTION_TIMED_DIM,
  KT_OPTION_LEVEL,
  KT_OPTION_STRICT,
  KT_OPTION_TF32,
  KT_OPTION_TIME,
  KT_OPTION_TRIALS,
  KT_OPTION_SEED,
  KT_OPTION_PRESET,
  KT_OPTION_SEARCH,
  KT_OPTION_REPLAY,
  KT_OPTION_RUNNER,
  KT_OPTION_TUNED_DEVICE,
  KT_OPTION_SHARD,
  KT_OPTION_REQUIRE_TUNED,
  KT_OPTION_OPTIMIZE,
  KT_OPTION_DUMP,
  KT_OPTION_DEVICE,
  KT_OPTION_RUNS,
  KT_OPTION_PROFILE,
  KT_OPTION_EXPORT,
  KT_OPTION_ONLY_TARGET,
  KT_OPTION_OPERATOR,
  KT_OPTION_MODEL,
  KT_OPTION_BEST,
  KT_OPTION_FORMAT,
  KT_OPTION_JSON,
  KT_OPTION_VERBOSE,
  KT_OPTION_HELP,
  KT_OPTION_COUNT,
} kt_option_id;

/* A command line, parsed, but for the values that go to its job. What was not given is zero. */
typedef struct kt_arguments {
  kt_words operands;
  const char *output, *output_folder, *model, *format;
  bool given[KT_OPTION_COUNT];
} kt_arguments;

typedef struct kt_option {
  const char *name;        /* such as "--output" */
  char letter;             /* or 0 */
  const char *placeholder; /* for its value; NULL if it takes none */
  const char *help;
  kt_option_field field; /* of kt_arguments; without one, the option goes to the job */
} kt_option;

extern const kt_option kt_options[KT_OPTION_COUNT];

/* Such as "-o, --output FILE". */
const char *kt_option_term(kt_arena *arena, const kt_option *option);

/* Reads `words`, which end in NULL, allowing just the `accepted` options. Any failure is the
 * user's wrong usage. */
kt_status kt_parse_arguments(kt_arena *arena, const kt_option_id *accepted, char *const *words,
                             kt_arguments *arguments, kt_job *job);

#endif
