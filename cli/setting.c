/* The target, the threads and the logs that the options ask for. */
#include "cli/setting.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/installation.h"
#include "cli/targets.h"
#include "runtime/cpu/host.h"

kt_words kt_log_paths(const kt_invocation *call) {
  kt_words paths = {0}, given = call->arguments.logs;
  for (int i = 0; i < given.count; i++) KT_PUSH(call->arena, paths, given.items[i]);
  const char *usual = getenv("KERNTUNE_DB");
  if (!given.count) KT_PUSH(call->arena, paths, usual && *usual ? usual : "kerntune.db");
  return paths;
}

kt_status kt_open_logs(const kt_invocation *call, kt_log_mode mode, bool with_packs, kt_log **log) {
  kt_words paths = kt_log_paths(call), packs = kt_shipped_files(call->arena, "packs", ".jsonl");
  for (int i = 0; with_packs && i < packs.count; i++) KT_PUSH(call->arena, paths, packs.items[i]);
  return kt_log_open(call->arena, paths.items, paths.count, mode, &call->listener, log);
}

kt_status kt_require_files(kt_words paths) {
  for (int i = 0; i < paths.count; i++) {
    if (access(paths.items[i], F_OK) != 0) return kt_fail_errno("cannot open %s", paths.items[i]);
  }
  return NULL;
}

static int threads_for(const kt_invocation *call, const kt_device_facts *device) {
  if (device->backend != KT_CPU) return 1;
  if (call->arguments.threads) return (int)call->arguments.threads;
  return device->cores ? (int)device->cores : kt_usable_cores();
}

kt_status kt_open_setting(const kt_invocation *call, kt_log_mode mode, kt_setting *setting) {
  kt_target *target = KT_NEW(call->arena, kt_target, 1);
  KT_TRY(kt_resolve_target(call, mode == KT_LOG_WRITE, target));
  *setting = (kt_setting){target, threads_for(call, &target->device), .listener = call->listener};
  return kt_open_logs(call, mode, !call->arguments.no_packs, &setting->log);
}

kt_status kt_check_output(const kt_invocation *call, const char *path) {
  kt_words inputs = kt_log_paths(call), operands = call->arguments.operands;
  for (int i = 0; i < operands.count; i++) KT_PUSH(call->arena, inputs, operands.items[i]);
  for (int i = 0; i < inputs.count; i++) {
    if (!kt_same_file(path, inputs.items[i]) || kt_same_file(path, "/dev/null")) continue;
    return kt_fail(KT_INVALID, "the output would replace %s, which is an input; name another file",
                   inputs.items[i]);
  }
  return NULL;
}
