/* Running a launch. A block's threads take turns, each up to its next barrier, and every access is
 * checked for its bounds and its alignment. Memory starts as NaNs. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/ptx.h"

typedef struct machine {
  const ptx_launch *launch;
  const ptx_range *ranges;
  int range_count;
  unsigned char *shared;
} machine;

typedef struct thread {
  uint64_t *registers;
  unsigned char *local;
  int next;
} thread;

static void *within(const void *base, size_t room, uint64_t offset, size_t size) {
  return offset <= room && size <= room - offset ? (char *)base + offset : NULL;
}

static void *resolve(const machine *m, const thread *t, const ptx_instruction *in, uint64_t address,
                     size_t size) {
  const ptx_kernel *k = m->launch->kernel;
  if (ptx_has(in, PTX_SHARED)) return within(m->shared, k->shared_bytes, (uint32_t)address, size);
  if (ptx_has(in, PTX_LOCAL)) return within(t->local, k->local_bytes, address, size);
  if (ptx_has(in, PTX_PARAM))
    return within(m->launch->arguments, sizeof m->launch->arguments, address, size);
  for (const ptx_range *r = m->ranges; r < m->ranges + m->range_count; r++) {
    if (address - r->start < r->size)
      return within((void *)r->start, r->size, address - r->start, size);
  }
  return NULL;
}

static ptx_fault access_memory(const machine *m, const thread *t, const ptx_instruction *in) {
  bool stores = in->op == PTX_ST;
  size_t count = (size_t)in->count - 1, size = (size_t)in->type.bits / 8;
  uint64_t address = t->registers[in->operands[stores ? 0 : count]] + (uint64_t)in->offset;
  char *place = resolve(m, t, in, address, count * size);
  if (!place) return PTX_OUTSIDE;
  if (address % (count * size)) return PTX_MISALIGNED;
  for (size_t i = 0; i < count; i++, place += size) {
    uint64_t *value = &t->registers[in->operands[i + stores]];
    memcpy(stores ? (void *)place : value, stores ? (void *)value : place, size);
    if (!stores) *value = ptx_narrow(*value, in->type);
  }
  return PTX_FINE;
}

/* A move that splits a register into the parts in braces, or joins them. */
static void move_parts(const ptx_instruction *in, uint64_t *registers) {
  int parts = in->count - 1;
  ptx_type part = {.kind = 'b', .bits = in->type.bits / parts};
  uint64_t whole = in->group_start == 0 ? registers[in->operands[parts]] : 0;
  for (int i = 0; i < parts; i++) {
    if (in->group_start == 0) {
      registers[in->operands[i]] = ptx_narrow(whole >> i * part.bits, part);
    } else {
      whole |= ptx_narrow(registers[in->operands[i + 1]], part) << i * part.bits;
    }
  }
  if (in->group_start != 0) registers[in->operands[0]] = whole;
}

/* Leaves `next` after a barrier, or at the end of the kernel. */
static ptx_fault run_to_barrier(const machine *m, thread *t) {
  const ptx_kernel *k = m->launch->kernel;
  while (t->next < k->instruction_count) {
    const ptx_instruction *in = &k->instructions[t->next++];
    if ((t->registers[in->predicate] & 1) == in->is_negated) continue;
    if (in->op == PTX_BAR) break;
    if (in->op == PTX_RET || in->op == PTX_BRA) {
      t->next = in->op == PTX_RET ? k->instruction_count : (int)t->registers[in->operands[0]];
    } else if (in->op == PTX_LD || in->op == PTX_ST) {
      ptx_fault fault = access_memory(m, t, in);
      if (fault) return fault;
    } else if (in->group_start >= 0) {
      move_parts(in, t->registers);
    } else {
      t->registers[in->operands[0]] = ptx_compute(in, t->registers);
    }
  }
  return PTX_FINE;
}

static ptx_fault run_block(const machine *m, thread *threads, unsigned block) {
  const ptx_launch *launch = m->launch;
  memset(m->shared, 0xFF, launch->kernel->shared_bytes);
  for (unsigned i = 0; i < launch->threads; i++) {
    threads[i].next = 0;
    threads[i].registers[PTX_BLOCK] = block;
  }
  while (threads[0].next < launch->kernel->instruction_count) {
    for (unsigned i = 0; i < launch->threads; i++) {
      ptx_fault fault = run_to_barrier(m, &threads[i]);
      if (fault) return fault;
      if (threads[i].next != threads[0].next) return PTX_DIVERGED;
    }
  }
  return PTX_FINE;
}

ptx_fault ptx_run(const ptx_launch *launch, const ptx_range *ranges, int range_count) {
  const ptx_kernel *k = launch->kernel;
  size_t register_bytes = (size_t)k->register_count * sizeof(uint64_t),
         own_bytes = register_bytes + k->local_bytes;
  machine m = {.launch = launch,
               .ranges = ranges,
               .range_count = range_count,
               .shared = malloc(k->shared_bytes + 1)};
  thread *threads = calloc(launch->threads, sizeof *threads);
  unsigned char *memory = calloc(launch->threads, own_bytes);
  if (!m.shared || !threads || !memory) abort();
  for (unsigned i = 0; i < launch->threads; i++) {
    unsigned char *own = memory + i * own_bytes;
    threads[i] = (thread){.registers = memcpy(own, k->registers, register_bytes),
                          .local = own + register_bytes};
    threads[i].registers[PTX_THREAD] = i;
  }
  ptx_fault fault = PTX_FINE;
  for (unsigned block = 0; block < launch->blocks && !fault; block++)
    fault = run_block(&m, threads, block);
  free(m.shared);
  free(threads);
  free(memory);
  return fault;
}
