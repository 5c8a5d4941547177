/* The `kerntune` program: finds the command, runs it, and turns its status into an exit status. */
#include <stdio.h>
#include <string.h>

#include "base/suggestion.h"
#include "cli/command.h"

const kt_command *const kt_commands[] = {
    &kt_workloads_command, &kt_tune_command,     &kt_compile_command,
    &kt_run_command,       &kt_bench_command,    &kt_inspect_command,
    &kt_devices_command,   &kt_db_list_command,  &kt_db_check_command,
    &kt_db_prune_command,  &kt_db_merge_command, &kt_db_import_command,
    &kt_db_export_command, &kt_report_command,   NULL,
};

typedef struct process {
  char *const *words;
  kt_invocation call;
} process;

static bool is_word(const char *word, const char *expected) {
  return word && strcmp(word, expected) == 0;
}

static kt_status find_command(kt_arena *arena, const char *name, const kt_command **found) {
  kt_suggestion suggestion = {.given = name};
  for (const kt_command *const *command = kt_commands; *command; command++) {
    *found = *command;
    if (strcmp(name, (*command)->name) == 0) return NULL;
    kt_suggest(&suggestion, (*command)->name);
  }
  return kt_fail(KT_INVALID, "there is no command '%s'%s; see kerntune --help", name,
                 kt_did_you_mean(arena, &suggestion, ""));
}

static kt_status check_usage(kt_invocation *call, const kt_command *command, char *const *words) {
  kt_arguments *arguments = &call->arguments;
  KT_TRY(kt_parse_arguments(call->arena, command->options, words, arguments, call->job));
  if (arguments->given[KT_OPTION_HELP]) return NULL;
  if (arguments->operands.count > command->most_operands) {
    return kt_fail(KT_INVALID, "'%s' is one argument too many",
                   arguments->operands.items[command->most_operands]);
  }
  if (arguments->operands.count < command->least_operands ||
      (command->required && !arguments->given[command->required])) {
    return kt_fail(KT_INVALID, "`%s` needs %s", command->name, command->synopsis);
  }
  return NULL;
}

static kt_status print_result(kt_invocation *call, const kt_command *command) {
  const char *text = call->result ? call->result : kt_job_result(call->job);
  if (!text || !*text) return NULL;
  kt_erase_progress(&call->console);
  if (call->arguments.given[KT_OPTION_JSON]) {
    puts(text);
    return NULL;
  }
  const json_t *result;
  KT_TRY(kt_read_json(call->arena, text, &result));
  command->show(call, result);
  return NULL;
}

/* Interrupted tuning and a failed check leave a result too. */
static kt_status run_and_print(kt_invocation *call, const kt_command *command) {
  kt_status status = command->run(call), printing = print_result(call, command);
  if (printing) kt_status_free(status);
  return printing ? printing : status;
}

static kt_status run_command(kt_invocation *call, const kt_command *command, char *const *words) {
  kt_status status = check_usage(call, command, words);
  call->is_misuse = status != NULL;
  if (!status && call->arguments.given[KT_OPTION_HELP]) {
    kt_print_help(call->arena, command);
  } else if (!status) {
    status = run_and_print(call, command);
  }
  if (!call->is_misuse) return status;
  kt_status advice =
      kt_fail(KT_INVALID, "%s; see kerntune %s --help", kt_status_message(status), command->name);
  kt_status_free(status);
  return advice;
}

static kt_status dispatch(kt_arena *arena, void *context) {
  kt_invocation *call = &((process *)context)->call;
  char *const *words = ((process *)context)->words;
  call->arena = arena;
  if (is_word(*words, "--version")) {
    printf("kerntune %s\n", kt_version());
    return NULL;
  }
  if (is_word(*words, "--man")) {
    kt_print_man_page(arena);
    return NULL;
  }
  if (is_word(*words, "--completion")) {
    kt_print_completion();
    return NULL;
  }
  bool wants_help = is_word(*words, "help");
  words += wants_help;
  const char *prefix = is_word(*words, "db") ? "db " : "";
  words += *prefix != 0;
  if ((wants_help && !*words) || is_word(*words, "--help") || is_word(*words, "-h")) {
    kt_print_overview(prefix);
    return NULL;
  }
  call->is_misuse = true;
  if (!*words) return kt_fail(KT_INVALID, "name a command; see kerntune %s--help", prefix);
  const kt_command *command;
  KT_TRY(find_command(arena, kt_format(arena, "%s%s", prefix, *words), &command));
  return run_command(call, command, wants_help ? (char *[]){"--help", NULL} : words + 1);
}

int main(int count, char **words) {
  process p = {.words = words + (count > 0)};
  kt_status status = kt_job_create(&p.call.job);
  if (!status) {
    kt_console_open(&p.call.console, p.call.job);
    status = kt_arena_run(dispatch, &p);
  }
  kt_defer_interruption(NULL);
  kt_job_free(p.call.job);
  kt_erase_progress(&p.call.console);
  if ((fflush(stdout) != 0 || ferror(stdout)) && !status) {
    status = kt_fail_errno("cannot write to standard output");
  }
  kt_code code = kt_status_code(status);
  if (status) fprintf(stderr, "error: %s\n", kt_status_message(status));
  kt_status_free(status);
  if (code == KT_OK) return 0;
  return code == KT_INTERRUPTED ? KT_EXIT_INTERRUPTED : p.call.is_misuse ? 2 : 1;
}
