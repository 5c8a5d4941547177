/* The list of passes. Each one's header says what it needs and what it makes. */
#include "compiler/compile.h"

#include "compiler/codegen/generate.h"
#include "compiler/graph/passes.h"
#include "compiler/partition/fusions.h"
#include "compiler/partition/partition.h"
#include "compiler/plan/describe.h"
#include "compiler/plan/plan.h"
#include "compiler/select/range_selection.h"
#include "compiler/workload_graph.h"

static kt_status import(kt_arena *arena, const kt_model_source *model,
                        const kt_import_options *options, kt_graph **graph) {
  if (!model->is_in_memory) return kt_import_file(arena, model->name, options, graph);
  return kt_import_bytes(arena, model->bytes, model->name, NULL, options, graph);
}

/* Starts a failure's message with the model's name, as the importer's do. */
static kt_status in_model(const kt_model_source *model, kt_status status) {
  return kt_annotate(status, "%s", model->name);
}

static kt_status select_for_ranges(kt_arena *arena, const kt_setting *setting, kt_compilation *c) {
  kt_sizes_list sizes;
  const kt_size_samples *samples;
  KT_TRY(kt_find_tuned_sizes(arena, c->program->graph, setting, &sizes));
  KT_TRY(kt_take_samples(arena, c->program, setting, sizes, &samples));
  KT_TRY(kt_select_schedules(arena, samples->program, setting, &c->selection));
  return kt_select_for_ranges(arena, samples, c->selection, setting, &c->compiled);
}

static kt_status make_graph(kt_arena *arena, const kt_model_source *model,
                            const kt_compile_options *options, kt_graph **graph) {
  /* No pass may change a workload, or its records would not be found. */
  if (model->workload)
    return in_model(model, kt_graph_of_workload(arena, model->workload, &options->import, graph));
  KT_TRY(import(arena, model, &options->import, graph));
  if (options->level >= KT_LEVEL_INLINE) {
    kt_inline_stages(*graph);
  } else {
    kt_separate_outputs(*graph);
  }
  if (options->level >= KT_LEVEL_FOLD_SCALES) KT_TRY(in_model(model, kt_fold_scales(*graph)));
  kt_append_in_place(*graph);
  return NULL;
}

kt_status kt_compile(kt_arena *arena, const kt_model_source *model,
                     const kt_compile_options *options, kt_compilation *compilation) {
  kt_compilation *c = compilation;
  *c = (kt_compilation){0};
  int level = options->level;
  const kt_setting *setting = options->setting;

  /* From the model to calls of workloads. No log is read, so tuning sees the same workloads. */
  kt_graph *graph;
  KT_TRY(make_graph(arena, model, options, &graph));
  kt_program *program;
  KT_TRY(in_model(model, kt_partition(graph, level >= KT_LEVEL_EPILOGUES, &program)));
  if (level >= KT_LEVEL_BLOCKS) kt_find_fusions(program);
  c->program = program;
  if (options->stops_after_partition) return NULL;

  /* The blocks to fuse, a layout for each tensor and a schedule for each kernel, from the log or by
   * default. */
  if (options->before_select) KT_TRY(options->before_select(options->hook_context, c));
  if (graph->dimensions.count) {
    KT_TRY(select_for_ranges(arena, setting, c));
  } else {
    KT_TRY(kt_select_schedules(arena, c->program, setting, &c->selection));
    c->compiled = c->selection;
  }
  c->program = c->compiled->assignment->program;

  /* Their code. */
  if (options->before_generate) KT_TRY(options->before_generate(options->hook_context, c));
  KT_TRY(kt_generate_code(arena, c->program, setting->target, c->compiled, options->dump_folder,
                          &c->code));

  /* The artifact: the code, a place for each operand, and the weights as the kernels read them. */
  kt_start_artifact(arena, c->program, setting, c->compiled, &c->code, &c->artifact);
  c->weights =
      kt_plan_calls(arena, c->program, c->compiled->assignment, c->code.builds.items, &c->artifact);
  return kt_pack_weights(arena, c->weights, &c->artifact);
}
