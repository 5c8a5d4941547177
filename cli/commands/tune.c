/* `kerntune tune`: searches schedules, shows progress, and ends with the times before and after. */
#include "tuner/tune.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "cli/installation.h"
#include "cli/json.h"
#include "cli/programs.h"
#include "cli/setting.h"
#include "cli/table.h"
#include "cli/targets.h"
#include "tuner/search/search.h"

typedef KT_LIST(const kt_program *) program_list;

static kt_status load_programs(kt_invocation *call, program_list *programs) {
  const kt_arguments *given = &call->arguments;
  const kt_program *program;
  for (int i = 0; i < given->operands.count; i++) {
    KT_TRY(kt_load_program(call, given->operands.items[i], &program));
    KT_PUSH(call->arena, *programs, program);
  }
  for (int i = 0; i < given->workload_files.count; i++) {
    KT_TRY(kt_load_list(call, given->workload_files.items[i], &program));
    KT_PUSH(call->arena, *programs, program);
  }
  if (given->workloads.count) {
    KT_TRY(kt_load_given_workloads(call, &program));
    KT_PUSH(call->arena, *programs, program);
  }
  return NULL;
}

static const char *clock_text(kt_arena *arena, double seconds) {
  int whole = (int)fmax(0, round(seconds));
  if (whole < 3600) return kt_format(arena, "%d:%02d", whole / 60, whole % 60);
  return kt_format(arena, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

static double speedup(double before, double after) {
  return after > 0 ? before / after : 1;
}

static void show_progress(void *context, const kt_progress *progress) {
  kt_invocation *call = context;
  const kt_arguments *given = &call->arguments;
  double left = given->seconds ? given->seconds - progress->seconds : INFINITY;
  if (given->trials && progress->trials) {
    double trials_left = (double)(given->trials - progress->trials);
    left = fmin(left, trials_left * progress->seconds / (double)progress->trials);
  }
  kt_arena *arena = kt_arena_child(call->arena);
  kt_text line = {arena};
  if (left < INT_MAX) kt_append(&line, "%s left, ", clock_text(arena, left));
  kt_append(&line, "%s", kt_counted(arena, progress->trials, "trial"));
  if (progress->failed) kt_append(&line, " (%" PRId64 " failed)", progress->failed);
  kt_append(&line, ", estimated %s ms (%.2fx)", kt_milliseconds(arena, progress->latency),
            speedup(progress->default_latency, progress->latency));
  if (progress->label) kt_append(&line, ", %s", progress->label);
  kt_show_progress(&call->console, line.data);
  kt_arena_destroy(arena);
}

static kt_status print_json(const kt_invocation *call, int threads, const kt_tuning *tuning,
                            bool is_interrupted) {
  kt_arena *arena = call->arena;
  json_t *list = json_array(), *models = json_array();
  for (int i = 0; i < tuning->models.count; i++) {
    const kt_timed_model *timed = &tuning->models.items[i];
    json_array_append_new(
        models, json_pack("{so sf sf si}", "model",
                          kt_json_text(arena, call->arguments.operands.items[timed->program]),
                          "default_ms", timed->default_seconds * 1e3, "tuned_ms",
                          timed->seconds * 1e3, "overruled", timed->overruled));
  }
  for (int i = 0; i < tuning->cases.count; i++) {
    const kt_tuned_case *c = &tuning->cases.items[i];
    json_array_append_new(
        list, json_pack("{ss ss ss si ss? sI sb so so}", "text", c->workload->text, "label",
                        c->workload->label, "layouts", c->layouts, "count", c->count, "schedule",
                        c->schedule, "trials", (json_int_t)c->trials, "measured", c->is_measured,
                        "default_ms", kt_json_number(c->default_seconds * 1e3), "best_ms",
                        kt_json_number(c->seconds * 1e3)));
  }
  const kt_progress *totals = &tuning->totals;
  return kt_print_json(json_pack(
      "{sI sI sf sb sb sb so si so so so so}", "trials", (json_int_t)totals->trials, "failed",
      (json_int_t)totals->failed, "seconds", totals->seconds, "interrupted", is_interrupted,
      "converged", tuning->has_converged, "emulated", tuning->is_emulated, "target",
      kt_json_text(arena, kt_target_text(arena, tuning->target)), "threads", threads, "default_ms",
      kt_json_number(totals->default_latency * 1e3), "estimated_ms",
      kt_json_number(totals->latency * 1e3), "models", models, "workloads", list));
}

static void add_times(kt_table *table, const char *mark, double before, double after) {
  kt_cell(table, "%s%s", mark, kt_milliseconds(table->arena, before));
  kt_cell(table, "%s%s", mark, kt_milliseconds(table->arena, after));
  kt_cell(table, "%.2fx", speedup(before, after));
}

static void print_table(const kt_invocation *call, const kt_tuning *tuning) {
  kt_arena *arena = call->arena;
  bool verbose = call->arguments.verbose, has_estimates = false;
  kt_table table = {arena, "llrrrrrl"};
  kt_cells(&table, "Workload|Layouts|Count|Trials|Default ms|Tuned ms|Speed-up");
  kt_cell(&table, "%s", verbose ? "Schedule" : "");
  for (int i = 0; i < tuning->cases.count; i++) {
    const kt_tuned_case *c = &tuning->cases.items[i];
    has_estimates |= !c->is_measured;
    kt_cell(&table, "%s", c->workload->label);
    kt_cell(&table, "%s", c->layouts);
    kt_cell(&table, "%d", c->count);
    kt_cell(&table, "%" PRId64, c->trials);
    add_times(&table, c->is_measured ? "" : "~", c->default_seconds, c->seconds);
    kt_cell(&table, "%s", verbose ? c->schedule : "");
  }
  const kt_progress *totals = &tuning->totals;
  kt_cells(&table, "Sum of the kernels|||");
  add_times(&table, "", totals->default_latency, totals->latency);
  kt_cells(&table, "");
  for (int i = 0; i < tuning->models.count; i++) {
    const kt_timed_model *timed = &tuning->models.items[i];
    kt_cell(&table, "%s, timed whole", call->arguments.operands.items[timed->program]);
    kt_cells(&table, "||");
    add_times(&table, "", timed->default_seconds, timed->seconds);
    kt_cells(&table, "");
  }
  kt_print_table(&table);
  printf("\n%s (%" PRId64 " failed) in %.1f s, saved in %s\n",
         kt_counted(arena, totals->trials, "trial"), totals->failed, totals->seconds,
         kt_printable(arena, kt_log_paths(call).items[0]));
  if (tuning->has_converged) puts("It stopped early: no workload was still getting faster");
  if (has_estimates) puts("~ is an estimate: this run did not measure that workload");
}

static kt_status find_workers(const kt_invocation *call, kt_tune_options *options) {
  kt_words runners = call->arguments.runners;
  options->worker_count = runners.count ? runners.count : 1;
  const char *const **workers = KT_NEW(call->arena, const char *const *, options->worker_count);
  options->workers = workers;
  for (int i = 0; i < options->worker_count; i++) {
    KT_TRY(kt_worker_command(call->arena, runners.count ? runners.items[i] : NULL, &workers[i]));
  }
  kt_backend backend;
  return kt_named_device(call, &backend, &options->device_index);
}

static kt_status tune(kt_invocation *call) {
  kt_arguments *given = &call->arguments;
  if (!given->operands.count && !given->workloads.count && !given->workload_files.count) {
    call->is_misuse = true;
    return kt_fail(KT_INVALID, "`tune` needs a MODEL, --workload or --workloads");
  }
  kt_preset preset;
  KT_TRY(kt_load_preset(call->arena, given->preset, &preset));
  if (given->search) KT_TRY(kt_find_strategy(given->search, &preset.strategy));
  if (!given->seconds && !given->trials) given->seconds = preset.seconds;
  kt_tune_options options = {
      .preset = preset,
      .started = call->started,
      .seconds = given->seconds,
      .trials = given->trials,
      .seed = (uint64_t)given->seed,
      .shard = given->shard.index,
      .shard_count = given->shard.count,
      .report = show_progress,
      .context = call,
  };
  program_list programs = {0};
  kt_setting setting;
  KT_TRY(find_workers(call, &options));
  KT_TRY(load_programs(call, &programs));
  KT_TRY(kt_open_setting(call, KT_LOG_WRITE, &setting));

  options.interrupted = kt_defer_interruption();
  kt_tuning tuning = {0};
  kt_status status =
      kt_tune(call->arena, programs.items, programs.count, &setting, &options, &tuning);
  if (status && kt_status_code(status) != KT_INTERRUPTED) return status;
  kt_erase_progress(&call->console);
  if (!given->json) {
    print_table(call, &tuning);
    return status;
  }
  kt_status printing = print_json(call, setting.threads, &tuning, status != NULL);
  if (printing) kt_status_free(status);
  return printing ? printing : status;
}

const kt_command kt_tune_command = {
    .name = "tune",
    .synopsis = "MODEL...",
    .summary = "Search for fast schedules and log every trial",
    .description = "Time goes to the workloads that weigh most. Ctrl-C keeps what was measured, "
                   "and another run continues from there. --workload or --workloads can stand in "
                   "for a model.",
    .most_operands = INT_MAX,
    .options = {KT_OPTION_TIME, KT_OPTION_TRIALS, KT_OPTION_PRESET, KT_OPTION_SEARCH,
                KT_OPTION_SEED, KT_OPTION_WORKLOAD, KT_OPTION_WORKLOADS, KT_SETTING_OPTIONS,
                KT_OPTION_RUNNER, KT_OPTION_TUNED_DEVICE, KT_OPTION_SHARD, KT_COMMON_OPTIONS},
    .run = tune,
};
