/* `kerntune inspect`: what an artifact holds, whatever device it is for. */
#include "base/shape.h"
#include "cli/inference.h"
#include "cli/table.h"

static size_t code_bytes(const kt_artifact *artifact) {
  size_t bytes = 0;
  for (int i = 0; i < artifact->units.count; i++) bytes += artifact->units.items[i].size;
  return bytes;
}

static json_t *json_tensors(kt_arena *arena, const kt_tensor_info *tensors, int count) {
  json_t *list = json_array();
  for (int i = 0; i < count; i++) json_array_append_new(list, kt_json_tensor(arena, &tensors[i]));
  return list;
}

static kt_status print_json(kt_arena *arena, const kt_artifact *a) {
  json_t *kernels = json_array();
  for (int i = 0; i < a->notes.count; i++) {
    json_array_append_new(kernels, kt_json_note(arena, &a->notes.items[i]));
  }
  json_t *bytes = json_pack("{sI sI sI sI}", "file", (json_int_t)a->file.size, "code",
                            (json_int_t)code_bytes(a), "weights", (json_int_t)a->weights.size,
                            "arena", (json_int_t)a->arena_bytes);
  json_t *object =
      json_pack("{si so ss so so si}", "format_version", a->format_version, "compiler_version",
                kt_json_text(arena, a->compiler_version), "device", kt_backend_name(a->backend),
                "architecture", kt_json_text(arena, a->architecture), "target",
                kt_json_text(arena, a->target), "threads", a->threads);
  json_object_set_new(object, "inputs", json_tensors(arena, a->inputs.items, a->inputs.count));
  json_object_set_new(object, "outputs", json_tensors(arena, a->outputs.items, a->outputs.count));
  json_object_set_new(object, "bytes", bytes);
  json_object_set_new(object, "kernels", kernels);
  return kt_print_json(object);
}

static void add_tensors(kt_table *table, const char *role, const kt_tensor_info *tensors,
                        int count) {
  for (int i = 0; i < count; i++) {
    kt_cell(table, "%s", role);
    kt_cell(table, "%s: %s %s", tensors[i].name, kt_dtype_name(tensors[i].dtype),
            kt_shape_text(&tensors[i].shape).text);
  }
}

static void print_facts(kt_arena *arena, const kt_artifact *a) {
  kt_table table = {arena, "ll"};
  kt_cell(&table, "Format");
  kt_cell(&table, "version %d, from Kerntune %s", a->format_version, a->compiler_version);
  kt_cell(&table, "Target");
  kt_cell(&table, "%s", a->target);
  kt_cell(&table, "Requires");
  kt_cell(&table, "%s (%s)", kt_backend_name(a->backend), a->architecture);
  if (a->backend == KT_CPU) {
    kt_cell(&table, "Threads");
    kt_cell(&table, "%d", a->threads);
  }
  kt_cell(&table, "Memory");
  kt_cell(&table, "%s of code, %s of weights, %s for each context",
          kt_size_text(arena, code_bytes(a)), kt_size_text(arena, a->weights.size),
          kt_size_text(arena, a->arena_bytes));
  add_tensors(&table, "Input", a->inputs.items, a->inputs.count);
  add_tensors(&table, "Output", a->outputs.items, a->outputs.count);
  kt_print_table(&table);
}

static void print_kernels(const kt_invocation *call, const kt_artifact *artifact) {
  bool verbose = call->job->verbose;
  kt_table table = {call->arena, "lllll"};
  kt_cells(&table,
           verbose ? "Workload|Layouts|Origin|Schedule|Text" : "Workload|Layouts|Origin|Schedule|");
  for (int i = 0; i < artifact->notes.count; i++) {
    const kt_note *note = &artifact->notes.items[i];
    kt_cell(&table, "%s", note->label);
    kt_cell(&table, "%s", note->layouts);
    kt_cell(&table, "%s", note->origin);
    kt_cell(&table, "%s", note->schedule);
    kt_cell(&table, "%s", verbose ? note->text : "");
  }
  putchar('\n');
  kt_print_table(&table);
}

static void release(void *artifact) {
  kt_artifact_release(artifact);
}

static kt_status inspect(kt_invocation *call) {
  kt_artifact *artifact = KT_NEW(call->arena, kt_artifact, 1);
  kt_arena_defer(call->arena, release, artifact);
  KT_TRY(kt_artifact_read_file(call->arguments.operands.items[0], artifact));
  if (call->arguments.json) return print_json(call->arena, artifact);
  print_facts(call->arena, artifact);
  if (artifact->notes.count) print_kernels(call, artifact);
  return NULL;
}

const kt_command kt_inspect_command = {
    .name = "inspect",
    .synopsis = "MODEL.ktm",
    .summary = "Show what a compiled model needs and holds",
    .description = "It works on any machine, and runs none of the model's code.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_COMMON_OPTIONS},
    .run = inspect,
};
