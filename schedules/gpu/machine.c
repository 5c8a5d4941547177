/* The rates of a typical GPU, and the time that they give a kernel. */
#include "schedules/gpu/machine.h"

#include <math.h>

enum { RESIDENT_BLOCKS = 16, FAR_STRIDE = 1024, KIB = 1024 };

/* Each row serves from its compute capability on. All but the count are of one multiprocessor. */
static const struct architecture {
  int capability;
  int cores; /* of its commonest GPU, for a target that does not say */
  int resident_threads, resident_shared_bytes;
  double matrix_products_a_cycle; /* float16, by mma.sync */
  double memory_bytes_a_cycle;
} architectures[] = {
    {0, 32, 1536, 96 * KIB, 1, 8},      {70, 80, 2048, 96 * KIB, 1, 7},
    {75, 40, 1024, 64 * KIB, 512, 5},   {80, 108, 2048, 164 * KIB, 1024, 10},
    {86, 72, 1536, 100 * KIB, 512, 6},  {90, 132, 2048, 228 * KIB, 1400, 14},
    {110, 84, 1536, 100 * KIB, 512, 6},
};

static const struct architecture *architecture_of(const kt_target *target) {
  const struct architecture *row = &architectures[KT_COUNT(architectures) - 1];
  while (row->capability > target->capability) row--;
  return row;
}

/* In cycles, and for one multiprocessor. */
static const double cycle_seconds = 1 / 1.5e9, launch_cycles = 3000, block_cycles = 60;
static const double schedulers = 4, cycles_between_instructions = 1.6, wait_cycles = 450;
static const double cache_bytes_a_cycle = 24, lone_cache_bytes_a_cycle = 48;

static int64_t resident_blocks(const struct architecture *a, const kt_gpu_work *work,
                               int64_t warps) {
  int64_t blocks = kt_lesser(RESIDENT_BLOCKS, a->resident_threads / (warps * KT_WARP));
  blocks = kt_lesser(blocks, KT_BLOCK_REGISTERS / (warps * KT_WARP * work->registers));
  if (work->shared_bytes) blocks = kt_lesser(blocks, a->resident_shared_bytes / work->shared_bytes);
  return kt_greater(blocks, 1);
}

double kt_gpu_seconds(const kt_target *target, const kt_gpu_work *work) {
  const struct architecture *a = architecture_of(target);
  int64_t cores = target->device.cores ? target->device.cores : a->cores;
  int64_t warps = kt_ceil_quotient(work->threads, KT_WARP),
          turns = kt_ceil_quotient(work->blocks, cores);
  double waves = (double)kt_ceil_quotient(turns, resident_blocks(a, work, warps));
  const double limits[] = {
      (double)turns * ((double)warps * work->instructions / schedulers + block_cycles),
      (double)(turns * warps) * work->accesses * 1.5,
      (double)kt_round_up(turns * warps, (int64_t)schedulers) * work->matrix_work /
          a->matrix_products_a_cycle,
      work->cache_bytes * fmax((double)turns / lone_cache_bytes_a_cycle,
                               (double)work->blocks / (double)cores / cache_bytes_a_cycle),
      work->memory_bytes / a->memory_bytes_a_cycle / (double)cores,
      waves * (work->instructions * cycles_between_instructions + work->waits * wait_cycles),
  };
  /* They overlap, but not perfectly. */
  double cubes = 0;
  for (int i = 0; i < KT_COUNT(limits); i++) cubes += limits[i] * limits[i] * limits[i];
  return (launch_cycles + cbrt(cubes)) * cycle_seconds;
}

double kt_gpu_hidden_waits(const kt_target *target, const kt_gpu_work *work) {
  double warps = fmax(schedulers, (double)work->threads / KT_WARP);
  return warps *
         fmax(work->instructions / schedulers,
              work->matrix_work / architecture_of(target)->matrix_products_a_cycle) /
         wait_cycles;
}

double kt_gpu_tail_seconds(double waits, double bytes) {
  return (waits * wait_cycles + bytes / lone_cache_bytes_a_cycle) * cycle_seconds;
}

double kt_gpu_spilling(const kt_target *target, int threads, int registers) {
  double room = fmin(target->registers,
                     (double)KT_BLOCK_REGISTERS / (double)kt_round_up(threads, 4L * KT_WARP));
  return pow(fmax(1, registers / (0.85 * room)), 4);
}

int kt_gpu_block_limit(const kt_target *target) {
  return (int)kt_lesser(target->device.block_limit, 1024);
}

bool kt_gpu_can_cap_registers(const kt_target *target) {
  return target->device.backend == KT_CUDA;
}

int kt_gpu_resident_blocks(int threads, int registers) {
  return (int)resident_blocks(architectures, &(kt_gpu_work){.registers = registers},
                              kt_ceil_quotient(threads, KT_WARP));
}

double kt_gpu_footprint(const kt_nest *nest) {
  const kt_workload *workload = nest->problem.workload;
  const kt_tensor *output = kt_workload_output(workload);
  double bytes = (double)kt_tensor_bytes(output->dtype, &output->shape);
  for (int i = 0; i < workload->operand_count; i++) {
    bytes += (double)kt_tensor_bytes(workload->tensors[i].dtype, &workload->tensors[i].shape);
  }
  return bytes;
}

double kt_gpu_instructions(kt_arena *arena, const kt_expr *e) {
  kt_expr_list nodes = {0};
  kt_collect(arena, e, KT_OP_COUNT, &nodes);
  double count = 0;
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *node = nodes.items[i];
    if (node->op == KT_READ || !node->count || !(node->flags & (KT_READS | KT_CHANGES))) continue;
    bool is_costly = kt_is_costly(node->op);
    count += is_costly ? 24 : node->op == KT_DIV || node->op == KT_SQRT ? 8 : 1;
  }
  return count;
}

int64_t kt_gpu_stride(kt_arena *arena, const kt_expr *read, int axis) {
  int64_t stride = axis < 0 ? 0 : kt_first_stride(arena, read->operands[0], axis);
  return stride < -FAR_STRIDE || stride > FAR_STRIDE ? FAR_STRIDE : kt_greater(stride, -stride);
}

double kt_gpu_lines(double count, int64_t stride) {
  return fmin(count, fmax(1, count * (double)stride / 32));
}
