/* `kerntune bench`: times inference, and with --profile each kernel. */
#include <string.h>

#include "cli/command.h"
#include "cli/summary.h"
#include "cli/table.h"

static kt_status bench(kt_invocation *call) {
  return kt_job_bench(call->job, call->arguments.operands.items[0]);
}

static void print_profile(kt_arena *arena, const json_t *result, bool verbose) {
  kt_json_list kernels = kt_list_at(arena, result, "kernels");
  double sum = 0;
  for (int i = 0; i < kernels.count; i++) sum += kt_number_at(kernels.items[i], "total_ms");
  kt_table table = {.arena = arena, .alignments = "lrrrrrlll"};
  kt_cells(&table, "Workload|Count|Total ms|Share|GFLOP/s|Over floor|Layouts|Origin|Schedule");
  for (int i = 0; i < kernels.count; i++) {
    const json_t *kernel = kernels.items[i];
    double total = kt_number_at(kernel, "total_ms"), least = kt_number_at(kernel, "floor_ms");
    kt_cell(&table, "%s", kt_text_at(kernel, "label"));
    kt_cell(&table, "%.0f", kt_number_at(kernel, "count"));
    kt_cell(&table, "%s", kt_milliseconds(arena, total));
    kt_cell(&table, "%.1f%%", total > 0 ? 100 * total / sum : 0);
    kt_cell(&table, "%.1f", kt_number_at(kernel, "gflops"));
    kt_cell(&table, "%s", least > 0 ? kt_format(arena, "%.2fx", total / least) : "");
    kt_cell(&table, "%s", kt_text_at(kernel, "layouts"));
    kt_cell(&table, "%s", kt_text_at(kernel, "origin"));
    kt_cell(&table, "%s", kt_text_at(kernel, "schedule"));
    kt_add_calls(&table, kernel, verbose, true);
  }
  kt_print_table(&table);
  putchar('\n');
  if (!kt_number_at(result, "floor_ms")) return;
  printf("floor %s ms, at %.1f GFLOP/s, %.1f GB/s from the shared cache and %.1f GB/s of weights\n",
         kt_time_at(arena, result, "floor_ms"), kt_number_at(result, "peak_gflops"),
         kt_number_at(result, "cache_gbps"), kt_number_at(result, "weights_gbps"));
}

static void show(const kt_invocation *call, const json_t *result) {
  kt_arena *arena = call->arena;
  const bool *given = call->arguments.given;
  if (given[KT_OPTION_PROFILE]) print_profile(arena, result, given[KT_OPTION_VERBOSE]);
  printf("median %s ms, min %s ms, in %s", kt_time_at(arena, result, "median_ms"),
         kt_time_at(arena, result, "min_ms"), kt_count_at(arena, result, "runs", "run"));
  if (strcmp(kt_text_at(result, "device"), "cpu") == 0) {
    printf(" on %s\n", kt_count_at(arena, result, "threads", "thread"));
  } else {
    printf("; median %s ms without the copies\n", kt_time_at(arena, result, "device_median_ms"));
  }
}

const kt_command kt_bench_command = {
    .name = "bench",
    .synopsis = "MODEL.ktm",
    .summary = "Time a compiled model",
    .description = "Inputs that are not given are random. A few runs warm it up first, and a GPU's "
                   "times include copying the inputs and outputs.",
    .least_operands = 1,
    .most_operands = 1,
    .options = {KT_OPTION_RUNS, KT_OPTION_PROFILE, KT_OPTION_INPUT, KT_OPTION_TIMED_DIM,
                KT_OPTION_TIMED_SHAPE, KT_OPTION_SEED, KT_OPTION_DEVICE, KT_OPTION_RUN_THREADS,
                KT_OPTION_RUNNER, KT_COMMON_OPTIONS},
    .run = bench,
    .show = show,
};
