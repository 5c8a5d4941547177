/* The text of lineups. */
#include "compiler/lineup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/wire.h"

static const char model_word[] = "model ", lineup_word[] = "lineup ";

static int operands_of(const kt_program *program, int call) {
  return program->workloads.items[program->calls.items[call].workload].workload->operand_count;
}

static int output_of(const kt_program *program, int call) {
  return program->calls.items[call].tensors[operands_of(program, call)];
}

/* The workloads and how they are joined; not the weights' values, nor any name. */
kt_subject kt_model_subject(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                            const kt_workload *const *spellings) {
  kt_text calls = {kt_arena_child(arena)};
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
  return (kt_subject){kt_format(arena, "%s%016" PRIx64, model_word, key), key,
                      kt_target_identity(arena, setting->target), setting->threads,
                      setting->is_strict ? "strict" : ""};
}

bool kt_is_model_subject(const kt_subject *subject) {
  return strncmp(subject->workload, model_word, strlen(model_word)) == 0;
}

uint32_t kt_casting_hash(const char *schedule) {
  return (uint32_t)kt_hash_string(schedule);
}

const char *kt_lineup_text(kt_arena *arena, const kt_program *program,
                           const kt_arrangement *arrangement, const kt_schedule *bests,
                           const kt_schedule *played) {
  kt_text text = {arena};
  kt_append(&text, "%s", lineup_word);
  for (int first = 0, end = 0; first < program->calls.count; first = end) {
    kt_layout layout = arrangement->layouts[output_of(program, first)];
    while (end < program->calls.count && arrangement->layouts[output_of(program, end)] == layout) {
      end++;
    }
    kt_append(&text, "%s%s*%d", first ? "," : "", kt_layout_name(arena, layout), end - first);
  }
  for (int i = 0; i < arrangement->cases.count; i++) {
    kt_append(&text, " %08" PRIx32, kt_casting_hash(kt_schedule_text(arena, &bests[i])));
    if (kt_schedule_equal(&bests[i], &played[i])) continue;
    kt_append(&text, ">%08" PRIx32, kt_casting_hash(kt_schedule_text(arena, &played[i])));
  }
  return text.data;
}

static bool read_layout(kt_arena *arena, const kt_target *target, char **at, kt_layout *layout) {
  for (int choice = -1; choice < KT_LAYOUT_CHOICES; choice++) {
    *layout = choice < 0 ? KT_PLAIN : kt_layout_choice(target, choice);
    const char *name = kt_layout_name(arena, *layout);
    if (strncmp(*at, name, strlen(name)) != 0 || (*at)[strlen(name)] != '*') continue;
    *at += strlen(name) + 1;
    return true;
  }
  return false;
}

bool kt_read_lineup(kt_arena *arena, const kt_program *program, const kt_target *target,
                    const char *text, kt_lineup *lineup) {
  if (strncmp(text, lineup_word, strlen(lineup_word)) != 0) return false;
  char *at = (char *)text + strlen(lineup_word);
  kt_layout *layouts = KT_NEW(arena, kt_layout, program->graph->tensors.count), layout;
  *lineup = (kt_lineup){layouts};
  for (int call = 0; call < program->calls.count; at += *at == ',') {
    if (!read_layout(arena, target, &at, &layout)) return false;
    long run = strtol(at, &at, 10);
    if (run < 1 || run > program->calls.count - call) return false;
    while (run--) layouts[output_of(program, call++)] = layout;
  }
  for (char *end; *at == ' '; at = end) {
    kt_casting casting = {(uint32_t)strtoul(at, &end, 16)};
    if (end == at) return false;
    casting.played = *end == '>' ? (uint32_t)strtoul(end + 1, &end, 16) : casting.best;
    KT_PUSH(arena, lineup->cases, casting);
  }
  return !*at;
}
