/* Timing inference, and with --profile each kernel. */
#include <math.h>

#include "api/running/profile.h"
#include "base/clock.h"
#include "base/numbers.h"

enum { FEWEST_RUNS = 10, MOST_PROFILED_RUNS = 200 };
static const double warming_seconds = 0.1, timing_seconds = 1;

typedef struct result {
  int runs;
  double median, least, most, device_median;
} result;

static int runs_within(double seconds, double each, int fewest) {
  return (int)fmax(fewest, fmin(seconds / each, KT_MOST_ROUNDS));
}

/* Doubles the runs of a batch until it has lasted long enough, and gives the time of one. */
static kt_status warm_up(kt_arena *arena, const kt_inference *inference, double *each) {
  kt_run_time *runs = KT_NEW(arena, kt_run_time, KT_MOST_ROUNDS);
  KT_TRY(kt_infer(arena, inference, KT_TOTALS, runs, 1));
  double seconds = 0;
  for (int count = 1; seconds < warming_seconds / 2 && count <= KT_MOST_ROUNDS; count *= 2) {
    KT_TRY(kt_infer(arena, inference, KT_TOTALS, runs, count));
    seconds = 0;
    for (int i = 0; i < count; i++) seconds += runs[i].seconds;
    *each = seconds / count;
  }
  return NULL;
}

static kt_status time_runs(const kt_job_call *call, const kt_inference *inference, result *r) {
  kt_arena *arena = call->arena;
  double each = 0;
  KT_TRY(warm_up(arena, inference, &each));
  int count = (int)call->job->runs;
  if (!count) count = runs_within(timing_seconds, each, FEWEST_RUNS);
  double *seconds = KT_NEW(arena, double, count), *on_device = KT_NEW(arena, double, count);
  kt_run_time *runs = KT_NEW(arena, kt_run_time, kt_lesser(count, KT_MOST_ROUNDS));
  for (int done = 0; done < count;) {
    int batch = (int)kt_lesser(count - done, KT_MOST_ROUNDS);
    KT_TRY(kt_infer(arena, inference, KT_TOTALS, runs, batch));
    for (int i = 0; i < batch; i++, done++) {
      seconds[done] = runs[i].seconds, on_device[done] = runs[i].timing.total;
    }
  }
  double median = kt_sort_for_median(seconds, count);
  *r = (result){.runs = count,
                .median = median,
                .least = seconds[0],
                .most = seconds[count - 1],
                .device_median = kt_sort_for_median(on_device, count)};
  return NULL;
}

static kt_status bench(const kt_job_call *call) {
  kt_arena *arena = call->arena;
  bool profiles = call->job->profiles;
  kt_inference inference;
  kt_profile profile;
  result r;
  KT_TRY(kt_prepare_inference(call, true, &inference));
  if (inference.is_emulated) {
    kt_tell(&call->job->listener, KT_WARNING,
            "the worker runs under an emulator, so these times say nothing of real hardware");
  }
  KT_TRY(time_runs(call, &inference, &r));
  if (profiles) {
    KT_TRY(
        kt_take_profile(arena, &inference, (int)kt_lesser(r.runs, MOST_PROFILED_RUNS), &profile));
  }
  json_t *object =
      json_pack("{sf sf sf sf si ss si sb}", "median_ms", r.median * 1e3, "min_ms", r.least * 1e3,
                "max_ms", r.most * 1e3, "device_median_ms", r.device_median * 1e3, "runs", r.runs,
                "device", kt_backend_name(inference.artifact->backend), "threads",
                inference.threads, "emulated", inference.is_emulated);
  json_object_set_new(object, "architecture",
                      kt_json_text(arena, inference.artifact->architecture));
  if (profiles) kt_add_profile_to_json(arena, &profile, object);
  return kt_job_set_result(call->job, object);
}

kt_status kt_job_bench(kt_job *job, const char *artifact) {
  return kt_job_execute(job, bench, (kt_words){.items = &artifact, .count = 1});
}
