/* The options of every command: one table, which drives both parsing and help. */
#ifndef KT_CLI_OPTIONS_H
#define KT_CLI_OPTIONS_H

#include "compiler/onnx/import.h"

typedef KT_LIST(const char *) kt_words;

typedef struct kt_shard {
  int index, count;
} kt_shard;

/* A command line, parsed. What was not given is zero, except `level`. */
typedef struct kt_arguments {
  kt_words operands;
  kt_words logs, runners, workloads, workload_files, inputs;
  kt_import_options import;
  const char *target, *preset, *search, *device, *output, *output_folder, *dump_folder,
      *export_file;
  const char *operator_name, *model;
  int64_t level, threads, trials, seed, runs;
  double seconds;
  kt_shard shard;
  bool no_packs, requires_tuned, profiles, best_only, json, verbose, help;
} kt_arguments;

typedef enum kt_option_id {
  KT_NO_OPTION, /* ends a list */
  KT_OPTION_OUTPUT,
  KT_OPTION_OUTPUT_DIR,
  KT_OPTION_INPUT,
  KT_OPTION_WORKLOAD,
  KT_OPTION_WORKLOADS,
  KT_OPTION_TARGET,
  KT_OPTION_THREADS,
  KT_OPTION_RUN_THREADS,
  KT_OPTION_DB,
  KT_OPTION_NO_PACKS,
  KT_OPTION_SHAPE,
  KT_OPTION_DIM,
  KT_OPTION_LEVEL,
  KT_OPTION_TIME,
  KT_OPTION_TRIALS,
  KT_OPTION_SEED,
  KT_OPTION_PRESET,
  KT_OPTION_SEARCH,
  KT_OPTION_RUNNER,
  KT_OPTION_TUNED_DEVICE,
  KT_OPTION_SHARD,
  KT_OPTION_REQUIRE_TUNED,
  KT_OPTION_DUMP,
  KT_OPTION_DEVICE,
  KT_OPTION_RUNS,
  KT_OPTION_PROFILE,
  KT_OPTION_EXPORT,
  KT_OPTION_ONLY_TARGET,
  KT_OPTION_OPERATOR,
  KT_OPTION_MODEL,
  KT_OPTION_BEST,
  KT_OPTION_JSON,
  KT_OPTION_VERBOSE,
  KT_OPTION_HELP,
  KT_OPTION_COUNT,
} kt_option_id;

typedef struct kt_option kt_option;

struct kt_option {
  const char *name;        /* such as "--output"; NULL if it has only a letter */
  char letter;             /* or 0 */
  const char *placeholder; /* for its value; NULL if it takes none */
  const char *help;

  /* Stores `value` in `field`, which is at `offset` in the arguments. Returns NULL, or what the
   * option takes instead of such a value. */
  const char *(*read)(kt_arena *arena, const kt_option *option, const char *value, void *field);
  size_t offset;
  int64_t least, most; /* of a number */
};

extern const kt_option kt_options[KT_OPTION_COUNT];

/* Reads `words`, which end in NULL, allowing just the `accepted` options. Any failure is the
 * user's wrong usage. */
kt_status kt_parse_arguments(kt_arena *arena, const kt_option_id *accepted, char *const *words,
                             kt_arguments *arguments);

/* Whether the option, which takes a string, was given. */
bool kt_is_given(const kt_arguments *arguments, kt_option_id id);

#endif
