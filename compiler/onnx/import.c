/* The import from end to end: decode, survey, fix the inputs' shapes, build the nodes. */
#include "compiler/onnx/import.h"

#include <string.h>

#include "base/file.h"
#include "compiler/onnx/model.h"

static kt_status decode_model(kt_arena *arena, kt_bytes bytes, const Kt__Onnx__Model **model) {
  static const char pointer[] = "version https://git-lfs";
  if (bytes.size >= strlen(pointer) && memcmp(bytes.data, pointer, strlen(pointer)) == 0) {
    return kt_fail(KT_INVALID, "this is a Git LFS pointer, not the model; run `git lfs pull`");
  }
  void *message = NULL;
  kt_status status = kt_decode(arena, &kt__onnx__model__descriptor, bytes, &message);
  *model = message;
  if (!status && !(*model)->graph) status = kt_fail(KT_INVALID, "it holds no graph");
  if (kt_status_code(status) != KT_INVALID) return status;
  kt_status refusal = kt_fail(KT_INVALID, "not an ONNX model: %s; export or download it again",
                              kt_status_message(status));
  kt_status_free(status);
  return refusal;
}

static kt_status build(kt_onnx_model *model, const kt_import_options *options, kt_graph *graph) {
  kt_index_functions(model);
  kt_status obstacles = kt_survey(model, false);
  if (obstacles) {
    kt_status_free(obstacles);
    return kt_survey(model, true);
  }
  const Kt__Onnx__Declaration **inputs;
  KT_TRY(kt_add_inputs(model, options, graph, &inputs));
  kt_assembly builder = {.graph = graph,
                         .listener = options->listener,
                         .activation_type = options->has_signed_activations ? KT_INT8 : KT_UINT8,
                         .quantized = {.arena = model->scratch},
                         .quantizations = {.arena = model->scratch},
                         .folding_limit =
                             options->folding_limit ? options->folding_limit : KT_FOLDING_LIMIT};
  return kt_add_nodes(model, &builder, inputs);
}

static kt_status import_model(kt_arena *arena, const Kt__Onnx__Model *proto, const char *folder,
                              const kt_import_options *options, kt_graph **graph) {
  kt_onnx_model model = {.scratch = kt_arena_child(arena), .proto = proto, .folder = folder};
  *graph = kt_graph_create(arena);
  kt_status status = build(&model, options, *graph);
  kt_arena_destroy(model.scratch);
  return status;
}

kt_status kt_import_bytes(kt_arena *arena, kt_bytes model, const char *name, const char *folder,
                          const kt_import_options *options, kt_graph **graph) {
  const Kt__Onnx__Model *proto = NULL;
  kt_status status = decode_model(arena, model, &proto);
  if (!status) status = import_model(arena, proto, folder, options, graph);
  return kt_annotate(status, "%s", name);
}

kt_status kt_import_file(kt_arena *arena, const char *path, const kt_import_options *options,
                         kt_graph **graph) {
  /* The weights point into the decoded model, so the file's own bytes can go at once. */
  kt_arena *reading = kt_arena_child(arena);
  kt_bytes bytes;
  const Kt__Onnx__Model *proto = NULL;
  kt_status status = kt_read_file(reading, path, &bytes);
  if (!status) status = kt_annotate(decode_model(arena, bytes, &proto), "%s", path);
  kt_arena_destroy(reading);
  KT_TRY(status);

  const char *slash = strrchr(path, '/');
  const char *folder = slash ? kt_string_of(arena, path, (size_t)kt_greater(slash - path, 1)) : ".";
  return kt_annotate(import_model(arena, proto, folder, options, graph), "%s", path);
}
