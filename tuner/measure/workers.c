/* Starting the workers, and making sure that they are what the target says. */
#include <string.h>

#include "base/arm_cores.h"
#include "ir/target_match.h"
#include "tuner/context.h"

/* A board takes a while to reboot. With other workers at hand, one is not waited for as long. */
static const double only_worker_retry_seconds = 300, shared_retry_seconds = 15;

/* The ceiling is kept by planning; this is when a worker is cut off. */
static const double grace = 1.04;

/* The device must have the target's level. Without a feature beyond that, it can still measure
 * every schedule that does not use the feature. */
static kt_status check_features(const kt_tune_context *tuner, const kt_target *found) {
  const kt_target *target = tuner->setting.target;
  kt_target level = kt_target_limited_to(target, 0);
  kt_cpu_features missing = target->device.features & ~found->device.features;
  bool is_same_architecture = target->device.features & found->device.features;
  if (!missing || !is_same_architecture) return NULL;
  if (!kt_target_runs(found, &level)) {
    return kt_fail(KT_WRONG_DEVICE,
                   "the target is [%s], but the device at hand is [%s], which lacks %s; tune on "
                   "such a device, or reach one with --runner",
                   kt_target_text(tuner->arena, target), kt_target_text(tuner->arena, found),
                   kt_cpu_feature_list(missing, "").text);
  }
  kt_tell(&tuner->setting.listener, KT_WARNING,
          "the worker does not report the target's %s, so schedules that need more than it has are "
          "left out; to search them, use such a device, and this release's worker",
          kt_cpu_feature_list(missing, "").text);
  return NULL;
}

/* Records belong to the device that measured them, so its facts replace the target's. Only the
 * architecture and the features stay: a target may ask for less than the device has. */
static kt_status use_device_facts(kt_tune_context *tuner, const kt_runner *runner) {
  kt_arena *arena = tuner->arena;
  const kt_device_facts *wanted = &tuner->setting.target->device;
  kt_target *found = KT_NEW(arena, kt_target, 1);
  KT_TRY(kt_target_from_device(&runner->facts, found));
  KT_TRY(check_features(tuner, found));
  kt_target usable = kt_target_limited_to(tuner->setting.target, found->device.features);
  bool is_other = !runner->is_emulated && !kt_target_fits_model(tuner->setting.target, found);
  if ((is_other && *wanted->model) || !kt_target_runs(found, &usable)) {
    return kt_fail(KT_WRONG_DEVICE,
                   "the target is [%s], but the device at hand is [%s]; tune on such a device, or "
                   "reach one with --runner",
                   kt_target_text(arena, tuner->setting.target), kt_target_text(arena, found));
  }
  if (is_other) {
    kt_tell(&tuner->setting.listener, KT_WARNING,
            "the target is [%s], but the device at hand is [%s], so its records will serve that "
            "target only as similar",
            kt_target_text(arena, tuner->setting.target), kt_target_text(arena, found));
  }
  kt_device_facts facts = runner->facts;
  /* A target file with the device's former name goes on collecting records under it. */
  if (wanted->cores && kt_target_was_known_as(found, tuner->setting.target)) {
    facts = *wanted;
    facts.cores = runner->facts.cores;
  }
  memcpy(facts.architecture, wanted->architecture, sizeof facts.architecture);
  facts.features = usable.device.features;
  KT_TRY(kt_target_from_device(&facts, found));
  found->allows_tf32 = tuner->setting.target->allows_tf32;
  found->has_basic_packing = !runner->extends_packings || tuner->setting.target->has_basic_packing;
  if (facts.backend == KT_CUDA &&
      (!runner->extends_launches || tuner->setting.target->has_basic_launches))
    kt_limit_to_basic_launches(found);
  if (tuner->runners.count && strcmp(kt_target_identity(arena, found),
                                     kt_target_identity(arena, tuner->setting.target)) != 0) {
    return kt_fail(KT_WRONG_DEVICE,
                   "the runners reach different devices, [%s] and [%s]; tune each kind in a run of "
                   "its own",
                   kt_target_text(arena, tuner->setting.target), kt_target_text(arena, found));
  }
  tuner->setting.target = found;
  return NULL;
}

/* Taking the weights to be in a cache gives the lowest floor, so no task stops too early. */
kt_status kt_measure_device_peak(kt_tune_context *tuner) {
  kt_runner *runner = tuner->runners.items[0];
  int threads = tuner->setting.threads;
  kt_status status = kt_runner_peak(runner, tuner->arena, threads, 0, &tuner->peak);
  if (!status || runner->is_up || kt_status_code(status) == KT_INTERRUPTED) return status;
  kt_status_free(status);
  KT_TRY(kt_runner_restart(runner, tuner->arena));
  return kt_runner_peak(runner, tuner->arena, threads, 0, &tuner->peak);
}

/* A big.LITTLE chip counts only its big cores. */
static bool has_unused_cores(const kt_device_facts *device) {
  kt_chip chip;
  if (!kt_parse_chip(device->model, &chip)) return false;
  for (int i = 0; i < chip.count; i++) {
    if (!chip.clusters[i].is_used) return true;
  }
  return false;
}

kt_status kt_start_workers(kt_tune_context *tuner) {
  const kt_tune_options *options = tuner->options;
  const kt_listener *listener = &tuner->setting.listener;
  for (int i = 0; i < options->worker_count; i++) {
    kt_runner_options how = {
        .command = options->workers[i],
        .backend = tuner->setting.target->device.backend,
        .device_index = options->device_index,
        .retry_seconds =
            options->worker_count > 1 ? shared_retry_seconds : only_worker_retry_seconds,
        .deadline = options->seconds ? options->started + options->seconds * grace : 0,
        .interrupted = options->interrupted,
        .listener = options->worker_count > 1
                        ? (kt_listener){0}
                        : *listener, /* it may be called from one thread only */
    };
    kt_runner *runner;
    KT_TRY(kt_runner_open(tuner->arena, &how, &runner));
    KT_TRY(use_device_facts(tuner, runner));
    tuner->common_trial.is_emulated |= runner->is_emulated;
    KT_PUSH(tuner->arena, tuner->runners, runner);
  }
  const kt_device_facts *device = &tuner->setting.target->device;
  if (tuner->common_trial.is_emulated) {
    kt_tell(listener, KT_WARNING,
            "the worker runs under an emulator: answers are checked, but its times are marked and "
            "`compile` does not use them");
  } else if (device->backend == KT_CPU && tuner->setting.threads > device->cores &&
             !has_unused_cores(&tuner->runners.items[0]->facts)) {
    kt_tell(listener, KT_WARNING,
            "%d threads are more than the %d cores at hand, so the times say little; use --threads",
            tuner->setting.threads, (int)device->cores);
  }
  return NULL;
}
