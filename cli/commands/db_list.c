/* `kerntune db list`: the best of what the log holds for each workload. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "api/programs.h"
#include "api/setting.h"
#include "api/targets.h"
#include "base/map.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "compiler/lineup.h"

typedef struct filter {
  const char *device, *word;
  bool has_model;
  kt_map texts; /* of the model's workloads */
} filter;

typedef struct entry {
  const kt_standing *standing;
  const char *label;
  const kt_record *best; /* NULL if no trial counts */
} entry;

typedef KT_LIST(entry) entry_list;

static kt_status make_filter(kt_invocation *call, filter *f) {
  const kt_arguments *given = &call->arguments;
  *f = (filter){NULL, given->operator_name, given->model != NULL, {call->arena}};
  if (call->job->target) {
    kt_target target;
    KT_TRY(kt_resolve_target(call->arena, call->job, false, &target));
    f->device = kt_target_identity(call->arena, &target);
  }
  if (!given->model) return NULL;
  kt_programs programs;
  KT_TRY(kt_job_add_model_file(call->job, given->model));
  KT_TRY(kt_load_programs(call->arena, call->job, &programs));
  const kt_program *program = programs.items[0];
  for (int i = 0; i < program->workloads.count; i++) {
    const char *text = program->workloads.items[i].workload->text;
    kt_map_put(&f->texts, text, strlen(text), f);
  }
  return NULL;
}

/* A log from another version may have workloads that this one cannot read. */
static const char *label_of(kt_arena *arena, const char *text) {
  kt_arena *scratch = kt_arena_child(arena);
  const kt_workload *workload;
  kt_status status = kt_workload_parse(scratch, text, &workload);
  const char *label = kt_format(arena, "%s", status ? "unreadable workload" : workload->label);
  kt_status_free(status);
  kt_arena_destroy(scratch);
  return label;
}

static entry_list apply(kt_arena *arena, const filter *f, kt_standing_list standings) {
  entry_list entries = {0};
  for (int i = 0; i < standings.count; i++) {
    const kt_standing *standing = &standings.items[i];
    const char *text = standing->subject.workload;
    if (kt_is_model_subject(&standing->subject)) continue;
    if (f->device && strcmp(f->device, standing->subject.device) != 0) continue;
    if (f->has_model && !kt_map_get(&f->texts, text, strlen(text))) continue;
    entry e = {standing, label_of(arena, text), standing->records.items};
    if (!f->word || strcasestr(e.label, f->word)) KT_PUSH(arena, entries, e);
  }
  return entries;
}

static kt_status print_json(entry_list entries, int64_t trials) {
  json_t *list = json_array();
  for (int i = 0; i < entries.count; i++) {
    const entry *e = &entries.items[i];
    const kt_subject *subject = &e->standing->subject;
    json_array_append_new(
        list, json_pack("{ss ss ss si ss sI so ss? sb}", "text", subject->workload, "label",
                        e->label, "target", subject->device, "threads", subject->threads, "layouts",
                        subject->layouts, "trials", (json_int_t)e->standing->trials, "best_ms",
                        kt_json_number(e->best ? e->best->seconds * 1e3 : NAN), "schedule",
                        e->best ? e->best->schedule : NULL, "confirmed",
                        e->best && e->best->is_confirmed));
  }
  return kt_print_json(json_pack("{sI so}", "trials", (json_int_t)trials, "workloads", list));
}

static void print_device(const kt_invocation *call, const entry *entries, int count) {
  bool verbose = call->job->verbose;
  kt_table table = {call->arena, "llrrrrll"};
  kt_cells(&table, "Workload|Layouts|Threads|Trials|Best ms|Speed-up");
  kt_cells(&table, verbose ? "Schedule|Text" : "|");
  for (const entry *e = entries; e != entries + count; e++) {
    const kt_subject *subject = &e->standing->subject;
    kt_cell(&table, "%s", e->label);
    kt_cell(&table, "%s", subject->layouts);
    kt_cell(&table, "%d", subject->threads);
    kt_cell(&table, "%" PRId64, e->standing->trials);
    if (e->best) {
      kt_cell(&table, "%s", kt_milliseconds(call->arena, e->best->seconds));
      kt_cell(&table, "%.2fx", 1 / e->best->ratio);
    } else {
      kt_cells(&table, "-|-");
    }
    kt_cell(&table, "%s", verbose && e->best ? e->best->schedule : "");
    kt_cell(&table, "%s", verbose ? subject->workload : "");
  }
  printf("Target: %s\n", entries->standing->subject.device);
  kt_print_table(&table);
  putchar('\n');
}

static kt_status list(kt_invocation *call) {
  filter f;
  kt_log *log;
  kt_standing_list standings;
  KT_TRY(make_filter(call, &f));
  KT_TRY(kt_open_logs(call->arena, call->job, KT_LOG_READ, false, &log));
  KT_TRY(kt_log_survey(log, call->arena, &standings));
  int64_t trials = 0, listed = 0;
  for (int i = 0; i < standings.count; i++) trials += standings.items[i].trials;
  entry_list entries = apply(call->arena, &f, standings);
  if (call->arguments.json) return print_json(entries, trials);

  for (int first = 0, end = 0; first < entries.count; first = end) {
    const char *device = entries.items[first].standing->subject.device;
    for (; end < entries.count && !strcmp(device, entries.items[end].standing->subject.device);
         end++) {
      listed += entries.items[end].standing->trials;
    }
    print_device(call, &entries.items[first], end - first);
  }
  if (f.device || f.word || f.has_model) printf("%" PRId64 " of ", listed);
  puts(kt_counted(call->arena, trials, "trial"));
  return NULL;
}

const kt_command kt_db_list_command = {
    .name = "db list",
    .synopsis = "",
    .summary = "Show the best result for each workload in the log",
    .description = "The packs are not included.",
    .options = {KT_OPTION_DB, KT_OPTION_ONLY_TARGET, KT_OPTION_OPERATOR, KT_OPTION_MODEL,
                KT_OPTION_SHAPE, KT_OPTION_DIM, KT_OPTION_LEVEL, KT_COMMON_OPTIONS},
    .run = list,
};
