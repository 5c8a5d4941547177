/* How a kernel's tuning went, for its report. */
#include "api/history.h"
#include "api/kernels/specification.h"

kt_status kt_specification_history(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  kt_kernel_lookup lookup;
  kt_trial_list all, trials = {0};
  KT_TRY(kt_look_up_kernel(call, &lookup));
  const kt_found_configuration *found = &lookup.found;
  KT_TRY(kt_log_trials(lookup.setting.log, arena, &found->own_key, &all));
  int tried = 0, failed = 0;
  for (const kt_trial *trial = all.items; trial != all.items + all.count; trial++) {
    if (trial->is_emulated) continue;
    KT_PUSH(arena, trials, *trial);
    tried += !trial->is_confirmed, failed += trial->outcome != KT_TRIAL_OK;
  }
  bool is_exact = found->origin == KT_EXACT;
  double seconds = is_exact ? found->record.seconds : 0,
         default_seconds = is_exact ? seconds / found->record.ratio : 0;
  return kt_job_set_result(
      call->job,
      json_pack("{ss so si si si si si si sn ss so so so so}", "kernel",
                kt_kernel_label(arena, &lookup.kernel.identity), "target",
                kt_json_text(arena, found->own_key.device), "threads", found->own_key.threads,
                "all_trials", tried, "all_failed", failed, "trials", tried, "failed", failed,
                "untuned", !is_exact, "unsearched", "origin", kt_origin_name(found->origin),
                "default_ms", kt_json_if_known(default_seconds * 1e3), "tuned_ms",
                kt_json_if_known(seconds * 1e3), "parameters",
                kt_json_of_configuration(lookup.kernel.space.parameters, found->choices),
                "candidates", kt_json_candidates(arena, trials, default_seconds)));
}
