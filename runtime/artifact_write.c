/* Encoding an artifact. runtime/artifact.h describes the format. */
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "runtime/control_section.h"
#include "runtime/sizes_section.h"

static void put_target(kt_text *out, const kt_artifact *artifact) {
  kt_put_string(out, kt_backend_name(artifact->backend));
  kt_put_string(out, artifact->architecture);
  kt_put_string(out, artifact->target);
  kt_put_integer(out, artifact->threads);
  kt_put_string(out, artifact->compiler_version);
}

static void put_features(kt_text *out, const kt_artifact *artifact) {
  kt_put_string(out, kt_cpu_feature_list(artifact->features, "").text);
}

static void put_launches(kt_text *out, const kt_artifact *artifact) {
  (void)out, (void)artifact;
}

static void put_tensors(kt_text *out, const kt_tensor_info *tensors, int count) {
  kt_put_integer(out, count);
  for (int i = 0; i < count; i++) {
    kt_put_string(out, tensors[i].name);
    kt_put_integer(out, tensors[i].dtype);
    kt_put_integer(out, tensors[i].shape.rank);
    for (int j = 0; j < tensors[i].shape.rank; j++) kt_put_integer(out, tensors[i].shape.dims[j]);
  }
}

static void put_ports(kt_text *out, const kt_artifact *artifact) {
  put_tensors(out, artifact->inputs.items, artifact->inputs.count);
  put_tensors(out, artifact->outputs.items, artifact->outputs.count);
}

static void put_code(kt_text *out, const kt_artifact *artifact) {
  kt_put_integer(out, artifact->units.count);
  for (int i = 0; i < artifact->units.count; i++) kt_put_bytes(out, artifact->units.items[i]);
}

void kt_put_kernel_entry(kt_text *out, const kt_kernel_entry *kernel) {
  kt_put_integer(out, kernel->unit);
  kt_put_integer(out, kernel->entry);
  kt_put_integer(out, kernel->tasks);
  kt_put_integer(out, kernel->block_threads);
  kt_put_integer(out, (int64_t)kernel->scratch_bytes);
}

void kt_put_steps(kt_text *out, const kt_artifact *artifact, bool is_for_file) {
  kt_put_integer(out, artifact->steps.count);
  if (is_for_file) kt_put_integer(out, artifact->operands.count);
  for (int i = 0; i < artifact->steps.count; i++) {
    const kt_plan_step *step = &artifact->steps.items[i];
    kt_put_kernel_entry(out, &step->kernel);
    if (is_for_file) kt_put_integer(out, step->note);
    kt_put_integer(out, step->operand_count);
    for (int j = 0; j < step->operand_count; j++) {
      const kt_place *place = &artifact->operands.items[step->first_operand + j];
      kt_put_integer(out, place->region);
      kt_put_integer(out, place->index);
      kt_put_integer(out, (int64_t)place->offset);
    }
  }
}

static void put_plan(kt_text *out, const kt_artifact *artifact) {
  kt_put_integer(out, (int64_t)artifact->arena_bytes);
  kt_put_steps(out, artifact, true);
}

static void put_operands(kt_text *out, const kt_artifact *artifact) {
  for (int i = 0; i < artifact->operands.count; i++) {
    kt_put_integer(out, (int64_t)artifact->operands.items[i].bytes);
    kt_put_integer(out, artifact->operands.items[i].use);
  }
}

static void put_notes(kt_text *out, const kt_artifact *artifact) {
  kt_put_integer(out, artifact->notes.count);
  for (int i = 0; i < artifact->notes.count; i++) {
    const kt_note *note = &artifact->notes.items[i];
    kt_put_string(out, note->text);
    kt_put_string(out, note->label);
    kt_put_string(out, note->layouts);
    kt_put_string(out, note->schedule);
    kt_put_string(out, note->origin);
    kt_put_real(out, note->flops);
  }
}

static void put_nodes(kt_text *out, const kt_artifact *artifact) {
  kt_put_integer(out, artifact->nodes.count);
  for (int i = 0; i < artifact->nodes.count; i++) {
    kt_put_string(out, artifact->nodes.items[i].name);
    kt_put_string(out, artifact->nodes.items[i].operator_type);
  }
  int64_t positions = 0;
  for (int i = 0; i < artifact->calls.count; i++) positions += artifact->calls.items[i].nodes.count;
  kt_put_integer(out, artifact->calls.count);
  kt_put_integer(out, positions);
  for (int i = 0; i < artifact->calls.count; i++) {
    const kt_call_note *call = &artifact->calls.items[i];
    kt_put_integer(out, call->note);
    kt_put_integer(out, call->first_step);
    kt_put_integer(out, call->step_count);
    kt_put_integer(out, call->nodes.is_partial);
    kt_put_integer(out, call->nodes.count);
    for (int j = 0; j < call->nodes.count; j++) kt_put_integer(out, call->nodes.positions[j]);
  }
}

static void put_alternatives(kt_text *out, const kt_artifact *artifact) {
  kt_put_integer(out, artifact->alternatives.count);
  for (int i = 0; i < artifact->alternatives.count; i++) {
    kt_artifact other = artifact->alternatives.items[i];
    other.weights = (kt_bytes){0};
    kt_put_bytes(out, kt_artifact_encode(out->arena, &other));
  }
}

static const struct section_kind {
  const char *tag;
  void (*put)(kt_text *out, const kt_artifact *artifact); /* NULL for the weights */
  bool is_optional;
} sections[] = {
    {"target", put_target},
    {"cpu-features", put_features},
    {"launches", put_launches},
    {"ports", put_ports},
    {"code", put_code},
    {"notes", put_notes},
    {"plan", put_plan},
    {"operands", put_operands, .is_optional = true},
    {"nodes", put_nodes, .is_optional = true},
    {"sizes", kt_put_sizes},
    {"control", kt_put_control},
    {"alternatives", put_alternatives, .is_optional = true},
    {"weights", NULL},
};

/* Without the sections that it has no use for, a file loads in the runtimes that lack them. */
static bool is_omitted(const struct section_kind *section, const kt_artifact *artifact) {
  return (section->put == put_features && !artifact->features) ||
         (section->put == put_launches && !artifact->extends_launches) ||
         (section->put == put_operands && !artifact->describes_operands) ||
         (section->put == kt_put_sizes && !artifact->sizes.plans.count) ||
         (section->put == kt_put_control && !artifact->control.directives.count) ||
         (section->put == put_alternatives && !artifact->alternatives.count);
}

kt_bytes kt_artifact_encode(kt_arena *arena, const kt_artifact *artifact) {
  enum { ROOM_FOR_TABLE = 640 };
  kt_text table = {.arena = arena};
  kt_bytes contents[KT_COUNT(sections)] = {0};
  int64_t offsets[KT_COUNT(sections)] = {0}, size = ROOM_FOR_TABLE, count = 0;
  for (int i = 0; i < KT_COUNT(sections); i++) count += !is_omitted(&sections[i], artifact);
  kt_put_integer(&table, count);
  for (int i = 0; i < KT_COUNT(sections); i++) {
    if (is_omitted(&sections[i], artifact)) continue;
    kt_text text = {.arena = arena};
    if (sections[i].put) sections[i].put(&text, artifact);
    contents[i] = sections[i].put ? (kt_bytes){text.data, text.size} : artifact->weights;
    offsets[i] = kt_round_up(size, sections[i].put ? 8 : 4096);
    size = offsets[i] + (int64_t)contents[i].size;
    kt_put_string(&table, sections[i].tag);
    kt_put_integer(&table, !sections[i].is_optional);
    kt_put_integer(&table, offsets[i]);
    kt_put_integer(&table, (int64_t)contents[i].size);
  }

  char *file = kt_allocate(arena, (size_t)size, 1), *body = file + KT_ARTIFACT_HEADER_BYTES;
  memcpy(body, table.data, table.size);
  for (int i = 0; i < KT_COUNT(sections); i++) {
    if (contents[i].size) memcpy(file + offsets[i], contents[i].data, contents[i].size);
  }
  kt_text header = {.arena = arena};
  kt_append_bytes(&header, KT_ARTIFACT_MAGIC, 8);
  kt_put_integer(&header, KT_ARTIFACT_VERSION);
  kt_put_integer(&header, size);
  kt_put_integer(&header, (int64_t)kt_hash(body, (size_t)size - KT_ARTIFACT_HEADER_BYTES));
  memcpy(file, header.data, header.size);
  return (kt_bytes){file, (size_t)size};
}
