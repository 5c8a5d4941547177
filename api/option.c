/* The table of a job's options, and the readers of their values. */
#include <string.h>

#include "api/constant_value.h"
#include "api/job.h"
#include "base/option_field.h"
#include "base/shape.h"
#include "base/suggestion.h"
#include "runtime/artifact.h"
#include "spec/record.h"

/* Reads digits with at most one point, whatever the locale. */
static double read_decimal(const char **at) {
  double number = 0, scale = 1;
  for (; **at >= '0' && **at <= '9'; ++*at) number = number * 10 + (**at - '0');
  if (**at != '.') return number;
  for (++*at; **at >= '0' && **at <= '9'; ++*at) number = number * 10 + (**at - '0'), scale *= 10;
  return number / scale;
}

static KT_OPTION_READER(read_duration) {
  double total = 0;
  for (const char *unit; *value; value = unit + (*unit != 0)) {
    unit = value;
    double number = read_decimal(&unit);
    bool is_plain = unit > value + (*value == '.');
    double scale = *unit == 'h' ? 3600 : *unit == 'm' ? 60 : *unit == 's' || !*unit ? 1 : 0;
    if (!is_plain || !scale) return "a time such as 90s, 2m or 1.5h";
    total += number * scale;
  }
  if (!(total > 0 && total < 1e9)) return "a time above zero, such as 90s, 2m or 1.5h";
  *(double *)place = total;
  return NULL;
}

/* What comes before the last `mark`, with `*rest` after it; NULL if either would be empty. */
static const char *split(kt_arena *arena, const char *value, char mark, const char **rest) {
  const char *at = strrchr(value, mark);
  if (!at || at == value || !at[1]) return NULL;
  *rest = at + 1;
  return kt_string_of(arena, value, (size_t)(at - value));
}

static KT_OPTION_READER(read_shape) {
  const char *dimensions;
  kt_given_shape given = {.input = split(arena, value, '=', &dimensions)};
  if (!given.input || !kt_shape_range_parse(dimensions, &given.least, &given.most)) {
    return "an input's name and a shape of under 2^31 elements, such as input=1x3x224x224 or "
           "input=1..8x3x224x224";
  }
  KT_PUSH(arena, ((kt_import_options *)place)->shapes, given);
  return NULL;
}

static KT_OPTION_READER(read_dimension) {
  const char *extent;
  kt_dimension given = {.name = split(arena, value, '=', &extent)};
  const char *dots = given.name ? strstr(extent, "..") : NULL;
  if (!given.name ||
      !kt_parse_integer(dots ? kt_string_of(arena, extent, (size_t)(dots - extent)) : extent, 0,
                        KT_MAX_ELEMENTS, &given.least) ||
      !kt_parse_integer(dots ? dots + 2 : extent, given.least, KT_MAX_ELEMENTS, &given.most)) {
    return "a dimension's name and its size or rising range, such as seq=128 or seq=1..512";
  }
  KT_PUSH(arena, ((kt_import_options *)place)->dimensions, given);
  return NULL;
}

static KT_OPTION_READER(read_typical) {
  const char *list;
  kt_typical_sizes typical = {.name = split(arena, value, '=', &list)};
  for (size_t length; typical.name && typical.sizes.count < KT_MOST_SAMPLED_SIZES;
       list += length + 1) {
    int64_t size;
    length = strcspn(list, ",");
    if (!kt_parse_integer(kt_string_of(arena, list, length), 0, KT_MAX_ELEMENTS, &size)) break;
    KT_PUSH(arena, typical.sizes, size);
    if (list[length]) continue;
    KT_PUSH(arena, *(kt_typical_list *)place, typical);
    return NULL;
  }
  return kt_format(arena, "a dimension's name and up to %d sizes, such as seq=24,64",
                   KT_MOST_SAMPLED_SIZES);
}

static int count_stars(const char *text) {
  int count = 0;
  for (; *text; text++) count += *text == '*';
  return count;
}

static KT_OPTION_READER(read_state) {
  kt_state_pattern pattern = {0};
  pattern.output = split(arena, value, '=', &pattern.input);
  if (!pattern.output || count_stars(pattern.output) > 1 ||
      count_stars(pattern.output) != count_stars(pattern.input)) {
    return "OUTPUT=INPUT, with one * in each or in neither, such as 'present.*=past.*'";
  }
  KT_PUSH(arena, ((kt_import_options *)place)->states, pattern);
  return NULL;
}

static KT_OPTION_READER(read_constant) {
  kt_import_options *import = place;
  const char *mark = strchr(value, '=');
  if (!mark || mark == value || !mark[1])
    return "an input's name and its value, such as sr=16000, scales=0.5,1 or voice=voice.npy";
  kt_given_constant given = {kt_string_of(arena, value, (size_t)(mark - value)), mark + 1};
  KT_PUSH(arena, import->constants, given);
  import->read_constant = kt_read_constant;
  return NULL;
}

static KT_OPTION_READER(read_target) {
  kt_job *job = place;
  job->target = value;
  KT_PUSH(arena, job->targets, value);
  return NULL;
}

static KT_OPTION_READER(read_shard) {
  const char *after, *before = split(arena, value, '/', &after);
  int64_t index, count;
  if (!before || !kt_parse_integer(after, 1, INT32_MAX, &count) ||
      !kt_parse_integer(before, 0, count - 1, &index)) {
    return "I/N with I from 0 to N - 1, such as 0/4";
  }
  *(kt_shard *)place = (kt_shard){.index = (int)index, .count = (int)count};
  return NULL;
}

static KT_OPTION_READER(read_goal) {
  *(bool *)place = strcmp(value, "size") == 0;
  return *(bool *)place || strcmp(value, "speed") == 0 ? NULL : "speed or size";
}

static KT_OPTION_READER(read_format) {
  *(bool *)place = strcasecmp(value, "t4") == 0;
  return *(bool *)place || strcasecmp(value, "jsonl") == 0 ? NULL : "jsonl or t4";
}

static KT_OPTION_READER(read_problem_size) {
  *(const char **)place = value;
  return kt_problem_size_of_text(arena, value, &(kt_datum){0})
             ? NULL
             : "sizes above 0, such as 4096 or 512x512";
}

#define INTO(reader, member) reader, offsetof(kt_job, member)

static const struct job_option {
  const char *name;
  kt_option_field field;
} options[] = {
    {"target", {read_target, 0}},
    {"threads", {INTO(kt_read_number, threads), 1, KT_MOST_THREADS}},
    {"db", {INTO(kt_read_strings, logs)}},
    {"no-packs", {INTO(kt_read_flag, no_packs)}},
    {"strict", {INTO(kt_read_flag, is_strict)}},
    {"tf32", {INTO(kt_read_flag, allows_tf32)}},
    {"shape", {INTO(read_shape, import)}},
    {"dim", {INTO(read_dimension, import)}},
    {"state", {INTO(read_state, import)}},
    {"constant", {INTO(read_constant, import)}},
    {"typical", {INTO(read_typical, typical)}},
    {"opt-level", {INTO(kt_read_number, level), 0, KT_HIGHEST_LEVEL}},
    {"verbose", {INTO(kt_read_flag, verbose)}},
    {"time", {INTO(read_duration, seconds)}},
    {"trials", {INTO(kt_read_number, trials), 1, INT32_MAX}},
    {"preset", {INTO(kt_read_string, preset)}},
    {"search", {INTO(kt_read_string, search)}},
    {"replay", {INTO(kt_read_string, replay_file)}},
    {"seed", {INTO(kt_read_number, seed), 0, INT64_MAX}},
    {"runner", {INTO(kt_read_strings, runners)}},
    {"device", {INTO(kt_read_string, device)}},
    {"shard", {INTO(read_shard, shard)}},
    {"workload", {INTO(kt_read_strings, workloads)}},
    {"workloads", {INTO(kt_read_strings, workload_files)}},
    {"require-tuned", {INTO(kt_read_flag, requires_tuned)}},
    {"optimize", {INTO(read_goal, prefers_size)}},
    {"dump", {INTO(kt_read_string, dump_folder)}},
    {"input", {INTO(kt_read_strings, inputs)}},
    {"runs", {INTO(kt_read_number, runs), 1, 10000000}},
    {"profile", {INTO(kt_read_flag, profiles)}},
    {"export", {INTO(kt_read_string, export_file)}},
    {"operator", {INTO(kt_read_string, operator_name)}},
    {"best", {INTO(kt_read_flag, best_only)}},
    {"format", {INTO(read_format, exports_t4)}},
    {"problem-size", {INTO(read_problem_size, problem_size)}},
};

typedef struct option_to_set {
  kt_job *job;
  const char *name, *value;
} option_to_set;

static kt_status set_option(kt_arena *arena, void *context) {
  const option_to_set *a = context;
  kt_suggestion suggestion = {.given = a->name};
  for (const struct job_option *option = options; option != options + KT_COUNT(options); option++) {
    kt_suggest(&suggestion, option->name);
    if (strcmp(a->name, option->name) != 0) continue;
    const char *name = kt_format(arena, "--%s", a->name);
    bool is_flag = option->field.read == kt_read_flag;
    if (is_flag && a->value) return kt_fail(KT_INVALID, "%s takes no value", name);
    if (!is_flag && (!a->value || !*a->value)) return kt_fail(KT_INVALID, "%s needs a value", name);
    return kt_read_option(arena, &option->field, name,
                          is_flag ? NULL : kt_format(arena, "%s", a->value), a->job);
  }
  return kt_fail(KT_NOT_FOUND, "there is no option '%s'%s", a->name,
                 kt_did_you_mean(arena, &suggestion, ""));
}

kt_status kt_job_set(kt_job *job, const char *name, const char *value) {
  return kt_arena_run_in(job->arena, set_option,
                         &(option_to_set){.job = job, .name = name ? name : "", .value = value});
}
