/* `kerntune tune`: shows the search's progress, and ends with the times before and after. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "cli/command.h"
#include "cli/summary.h"
#include "cli/table.h"

static const char *clock_text(kt_arena *arena, double seconds) {
  int whole = (int)fmax(0, round(seconds));
  if (whole < 3600) return kt_format(arena, "%d:%02d", whole / 60, whole % 60);
  return kt_format(arena, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

static double speedup(double before, double after) {
  return after > 0 ? before / after : 1;
}

static void show_progress(void *context, const kt_job_progress *progress) {
  kt_invocation *call = context;
  /* From the first call on, there are trials to save and a result to print. */
  kt_defer_interruption(call->job);
  if (!progress->label) return;
  kt_arena *arena = kt_arena_child(call->arena);
  kt_text line = {.arena = arena};
  if (progress->seconds_left < INT_MAX) {
    kt_append(&line, "%s left, ", clock_text(arena, progress->seconds_left));
  }
  kt_append(&line, "%s", kt_counted(arena, progress->trials, "trial"));
  if (progress->failed) kt_append(&line, " (%" PRId64 " failed)", progress->failed);
  kt_append(&line, ", estimated %s ms (%.2fx), %s", kt_milliseconds(arena, progress->estimated_ms),
            speedup(progress->default_ms, progress->estimated_ms), progress->label);
  kt_show_progress(&call->console, line.data);
  kt_arena_destroy(arena);
}

/* The object's "default_ms", the time under `key`, and their ratio. */
static void add_times(kt_table *table, const char *mark, const json_t *object, const char *key) {
  double before = kt_number_at(object, "default_ms"), after = kt_number_at(object, key);
  kt_cell(table, "%s%s", mark, kt_milliseconds(table->arena, before));
  kt_cell(table, "%s%s", mark, kt_milliseconds(table->arena, after));
  kt_cell(table, "%.2fx", speedup(before, after));
}

static void show_kernel(kt_arena *arena, const json_t *result) {
  const json_t *best = json_object_get(result, "best");
  json_t *parameters = json_object_get(best, "parameters");
  kt_table table = {.arena = arena, .alignments = "lr"};
  kt_cells(&table, "Parameter|Best");
  for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at)) {
    kt_cell(&table, "%s", json_object_iter_key(at));
    kt_cell(&table, "%s", kt_scalar_text(arena, json_object_iter_value(at)));
  }
  if (parameters) kt_print_table(&table), printf("\n%s ms", kt_time_at(arena, best, "ms"));
  if (!parameters) printf("No configuration worked");
  bool is_replay = kt_has_member(result, "configurations");
  if (!is_replay && kt_number_at(result, "default_ms") > 0)
    printf(", %.2fx the default",
           speedup(kt_number_at(result, "default_ms"), kt_number_at(best, "ms")));
  printf("; %s (%.0f failed)", kt_count_at(arena, result, "trials", "trial"),
         kt_number_at(result, "failed"));
  if (is_replay) {
    printf(" of %s\n", kt_count_at(arena, result, "configurations", "configuration"));
    return;
  }
  printf(" in %.1f s, saved in %s\n", kt_number_at(result, "seconds"),
         kt_printable(arena, kt_text_at(result, "db")));
  if (kt_flag_at(result, "converged")) puts("It stopped early: no untried configuration was left");
}

static void show_models(const kt_invocation *call, const json_t *result) {
  kt_arena *arena = call->arena;
  kt_json_list instances = kt_list_at(arena, result, "workloads");
  kt_json_list models = kt_list_at(arena, result, "models");
  bool verbose = call->arguments.given[KT_OPTION_VERBOSE];
  bool has_estimates = false;
  double other_trials = kt_number_at(result, "trials");
  kt_table table = {.arena = arena, .alignments = "llrrrrrl"};
  kt_cells(&table, "Workload|Layouts|Count|Trials|Default ms|Tuned ms|Speed-up");
  kt_cell(&table, "%s", verbose ? "Schedule" : "");
  for (int i = 0; i < instances.count; i++) {
    const json_t *instance = instances.items[i];
    bool is_measured = kt_flag_at(instance, "measured");
    has_estimates |= !is_measured;
    other_trials -= kt_number_at(instance, "trials");
    kt_cell(&table, "%s", kt_text_at(instance, "label"));
    kt_cell(&table, "%s", kt_text_at(instance, "layouts"));
    kt_cell(&table, "%.0f", kt_number_at(instance, "count"));
    kt_cell(&table, "%.0f", kt_number_at(instance, "trials"));
    add_times(&table, is_measured ? "" : "~", instance, "best_ms");
    kt_cell(&table, "%s", verbose ? kt_text_at(instance, "schedule") : "");
  }
  if (other_trials > 0) {
    kt_cells(&table, "In layouts that were not chosen||");
    kt_cell(&table, "%.0f", other_trials);
    kt_cells(&table, "|||");
  }
  kt_cells(&table, "Sum of the kernels|||");
  add_times(&table, "", result, "estimated_ms");
  kt_cells(&table, "");
  for (int i = 0; i < models.count; i++) {
    const json_t *model = models.items[i];
    kt_cell(&table, "%s, timed whole", kt_text_at(model, "model"));
    kt_cells(&table, "||");
    add_times(&table, "", model, "tuned_ms");
    kt_cells(&table, "");
  }
  kt_print_table(&table);
  printf("\n%s (%.0f failed) in %.1f s, saved in %s\n",
         kt_count_at(arena, result, "trials", "trial"), kt_number_at(result, "failed"),
         kt_number_at(result, "seconds"), kt_printable(arena, kt_text_at(result, "db")));
  if (kt_flag_at(result, "converged"))
    puts("It stopped early: no workload was still getting faster");
  if (has_estimates) puts("~ is an estimate: this run did not measure that workload");
  kt_print_unsearched(arena, result);
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_has_member(result, "best") ? show_kernel(call->arena, result) : show_models(call, result);
}

static kt_status tune(kt_invocation *call) {
  kt_job *job = call->job;
  kt_words models = call->arguments.operands;
  const bool *given = call->arguments.given;
  if (!models.count && !given[KT_OPTION_WORKLOAD] && !given[KT_OPTION_WORKLOADS] &&
      !given[KT_OPTION_REPLAY]) {
    call->is_misuse = true;
    return kt_fail(KT_INVALID, "`tune` needs a MODEL, --workload or --workloads");
  }
  for (int i = 0; i < models.count; i++) KT_TRY(kt_job_add_model_file(job, models.items[i]));
  kt_job_on_progress(job, show_progress, call);
  /* A reader of the progress that goes away must not cost the trials in hand. */
  signal(SIGPIPE, SIG_IGN);
  return kt_job_tune(job);
}

const kt_command kt_tune_command = {
    .name = "tune",
    .synopsis = "MODEL...",
    .summary = "Search for fast schedules and log every trial",
    .description = "Time goes to the workloads that weigh most. Ctrl-C keeps what was measured, "
                   "and another run continues from there. --workload or --workloads can stand in "
                   "for a model. So can a T1 specification, whose kernel is then built and run.",
    .most_operands = INT_MAX,
    .options = {KT_OPTION_TIME, KT_OPTION_TRIALS, KT_OPTION_PRESET, KT_OPTION_SEARCH,
                KT_OPTION_SEED, KT_OPTION_WORKLOAD, KT_OPTION_WORKLOADS, KT_SETTING_OPTIONS,
                KT_OPTION_TYPICAL, KT_OPTION_REPLAY, KT_OPTION_RUNNER, KT_OPTION_TUNED_DEVICE,
                KT_OPTION_SHARD, KT_COMMON_OPTIONS},
    .run = tune,
    .show = show,
};
