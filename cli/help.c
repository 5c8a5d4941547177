/* --help, from the tables of commands and options. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"

enum { WIDTH = 80, MARGIN = 24 };

/* Prints `text` from column `margin`, where the cursor is, breaking lines between words. */
static void print_wrapped(const char *text, int margin) {
  for (int column = margin; *text; text += strspn(text, " ")) {
    int length = (int)strcspn(text, " ");
    if (column > margin && column + 1 + length > WIDTH) column = printf("\n%*s", margin, "") - 1;
    column += printf("%s%.*s", column > margin ? " " : "", length, text);
    text += length;
  }
  putchar('\n');
}

static void print_entry(const char *term, const char *meaning) {
  printf("  %-*s ", MARGIN - 3, term);
  print_wrapped(meaning, MARGIN);
}

void kt_print_overview(const char *prefix) {
  printf("Usage: kerntune %sCOMMAND [OPTION...]\n\n", prefix);
  if (!*prefix) puts("Tunes, compiles and runs ONNX models on CPUs and GPUs.\n");
  puts("Commands:");
  for (const kt_command *const *command = kt_commands; *command; command++) {
    if (strncmp((*command)->name, prefix, strlen(prefix)) != 0) continue;
    print_entry((*command)->name, (*command)->summary);
  }
  puts("\n`kerntune COMMAND --help` describes a command, and `kerntune --version` the release.\n"
       "`kerntune --man` prints the man page, and `--completion` a script for bash.\n"
       "Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted.");
}

void kt_print_help(kt_arena *arena, const kt_command *command) {
  printf("Usage: kerntune %s %s%s[OPTION...]\n\n", command->name, command->synopsis,
         *command->synopsis ? " " : "");
  print_wrapped(kt_format(arena, "%s. %s", command->summary, command->description), 0);
  puts("\nOptions:");
  for (const kt_option_id *id = command->options; *id; id++) {
    print_entry(kt_option_term(arena, &kt_options[*id]), kt_options[*id].help);
  }
}
