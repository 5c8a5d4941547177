/* `kerntune bench`: times inference, and with --profile each kernel. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "cli/inference.h"
#include "cli/table.h"

enum { FEWEST_RUNS = 10, MOST_RUNS = 100000, MOST_PROFILED_RUNS = 200 };
static const double warming_seconds = 0.1, timing_seconds = 1;

/* All the steps that share a note: a workload in its layouts. */
typedef struct kernel {
  const kt_note *note;
  int launches, calls;
  double seconds;
} kernel;

typedef struct result {
  KT_LIST(double) runs; /* seconds, sorted */
  double median, device_median;
  KT_LIST(kernel) kernels; /* the slowest first */
  double kernel_seconds;
} result;

static kt_status time_runs(const kt_invocation *call, kt_context *context, result *r) {
  double start = kt_now();
  for (int run = 0; run < 2 || kt_now() - start < warming_seconds; run++) {
    KT_TRY(kt_context_run(context));
  }
  KT_LIST(double) on_device = {0};
  int64_t asked = call->arguments.runs;
  int64_t fewest = asked ? asked : FEWEST_RUNS, most = asked ? asked : MOST_RUNS;
  start = kt_now();
  while (r->runs.count < fewest || (r->runs.count < most && kt_now() - start < timing_seconds)) {
    kt_timing timing = {0};
    double before = kt_now();
    KT_TRY(kt_context_run_timed(context, &timing));
    double seconds = kt_now() - before;
    KT_PUSH(call->arena, r->runs, seconds);
    KT_PUSH(call->arena, on_device, timing.total);
  }
  r->median = kt_sort_for_median(r->runs.items, r->runs.count);
  r->device_median = kt_sort_for_median(on_device.items, on_device.count);
  return NULL;
}

static int compare_kernels(const void *first, const void *second) {
  const kernel *a = first, *b = second;
  return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

/* A call is the run of steps from one use of its note's first kernel to the next. */
static void count_calls(kt_arena *arena, const kt_artifact *artifact, kernel *kernels) {
  const kt_kernel_entry **first = KT_NEW(arena, const kt_kernel_entry *, artifact->notes.count);
  for (int s = 0; s < artifact->steps.count; s++) {
    const kt_plan_step *step = &artifact->steps.items[s];
    if (!first[step->note]) first[step->note] = &step->kernel;
    kernels[step->note].launches++;
    kernels[step->note].calls += first[step->note]->unit == step->kernel.unit &&
                                 first[step->note]->entry == step->kernel.entry;
  }
}

static kt_status profile(kt_arena *arena, const kt_inference *inference, result *r) {
  const kt_artifact *artifact = &inference->model->artifact;
  int runs = (int)kt_lesser(r->runs.count, MOST_PROFILED_RUNS), notes = artifact->notes.count;
  double *samples = KT_NEW(arena, double, (size_t)notes *(size_t)runs);
  kt_timing timing = {.launches = KT_NEW(arena, double, artifact->steps.count)};
  for (int run = 0; run < runs; run++) {
    KT_TRY(kt_context_run_timed(inference->context, &timing));
    for (int s = 0; s < artifact->steps.count; s++) {
      samples[(int64_t)artifact->steps.items[s].note * runs + run] += timing.launches[s];
    }
  }
  kernel *kernels = KT_NEW(arena, kernel, notes);
  count_calls(arena, artifact, kernels);
  for (int n = 0; n < notes; n++) {
    kernels[n].note = &artifact->notes.items[n];
    kernels[n].seconds = kt_sort_for_median(&samples[(int64_t)n * runs], runs);
    r->kernel_seconds += kernels[n].seconds;
    if (kernels[n].launches) KT_PUSH(arena, r->kernels, kernels[n]);
  }
  if (r->kernels.count) {
    qsort(r->kernels.items, (size_t)r->kernels.count, sizeof(kernel), compare_kernels);
  }
  return NULL;
}

static double gigaflops_of(const kernel *k) {
  return k->seconds > 0 ? k->note->flops * k->calls / k->seconds / 1e9 : 0;
}

static kt_status print_json(const kt_invocation *call, const result *r, int threads) {
  json_t *object = json_pack("{sf sf sf sf si si}", "median_ms", r->median * 1e3, "min_ms",
                             r->runs.items[0] * 1e3, "max_ms",
                             r->runs.items[r->runs.count - 1] * 1e3, "device_median_ms",
                             r->device_median * 1e3, "runs", r->runs.count, "threads", threads);
  if (!call->arguments.profiles) return kt_print_json(object);
  json_t *kernels = json_array();
  for (int i = 0; i < r->kernels.count; i++) {
    const kernel *k = &r->kernels.items[i];
    json_t *entry = kt_json_note(call->arena, k->note);
    json_object_update_new(entry, json_pack("{si si sf so}", "count", k->calls, "launches",
                                            k->launches, "total_ms", k->seconds * 1e3, "gflops",
                                            kt_json_number(gigaflops_of(k))));
    json_array_append_new(kernels, entry);
  }
  json_object_set_new(object, "kernels", kernels);
  return kt_print_json(object);
}

static void print_profile(kt_arena *arena, const result *r) {
  kt_table table = {arena, "lrrrrlll"};
  kt_cells(&table, "Workload|Count|Total ms|Share|GFLOP/s|Layouts|Origin|Schedule");
  for (int i = 0; i < r->kernels.count; i++) {
    const kernel *k = &r->kernels.items[i];
    kt_cell(&table, "%s", k->note->label);
    kt_cell(&table, "%d", k->calls);
    kt_cell(&table, "%s", kt_milliseconds(arena, k->seconds));
    kt_cell(&table, "%.1f%%", k->seconds > 0 ? 100 * k->seconds / r->kernel_seconds : 0);
    kt_cell(&table, "%.1f", gigaflops_of(k));
    kt_cell(&table, "%s", k->note->layouts);
    kt_cell(&table, "%s", k->note->origin);
    kt_cell(&table, "%s", k->note->schedule);
  }
  kt_print_table(&table);
  putchar('\n');
}

static kt_status bench(kt_invocation *call) {
  kt_arena *arena = call->arena;
  kt_inference inference;
  result r = {0};
  KT_TRY(kt_prepare_inference(call, true, &inference));
  KT_TRY(time_runs(call, inference.context, &r));
  if (call->arguments.profiles) KT_TRY(profile(arena, &inference, &r));
  int threads = kt_context_threads(inference.context);
  if (call->arguments.json) return print_json(call, &r, threads);

  if (call->arguments.profiles) print_profile(arena, &r);
  printf("median %s ms, min %s ms, in %s", kt_milliseconds(arena, r.median),
         kt_milliseconds(arena, r.runs.items[0]), kt_counted(arena, r.runs.count, "run"));
  if (inference.model->artifact.backend == KT_CPU) {
    printf(" on %s\n", kt_counted(arena, threads, "thread"));
  } else {
    printf("; median %s ms without the copies\n", kt_milliseconds(arena, r.device_median));
  }
  return NULL;
}

const kt_command kt_bench_command = {
    .name = "bench",
    .synopsis = "MODEL.ktm",
    .summary = "Time a compiled model",
    .description = "Inputs that are not given are random. A few runs warm it up first, and a GPU's "
                   "times include copying the inputs and outputs.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_RUNS, KT_OPTION_PROFILE, KT_OPTION_INPUT, KT_OPTION_SEED,
                KT_OPTION_DEVICE, KT_OPTION_RUN_THREADS, KT_COMMON_OPTIONS},
    .run = bench,
};
