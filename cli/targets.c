/* From --target to a target. */
#include "cli/targets.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/installation.h"
#include "cli/lines.h"
#include "cli/suggestion.h"
#include "runtime/driver.h"
#include "tuner/tune.h"

static const char suffix[] = ".target";

static const char *name_of(kt_arena *arena, const char *path) {
  const char *file = strrchr(path, '/') + 1;
  return kt_string_of(arena, file, strlen(file) - strlen(suffix));
}

kt_words kt_target_names(kt_arena *arena) {
  kt_words names = kt_shipped_files(arena, "targets", suffix);
  for (int i = 0; i < names.count; i++) names.items[i] = name_of(arena, names.items[i]);
  return names;
}

/* The file of a named target, or NULL. */
static const char *file_named(kt_arena *arena, const char *name) {
  kt_words paths = kt_shipped_files(arena, "targets", suffix);
  for (int i = 0; i < paths.count; i++) {
    if (strcasecmp(name, name_of(arena, paths.items[i])) == 0) return paths.items[i];
  }
  return NULL;
}

/* A target file is a target string, over any number of lines. */
static kt_status read_text(kt_arena *arena, const char *path, const char **text) {
  kt_line_list lines;
  KT_TRY(kt_read_lines(arena, path, &lines));
  kt_text joined = {arena};
  for (int i = 0; i < lines.count; i++)
    kt_append(&joined, "%s%s", i ? " " : "", lines.items[i].text);
  *text = kt_text_string(&joined);
  return NULL;
}

/* A -model that is a named target of the same kind supplies the facts that `text` leaves out. */
static kt_status parse(kt_arena *arena, const char *text, kt_target *target) {
  KT_TRY(kt_target_parse(arena, text, target));
  const char *path = file_named(arena, target->device.model), *known;
  if (!path) return NULL;
  kt_target named;
  KT_TRY(read_text(arena, path, &known));
  KT_TRY(kt_annotate(kt_target_parse(arena, known, &named), "%s", path));
  if (named.device.backend != target->device.backend) return NULL;
  const char *options = text + strcspn(text, "-");
  KT_TRY(kt_target_parse(arena, kt_format(arena, "%s %s", known, options), target));
  kt_set_device_model(&target->device, named.device.model);
  return NULL;
}

static kt_status probe(const kt_invocation *call, kt_backend backend, bool needs_device,
                       kt_target *target) {
  kt_device_facts facts;
  if (call->arguments.runner) {
    const char *const *worker;
    KT_TRY(kt_worker_command(call->arena, call->arguments.runner, &worker));
    KT_TRY(kt_probe_worker(call->arena, worker, backend, &facts));
    return kt_target_from_device(&facts, target);
  }
  kt_status absence = kt_device_probe(backend, 0, &facts);
  if (!absence) return kt_target_from_device(&facts, target);
  if (needs_device || backend == KT_CPU) return absence;
  kt_status_free(absence);
  KT_TRY(kt_target_from_device(&(kt_device_facts){backend}, target));
  kt_tell(&call->listener, KT_NOTE,
          "there is no %s device here, so the target is a typical one: %s",
          kt_backend_name(backend), kt_target_text(call->arena, target));
  return NULL;
}

static kt_status unknown(kt_arena *arena, const char *given) {
  kt_suggestion suggestion = {given};
  kt_words names = kt_target_names(arena);
  for (kt_backend b = 0; b < KT_BACKEND_COUNT; b++) kt_suggest(&suggestion, kt_backend_target(b));
  for (int i = 0; i < names.count; i++) kt_suggest(&suggestion, names.items[i]);
  if (suggestion.nearest) {
    return kt_fail(KT_NOT_FOUND, "there is no target or file '%s'; did you mean %s?", given,
                   suggestion.nearest);
  }
  return kt_fail(KT_NOT_FOUND,
                 "there is no target or file '%s'; use host, cuda, opencl, a name that `kerntune "
                 "devices` lists, or a string such as 'llvm -mcpu=haswell'",
                 given);
}

kt_status kt_resolve_target(const kt_invocation *call, bool needs_device, kt_target *target) {
  kt_arena *arena = call->arena;
  const char *given = call->arguments.target ? call->arguments.target : "host";
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    if (strcmp(given, kt_backend_target(backend)) == 0 ||
        !strcmp(given, kt_backend_name(backend))) {
      return probe(call, backend, needs_device, target);
    }
  }
  if (strcmp(given, "llvm") == 0) return parse(arena, given, target);
  const char *path = file_named(arena, given), *text;
  if (!path && access(given, F_OK) == 0) path = given;
  if (!path) return strpbrk(given, " =") ? parse(arena, given, target) : unknown(arena, given);
  KT_TRY(read_text(arena, path, &text));
  return kt_annotate(parse(arena, text, target), "%s", path);
}
