/* What the fuzzers share. Each defines fuzz_one, which may refuse its input but never blame
 * Kerntune. */
#ifndef KT_TESTS_FUZZ_FUZZ_H
#define KT_TESTS_FUZZ_FUZZ_H

#include "base/text.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input);

/* Ends the run as a finding if `status` is a failure. */
void fuzz_insist(kt_status status);

#endif
