/* Checking and decoding an artifact. runtime/artifact.h describes the format. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log_file.h"
#include "base/shape.h"
#include "runtime/artifact.h"
#include "runtime/control_section.h"
#include "runtime/cpu/host.h"
#include "runtime/sizes_section.h"

static const int64_t most_bytes = (int64_t)1 << 46;

void *kt_get_list(kt_reader *in, int *count, size_t item_size) {
  *count = kt_get_count(in);
  return calloc((size_t)*count + 1, item_size);
}

static kt_status get_target(kt_reader *in, kt_artifact *artifact) {
  const char *backend = kt_get_string(in);
  artifact->architecture = kt_get_string(in);
  artifact->target = kt_get_string(in);
  artifact->threads = (int)kt_get_integer(in, 1, KT_MOST_THREADS);
  artifact->compiler_version = kt_get_string(in);
  int index;
  if (in->failed || kt_parse_device_name(backend, &artifact->backend, &index)) return NULL;
  return kt_fail(KT_UNSUPPORTED, "it is for the back end '%s'; upgrade Kerntune", backend);
}

static kt_status get_features(kt_reader *in, kt_artifact *artifact) {
  const char *list = kt_get_string(in);
  if (kt_parse_cpu_features(list, &artifact->features)) return NULL;
  return kt_fail(KT_UNSUPPORTED, "it needs the CPU features '%s'; upgrade Kerntune", list);
}

static kt_status get_tensors(kt_reader *in, kt_tensor_info **tensors, int *count) {
  *tensors = kt_get_list(in, count, sizeof **tensors);
  if (!*tensors) return kt_out_of_memory();
  for (int i = 0; i < *count && !in->failed; i++) {
    kt_tensor_info *tensor = &(*tensors)[i];
    tensor->name = kt_get_string(in);
    tensor->dtype = (kt_dtype)kt_get_integer(in, KT_FLOAT32, INT32_MAX);
    tensor->shape.rank = (int)kt_get_integer(in, 0, KT_MAX_RANK);
    for (int j = 0; j < tensor->shape.rank; j++) {
      tensor->shape.dims[j] = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
    }
    if (!kt_dtype_name(tensor->dtype)) {
      return kt_fail(KT_UNSUPPORTED, "'%s' has the element type %d; upgrade Kerntune", tensor->name,
                     tensor->dtype);
    }
    in->failed |= !kt_shape_is_valid(&tensor->shape);
    if (!in->failed) tensor->bytes = kt_tensor_bytes(tensor->dtype, &tensor->shape);
    tensor->least = tensor->shape;
  }
  return NULL;
}

static kt_status get_ports(kt_reader *in, kt_artifact *artifact) {
  KT_TRY(get_tensors(in, &artifact->inputs.items, &artifact->inputs.count));
  return get_tensors(in, &artifact->outputs.items, &artifact->outputs.count);
}

static kt_status get_code(kt_reader *in, kt_artifact *artifact) {
  artifact->units.items = kt_get_list(in, &artifact->units.count, sizeof(kt_bytes));
  if (!artifact->units.items) return kt_out_of_memory();
  for (int i = 0; i < artifact->units.count; i++) artifact->units.items[i] = kt_get_bytes(in);
  return NULL;
}

static kt_status get_notes(kt_reader *in, kt_artifact *artifact) {
  artifact->notes.items = kt_get_list(in, &artifact->notes.count, sizeof(kt_note));
  if (!artifact->notes.items) return kt_out_of_memory();
  for (int i = 0; i < artifact->notes.count; i++) {
    kt_note *note = &artifact->notes.items[i];
    note->text = kt_get_string(in);
    note->label = kt_get_string(in);
    note->layouts = kt_get_string(in);
    note->schedule = kt_get_string(in);
    note->origin = kt_get_string(in);
    note->flops = kt_get_real(in);
  }
  return NULL;
}

static kt_status get_weights(kt_reader *in, kt_artifact *artifact) {
  if (artifact->weights.data) return NULL; /* an alternative has the outer file's */
  artifact->weights = (kt_bytes){in->at, in->left};
  in->failed |= (uintptr_t)in->at % 4096 != 0;
  return NULL;
}

kt_kernel_entry kt_get_kernel_entry(kt_reader *in, int unit_count) {
  kt_kernel_entry kernel;
  kernel.unit = (int)kt_get_integer(in, 0, unit_count - 1);
  kernel.entry = (int)kt_get_integer(in, 0, INT32_MAX);
  kernel.tasks = kt_get_integer(in, 1, INT32_MAX);
  kernel.block_threads = (int)kt_get_integer(in, 0, INT32_MAX);
  kernel.scratch_bytes = (size_t)kt_get_integer(in, 0, INT32_MAX);
  return kernel;
}

static kt_place get_place(kt_reader *in, const kt_artifact *artifact) {
  kt_place place = {.region = (kt_region)kt_get_integer(in, KT_IN_INPUT, KT_IN_WEIGHTS)};
  int count = place.region == KT_IN_INPUT    ? artifact->inputs.count
              : place.region == KT_IN_OUTPUT ? artifact->outputs.count
                                             : 1;
  place.index = (int)kt_get_integer(in, 0, count - 1);
  size_t size = place.region == KT_IN_INPUT    ? artifact->inputs.items[place.index].bytes
                : place.region == KT_IN_OUTPUT ? artifact->outputs.items[place.index].bytes
                : place.region == KT_IN_ARENA  ? artifact->arena_bytes
                                               : artifact->weights.size;
  place.offset = (size_t)kt_get_integer(in, 0, (int64_t)size);
  return place;
}

static kt_status get_plan(kt_reader *in, kt_artifact *artifact) {
  artifact->arena_bytes = (size_t)kt_get_integer(in, 0, most_bytes);
  artifact->steps.items = kt_get_list(in, &artifact->steps.count, sizeof(kt_plan_step));
  artifact->operands.items = kt_get_list(in, &artifact->operands.count, sizeof(kt_place));
  if (!artifact->steps.items || !artifact->operands.items) return kt_out_of_memory();
  int used = 0;
  for (int i = 0; i < artifact->steps.count; i++) {
    kt_plan_step *step = &artifact->steps.items[i];
    step->kernel = kt_get_kernel_entry(in, artifact->units.count);
    step->note = (int)kt_get_integer(in, 0, artifact->notes.count - 1);
    step->first_operand = used;
    step->operand_count = (int)kt_get_integer(in, 0, artifact->operands.count - used);
    for (int j = 0; j < step->operand_count; j++) {
      artifact->operands.items[used++] = get_place(in, artifact);
    }
  }
  in->failed |= used != artifact->operands.count;
  return NULL;
}

static kt_status get_operands(kt_reader *in, kt_artifact *artifact) {
  for (int i = 0; i < artifact->operands.count; i++) {
    artifact->operands.items[i].bytes = (size_t)kt_get_integer(in, 0, most_bytes);
    artifact->operands.items[i].use = (kt_use)kt_get_integer(in, 0, KT_HOLDS_SIZES);
  }
  artifact->describes_operands = true;
  return NULL;
}

static kt_status get_nodes(kt_reader *in, kt_artifact *artifact) {
  artifact->nodes.items = kt_get_list(in, &artifact->nodes.count, sizeof(kt_source_node));
  if (!artifact->nodes.items) return kt_out_of_memory();
  for (int i = 0; i < artifact->nodes.count; i++) {
    artifact->nodes.items[i].name = kt_get_string(in);
    artifact->nodes.items[i].operator_type = kt_get_string(in);
  }
  int positions, used = 0;
  artifact->calls.items = kt_get_list(in, &artifact->calls.count, sizeof(kt_call_note));
  artifact->node_positions = kt_get_list(in, &positions, sizeof(int));
  if (!artifact->calls.items || !artifact->node_positions) return kt_out_of_memory();
  for (int i = 0; i < artifact->calls.count; i++) {
    kt_call_note *call = &artifact->calls.items[i];
    call->note = (int)kt_get_integer(in, 0, artifact->notes.count - 1);
    call->first_step = (int)kt_get_integer(in, 0, artifact->steps.count);
    call->step_count = (int)kt_get_integer(in, 0, artifact->steps.count - call->first_step);
    call->nodes.is_partial = kt_get_integer(in, 0, 1);
    call->nodes.count = (int)kt_get_integer(in, 0, positions - used);
    call->nodes.positions = artifact->node_positions + used;
    for (int j = 0; j < call->nodes.count; j++) {
      artifact->node_positions[used++] = (int)kt_get_integer(in, 0, artifact->nodes.count - 1);
    }
  }
  return NULL;
}

static kt_status decode(kt_bytes bytes, kt_artifact *artifact);

static kt_status get_alternatives(kt_reader *in, kt_artifact *artifact) {
  if (!artifact->file.handle) return NULL; /* they do not nest */
  artifact->alternatives.items = kt_get_list(in, &artifact->alternatives.count, sizeof *artifact);
  if (!artifact->alternatives.items) return kt_out_of_memory();
  int usable = 0;
  for (int left = artifact->alternatives.count; left > 0 && !in->failed; left--) {
    kt_artifact *other = &artifact->alternatives.items[usable];
    other->weights = artifact->weights;
    kt_status status = decode(kt_get_bytes(in), other);
    /* Code for a CPU that only a later release knows is passed over. */
    if (status && kt_status_code(status) != KT_UNSUPPORTED) return status;
    if (status) kt_artifact_release(other);
    usable += !status;
    kt_status_free(status);
  }
  artifact->alternatives.count = usable;
  return NULL;
}

static kt_status get_launches(kt_reader *in, kt_artifact *artifact) {
  (void)in;
  artifact->extends_launches = true;
  return NULL;
}

/* In the order of decoding: from the plan on, each is checked against those before. */
static const struct section_kind {
  const char *tag;
  kt_status (*get)(kt_reader *in, kt_artifact *artifact);
  bool is_optional;
} sections[] = {
    {"target", get_target},
    {"cpu-features", get_features, .is_optional = true},
    {"launches", get_launches, .is_optional = true},
    {"ports", get_ports},
    {"code", get_code},
    {"notes", get_notes},
    {"weights", get_weights},
    {"plan", get_plan},
    {"operands", get_operands, .is_optional = true},
    {"nodes", get_nodes, .is_optional = true},
    {"sizes", kt_get_sizes, .is_optional = true},
    {"control", kt_get_control, .is_optional = true},
    {"alternatives", get_alternatives, .is_optional = true},
};

static kt_status check_header(kt_bytes file, kt_artifact *artifact) {
  if (file.size == 0) return kt_fail(KT_INVALID, "it is empty; make it with 'kerntune compile'");
  if (memcmp(file.data, KT_ARTIFACT_MAGIC, (size_t)kt_lesser(8, (int64_t)file.size)) != 0) {
    return kt_fail(KT_INVALID, "it is not a compiled model; make one with 'kerntune compile'");
  }
  kt_reader in = kt_reader_of(file);
  kt_get_integer(&in, INT64_MIN, INT64_MAX);
  int64_t version = kt_get_integer(&in, 1, INT64_MAX);
  if (version > KT_ARTIFACT_VERSION) {
    return kt_fail(KT_UNSUPPORTED,
                   "it has format version %" PRId64
                   ", and this release reads up to version %d; upgrade Kerntune",
                   version, KT_ARTIFACT_VERSION);
  }
  artifact->format_version = (int)version;
  int64_t size = kt_get_integer(&in, 0, INT64_MAX);
  uint64_t checksum = (uint64_t)kt_get_integer(&in, INT64_MIN, INT64_MAX);
  if (file.size < KT_ARTIFACT_HEADER_BYTES || file.size < (size_t)size) {
    return kt_fail(KT_INVALID, "it is cut short at %zu bytes; copy or compile it again", file.size);
  }
  if (in.failed || file.size != (size_t)size || kt_hash(in.at, in.left) != checksum) {
    return kt_fail(KT_INVALID, "it fails its checksum; copy or compile it again");
  }
  return NULL;
}

static kt_status decode(kt_bytes bytes, kt_artifact *artifact) {
  const char *file = bytes.data;
  int64_t size = (int64_t)bytes.size;
  KT_TRY(check_header(bytes, artifact));

  kt_reader table = {.at = file + KT_ARTIFACT_HEADER_BYTES,
                     .left = (size_t)size - KT_ARTIFACT_HEADER_BYTES};
  kt_reader readers[KT_COUNT(sections)] = {0};
  for (int left = kt_get_count(&table); left > 0 && !table.failed; left--) {
    const char *tag = kt_get_string(&table);
    bool required = kt_get_integer(&table, 0, 1);
    int64_t offset = kt_get_integer(&table, 0, size);
    kt_reader contents = {.at = file + offset,
                          .left = (size_t)kt_get_integer(&table, 0, size - offset)};
    int kind = 0;
    while (kind < KT_COUNT(sections) && strcmp(sections[kind].tag, tag) != 0) kind++;
    if (kind < KT_COUNT(sections)) {
      readers[kind] = contents;
    } else if (required) {
      return kt_fail(KT_UNSUPPORTED, "it needs support for '%s'; upgrade Kerntune", tag);
    }
  }
  for (int kind = 0; kind < KT_COUNT(sections); kind++) {
    if (!readers[kind].at && sections[kind].is_optional) continue;
    if (readers[kind].at) KT_TRY(sections[kind].get(&readers[kind], artifact));
    if (table.failed || !readers[kind].at || readers[kind].failed) {
      return kt_fail(KT_INVALID, "its '%s' section is malformed; compile it again",
                     sections[kind].tag);
    }
  }
  return NULL;
}

static kt_status decode_file(const char *name, kt_artifact *artifact) {
  kt_bytes bytes = {artifact->file.handle, artifact->file.size};
  return kt_annotate(decode(bytes, artifact), "cannot load %s", name);
}

kt_status kt_artifact_read_bytes(kt_bytes bytes, const char *name, kt_artifact *artifact) {
  *artifact = (kt_artifact){0};
  KT_TRY(kt_host_allocate(bytes.size, &artifact->file));
  if (bytes.size) memcpy(artifact->file.handle, bytes.data, bytes.size);
  return decode_file(name, artifact);
}

/* Read, not mapped: the weights get huge pages, and replacing the file cannot harm a run. */
static kt_status read_whole(int descriptor, const char *path, kt_memory *file) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return kt_fail_errno("cannot read %s", path);
  if (!S_ISREG(facts.st_mode)) {
    return kt_fail(KT_INVALID, "%s is not a regular file; give the .ktm file", path);
  }
  KT_TRY(kt_host_allocate((size_t)facts.st_size, file));
  if (kt_read_all(descriptor, file->handle, file->size) >= 0) return NULL;
  return kt_fail_errno("cannot read %s", path);
}

kt_status kt_artifact_read_file(const char *path, kt_artifact *artifact) {
  *artifact = (kt_artifact){0};
  int descriptor;
  KT_TRY(kt_open_input(path, 0, &descriptor));
  kt_status status = read_whole(descriptor, path, &artifact->file);
  close(descriptor);
  return status ? status : decode_file(path, artifact);
}

void kt_artifact_release(kt_artifact *artifact) {
  free(artifact->inputs.items);
  free(artifact->outputs.items);
  free(artifact->units.items);
  free(artifact->steps.items);
  free(artifact->operands.items);
  free(artifact->notes.items);
  free(artifact->nodes.items);
  free(artifact->calls.items);
  free(artifact->node_positions);
  free(artifact->sizes.terms.items);
  free(artifact->sizes.checks.items);
  free(artifact->sizes.ports.items);
  free(artifact->sizes.plans.items);
  free(artifact->control.directives.items);
  free(artifact->control.variables.items);
  free(artifact->control.segments.items);
  for (int i = 0; artifact->alternatives.items && i < artifact->alternatives.count; i++)
    kt_artifact_release(&artifact->alternatives.items[i]);
  free(artifact->alternatives.items);
  kt_host_release(&artifact->file);
  *artifact = (kt_artifact){0};
}
