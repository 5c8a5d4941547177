/* The table of options, the readers of their values, and the parser. */
#include "cli/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "base/suggestion.h"
#include "compiler/program.h"
#include "runtime/artifact.h"

#define READER(name)                                                                               \
  static const char *name(kt_arena *arena __attribute__((unused)),                                 \
                          const kt_option *option __attribute__((unused)),                         \
                          const char *value __attribute__((unused)), void *field)

READER(read_flag) {
  *(bool *)field = true;
  return NULL;
}

READER(read_string) {
  const char **string = field;
  if (*string && strcmp(*string, value) != 0) return "one value, and was given another before";
  *string = value;
  return NULL;
}

READER(read_strings) {
  KT_PUSH(arena, *(kt_words *)field, value);
  return NULL;
}

READER(read_number) {
  if (kt_parse_integer(value, option->least, option->most, field)) return NULL;
  return kt_format(arena, "a whole number from %" PRId64 " to %" PRId64, option->least,
                   option->most);
}

READER(read_duration) {
  double total = 0;
  for (char *unit; *value; value = unit + (*unit != 0)) {
    double number = strtod(value, &unit);
    bool is_plain = unit > value && strspn(value, "0123456789.") == (size_t)(unit - value);
    double scale = *unit == 'h' ? 3600 : *unit == 'm' ? 60 : *unit == 's' || !*unit ? 1 : 0;
    if (!is_plain || !scale) return "a time such as 90s, 2m or 1.5h";
    total += number * scale;
  }
  *(double *)field = total;
  return total > 0 && total < 1e9 ? NULL : "a time above zero, such as 90s, 2m or 1.5h";
}

/* What comes before the last `mark`, with `*rest` after it; NULL if either would be empty. */
static const char *split(kt_arena *arena, const char *value, char mark, const char **rest) {
  const char *at = strrchr(value, mark);
  if (!at || at == value || !at[1]) return NULL;
  *rest = at + 1;
  return kt_string_of(arena, value, (size_t)(at - value));
}

READER(read_shape) {
  const char *dimensions;
  kt_fixed_shape fixed = {split(arena, value, '=', &dimensions)};
  if (!fixed.input || !kt_shape_parse(dimensions, &fixed.shape)) {
    return "an input's name and a shape of under 2^31 elements, such as input=1x3x224x224";
  }
  KT_PUSH(arena, ((kt_import_options *)field)->shapes, fixed);
  return NULL;
}

READER(read_dimension) {
  const char *extent;
  kt_fixed_dimension fixed = {split(arena, value, '=', &extent)};
  if (!fixed.name || !kt_parse_integer(extent, 0, KT_MAX_ELEMENTS, &fixed.extent)) {
    return "a dimension's name and its size, such as seq=128";
  }
  KT_PUSH(arena, ((kt_import_options *)field)->dimensions, fixed);
  return NULL;
}

READER(read_shard) {
  const char *after, *before = split(arena, value, '/', &after);
  int64_t index, count;
  if (!before || !kt_parse_integer(after, 1, INT32_MAX, &count) ||
      !kt_parse_integer(before, 0, count - 1, &index)) {
    return "I/N with I from 0 to N - 1, such as 0/4";
  }
  *(kt_shard *)field = (kt_shard){(int)index, (int)count};
  return NULL;
}

#define INTO(reader, member) reader, offsetof(kt_arguments, member)

const kt_option kt_options[KT_OPTION_COUNT] = {
    [KT_OPTION_OUTPUT] = {"--output", 'o', "FILE", "The file to write", INTO(read_string, output)},
    [KT_OPTION_OUTPUT_DIR] = {"--output-dir", 0, "DIR",
                              "The folder for output_0.npy, output_1.npy and so on",
                              INTO(read_string, output_folder)},
    [KT_OPTION_INPUT] = {"--input", 0, "NAME=FILE",
                         "An input, as a .npy or ONNX .pb file; repeatable. NAME= may be left out "
                         "if the model has one input",
                         INTO(read_strings, inputs)},
    [KT_OPTION_WORKLOAD] = {"--workload", 0, "TEXT",
                            "A workload's text, or the tuple from an AutoTVM warning; repeatable",
                            INTO(read_strings, workloads)},
    [KT_OPTION_WORKLOADS] = {"--workloads", 0, "FILE",
                             "A list of workloads, one a line, or an AutoTVM log; repeatable",
                             INTO(read_strings, workload_files)},
    [KT_OPTION_TARGET] = {"--target", 0, "TARGET",
                          "host (the default), cuda, opencl, a name that `kerntune devices` lists, "
                          "a target file, or a string such as 'llvm -mcpu=haswell'",
                          INTO(read_string, target)},
    [KT_OPTION_THREADS] = {"--threads", 0, "N", "CPU threads; default: the target's cores",
                           INTO(read_number, threads), 1, KT_MOST_THREADS},
    [KT_OPTION_RUN_THREADS] = {"--threads", 0, "N",
                               "CPU threads; default: as compiled, up to the cores that this "
                               "process may use",
                               INTO(read_number, threads), 1, KT_MOST_THREADS},
    [KT_OPTION_DB] = {"--db", 0, "FILE",
                      "The log; default: $KERNTUNE_DB, else kerntune.db. Repeatable: only the "
                      "first is ever written",
                      INTO(read_strings, logs)},
    [KT_OPTION_NO_PACKS] = {"--no-packs", 0, NULL, "Ignore the tuned packs that come with Kerntune",
                            INTO(read_flag, no_packs)},
    [KT_OPTION_SHAPE] = {"--shape", 0, "NAME=SHAPE",
                         "Fix an input's shape, as in input=1x3x224x224; repeatable",
                         INTO(read_shape, import)},
    [KT_OPTION_DIM] = {"--dim", 0, "NAME=N", "Fix a named dimension in all inputs; repeatable",
                       INTO(read_dimension, import)},
    [KT_OPTION_LEVEL] = {NULL, 'O', "LEVEL",
                         "Graph optimisation, -O0 to -O3 (the default); tune and compile at the "
                         "same level",
                         INTO(read_number, level), 0, KT_HIGHEST_LEVEL},
    [KT_OPTION_TIME] = {"--time", 0, "TIME",
                        "The whole run's ceiling, such as 90s, 10m or 1h; default: the "
                        "preset's 2m, unless --trials is given",
                        INTO(read_duration, seconds)},
    [KT_OPTION_TRIALS] = {"--trials", 0, "N", "The most candidates to try in the whole run",
                          INTO(read_number, trials), 1, INT32_MAX},
    [KT_OPTION_SEED] = {"--seed", 0, "N", "For the random choices; default: 0",
                        INTO(read_number, seed), 0, INT64_MAX},
    [KT_OPTION_PRESET] = {"--preset", 0, "PRESET", "quick, default, thorough, or a JSON file",
                          INTO(read_string, preset)},
    [KT_OPTION_SEARCH] = {"--search", 0, "NAME",
                          "guided (the default), or a baseline: random, grid or genetic",
                          INTO(read_string, search)},
    [KT_OPTION_RUNNER] = {"--runner", 0, "COMMAND",
                          "Use the worker that this shell command starts, such as 'ssh board "
                          "kerntune-worker'; host then means its machine. `tune` takes several",
                          INTO(read_strings, runners)},
    [KT_OPTION_TUNED_DEVICE] = {"--device", 0, "DEVICE",
                                "cuda:N or opencl:N, where there are several; implies the target",
                                INTO(read_string, device)},
    [KT_OPTION_SHARD] = {"--shard", 0, "I/N", "Tune part I of N of the workloads, I from 0",
                         INTO(read_shard, shard)},
    [KT_OPTION_REQUIRE_TUNED] = {"--require-tuned", 0, NULL,
                                 "Fail rather than fall back to a schedule that was not measured",
                                 INTO(read_flag, requires_tuned)},
    [KT_OPTION_DUMP] = {"--dump", 0, "DIR",
                        "Write the graph and each kernel's loops, source and assembly there",
                        INTO(read_string, dump_folder)},
    [KT_OPTION_DEVICE] = {"--device", 0, "DEVICE",
                          "cpu, cuda:N or opencl:N; default: the first of the kind compiled for",
                          INTO(read_string, device)},
    [KT_OPTION_RUNS] = {"--runs", 0, "N", "Timed runs; default: a second's worth, and at least 10",
                        INTO(read_number, runs), 1, 10000000},
    [KT_OPTION_PROFILE] = {"--profile", 0, NULL, "Time each kernel too", INTO(read_flag, profiles)},
    [KT_OPTION_EXPORT] = {"--export", 0, "FILE",
                          "Write a target file for --target, to compile for it elsewhere",
                          INTO(read_string, export_file)},
    [KT_OPTION_ONLY_TARGET] = {"--target", 0, "TARGET", "Only what was measured for this target",
                               INTO(read_string, target)},
    [KT_OPTION_OPERATOR] = {"--operator", 0, "WORD",
                            "Only workloads with this word in their labels, such as conv or matmul",
                            INTO(read_string, operator_name)},
    [KT_OPTION_MODEL] = {"--model", 0, "MODEL",
                         "Only the workloads of this ONNX model or list of workloads",
                         INTO(read_string, model)},
    [KT_OPTION_BEST] = {"--best", 0, NULL, "Only the trials that `kerntune db prune` would keep",
                        INTO(read_flag, best_only)},
    [KT_OPTION_JSON] = {"--json", 0, NULL, "Print the result as one JSON object",
                        INTO(read_flag, json)},
    [KT_OPTION_VERBOSE] = {"--verbose", 'v', NULL, "Show details", INTO(read_flag, verbose)},
    [KT_OPTION_HELP] = {"--help", 'h', NULL, "Show this help", INTO(read_flag, help)},
};

bool kt_is_given(const kt_arguments *arguments, kt_option_id id) {
  return *(const char *const *)((const char *)arguments + kt_options[id].offset) != NULL;
}

static kt_status find_option(kt_arena *arena, const kt_option_id *accepted, const char *name,
                             const kt_option **found) {
  kt_suggestion suggestion = {name};
  for (; *accepted; accepted++) {
    const kt_option *option = *found = &kt_options[*accepted];
    if (name[1] == option->letter || (option->name && strcmp(name, option->name) == 0)) return NULL;
    if (option->name) kt_suggest(&suggestion, option->name);
  }
  return kt_fail(KT_INVALID, "there is no option %s%s", name,
                 kt_did_you_mean(arena, &suggestion, ""));
}

/* Reads `--name`, `--name=value`, `--name value`, `-x`, `-xvalue` or `-x value`. Leaves `*at` on
 * the last word that it used. */
static kt_status read_option(kt_arena *arena, const kt_option_id *accepted, char *const **at,
                             kt_arguments *arguments) {
  const char *word = **at;
  size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
  const char *name = kt_string_of(arena, word, length);
  const char *value = word[length] ? word + length + (word[length] == '=') : NULL;
  const kt_option *option;
  KT_TRY(find_option(arena, accepted, name, &option));
  if (!option->placeholder && value) return kt_fail(KT_INVALID, "%s takes no value", name);
  if (option->placeholder) {
    const char *next = (*at)[1];
    if (!value && next && strncmp(next, "--", 2) != 0) value = *++*at;
    if (!value || !*value) return kt_fail(KT_INVALID, "%s needs its %s", name, option->placeholder);
  }
  const char *wanted = option->read(arena, option, value, (char *)arguments + option->offset);
  return wanted ? kt_fail(KT_INVALID, "%s cannot be '%s': it takes %s", name, value, wanted) : NULL;
}

kt_status kt_parse_arguments(kt_arena *arena, const kt_option_id *accepted, char *const *words,
                             kt_arguments *arguments) {
  *arguments = (kt_arguments){.level = KT_HIGHEST_LEVEL};
  for (bool takes_options = true; *words && !arguments->help; words++) {
    const char *word = *words;
    if (!takes_options || word[0] != '-' || !word[1]) {
      KT_PUSH(arena, arguments->operands, word);
    } else if (strcmp(word, "--") == 0) {
      takes_options = false;
    } else {
      KT_TRY(read_option(arena, accepted, &words, arguments));
    }
  }
  return NULL;
}
