/* A segment is the calls of one slot. There is at least one, which may be empty. */
#include "compiler/plan/directives.h"

static int end_of_slot(const kt_program *program, int call, int slot) {
  while (call < program->calls.count && program->calls.items[call].slot == slot) call++;
  return call;
}

void kt_add_segments(kt_arena *arena, const kt_program *program, const int *first_steps,
                     kt_control *control) {
  if (!program->calls.count) KT_PUSH(arena, control->segments, (kt_step_range){0});
  for (int call = 0, end; call < program->calls.count; call = end) {
    end = end_of_slot(program, call, program->calls.items[call].slot);
    KT_PUSH(arena, control->segments,
            (kt_step_range){first_steps[call], first_steps[end] - first_steps[call]});
  }
}

void kt_interleave_segments(kt_arena *arena, const kt_program *program, kt_control *control) {
  const kt_control old = *control;
  int slots = old.directives.count + 1, segments = 0, *starts = KT_NEW(arena, int, slots);
  control->directives.items = NULL, control->directives.count = 0;
  for (int slot = 0, call = 0; slot < slots; slot++) {
    starts[slot] = control->directives.count;
    int end = end_of_slot(program, call, slot);
    if (end > call)
      KT_PUSH(arena, control->directives, (kt_directive){.op = KT_DO_STEPS, .first = segments++});
    call = end;
    if (slot < old.directives.count)
      KT_PUSH(arena, control->directives, old.directives.items[slot]);
  }
  for (int i = 0; i < control->directives.count; i++) {
    kt_directive *d = &control->directives.items[i];
    if (d->op >= KT_DO_REPEAT) d->first = starts[d->first];
  }
  control->segment_count = (int)kt_greater(segments, 1);
}
