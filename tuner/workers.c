/* Starting the workers, and making sure that they are what the target says. */
#include <string.h>

#include "base/arm_cores.h"
#include "tuner/campaign.h"

/* A board takes a while to reboot. With other workers at hand, one is not waited for as long. */
static const double lone_retry_seconds = 300, shared_retry_seconds = 15;

/* The ceiling is kept by planning; this is when a worker is cut off. */
static const double grace = 1.04;

/* Records belong to the device that measured them, so its facts replace the target's. Only the
 * architecture stays: an older one runs on a newer device. */
static kt_status adopt_device(kt_campaign *campaign, const kt_link *link) {
  kt_arena *arena = campaign->arena;
  const kt_device_facts *wanted = &campaign->setting.target->device;
  kt_target *found = KT_NEW(arena, kt_target, 1);
  KT_TRY(kt_target_from_device(&link->facts, found));
  bool is_other = !link->is_emulated && !kt_target_fits_model(campaign->setting.target, found);
  if ((is_other && *wanted->model) || !kt_target_runs(found, campaign->setting.target)) {
    return kt_fail(KT_WRONG_DEVICE,
                   "the target is [%s], but the device at hand is [%s]; tune on such a device, or "
                   "reach one with --runner",
                   kt_target_text(arena, campaign->setting.target), kt_target_text(arena, found));
  }
  if (is_other) {
    kt_tell(&campaign->setting.listener, KT_WARNING,
            "the target is [%s], but the device at hand is [%s], so its records will serve that "
            "target only as similar",
            kt_target_text(arena, campaign->setting.target), kt_target_text(arena, found));
  }
  kt_device_facts facts = link->facts;
  /* A target file with the device's former name goes on collecting records under it. */
  if (wanted->cores && kt_target_was(found, campaign->setting.target)) {
    facts = *wanted;
    facts.cores = link->facts.cores;
  }
  memcpy(facts.architecture, wanted->architecture, sizeof facts.architecture);
  KT_TRY(kt_target_from_device(&facts, found));
  if (campaign->links.count && strcmp(kt_target_identity(arena, found),
                                      kt_target_identity(arena, campaign->setting.target)) != 0) {
    return kt_fail(KT_WRONG_DEVICE,
                   "the runners reach different devices, [%s] and [%s]; tune each kind in a run of "
                   "its own",
                   kt_target_text(arena, campaign->setting.target), kt_target_text(arena, found));
  }
  campaign->setting.target = found;
  return NULL;
}

/* Taking the weights to be in a cache gives the lowest floor, so no task stops too early. */
static kt_status measure_peak(kt_campaign *campaign) {
  kt_link *link = campaign->links.items[0];
  int threads = campaign->setting.threads;
  kt_status status = kt_link_peak(link, campaign->arena, threads, 0, &campaign->peak);
  if (!status || link->is_up || kt_status_code(status) == KT_INTERRUPTED) return status;
  kt_status_free(status);
  KT_TRY(kt_link_revive(link, campaign->arena));
  return kt_link_peak(link, campaign->arena, threads, 0, &campaign->peak);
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

kt_status kt_enlist_workers(kt_campaign *campaign) {
  const kt_tune_options *options = campaign->options;
  const kt_listener *listener = &campaign->setting.listener;
  for (int i = 0; i < options->worker_count; i++) {
    kt_link_options how = {
        options->workers[i],
        campaign->setting.target->device.backend,
        options->device_index,
        options->worker_count > 1 ? shared_retry_seconds : lone_retry_seconds,
        options->seconds ? options->started + options->seconds * grace : 0,
        options->interrupted,
        options->worker_count > 1 ? (kt_listener){0} : *listener, /* it is heard on one thread */
    };
    kt_link *link;
    KT_TRY(kt_link_open(campaign->arena, &how, &link));
    KT_TRY(adopt_device(campaign, link));
    campaign->stamp.is_emulated |= link->is_emulated;
    KT_PUSH(campaign->arena, campaign->links, link);
  }
  const kt_device_facts *device = &campaign->setting.target->device;
  if (campaign->stamp.is_emulated) {
    kt_tell(listener, KT_WARNING,
            "the worker runs under an emulator: answers are checked, but its times are marked and "
            "`compile` does not use them");
  } else if (device->backend == KT_CPU && campaign->setting.threads > device->cores &&
             !has_unused_cores(&campaign->links.items[0]->facts)) {
    kt_tell(listener, KT_WARNING,
            "%d threads are more than the %d cores at hand, so the times say little; use --threads",
            campaign->setting.threads, (int)device->cores);
  }
  return measure_peak(campaign);
}
