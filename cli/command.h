/* A command: its place on the command line, and the function that carries it out. */
#ifndef KT_CLI_COMMAND_H
#define KT_CLI_COMMAND_H

#include "cli/console.h"
#include "cli/json.h"
#include "cli/options.h"

/* One use of a command. */
typedef struct kt_invocation {
  kt_arena *arena;
  kt_arguments arguments;
  kt_job *job;
  kt_console console;
  const char *result; /* JSON, if it is not the job's; "" for none */
  bool is_misuse;     /* the failure is one of usage */
} kt_invocation;

typedef struct kt_command {
  const char *name;     /* one or two words */
  const char *synopsis; /* what follows the name, besides the optional options */
  const char *summary, *description;
  int least_operands, most_operands;
  kt_option_id options[KT_OPTION_COUNT];
  kt_option_id required; /* or none */
  kt_status (*run)(kt_invocation *call);
  void (*show)(const kt_invocation *call, const json_t *result); /* to people, without --json */
} kt_command;

/* What every command takes, last. */
#define KT_COMMON_OPTIONS KT_OPTION_JSON, KT_OPTION_VERBOSE, KT_OPTION_HELP

/* What decides a model's workloads and their schedules. */
#define KT_SETTING_OPTIONS                                                                         \
  KT_OPTION_TARGET, KT_OPTION_THREADS, KT_OPTION_DB, KT_OPTION_NO_PACKS, KT_OPTION_SHAPE,          \
      KT_OPTION_DIM, KT_OPTION_STATE, KT_OPTION_CONSTANT, KT_OPTION_LEVEL, KT_OPTION_STRICT,       \
      KT_OPTION_TF32, KT_OPTION_PROBLEM_SIZE

extern const kt_command kt_workloads_command, kt_tune_command, kt_compile_command, kt_run_command,
    kt_bench_command, kt_inspect_command, kt_devices_command, kt_db_list_command,
    kt_db_check_command, kt_db_prune_command, kt_db_merge_command, kt_db_import_command,
    kt_db_export_command, kt_report_command;

/* In the order of the help, ending in NULL. */
extern const kt_command *const kt_commands[];

/* Lists the commands whose names start with `prefix`. */
void kt_print_overview(const char *prefix);
void kt_print_help(kt_arena *arena, const kt_command *command);

void kt_print_man_page(kt_arena *arena);
void kt_print_completion(void);

#endif
