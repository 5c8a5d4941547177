/* Timing a model kernel by kernel. */
#include "api/running/profile.h"

#include <stdlib.h>

#include "base/clock.h"
#include "compiler/select/roofline.h"

typedef kt_profiled_kernel kernel;

static int compare_kernels(const void *first, const void *second) {
  const kernel *a = first, *b = second;
  return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

/* A call is the run of steps from one use of its note's first kernel to the next. */
static void count_calls(kt_arena *arena, const kt_artifact *artifact, const kt_sized_plan *plan,
                        kernel *kernels) {
  const kt_kernel_entry **first = KT_NEW(arena, const kt_kernel_entry *, artifact->notes.count);
  for (int s = plan->first_step; s < plan->first_step + plan->step_count; s++) {
    const kt_plan_step *step = &artifact->steps.items[s];
    if (!first[step->note]) first[step->note] = &step->kernel;
    kernels[step->note].launches++;
    kernels[step->note].calls += first[step->note]->unit == step->kernel.unit &&
                                 first[step->note]->entry == step->kernel.entry;
  }
}

static kt_status find_floors(kt_arena *arena, const kt_inference *inference, kt_profile *profile) {
  const kt_artifact *artifact = inference->artifact;
  KT_TRY(kt_inference_peak(arena, inference, artifact->weights.size, &profile->peak));
  if (!(profile->peak.flops > 0) || artifact->sizes.dimension_count ||
      artifact->control.directives.count)
    return NULL;
  kt_target target;
  KT_TRY(kt_target_parse(arena, artifact->target, &target));
  for (int i = 0; i < profile->kernels.count; i++) {
    kernel *k = &profile->kernels.items[i];
    KT_TRY(kt_workload_roofline_seconds(arena, k->note->text, &target, inference->threads,
                                        &profile->peak, &k->floor_seconds));
    profile->floor_seconds += k->floor_seconds *= k->calls;
  }
  return NULL;
}

static const double *time_calls(kt_arena *arena, const kt_artifact *artifact,
                                const kt_run_time *timed, int runs) {
  double *seconds = KT_NEW(arena, double, artifact->calls.count);
  double *samples = KT_NEW(arena, double, runs);
  for (int i = 0; i < artifact->calls.count; i++) {
    const kt_call_note *call = &artifact->calls.items[i];
    for (int run = 0; run < runs; run++) {
      samples[run] = 0;
      for (int s = 0; s < call->step_count; s++) {
        samples[run] += timed[run].timing.launches[call->first_step + s];
      }
    }
    seconds[i] = kt_sort_for_median(samples, runs);
  }
  return seconds;
}

kt_status kt_take_profile(kt_arena *arena, const kt_inference *inference, int runs,
                          kt_profile *profile) {
  const kt_artifact *artifact = inference->artifact;
  int notes = artifact->notes.count;
  kt_run_time *timed = KT_NEW(arena, kt_run_time, runs);
  KT_TRY(kt_infer(arena, inference, KT_LAUNCHES, timed, runs));
  double *samples = KT_NEW(arena, double, (int64_t)notes *runs);
  for (int run = 0; run < runs; run++) {
    for (int s = 0; s < artifact->steps.count; s++) {
      samples[(int64_t)artifact->steps.items[s].note * runs + run] += timed[run].timing.launches[s];
    }
  }
  *profile =
      (kt_profile){.artifact = artifact, .call_seconds = time_calls(arena, artifact, timed, runs)};
  profile->plan = kt_plan_at(artifact, kt_nearest_plan(&artifact->sizes, &inference->sizes));
  kernel *kernels = KT_NEW(arena, kernel, notes);
  count_calls(arena, artifact, &profile->plan, kernels);
  for (int n = 0; n < notes; n++) {
    kernels[n].note = &artifact->notes.items[n];
    kernels[n].seconds = kt_sort_for_median(&samples[(int64_t)n * runs], runs);
    if (kernels[n].launches) KT_PUSH(arena, profile->kernels, kernels[n]);
  }
  if (profile->kernels.count) {
    qsort(profile->kernels.items, (size_t)profile->kernels.count, sizeof(kernel), compare_kernels);
  }
  return find_floors(arena, inference, profile);
}

static double gigaflops_of(const kernel *k) {
  return k->seconds > 0 ? k->note->flops * k->calls / k->seconds / 1e9 : 0;
}

void kt_add_profile_to_json(kt_arena *arena, const kt_profile *profile, json_t *object) {
  const kt_artifact *artifact = profile->artifact;
  json_t *kernels = json_array(), **calls = kt_json_arrays(arena, artifact->notes.count);
  for (int i = 0; i < artifact->calls.count; i++) {
    const kt_call_note *call = &artifact->calls.items[i];
    int step = call->first_step - profile->plan.first_step;
    if (!call->step_count || step < 0 || step >= profile->plan.step_count) continue;
    json_t *entry = kt_json_call(arena, artifact->nodes.items, call->nodes);
    json_object_set_new(entry, "ms", kt_json_number(profile->call_seconds[i] * 1e3));
    json_array_append_new(calls[call->note], entry);
  }
  for (int i = 0; i < profile->kernels.count; i++) {
    const kernel *k = &profile->kernels.items[i];
    json_t *entry = kt_json_note(arena, k->note);
    json_object_update_new(entry, json_pack("{si si sf so so}", "count", k->calls, "launches",
                                            k->launches, "total_ms", k->seconds * 1e3, "floor_ms",
                                            kt_json_if_known(k->floor_seconds * 1e3), "gflops",
                                            kt_json_number(gigaflops_of(k))));
    json_object_set(entry, "calls", calls[k->note - artifact->notes.items]);
    json_array_append_new(kernels, entry);
  }
  json_object_update_new(
      object,
      json_pack("{so so so so so}", "floor_ms", kt_json_if_known(profile->floor_seconds * 1e3),
                "peak_gflops", kt_json_if_known(profile->peak.flops / 1e9), "cache_gbps",
                kt_json_if_known(profile->peak.bytes / 1e9), "weights_gbps",
                kt_json_if_known(profile->peak.weight_bytes / 1e9), "kernels", kernels));
}
