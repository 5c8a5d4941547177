/* The fingerprint of a routine. */
#include "ir/intrinsics.h"

static void mix(uint64_t *hash, uint64_t value) {
  *hash = kt_random_bits(&(kt_random){.state = *hash ^ value}) + value;
}

static void mix_intrinsic(uint64_t *hash, const kt_intrinsic *intrinsic) {
  const int64_t facts[] = {intrinsic->kind, intrinsic->number, intrinsic->to.buffer,
                           intrinsic->from.buffer};
  for (int i = 0; i < KT_COUNT(facts); i++) mix(hash, (uint64_t)facts[i]);
  mix(hash, intrinsic->to.index ? intrinsic->to.index->hash : 0);
  mix(hash, intrinsic->from.index ? intrinsic->from.index->hash : 0);
  for (int i = 0; i < intrinsic->result_count; i++) mix(hash, intrinsic->results[i]->hash);
  for (int i = 0; i < intrinsic->operand_count; i++) mix(hash, intrinsic->operands[i]->hash);
}

static void mix_block(uint64_t *hash, const kt_block *block) {
  for (const kt_statement *s = block->first; s; s = s->next) {
    const int64_t facts[] = {s->kind, s->buffer, s->hint, s->reducer, s->unroll};
    const kt_expr *parts[] = {s->variable, s->index, s->value};
    for (int i = 0; i < KT_COUNT(facts); i++) mix(hash, (uint64_t)facts[i]);
    for (int i = 0; i < KT_COUNT(parts); i++) mix(hash, parts[i] ? parts[i]->hash : 0);
    for (int i = 0; i < KT_COUNT(s->matrices) && s->kind >= KT_CLEAR_MATRIX; i++)
      mix(hash, (uint64_t)s->matrices[i]);
    if (s->intrinsic) mix_intrinsic(hash, s->intrinsic);
    mix_block(hash, &s->body);
    mix_block(hash, &s->otherwise);
  }
  mix(hash, UINT64_MAX);
}

uint64_t kt_routine_fingerprint(const kt_routine *routine) {
  uint64_t hash = 0;
  for (int i = 0; i < routine->buffers.count; i++) {
    mix(&hash, (uint64_t)routine->buffers.items[i].elements);
  }
  for (int k = 0; k < routine->kernels.count; k++) {
    const kt_kernel *kernel = routine->kernels.items[k];
    const int64_t facts[] = {kernel->tasks, kernel->block_threads, kernel->lanes,
                             kernel->resident_blocks};
    for (int i = 0; i < KT_COUNT(facts); i++) mix(&hash, (uint64_t)facts[i]);
    for (int i = 0; i < KT_MATRIX_REGISTERS && kernel->matrices; i++) {
      mix(&hash, (uint64_t)kernel->matrices[i].rows << 8 | (uint64_t)kernel->matrices[i].row_bytes);
    }
    mix_block(&hash, &kernel->body);
  }
  for (int i = 0; i < routine->callees.count; i++)
    mix(&hash, kt_routine_fingerprint(routine->callees.items[i]));
  if (routine->features) mix(&hash, routine->features);
  return hash | 1;
}
