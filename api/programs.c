/* Making programs from files and options. */
#include "api/programs.h"

#include <inttypes.h>
#include <string.h>

#include "api/autotvm.h"
#include "api/kernels/specification.h"
#include "api/lines.h"
#include "base/file.h"
#include "base/map.h"
#include "compiler/select/samples.h"

/* Arm's dot product takes two signed bytes, and x86's an unsigned and a signed one. */
kt_import_options kt_import_options_for(const kt_job *job, const kt_target *target) {
  kt_import_options options = job->import;
  options.has_signed_activations = kt_target_has(target, KT_CPU_NEON);
  options.is_for_gpu = target->device.backend != KT_CPU;
  return options;
}

static kt_status take_samples(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                              const kt_program **program) {
  const kt_graph *graph = (*program)->graph;
  kt_sizes_list sizes;
  const kt_size_samples *samples;
  if (job->typical.count) KT_TRY(kt_choose_typical_sizes(arena, graph, job->typical, &sizes));
  if (!graph->dimensions.count) return NULL;
  if (!job->typical.count) KT_TRY(kt_find_tuned_sizes(arena, graph, setting, &sizes));
  KT_TRY(kt_take_samples(arena, *program, setting, sizes, &samples));
  *program = samples->program;
  return NULL;
}

static kt_status add_model(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                           const kt_model_source *source, kt_programs *programs) {
  kt_compile_options options = {.import = kt_import_options_for(job, setting->target),
                                .level = (int)job->level,
                                .stops_after_partition = true};
  kt_compilation compilation;
  KT_TRY(kt_compile(arena, source, &options, &compilation));
  KT_TRY(kt_annotate(take_samples(arena, job, setting, &compilation.program), "%s", source->name));
  KT_PUSH(arena, *programs, compilation.program);
  return NULL;
}

/* Distinct workloads, in the order in which they were met. */
typedef struct workload_set {
  kt_map seen; /* their texts, and the layers that they came from */
  KT_LIST(const kt_workload *) workloads;
} workload_set;

static bool is_new(workload_set *c, const char *key) {
  if (kt_map_get(&c->seen, key, strlen(key))) return false;
  kt_map_put(&c->seen, key, strlen(key), c);
  return true;
}

static const char *key_of(kt_arena *arena, const kt_layer *layer) {
  kt_text key = {.arena = arena};
  kt_append(&key, "%s %s %s", layer->operator_name, kt_shape_text(&layer->input).text,
            kt_shape_text(&layer->weights).text);
  for (int i = 0; i < KT_MOST_LAYER_ATTRIBUTES; i++) {
    const kt_layer_attribute *attribute = &layer->attributes[i];
    for (int j = 0; j < KT_COUNT(attribute->values); j++) {
      kt_append(&key, " %" PRId64, attribute->values[j]);
    }
  }
  return key.data;
}

/* An AutoTVM log repeats each layer thousands of times: `*workload` is NULL after the first. */
static kt_status read_layer(workload_set *c, const char *text, const kt_workload **workload) {
  kt_arena *scratch = kt_arena_child(c->seen.arena);
  kt_layer layer;
  kt_status status = kt_read_autotvm(scratch, text, &layer);
  if (!status && is_new(c, key_of(scratch, &layer))) {
    status = kt_layer_workload(c->seen.arena, &layer, workload);
  }
  kt_arena_destroy(scratch);
  return status;
}

static kt_status add_workload(workload_set *c, const char *text) {
  kt_arena *arena = c->seen.arena;
  const kt_workload *workload = NULL;
  KT_TRY(kt_is_autotvm(text) ? read_layer(c, text, &workload)
                             : kt_workload_parse(arena, text, &workload));
  if (workload && is_new(c, workload->text)) KT_PUSH(arena, c->workloads, workload);
  return NULL;
}

kt_status kt_read_workload(kt_arena *arena, const char *text, const kt_workload **workload) {
  workload_set c = {.seen = {.arena = arena}};
  KT_TRY(kt_annotate(add_workload(&c, text), "--workload"));
  *workload = c.workloads.items[0];
  return NULL;
}

static kt_status add_list(kt_arena *arena, const kt_job *job, const char *path,
                          kt_programs *programs) {
  kt_line_list lines;
  KT_TRY(kt_read_lines(arena, path, &lines));
  workload_set c = {.seen = {.arena = arena}};
  int skipped = 0;
  for (const kt_line *line = lines.items; line != lines.items + lines.count; line++) {
    kt_status status = kt_annotate(add_workload(&c, line->text), "%s, line %d", path, line->number);
    if (!status) continue;
    if (kt_status_code(status) != KT_UNSUPPORTED || !kt_is_autotvm(line->text)) return status;
    kt_tell(&job->listener, KT_DETAIL, "skipped %s", kt_status_message(status));
    kt_status_free(status);
    skipped++;
  }
  programs->skipped_records += skipped;
  const char *skips = kt_format(
      arena, "skipped %s, as only float32 convolutions and dense layers are read%s",
      kt_counted(arena, skipped, "AutoTVM record"), job->verbose ? "" : " (-v lists them)");
  if (!c.workloads.count) {
    return kt_fail(KT_INVALID, "%s has no workloads; %s", path,
                   skipped ? skips : "give one a line");
  }
  if (skipped) kt_tell(&job->listener, KT_NOTE, "%s: %s", path, skips);
  KT_PUSH(arena, *programs, kt_program_of_workloads(arena, c.workloads.items, c.workloads.count));
  return NULL;
}

static kt_status add_single_workloads(kt_arena *arena, const kt_job *job, kt_programs *programs) {
  workload_set c = {.seen = {.arena = arena}};
  for (int i = 0; i < job->workloads.count; i++) {
    KT_TRY(kt_annotate(add_workload(&c, job->workloads.items[i]), "--workload"));
  }
  KT_PUSH(arena, *programs, kt_program_of_workloads(arena, c.workloads.items, c.workloads.count));
  return NULL;
}

/* A list starts with text that has a comment or a bracket in it. A model has control characters
 * from its first bytes on. A pipe cannot be read twice, and is taken for a model. */
static bool is_list(const char *path) {
  unsigned char start[1024] = {0};
  int64_t size = kt_peek_file(path, start, sizeof start - 1);
  if (size < 0) return false;
  for (int64_t i = 0; i < size; i++) {
    if (start[i] < ' ' && start[i] != '\t' && start[i] != '\r' && start[i] != '\n') return false;
  }
  return strpbrk((const char *)start, "#[(") != NULL;
}

kt_status kt_load_programs(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                           kt_programs *programs) {
  *programs = (kt_programs){0};
  for (int i = 0; i < job->models.count; i++) {
    const kt_model_source *source = &job->models.items[i];
    if (kt_is_specification(source))
      return kt_fail(KT_UNSUPPORTED,
                     "%s is a T1 specification, which is tuned alone; give it a run of its own",
                     source->name);
    if (!source->is_in_memory && is_list(source->name)) {
      KT_TRY(add_list(arena, job, source->name, programs));
    } else {
      KT_TRY(add_model(arena, job, setting, source, programs));
    }
  }
  for (int i = 0; i < job->workload_files.count; i++) {
    KT_TRY(add_list(arena, job, job->workload_files.items[i], programs));
  }
  return job->workloads.count ? add_single_workloads(arena, job, programs) : NULL;
}

kt_status kt_load_one_program(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                              kt_programs *programs) {
  KT_TRY(kt_load_programs(arena, job, setting, programs));
  if (programs->count == 1) return NULL;
  return kt_fail(KT_INVALID, "this call takes one model or list of workloads, and the job has %d",
                 programs->count);
}
