/* Running a launch. A block's warps take turns, each up to its next barrier, and so do a warp's
 * threads, up to whatever they do together. Every access is checked for its bounds and its
 * alignment. Memory starts as NaNs, and so does the target of an asynchronous copy, until it is
 * waited for. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/ptx.h"

typedef struct machine {
  const ptx_launch *launch;
  const ptx_range *ranges;
  int range_count;
  unsigned char *shared;
  size_t shared_bytes;
  ptx_counts *counts;
} machine;

enum { CHUNK = 16, MOST_COPIES = 256 };

typedef struct copy {
  unsigned char *to, bytes[CHUNK];
  int group;
} copy;

typedef struct shared_access {
  int instruction, size;
  int64_t address;
} shared_access;

typedef struct thread {
  copy copies[MOST_COPIES];
  int copy_count, groups;
  shared_access *accesses; /* since the warp last met */
  int access_count, access_room;
  uint64_t *registers;
  unsigned char *local;
  int next;
} thread;

static void *within(const void *base, size_t room, uint64_t offset, size_t size) {
  return offset <= room && size <= room - offset ? (char *)base + offset : NULL;
}

static void *in_global_memory(const machine *m, uint64_t address, size_t size) {
  for (const ptx_range *r = m->ranges; r < m->ranges + m->range_count; r++) {
    if (address - r->start < r->size)
      return within((void *)r->start, r->size, address - r->start, size);
  }
  return NULL;
}

static void *resolve(const machine *m, const thread *t, const ptx_instruction *in, uint64_t address,
                     size_t size) {
  const ptx_kernel *k = m->launch->kernel;
  if (ptx_has(in, PTX_SHARED)) return within(m->shared, m->shared_bytes, (uint32_t)address, size);
  if (ptx_has(in, PTX_LOCAL)) return within(t->local, k->local_bytes, address, size);
  if (ptx_has(in, PTX_PARAM))
    return within(m->launch->arguments, sizeof m->launch->arguments, address, size);
  return in_global_memory(m, address, size);
}

static void note_access(const machine *m, thread *t, uint64_t address, size_t size) {
  if (!m->counts) return;
  if (t->access_count == t->access_room) {
    t->access_room = 2 * t->access_room + 64;
    shared_access *more = realloc(t->accesses, (size_t)t->access_room * sizeof *more);
    if (!more) abort();
    t->accesses = more;
  }
  t->accesses[t->access_count++] = (shared_access){t->next, (int)size, (uint32_t)address};
}

/* Threads that are at the earliest instruction are taken to be there together. */
static void count_conflicts(const machine *m, thread *warp, unsigned size) {
  int taken[PTX_WARP] = {0};
  for (;;) {
    const shared_access *earliest = NULL;
    for (unsigned i = 0; i < size; i++) {
      const shared_access *own =
          taken[i] < warp[i].access_count ? &warp[i].accesses[taken[i]] : NULL;
      if (own && (!earliest || own->instruction < earliest->instruction)) earliest = own;
    }
    if (!earliest) break;
    int64_t addresses[PTX_WARP];
    for (unsigned i = 0; i < PTX_WARP; i++) {
      bool is_there = i < size && taken[i] < warp[i].access_count &&
                      warp[i].accesses[taken[i]].instruction == earliest->instruction;
      addresses[i] = is_there ? warp[i].accesses[taken[i]++].address : -1;
    }
    m->counts->shared_accesses++;
    m->counts->bank_conflicts += ptx_bank_conflicts(addresses, (size_t)earliest->size);
  }
  for (unsigned i = 0; i < size; i++) warp[i].access_count = 0;
}

static ptx_fault start_copy(const machine *m, thread *t, const ptx_instruction *in) {
  uint64_t to = t->registers[in->operands[0]] + (uint64_t)in->offset,
           from = t->registers[in->operands[1]] + (uint64_t)in->second_offset;
  uint32_t given = (uint32_t)t->registers[in->operands[in->count - 1]];
  if (t->copy_count == MOST_COPIES || t->registers[in->operands[2]] != CHUNK) abort();
  copy *made = &t->copies[t->copy_count++];
  *made = (copy){.to = resolve(m, t, in, to, CHUNK), .group = t->groups};
  const void *source = given ? in_global_memory(m, from, given) : made->bytes;
  if (!made->to || !source) return PTX_OUTSIDE;
  if (to % CHUNK || (given && from % CHUNK)) return PTX_MISALIGNED;
  memmove(made->bytes, source, given);
  memset(made->to, 0xFF, CHUNK);
  note_access(m, t, to, CHUNK);
  return PTX_FINE;
}

static void await_copies(thread *t, int pending) {
  int done = 0;
  for (; done < t->copy_count && t->copies[done].group < t->groups - pending; done++)
    memcpy(t->copies[done].to, t->copies[done].bytes, CHUNK);
  t->copy_count -= done;
  memmove(t->copies, t->copies + done, (size_t)t->copy_count * sizeof *t->copies);
}

static ptx_fault copy_asynchronously(const machine *m, thread *t, const ptx_instruction *in) {
  if (ptx_has(in, PTX_SHARED)) return start_copy(m, t, in);
  if (ptx_has(in, PTX_COMMIT_GROUP)) t->groups++;
  if (ptx_has(in, PTX_WAIT_GROUP)) await_copies(t, (int)t->registers[in->operands[0]]);
  return PTX_FINE;
}

static ptx_fault increment(const machine *m, const thread *t, const ptx_instruction *in) {
  uint32_t *counter =
      in_global_memory(m, t->registers[in->operands[1]] + (uint64_t)in->offset, sizeof *counter);
  if (!ptx_has(in, PTX_INC)) abort();
  if (!counter) return PTX_OUTSIDE;
  t->registers[in->operands[0]] = *counter;
  *counter = *counter >= (uint32_t)t->registers[in->operands[2]] ? 0 : *counter + 1;
  return PTX_FINE;
}

static ptx_fault access_memory(const machine *m, thread *t, const ptx_instruction *in) {
  bool stores = in->op == PTX_ST;
  size_t count = (size_t)in->count - 1, size = (size_t)in->type.bits / 8;
  uint64_t address = t->registers[in->operands[stores ? 0 : count]] + (uint64_t)in->offset;
  char *place = resolve(m, t, in, address, count * size);
  if (!place) return PTX_OUTSIDE;
  if (address % (count * size)) return PTX_MISALIGNED;
  if (ptx_has(in, PTX_SHARED)) note_access(m, t, address, count * size);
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

static bool is_met_at(const ptx_instruction *in) {
  return in->op == PTX_BAR || in->op >= PTX_SHFL;
}

/* Leaves `next` after an instruction that threads meet at, or at the end of the kernel. */
static ptx_fault run_alone(const machine *m, thread *t) {
  const ptx_kernel *k = m->launch->kernel;
  ptx_fault fault = PTX_FINE;
  while (t->next < k->instruction_count && !fault) {
    const ptx_instruction *in = &k->instructions[t->next++];
    if ((t->registers[in->predicate] & 1) == in->is_negated) continue;
    if (is_met_at(in)) break;
    switch (in->op) {
      case PTX_RET: t->next = k->instruction_count; break;
      case PTX_BRA: t->next = (int)t->registers[in->operands[0]]; break;
      case PTX_LD:
      case PTX_ST: fault = access_memory(m, t, in); break;
      case PTX_CP: fault = copy_asynchronously(m, t, in); break;
      case PTX_ATOM: fault = increment(m, t, in); break;
      case PTX_MEMBAR:
      case PTX_GRIDDEPCONTROL: break;
      default:
        if (in->group_start >= 0) {
          move_parts(in, t->registers);
        } else {
          t->registers[in->operands[0]] = ptx_compute(in, t->registers);
        }
    }
  }
  return fault;
}

static ptx_fault run_together(const machine *m, thread *warp, const ptx_instruction *in) {
  uint64_t *registers[PTX_WARP];
  const uint16_t *rows[PTX_WARP];
  for (int i = 0; i < PTX_WARP; i++) {
    registers[i] = warp[i].registers;
    if (in->op != PTX_LDMATRIX) continue;
    uint64_t address = registers[i][in->operands[in->count - 1]] + (uint64_t)in->offset;
    if (!(rows[i] = resolve(m, &warp[i], in, address, CHUNK))) return PTX_OUTSIDE;
    if (address % CHUNK) return PTX_MISALIGNED;
    note_access(m, &warp[i], address, CHUNK);
  }
  if (in->op == PTX_LDMATRIX) ptx_distribute_matrices(in, registers, rows);
  if (in->op == PTX_SHFL) ptx_shuffle(in, registers);
  if (in->op == PTX_MMA) ptx_multiply_matrices(in, registers);
  if (m->counts) m->counts->matrix_products += in->op == PTX_MMA;
  return PTX_FINE;
}

static ptx_fault run_to_barrier(const machine *m, thread *warp, unsigned size) {
  const ptx_kernel *k = m->launch->kernel;
  for (ptx_fault fault = PTX_FINE;;) {
    for (unsigned i = 0; i < size && !fault; i++) {
      fault = run_alone(m, &warp[i]);
      if (!fault && warp[i].next != warp[0].next) fault = PTX_DIVERGED;
    }
    const ptx_instruction *in = &k->instructions[warp[0].next - 1];
    if (!fault && in->op >= PTX_SHFL)
      fault = size < PTX_WARP ? PTX_DIVERGED : run_together(m, warp, in);
    if (m->counts) count_conflicts(m, warp, size);
    if (fault || in->op < PTX_SHFL) return fault;
  }
}

/* bar.red.or */
static void share_predicate(thread *threads, unsigned count, const ptx_instruction *in) {
  uint64_t any = 0;
  for (unsigned i = 0; i < count; i++) any |= threads[i].registers[in->operands[in->count - 1]] & 1;
  for (unsigned i = 0; i < count; i++) threads[i].registers[in->operands[0]] = any;
}

static ptx_fault run_block(const machine *m, thread *threads, unsigned block) {
  const ptx_launch *launch = m->launch;
  memset(m->shared, 0xFF, m->shared_bytes);
  for (unsigned i = 0; i < launch->threads; i++) {
    threads[i].next = threads[i].copy_count = 0;
    threads[i].registers[PTX_BLOCK] = block;
  }
  while (threads[0].next < launch->kernel->instruction_count) {
    for (unsigned i = 0; i < launch->threads; i += PTX_WARP) {
      ptx_fault fault = run_to_barrier(
          m, &threads[i], launch->threads - i < PTX_WARP ? launch->threads - i : PTX_WARP);
      if (fault) return fault;
      if (threads[i].next != threads[0].next) return PTX_DIVERGED;
    }
    const ptx_instruction *in = &launch->kernel->instructions[threads[0].next - 1];
    if (ptx_has(in, PTX_RED)) share_predicate(threads, launch->threads, in);
  }
  return PTX_FINE;
}

ptx_fault ptx_run(const ptx_launch *launch, const ptx_range *ranges, int range_count,
                  ptx_counts *counts) {
  const ptx_kernel *k = launch->kernel;
  size_t register_bytes = (size_t)k->register_count * sizeof(uint64_t),
         own_bytes = register_bytes + k->local_bytes;
  machine m = {.launch = launch,
               .ranges = ranges,
               .range_count = range_count,
               .shared_bytes = k->shared_bytes + launch->dynamic_bytes,
               .counts = counts};
  m.shared = malloc(m.shared_bytes + 1);
  thread *threads = calloc(launch->threads, sizeof *threads);
  unsigned char *memory = calloc(launch->threads, own_bytes);
  if (!m.shared || !threads || !memory) abort();
  for (unsigned i = 0; i < launch->threads; i++) {
    unsigned char *own = memory + i * own_bytes;
    threads[i].registers = memcpy(own, k->registers, register_bytes);
    threads[i].local = own + register_bytes;
    threads[i].registers[PTX_THREAD] = i;
  }
  ptx_fault fault = PTX_FINE;
  /* Blocks may run in any order, so not in the plain one. */
  for (unsigned turn = 0; turn < launch->blocks && !fault; turn++)
    fault = run_block(&m, threads, turn % 2 ? turn / 2 : launch->blocks - 1 - turn / 2);
  for (unsigned i = 0; i < launch->threads; i++) free(threads[i].accesses);
  free(m.shared);
  free(threads);
  free(memory);
  return fault;
}
