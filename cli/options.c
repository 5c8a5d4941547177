/* The table of options, and the parser. */
#include "cli/options.h"

#include <string.h>

#include "base/suggestion.h"

#define INTO(reader, member) .field.read = (reader), .field.offset = offsetof(kt_arguments, member)

const kt_option kt_options[KT_OPTION_COUNT] = {
    [KT_OPTION_OUTPUT] = {"--output", 'o', "FILE", "The file to write",
                          INTO(kt_read_string, output)},
    [KT_OPTION_OUTPUT_DIR] = {"--output-dir", 0, "DIR",
                              "The folder for output_0.npy, output_1.npy and so on",
                              INTO(kt_read_string, output_folder)},
    [KT_OPTION_INPUT] = {"--input", 0, "NAME=FILE",
                         "An input, as a .npy or ONNX .pb file; repeatable. NAME= may be left out "
                         "if the model has one input"},
    [KT_OPTION_WORKLOAD] = {"--workload", 0, "TEXT",
                            "A workload's text, or the tuple from an AutoTVM warning; repeatable"},
    [KT_OPTION_WORKLOADS] = {"--workloads", 0, "FILE",
                             "A list of workloads, one a line, or an AutoTVM log; repeatable"},
    [KT_OPTION_TARGET] =
        {"--target", 0, "TARGET",
         "host (the default), cuda, opencl, a name that `kerntune devices` lists, "
         "a target file, or a string such as 'llvm -mcpu=haswell'. `compile` takes several CPUs"},
    [KT_OPTION_THREADS] = {"--threads", 0, "N", "CPU threads; default: the target's cores"},
    [KT_OPTION_RUN_THREADS] = {"--threads", 0, "N",
                               "CPU threads; default: as compiled, up to the cores that this "
                               "process may use"},
    [KT_OPTION_DB] = {"--db", 0, "FILE",
                      "The log; default: $KERNTUNE_DB, else kerntune.db. Repeatable: only the "
                      "first is ever written"},
    [KT_OPTION_NO_PACKS] = {"--no-packs", 0, NULL,
                            "Ignore the tuned packs that come with Kerntune"},
    [KT_OPTION_SHAPE] = {"--shape", 0, "NAME=SHAPE",
                         "An input's shape, as in input=1x3x224x224, or with ranges, as in "
                         "input=1..8x3x224x224; repeatable"},
    [KT_OPTION_DIM] = {"--dim", 0, "NAME=N",
                       "A named dimension of all inputs: a size, or a range as in seq=1..512. Or "
                       "the bound of a size that depends on data, as in found1=0..40000; "
                       "repeatable"},
    [KT_OPTION_STATE] = {"--state", 0, "OUTPUT=INPUT",
                         "Keep an output in the context as the next run's input; one * in each "
                         "pairs many, as in 'present.*=past.*'; repeatable"},
    [KT_OPTION_CONSTANT] =
        {"--constant", 0, "NAME=VALUE",
         "Fix an input to numbers, as in sr=16000 or scales=0.5,1, or to a .npy file; repeatable"},
    [KT_OPTION_TYPICAL] = {"--typical", 0, "NAME=N,...",
                           "The sizes of a range to tune at, as in seq=24,64; default: a spread. "
                           "Repeatable, with the lists read side by side"},
    [KT_OPTION_TIMED_SHAPE] = {"--shape", 0, "NAME=SHAPE",
                               "The shape to time an input with ranges at; repeatable"},
    [KT_OPTION_TIMED_DIM] = {"--dim", 0, "NAME=N",
                             "The size to time a range at, that of a state too; repeatable"},
    [KT_OPTION_LEVEL] = {"--opt-level", 'O', "LEVEL",
                         "Graph optimisation, -O0 to -O3 (the default); tune and compile at the "
                         "same level"},
    [KT_OPTION_STRICT] = {"--strict", 0, NULL,
                          "Only schedules under which an output depends on its own inputs alone, "
                          "so no Winograd; for inputs with outliers or 'no data' values"},
    [KT_OPTION_TF32] =
        {"--tf32", 0, NULL,
         "Let CUDA's tensor cores round the factors of float32 products to 10 bits of mantissa"},
    [KT_OPTION_TIME] = {"--time", 0, "TIME",
                        "The whole run's ceiling, such as 90s, 10m or 1h; default: the "
                        "preset's 2m, unless --trials is given"},
    [KT_OPTION_TRIALS] = {"--trials", 0, "N", "The most candidates to try in the whole run"},
    [KT_OPTION_SEED] = {"--seed", 0, "N", "For the random choices; default: 0"},
    [KT_OPTION_PRESET] = {"--preset", 0, "PRESET", "quick, default, thorough, or a JSON file"},
    [KT_OPTION_SEARCH] = {"--search", 0, "NAME",
                          "guided (the default), bayesian, or a baseline: random, grid or genetic"},
    [KT_OPTION_REPLAY] =
        {"--replay", 0, "FILE",
         "Search the results in a cache of Kernel Tuner's or a T4 file, with no device"},
    [KT_OPTION_RUNNER] = {"--runner", 0, "COMMAND",
                          "Use the worker that this shell command starts, such as 'ssh board "
                          "kerntune-worker'; host then means its machine. `tune` takes several"},
    [KT_OPTION_TUNED_DEVICE] = {"--device", 0, "DEVICE",
                                "cuda:N or opencl:N, where there are several; implies the target"},
    [KT_OPTION_SHARD] =
        {"--shard", 0, "I/N",
         "Tune part I of N of the workloads, or of a kernel's configurations; I from 0"},
    [KT_OPTION_REQUIRE_TUNED] = {"--require-tuned", 0, NULL,
                                 "Fail rather than fall back to a schedule that was not measured"},
    [KT_OPTION_OPTIMIZE] =
        {"--optimize", 0, "GOAL",
         "speed (the default), or size: prefer schedules that do not enlarge the weights"},
    [KT_OPTION_DUMP] = {"--dump", 0, "DIR",
                        "Write the graph and each kernel's loops, source and assembly there"},
    [KT_OPTION_DEVICE] = {"--device", 0, "DEVICE",
                          "cpu, cuda:N or opencl:N; default: the first of the kind compiled for"},
    [KT_OPTION_RUNS] = {"--runs", 0, "N", "Timed runs; default: a second's worth, and at least 10"},
    [KT_OPTION_PROFILE] = {"--profile", 0, NULL, "Time each kernel too"},
    [KT_OPTION_EXPORT] = {"--export", 0, "FILE",
                          "Write a target file for --target, to compile for it elsewhere"},
    [KT_OPTION_ONLY_TARGET] = {"--target", 0, "TARGET", "Only what was measured for this target"},
    [KT_OPTION_OPERATOR] =
        {"--operator", 0, "WORD",
         "Only workloads with this word in their labels, such as conv or matmul"},
    [KT_OPTION_MODEL] =
        {"--model", 0, "MODEL",
         "Only the workloads of this ONNX model, specification or list of workloads",
         INTO(kt_read_string, model)},
    [KT_OPTION_BEST] = {"--best", 0, NULL, "Only the trials that `kerntune db prune` would keep"},
    [KT_OPTION_FORMAT] =
        {"--format", 0, "FORMAT",
         "jsonl (the default), or t4: a result for each configuration, as other tuners read them",
         INTO(kt_read_string, format)},
    [KT_OPTION_PROBLEM_SIZE] = {"--problem-size", 0, "SIZE",
                                "Replaces a specification's ProblemSize, such as 512x512"},
    [KT_OPTION_COMPILED_WORKLOAD] = {"--workload", 0, "TEXT",
                                     "Compile this workload instead of a model; --constant gives "
                                     "its const operands their values"},
    [KT_OPTION_JSON] = {"--json", 0, NULL, "Print the result as one JSON object",
                        INTO(kt_read_flag, given[KT_OPTION_JSON])},
    [KT_OPTION_VERBOSE] = {"--verbose", 'v', NULL, "Show details"},
    [KT_OPTION_HELP] = {"--help", 'h', NULL, "Show this help",
                        INTO(kt_read_flag, given[KT_OPTION_HELP])},
};

const char *kt_option_term(kt_arena *arena, const kt_option *option) {
  kt_text term = {.arena = arena};
  if (option->letter) kt_append(&term, "-%c, ", option->letter);
  kt_append(&term, "%s", option->name);
  if (option->placeholder) kt_append(&term, " %s", option->placeholder);
  return term.data;
}

static kt_status find_option(kt_arena *arena, const kt_option_id *accepted, const char *name,
                             const kt_option **found) {
  kt_suggestion suggestion = {.given = name};
  for (; *accepted; accepted++) {
    const kt_option *option = *found = &kt_options[*accepted];
    if (name[1] == option->letter || strcmp(name, option->name) == 0) return NULL;
    kt_suggest(&suggestion, option->name);
  }
  return kt_fail(KT_INVALID, "there is no option %s%s", name,
                 kt_did_you_mean(arena, &suggestion, ""));
}

/* Reads `--name`, `--name=value`, `--name value`, `-x`, `-xvalue` or `-x value`. Leaves `*at` on
 * the last word that it used. */
static kt_status read_option(kt_arena *arena, const kt_option_id *accepted, char *const **at,
                             kt_arguments *arguments, kt_job *job) {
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
  arguments->given[option - kt_options] = true;
  if (!option->field.read) return kt_job_set(job, option->name + strlen("--"), value);
  return kt_read_option(arena, &option->field, name, value, arguments);
}

kt_status kt_parse_arguments(kt_arena *arena, const kt_option_id *accepted, char *const *words,
                             kt_arguments *arguments, kt_job *job) {
  *arguments = (kt_arguments){0};
  for (bool takes_options = true; *words && !arguments->given[KT_OPTION_HELP]; words++) {
    const char *word = *words;
    if (!takes_options || word[0] != '-' || !word[1]) {
      KT_PUSH(arena, arguments->operands, word);
    } else if (strcmp(word, "--") == 0) {
      takes_options = false;
    } else {
      KT_TRY(read_option(arena, accepted, &words, arguments, job));
    }
  }
  return NULL;
}
