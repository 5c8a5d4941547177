/* The man page and the shell's completion, from the tables that --help uses. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"

static void print_roff(const char *before, const char *text, const char *after) {
  printf("%s\\&", before);
  for (; *text; text++) {
    const char *escape = *text == '-'    ? "\\-"
                         : *text == '\\' ? "\\e"
                         : *text == '\'' ? "\\(aq"
                         : *text == '`'  ? "\\(ga"
                                         : NULL;
    fputs(escape ? escape : (char[]){*text, 0}, stdout);
  }
  fputs(after, stdout);
}

static void print_command_section(kt_arena *arena, const kt_command *command) {
  print_roff(".SS ", kt_format(arena, "kerntune %s %s", command->name, command->synopsis), "\n");
  print_roff("", kt_format(arena, "%s. %s", command->summary, command->description), "\n");
  for (const kt_option_id *id = command->options; *id; id++) {
    print_roff(".TP\n\\fB", kt_option_term(arena, &kt_options[*id]), "\\fR\n");
    print_roff("", kt_options[*id].help, "\n");
  }
}

void kt_print_man_page(kt_arena *arena) {
  printf(".TH KERNTUNE 1 \"\" \"Kerntune %s\"\n", kt_version());
  puts(".SH NAME\nkerntune \\- tune, compile and run ONNX models on CPUs and GPUs\n"
       ".SH SYNOPSIS\n\\fBkerntune\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR...]\n.SH COMMANDS");
  for (const kt_command *const *command = kt_commands; *command; command++) {
    print_command_section(arena, *command);
  }
  puts(".SH ENVIRONMENT\n.TP\n.B KERNTUNE_DB\nThe log, unless \\-\\-db names one.\n"
       ".TP\n.B KERNTUNE_OPENCL\nThe OpenCL library, in place of the usual ones.\n"
       ".TP\n.B KERNTUNE_NVRTC\nThe NVRTC library that compiles for CUDA.\n"
       ".SH EXIT STATUS\n0 done, 1 failed, 2 wrong usage, 130 interrupted.");
}

static void print_next_words(const char *prefix) {
  size_t length = strlen(prefix);
  printf("    '%s') words='--help", prefix);
  for (const kt_command *const *command = kt_commands; *command; command++) {
    const char *name = (*command)->name;
    if (strncmp(name, prefix, length) != 0) continue;
    printf(" %.*s", (int)strcspn(name + length, " "), name + length);
  }
  puts("' ;;");
}

void kt_print_completion(void) {
  puts("# Completion of kerntune for bash, and for zsh after bashcompinit.\n"
       "_kerntune() {\n"
       "  local current=${COMP_WORDS[COMP_CWORD]} before='' words='' i\n"
       "  for ((i = 1; i < COMP_CWORD; i++)); do before+=\"${COMP_WORDS[i]} \"; done\n"
       "  case $before in");
  print_next_words("");
  print_next_words("db ");
  for (const kt_command *const *command = kt_commands; *command; command++) {
    printf("    '%s '*) [[ $current == -* ]] && words='", (*command)->name);
    for (const kt_option_id *id = (*command)->options; *id; id++) {
      printf(" %s", kt_options[*id].name);
    }
    puts("' ;;");
  }
  puts("  esac\n"
       "  COMPREPLY=($(compgen -W \"$words\" -- \"$current\"))\n"
       "}\n"
       "complete -o default -F _kerntune kerntune");
}
