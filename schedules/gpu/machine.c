/* The rates of a typical GPU, and the time that they give a kernel. */
#include "schedules/gpu/machine.h"

#include <math.h>

enum {
  TYPICAL_CORES = 64,
  RESIDENT_THREADS = 1536, /* in a multiprocessor */
  RESIDENT_BLOCKS = 16,
  RESIDENT_SHARED_BYTES = 96 * 1024,
  FAR_STRIDE = 1024,
};

/* In cycles, and for one multiprocessor. */
static const double cycle_seconds = 1 / 1.5e9, launch_cycles = 3000, block_cycles = 60;
static const double schedulers = 4, cycles_between_instructions = 1.6, wait_cycles = 450;
static const double cache_bytes_a_cycle = 24, memory_bytes_a_cycle = 8;

static int64_t resident_blocks(const kt_gpu_work *work, int64_t warps) {
  int64_t blocks = kt_lesser(RESIDENT_BLOCKS, RESIDENT_THREADS / (warps * KT_WARP));
  blocks = kt_lesser(blocks, KT_BLOCK_REGISTERS / (warps * KT_WARP * work->registers));
  if (work->shared_bytes) blocks = kt_lesser(blocks, RESIDENT_SHARED_BYTES / work->shared_bytes);
  return kt_greater(blocks, 1);
}

double kt_gpu_seconds(const kt_target *target, const kt_gpu_work *work) {
  int64_t cores = target->device.cores ? target->device.cores : TYPICAL_CORES;
  int64_t warps = kt_ceil_quotient(work->threads, KT_WARP),
          turns = kt_ceil_quotient(work->blocks, cores);
  double waves = (double)kt_ceil_quotient(turns, resident_blocks(work, warps));
  const double limits[] = {
      (double)turns * ((double)warps * work->instructions / schedulers + block_cycles),
      (double)(turns * warps) * work->accesses * 1.5,
      (double)turns * work->cache_bytes / cache_bytes_a_cycle,
      work->memory_bytes / memory_bytes_a_cycle / (double)cores,
      waves * (work->instructions * cycles_between_instructions + work->waits * wait_cycles),
  };
  /* They overlap, but not perfectly. */
  double cubes = 0;
  for (int i = 0; i < KT_COUNT(limits); i++) cubes += limits[i] * limits[i] * limits[i];
  return (launch_cycles + cbrt(cubes)) * cycle_seconds;
}

int kt_gpu_block_limit(const kt_target *target) {
  return (int)kt_lesser(target->device.block_limit, 1024);
}

bool kt_gpu_can_cap_registers(const kt_target *target) {
  return target->device.backend == KT_CUDA;
}

int kt_gpu_resident_blocks(int threads, int registers) {
  return (int)resident_blocks(&(kt_gpu_work){.registers = registers},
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
