/* Choosing sizes within a model's ranges, and finding those that were tuned. */
#include "compiler/select/sample_sizes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/wire.h"

enum { MOST_SPREAD_SIZES = 6, MOST_NUDGES = 256 };
static const double spread_ratio = 3.5;

/* A size that depends on data is taken to be its bound to this power, since bounds are generous. */
static const double found_exponent = 0.65;

static bool is_possible(const kt_graph *graph, const kt_sizes *sizes) {
  for (int i = 0; i < graph->dimensions.count; i++) {
    const kt_dimension *dimension = &graph->dimensions.items[i];
    if (graph->definitions[i]) continue;
    if (sizes->of[i] < dimension->least || sizes->of[i] > dimension->most) return false;
  }
  kt_sizes all = *sizes;
  for (int i = 0; i < graph->dimensions.count; i++) {
    if (graph->definitions[i]) all.of[i] = kt_value_at(graph->definitions[i], sizes->of);
  }
  for (int i = 0; i < graph->requirements.count; i++) {
    const kt_size_requirement *requirement = &graph->requirements.items[i];
    if (requirement->is_deferred) continue;
    int64_t left = kt_value_at(requirement->left, all.of);
    int64_t right = kt_value_at(requirement->right, all.of);
    if (requirement->is_equality ? left != right : left < right) return false;
  }
  return true;
}

static bool is_given_by_inputs(const kt_graph *graph, int number) {
  for (int i = 0; i < graph->inputs.count - graph->state_count; i++) {
    for (int axis = 0; axis < KT_MAX_RANK; axis++) {
      const kt_expr *size = graph->inputs.items[i].extents[axis];
      if (size && size->number == number) return true;
    }
  }
  return false;
}

static double ratio_of(const kt_dimension *dimension) {
  return (double)dimension->most / (double)kt_greater(dimension->least, 1);
}

/* `share` goes from 0 to 1. Sizes are rounded as people round them, to four leading bits. */
static kt_sizes sizes_at(const kt_graph *graph, double share) {
  kt_sizes sizes = {0};
  for (int i = 0; i < graph->dimensions.count; i++) {
    const kt_dimension *dimension = &graph->dimensions.items[i];
    if (graph->definitions[i]) continue;
    double size = is_given_by_inputs(graph, i)
                      ? (double)dimension->most / pow(ratio_of(dimension), 1 - share)
                      : (double)dimension->most / 4;
    if (i >= kt_given_count(graph)) size = pow((double)dimension->most + 1, found_exponent);
    double unit = exp2(fmax(0, floor(log2(size)) - 3));
    bool is_end = is_given_by_inputs(graph, i) && (share == 0 || share == 1);
    sizes.of[i] = kt_bounded(llround(is_end ? size : round(size / unit) * unit), dimension->least,
                             dimension->most);
  }
  return sizes;
}

/* To the nearest that the model can run with, moving all dimensions or one. They stay if there is
 * none, since any sizes will do to choose schedules for. */
static kt_sizes nudge(const kt_graph *graph, kt_sizes sizes) {
  for (int try = 0; try < MOST_NUDGES; try++) {
    int64_t step = try % 2 ? (try + 1) / 2 : -try / 2;
    for (int moved = -1; moved < graph->dimensions.count; moved++) {
      kt_sizes near = sizes;
      for (int i = 0; i < graph->dimensions.count; i++)
        near.of[i] += (moved < 0 || moved == i) && !graph->definitions[i] ? step : 0;
      if (is_possible(graph, &near)) return near;
    }
  }
  return sizes;
}

static void add_if_new(kt_arena *arena, kt_sizes_list *list, kt_sizes sizes) {
  for (int i = 0; i < list->count; i++) {
    if (memcmp(&list->items[i], &sizes, sizeof sizes) == 0) return;
  }
  KT_PUSH(arena, *list, sizes);
}

kt_sizes_list kt_spread_sizes(kt_arena *arena, const kt_graph *graph) {
  double ratio = 1;
  for (int i = 0; i < graph->dimensions.count; i++) {
    if (!graph->definitions[i] && is_given_by_inputs(graph, i))
      ratio *= ratio_of(&graph->dimensions.items[i]);
  }
  int steps = (int)kt_bounded(llround(log(ratio) / log(spread_ratio)), 1, MOST_SPREAD_SIZES - 1);
  kt_sizes_list list = {0};
  for (int i = 0; i <= steps; i++)
    add_if_new(arena, &list, nudge(graph, sizes_at(graph, (double)i / steps)));
  return list;
}

static kt_status find_dimension(kt_arena *arena, const kt_graph *graph, const char *name,
                                int *number) {
  kt_text names = {.arena = arena};
  for (*number = 0; *number < graph->dimensions.count; ++*number) {
    const char *own = graph->dimensions.items[*number].name;
    if (graph->definitions[*number]) continue;
    if (strcmp(own, name) == 0) return NULL;
    kt_append(&names, "%s'%s'", names.size ? ", " : "", own);
  }
  return kt_fail(KT_NOT_FOUND, "--typical names '%s', but the free dimensions with a range are: %s",
                 name, names.size ? names.data : "none; give one with --dim NAME=M..N");
}

kt_status kt_choose_typical_sizes(kt_arena *arena, const kt_graph *graph, kt_typical_list typical,
                                  kt_sizes_list *list) {
  *list = (kt_sizes_list){0};
  for (int at = 0, has_more = 1; has_more; at++) {
    kt_sizes sizes = nudge(graph, sizes_at(graph, 0.5));
    has_more = 0;
    for (const kt_typical_sizes *own = typical.items; own != typical.items + typical.count; own++) {
      int number;
      KT_TRY(find_dimension(arena, graph, own->name, &number));
      const kt_dimension *dimension = &graph->dimensions.items[number];
      int64_t size = sizes.of[number] = own->sizes.items[kt_lesser(at, own->sizes.count - 1)];
      has_more |= at + 1 < own->sizes.count;
      if (size >= dimension->least && size <= dimension->most) continue;
      return kt_fail(KT_INVALID,
                     "--typical gives '%s' the size %" PRId64 ", outside its range %" PRId64
                     "..%" PRId64,
                     own->name, size, dimension->least, dimension->most);
    }
    add_if_new(arena, list, nudge(graph, sizes));
  }
  return NULL;
}

/* The same for any ranges. */
static uint64_t family_of(kt_arena *arena, const kt_graph *graph) {
  kt_text shapes = {.arena = arena};
  for (int i = 0; i < graph->dimensions.count; i++)
    kt_put_string(&shapes, graph->dimensions.items[i].name);
  for (int i = 0; i < graph->tensors.count; i++) {
    const kt_tensor *anchor = &graph->tensors.items[i];
    kt_expr_list loads = anchor->reducer ? kt_loads_of(arena, anchor) : (kt_expr_list){0};
    for (int j = 0; j < loads.count; j++) {
      const kt_tensor *source = &graph->tensors.items[loads.items[j]->number];
      if (source->role == KT_WEIGHT) kt_put_string(&shapes, kt_shape_text(&source->shape).text);
    }
  }
  return kt_hash(shapes.data, shapes.size);
}

kt_record_key kt_sizes_key(kt_arena *arena, const kt_graph *graph, const kt_setting *setting,
                           const kt_sizes *sizes) {
  uint64_t family = family_of(arena, graph);
  kt_text name = {.arena = arena};
  kt_append(&name, "model %016" PRIx64 " at", family);
  for (int i = 0; i < graph->dimensions.count; i++) kt_append(&name, " %" PRId64, sizes->of[i]);
  return (kt_record_key){.workload = name.data,
                         .family = family,
                         .device = kt_target_identity(arena, setting->target),
                         .threads = setting->threads,
                         .layouts = ""};
}

static bool read_sizes(const kt_graph *graph, const char *name, kt_sizes *sizes) {
  char *at = strstr(name, " at ");
  *sizes = (kt_sizes){0};
  if (!at) return false;
  at += strlen(" at");
  for (int i = 0; i < graph->dimensions.count; i++) sizes->of[i] = strtoll(at, &at, 10);
  return !*at && is_possible(graph, sizes);
}

static int compare_sizes(const void *first, const void *second) {
  const kt_sizes *a = first, *b = second;
  for (int i = 0; i < KT_MOST_DIMENSIONS; i++) {
    if (a->of[i] != b->of[i]) return a->of[i] < b->of[i] ? -1 : 1;
  }
  return 0;
}

/* Of the two that are nearest each other, the later goes. */
static void drop_one(const kt_graph *graph, kt_sizes_list *list) {
  int dropped = 0;
  double least = INFINITY;
  for (int i = 1; i < list->count; i++) {
    double distance =
        kt_size_distance(graph->dimensions.count, &list->items[i - 1], &list->items[i]);
    if (distance < least) dropped = i, least = distance;
  }
  memmove(list->items + dropped, list->items + dropped + 1,
          (size_t)(--list->count - dropped) * sizeof(kt_sizes));
}

kt_status kt_find_tuned_sizes(kt_arena *arena, const kt_graph *graph, const kt_setting *setting,
                              kt_sizes_list *list) {
  kt_record_key own = kt_sizes_key(arena, graph, setting, &(kt_sizes){0});
  kt_device_count_list devices = {0};
  kt_ranking_list keys = {0};
  if (setting->log) KT_TRY(kt_log_devices(setting->log, arena, &own.family, &devices));
  for (int i = 0; i < devices.count; i++) {
    kt_log_filter filter = {.family = own.family, .device = devices.items[i].device};
    KT_TRY(kt_log_keys(setting->log, arena, &filter, &keys));
  }
  *list = (kt_sizes_list){0};
  for (int takes_any = 0; takes_any < 2 && !list->count; takes_any++) {
    for (int i = 0; i < keys.count; i++) {
      const kt_record_key *key = &keys.items[i].key;
      bool is_own = key->threads == own.threads && strcmp(key->device, own.device) == 0;
      kt_sizes sizes;
      if ((is_own || takes_any) && read_sizes(graph, key->workload, &sizes))
        add_if_new(arena, list, sizes);
    }
  }
  if (!list->count) *list = kt_spread_sizes(arena, graph);
  qsort(list->items, (size_t)list->count, sizeof(kt_sizes), compare_sizes);
  while (list->count > KT_MOST_SAMPLED_SIZES) drop_one(graph, list);
  return NULL;
}
