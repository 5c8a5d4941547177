/* The import from end to end: decode, survey, fix the inputs' shapes, build the nodes. */
#include "compiler/onnx/import.h"

#include <string.h>

#include "base/file.h"
#include "compiler/onnx/model.h"
#include "compiler/ops/found_sizes.h"
#include "ir/rewrite.h"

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

static kt_status check_found_names(const kt_import_options *options, const kt_graph *graph) {
  for (int i = 0; i < options->dimensions.count; i++) {
    const kt_dimension *given = &options->dimensions.items[i];
    bool is_known = !kt_is_found_name(given->name);
    for (int d = 0; d < graph->dimensions.count; d++)
      is_known |= strcmp(graph->dimensions.items[d].name, given->name) == 0;
    if (is_known) continue;
    return kt_fail(KT_NOT_FOUND,
                   "--dim names '%s', but the model has %d sizes that depend on data; `kerntune "
                   "inspect` lists an artifact's",
                   given->name, graph->control.found.count);
  }
  return NULL;
}

static kt_status build(kt_onnx_model *model, const kt_import_options *options, kt_graph *graph) {
  kt_index_functions(model);
  kt_status obstacles = kt_survey(model, false);
  if (obstacles) {
    kt_status_free(obstacles);
    return kt_survey(model, true);
  }
  const Kt__Onnx__Declaration **inputs;
  KT_TRY(kt_add_constants(model, options, graph));
  KT_TRY(kt_add_inputs(model, options, graph, &inputs));
  kt_assembly builder = {.graph = graph,
                         .listener = options->listener,
                         .activation_type = options->has_signed_activations ? KT_INT8 : KT_UINT8,
                         .has_states = options->states.count > 0,
                         .bounds = options->dimensions.items,
                         .bound_count = options->dimensions.count,
                         .quantized = {.arena = model->scratch},
                         .quantizations = {.arena = model->scratch},
                         .folding_limit =
                             options->folding_limit ? options->folding_limit : KT_FOLDING_LIMIT};
  KT_TRY(kt_add_nodes(model, &builder, inputs));
  KT_TRY(check_found_names(options, graph));
  KT_TRY(kt_pair_states(model->scratch, options, graph));
  return builder.earlier_runs ? kt_count_runs(graph, builder.earlier_runs) : NULL;
}

/* A definition is in terms of dimensions that have none. */
static bool can_define(kt_arena *arena, const kt_expr *const *definitions, const kt_expr *size,
                       const kt_expr *formula) {
  if (size->op != KT_SIZE || formula->op == KT_CONSTANT || formula->least < 0 ||
      formula->most < size->least || formula->most > 4 * size->most)
    return false;
  for (int i = 0; i < KT_MOST_DIMENSIONS; i++) {
    if (i != size->number && !definitions[i]) continue;
    if (kt_holds(arena, formula, KT_SIZE, i) ||
        (definitions[i] &&
         (i == size->number || kt_holds(arena, definitions[i], KT_SIZE, size->number))))
      return false;
  }
  return true;
}

/* Finds the dimensions that must equal a formula of others, as a decoder's mask is as long as its
 * cache and its new tokens together. False if there is no new one. */
static bool define_dimensions(kt_pool *pool, const kt_graph *graph, const kt_expr **definitions) {
  bool has_new = false;
  for (int i = 0; i < graph->requirements.count; i++) {
    const kt_size_requirement *requirement = &graph->requirements.items[i];
    const kt_expr *sides[] = {requirement->right, requirement->left};
    for (int side = 0; requirement->is_equality && !requirement->is_deferred && side < 2; side++) {
      if (!can_define(graph->arena, definitions, sides[side], sides[!side])) continue;
      definitions[sides[side]->number] = kt_substitute(pool, sides[!side], 0, NULL);
      has_new = true;
    }
  }
  return has_new;
}

/* Under its definition a dimension's extents are recognised as equal to others, which later passes
 * go by. So the model is read again whenever one is found. */
static kt_status import_model(kt_arena *arena, const Kt__Onnx__Model *proto, const char *folder,
                              const kt_import_options *options, kt_graph **graph) {
  const kt_expr *definitions[KT_MOST_DIMENSIONS] = {0};
  kt_pool *pool = kt_pool_create(arena);
  kt_import_options own = *options;
  for (;; own.listener = (kt_listener){0}) {
    kt_onnx_model model = {.scratch = kt_arena_child(arena),
                           .proto = proto,
                           .folder = folder,
                           .is_for_gpu = options->is_for_gpu,
                           .definitions = definitions};
    *graph = kt_graph_create(kt_arena_child(arena));
    kt_status status = build(&model, &own, *graph);
    kt_arena_destroy(model.scratch);
    if (!define_dimensions(pool, *graph, definitions)) return status;
    kt_status_free(status);
    kt_arena_destroy((*graph)->arena);
  }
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
