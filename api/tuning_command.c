/* From a job's options back to a command line. */
#include "api/tuning_command.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/shape.h"

static void add_option(kt_text *command, const char *name, const char *value) {
  if (value) kt_append(command, " %s %s", name, kt_shell_word(command->arena, value));
}

static void add_options(kt_text *command, const char *name, kt_words values) {
  for (int i = 0; i < values.count; i++) add_option(command, name, values.items[i]);
}

const char *kt_tuning_command(kt_arena *arena, const kt_job *job) {
  kt_text command = {.arena = arena};
  kt_append(&command, "kerntune tune");
  for (int i = 0; i < job->models.count; i++) {
    const char *model = job->models.items[i].name;
    if (job->models.items[i].is_in_memory) return NULL;
    kt_append(&command, " %s%s", *model == '-' ? "./" : "", kt_shell_word(arena, model));
  }
  add_options(&command, "--workloads", job->workload_files);
  add_options(&command, "--workload", job->workloads);
  add_options(&command, "--runner", job->runners);
  add_option(&command, "--problem-size", job->problem_size);
  add_option(&command, "--device", job->device);
  add_option(&command, "--target", job->target);
  if (job->threads) kt_append(&command, " --threads %" PRId64, job->threads);
  if (job->level != KT_HIGHEST_LEVEL) kt_append(&command, " -O%" PRId64, job->level);
  for (int i = 0; i < job->import.shapes.count; i++) {
    const kt_given_shape *given = &job->import.shapes.items[i];
    add_option(&command, "--shape",
               kt_format(arena, "%s=%s", given->input,
                         kt_shape_range_text(&given->least, &given->most).text));
  }
  for (int i = 0; i < job->import.dimensions.count; i++) {
    const kt_dimension *given = &job->import.dimensions.items[i];
    kt_shape least = {1, {given->least}}, most = {1, {given->most}};
    add_option(&command, "--dim",
               kt_format(arena, "%s=%s", given->name, kt_shape_range_text(&least, &most).text));
  }
  for (int i = 0; i < job->import.states.count; i++) {
    const kt_state_pattern *pattern = &job->import.states.items[i];
    add_option(&command, "--state", kt_format(arena, "%s=%s", pattern->output, pattern->input));
  }
  for (int i = 0; i < job->import.constants.count; i++) {
    const kt_given_constant *given = &job->import.constants.items[i];
    add_option(&command, "--constant", kt_format(arena, "%s=%s", given->input, given->value));
  }
  for (int i = 0; i < job->typical.count; i++) {
    const kt_typical_sizes *typical = &job->typical.items[i];
    kt_text value = {.arena = arena};
    kt_append(&value, "%s", typical->name);
    for (int j = 0; j < typical->sizes.count; j++)
      kt_append(&value, "%c%" PRId64, j ? ',' : '=', typical->sizes.items[j]);
    add_option(&command, "--typical", value.data);
  }
  for (int i = 0; i < job->logs.count; i++) {
    const char *log = job->logs.items[i];
    if (!kt_same_file(log, "/dev/null")) add_option(&command, "--db", log);
  }
  if (job->is_strict) kt_append(&command, " --strict");
  if (job->allows_tf32) kt_append(&command, " --tf32");
  if (job->no_packs) kt_append(&command, " --no-packs");
  return command.data;
}
