/* From --target to a target. */
#include "api/targets.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "api/installation.h"
#include "api/lines.h"
#include "api/tvm_target.h"
#include "base/clock.h"
#include "base/suggestion.h"
#include "runtime/driver.h"
#include "tuner/measure/runner.h"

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

/* A target file is a target string or TVM's JSON, over any number of lines. */
static kt_status read_text(kt_arena *arena, const char *path, const char **text) {
  kt_line_list lines;
  KT_TRY(kt_read_lines(arena, path, &lines));
  kt_text joined = {.arena = arena};
  for (int i = 0; i < lines.count; i++)
    kt_append(&joined, "%s%s", i ? " " : "", lines.items[i].text);
  return kt_annotate(kt_target_string(arena, kt_text_string(&joined), text), "%s", path);
}

/* The value of the last -mcpu in a target string, as it is written; "" if there is none. */
static const char *processor_in(kt_arena *arena, const char *text) {
  const char *value = "";
  while ((text = strstr(text, "-mcpu"))) value = text += strlen("-mcpu");
  value += strspn(value, "= '\"");
  return kt_string_of(arena, value, strcspn(value, " \t\r\n'\""));
}

/* Whether `model` is that of the named target: rk3399 is both rk3399's and rk3399-mali's. */
static bool is_model_of(const char *model, const char *name, const kt_target *named) {
  size_t length = strlen(model);
  bool is_gpu_of = named->device.backend != KT_CPU && strncasecmp(name, model, length) == 0 &&
                   name[length] == '-';
  return is_gpu_of || strcasecmp(model, name) == 0 || strcasecmp(model, named->device.model) == 0;
}

/* A string that gives a named target's -model, or else its -mcpu, is another spelling of it: the
 * named target supplies whatever the string leaves out. */
static kt_status parse(kt_arena *arena, const char *text, kt_target *target) {
  KT_TRY(kt_target_string(arena, text, &text));
  KT_TRY(kt_target_parse(arena, text, target));
  const char *model = target->device.model, *processor = processor_in(arena, text);
  kt_words paths = kt_shipped_files(arena, "targets", suffix);
  for (int i = 0; i < paths.count && (*model || *processor); i++) {
    const char *known;
    kt_target named;
    KT_TRY(read_text(arena, paths.items[i], &known));
    KT_TRY(kt_annotate(kt_target_parse(arena, known, &named), "%s", paths.items[i]));
    bool is_same = *model
                       ? is_model_of(model, name_of(arena, paths.items[i]), &named)
                       : !*named.device.model && !strcasecmp(processor, processor_in(arena, known));
    if (!is_same || named.device.backend != target->device.backend) continue;
    const char *options = text + strcspn(text, "-");
    KT_TRY(kt_target_parse(arena, kt_format(arena, "%s %s", known, options), target));
    kt_set_device_model(&target->device, named.device.model);
    break;
  }
  return NULL;
}

kt_status kt_named_device(const kt_job *job, kt_backend *backend, int *index) {
  const char *name = job->device;
  *index = 0;
  if (!name || kt_parse_device_name(name, backend, index)) return NULL;
  return kt_fail(KT_INVALID, "'%s' is not a device; use cpu, cuda:N or opencl:N", name);
}

static kt_status probe(kt_arena *arena, const kt_job *job, kt_backend backend, bool needs_device,
                       kt_target *target) {
  kt_device_facts facts;
  kt_runner_options runner = {.backend = backend, .interrupted = &job->interrupted};
  if (job->seconds) runner.deadline = kt_now() + job->seconds;
  KT_TRY(kt_named_device(job, &runner.backend, &runner.device_index));
  if (runner.backend != backend) {
    return kt_fail(KT_INVALID, "--device %s is not of the kind that --target names; drop one",
                   job->device);
  }
  if (job->runners.count) {
    KT_TRY(kt_worker_command(arena, job->runners.items[0], &runner.command));
    KT_TRY(kt_probe_worker(arena, &runner, &facts));
    return kt_target_from_device(&facts, target);
  }
  kt_status absence = kt_device_probe(backend, runner.device_index, &facts);
  if (!absence) return kt_target_from_device(&facts, target);
  if (needs_device || backend == KT_CPU) return absence;
  kt_status_free(absence);
  KT_TRY(kt_target_from_device(&(kt_device_facts){.backend = backend}, target));
  kt_tell(&job->listener, KT_NOTE, "there is no %s device here, so the target is a typical one: %s",
          kt_backend_name(backend), kt_target_text(arena, target));
  return NULL;
}

static kt_status unknown(kt_arena *arena, const char *given) {
  kt_suggestion suggestion = {.given = given};
  kt_words names = kt_target_names(arena);
  for (kt_backend b = 0; b < KT_BACKEND_COUNT; b++) kt_suggest(&suggestion, kt_backend_target(b));
  for (int i = 0; i < names.count; i++) kt_suggest(&suggestion, names.items[i]);
  return kt_fail(KT_NOT_FOUND,
                 "there is no target or file '%s'%s; use host, cuda, opencl, a name that `kerntune "
                 "devices` lists, or a string such as 'llvm -mcpu=haswell'",
                 given, kt_did_you_mean(arena, &suggestion, ""));
}

static kt_status resolve_tag(kt_arena *arena, const char *tag, kt_target *target) {
  const char *text;
  kt_status status = kt_tag_string(arena, tag, &text);
  if (kt_status_code(status) != KT_NOT_FOUND) return status ? status : parse(arena, text, target);
  kt_status_free(status);
  return unknown(arena, tag);
}

kt_status kt_resolve_target(kt_arena *arena, const kt_job *job, bool needs_device,
                            kt_target *target) {
  kt_backend implied = KT_CPU;
  int index;
  KT_TRY(kt_named_device(job, &implied, &index));
  const char *given = job->target ? job->target : kt_backend_target(implied);
  for (kt_backend backend = 0; backend < KT_BACKEND_COUNT; backend++) {
    if (strcmp(given, kt_backend_target(backend)) == 0 ||
        !strcmp(given, kt_backend_name(backend))) {
      return probe(arena, job, backend, needs_device, target);
    }
  }
  if (strcmp(given, "llvm") == 0) return parse(arena, given, target);
  const char *path = file_named(arena, given), *text;
  bool is_named = path != NULL;
  if (!path && access(given, F_OK) == 0) path = given;
  if (!path) return (strpbrk(given, " ={") ? parse : resolve_tag)(arena, given, target);
  KT_TRY(read_text(arena, path, &text));
  return kt_annotate((is_named ? kt_target_parse : parse)(arena, text, target), "%s", path);
}
