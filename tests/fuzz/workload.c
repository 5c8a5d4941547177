/* Any bytes as a line of a list of workloads, in our spelling or AutoTVM's, or of an export. */
#include "api/autotvm.h"
#include "db/export.h"
#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  const char *text = kt_string_of(arena, input.data, input.size);
  const kt_workload *workload, *again;
  kt_trial trial;
  kt_layer layer;
  kt_status_free(kt_parse_trial(arena, input, &trial));
  if (kt_is_autotvm(text)) {
    KT_TRY(kt_read_autotvm(arena, text, &layer));
    KT_TRY(kt_layer_workload(arena, &layer, &workload));
  } else {
    KT_TRY(kt_workload_parse(arena, text, &workload));
  }
  fuzz_insist(kt_annotate(kt_workload_parse(arena, workload->text, &again), "%s", workload->text));
  return NULL;
}
