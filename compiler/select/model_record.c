/* The text of model records. */
#include "compiler/select/model_record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/wire.h"

static const char model_word[] = "model ", record_word[] = "lineup ",
                  fused_word[] = " " KT_FUSED_WORD;

static int operands_of(const kt_program *program, int call) {
  return program->workloads.items[program->calls.items[call].workload].workload->operand_count;
}

static int output_of(const kt_program *program, int call) {
  return program->calls.items[call].tensors[operands_of(program, call)];
}

static int last_call(const kt_fusion *fusion) {
  return fusion->calls[fusion->block->member_count - 1];
}

/* The workloads and how they are joined; not the weights' values, nor any name. */
kt_record_key kt_model_key(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                           const kt_workload *const *spellings) {
  kt_text calls = {.arena = kt_arena_child(arena)};
  int *producers = KT_NEW(calls.arena, int, program->graph->tensors.count);
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *call = &program->calls.items[i];
    const kt_workload *own = program->workloads.items[call->workload].workload;
    kt_put_integer(&calls, (int64_t)(spellings ? spellings[call->workload] : own)->key);
    for (int j = 0; j < operands_of(program, i); j++) {
      kt_put_integer(&calls, producers[program->owners[call->tensors[j]]]);
    }
    producers[program->owners[output_of(program, i)]] = i + 1;
  }
  uint64_t key = kt_hash(kt_text_string(&calls), calls.size);
  kt_arena_destroy(calls.arena);
  return (kt_record_key){.workload = kt_format(arena, "%s%016" PRIx64, model_word, key),
                         .family = key,
                         .device = kt_target_identity(arena, setting->target),
                         .threads = setting->threads,
                         .layouts = setting->is_strict ? "strict" : ""};
}

bool kt_is_model_key(const kt_record_key *key) {
  return strncmp(key->workload, model_word, strlen(model_word)) == 0;
}

bool kt_is_strict_model_key(const kt_record_key *key) {
  return *key->layouts != 0;
}

uint32_t kt_schedule_hash(kt_arena *arena, const kt_schedule *schedule) {
  return (uint32_t)kt_hash_string(kt_schedule_text(arena, schedule));
}

const char *kt_model_record_text(kt_arena *arena, const kt_program *program,
                                 const kt_layout_assignment *assignment, const kt_schedule *bests,
                                 const kt_schedule *used) {
  kt_text text = {.arena = arena};
  kt_append(&text, "%s", record_word);
  for (int first = 0, end = 0; first < program->calls.count; first = end) {
    kt_layout layout = assignment->layouts[output_of(program, first)];
    while (end < program->calls.count && assignment->layouts[output_of(program, end)] == layout) {
      end++;
    }
    kt_append(&text, "%s%s*%d", first ? "," : "", kt_layout_name(arena, layout), end - first);
  }
  for (int i = 0, written = 0; assignment->is_fused && i < program->fusions.count; i++) {
    const kt_fusion *fusion = &program->fusions.items[i];
    if (assignment->is_fused[i])
      kt_append(&text, "%s%d-%d", written++ ? "," : fused_word, fusion->calls[0],
                last_call(fusion));
  }
  for (int i = 0; i < assignment->instances.count; i++) {
    kt_append(&text, " %08" PRIx32, kt_schedule_hash(arena, &bests[i]));
    if (kt_schedule_equal(&bests[i], &used[i])) continue;
    kt_append(&text, ">%08" PRIx32, kt_schedule_hash(arena, &used[i]));
  }
  return text.data;
}

static bool is_possible(const kt_target *target, kt_layout layout) {
  for (int choice = 0; choice < KT_LAYOUT_CHOICES; choice++) {
    if (layout == kt_layout_choice(target, choice)) return true;
  }
  return layout == KT_PLAIN;
}

/* Moves `*text` past the list. False if the program has no such fusion. */
static bool read_fusions(kt_arena *arena, const kt_program *program, const char **text,
                         kt_model_record *model_record) {
  if (strncmp(*text, fused_word, strlen(fused_word)) != 0) return true;
  bool *is_fused = KT_NEW(arena, bool, program->fusions.count);
  model_record->is_fused = is_fused;
  char *end = (char *)*text + strlen(fused_word) - 1;
  int at = 0;
  do {
    long first = strtol(end + 1, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : -1;
    while (at < program->fusions.count && (program->fusions.items[at].calls[0] != first ||
                                           last_call(&program->fusions.items[at]) != last))
      at++;
    if (at == program->fusions.count) return false;
    is_fused[at++] = true;
  } while (*end == ',');
  *text = end;
  return true;
}

bool kt_read_model_record(kt_arena *arena, const kt_program *program, const kt_target *target,
                          const char *text, kt_model_record *model_record) {
  if (strncmp(text, record_word, strlen(record_word)) != 0) return false;
  const char *at = text + strlen(record_word);
  char *end;
  kt_layout *layouts = KT_NEW(arena, kt_layout, program->graph->tensors.count), layout;
  *model_record = (kt_model_record){.layouts = layouts};
  for (int call = 0; call < program->calls.count; at += *at == ',') {
    if (!kt_read_layout(&at, &layout) || !is_possible(target, layout) || *at != '*') return false;
    long run = strtol(at + 1, &end, 10);
    at = end;
    if (run < 1 || run > program->calls.count - call) return false;
    while (run--) layouts[output_of(program, call++)] = layout;
  }
  if (!read_fusions(arena, program, &at, model_record)) return false;
  for (; *at == ' '; at = end) {
    kt_schedule_hashes hashes = {.best = (uint32_t)strtoul(at, &end, 16)};
    if (end == at) return false;
    hashes.used = *end == '>' ? (uint32_t)strtoul(end + 1, &end, 16) : hashes.best;
    KT_PUSH(arena, model_record->instances, hashes);
  }
  return !*at;
}
