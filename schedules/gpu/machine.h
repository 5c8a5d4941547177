/* The analytic model of a GPU: a kernel takes as long as its busiest resource, or as its threads'
 * chain of waits if too few of them are resident to hide those. The target gives the number of
 * multiprocessors; the rates are typical of its architecture. */
#ifndef KT_SCHEDULES_GPU_MACHINE_H
#define KT_SCHEDULES_GPU_MACHINE_H

#include "ir/intrinsics.h"
#include "schedules/nest.h"

enum { KT_BLOCK_REGISTERS = 65536 };

typedef struct kt_gpu_work {
  int64_t blocks, shared_bytes;
  int threads, registers;
  double instructions; /* of a thread */
  double waits;        /* of a thread: round trips to memory, one after another */
  double matrix_work;  /* of a warp: the float16 multiply-adds that its tensor cores could do
                          meanwhile */
  double accesses;     /* of a warp: 128-byte transactions with shared memory or the first cache */
  double cache_bytes;  /* of a block: to and from the second cache */
  double memory_bytes; /* of the kernel: the distinct ones */
} kt_gpu_work;

/* Includes the launch. */
double kt_gpu_seconds(const kt_target *target, const kt_gpu_work *work);

/* The round trips to memory that a block's own arithmetic would cover. */
double kt_gpu_hidden_waits(const kt_target *target, const kt_gpu_work *work);

/* Of what one block does when the others have ended: its round trips, and the bytes that it reads.
 */
double kt_gpu_tail_seconds(double waits, double bytes);

/* The threads that a block may have. */
int kt_gpu_block_limit(const kt_target *target);

/* Whether the device's compiler can be held to fewer registers than it would like. */
bool kt_gpu_can_cap_registers(const kt_target *target);

/* The blocks that fit a core if each thread has `registers`. */
int kt_gpu_resident_blocks(int threads, int registers);

/* How much slower a kernel is that wants `registers`, once they come near what a thread may have.
 */
double kt_gpu_spilling(const kt_target *target, int threads, int registers);

/* The bytes of the operands and the output. */
double kt_gpu_footprint(const kt_nest *nest);

/* Roughly the instructions that `e`, which may be NULL, takes beside its reads and their indices.
 */
double kt_gpu_instructions(kt_arena *arena, const kt_expr *e);

/* How far a read moves when `axis` advances by one, in elements, up to a limit; 0 for axis -1. */
int64_t kt_gpu_stride(kt_arena *arena, const kt_expr *read, int axis);

/* The 128-byte lines that `count` elements touch, `stride` apart. */
double kt_gpu_lines(double count, int64_t stride);

#endif
