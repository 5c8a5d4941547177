/* What every C test needs: cmocka, an arena, and assertions on statuses. */
#ifndef KT_TESTS_SUPPORT_CHECK_H
#define KT_TESTS_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "base/text.h"

/* Runs the tests and returns the exit status. Each test's `*state` is a kt_arena of its own. */
int kt_run_tests(const struct CMUnitTest *tests, int count);

#define assert_ok(status) kt_assert_status(status, KT_OK, "", __FILE__, __LINE__)

/* The status has this code, and its message holds `words`. Frees it. */
#define assert_fails(status, code, words) kt_assert_status(status, code, words, __FILE__, __LINE__)

void kt_assert_status(kt_status status, kt_code code, const char *words, const char *file,
                      int line);

/* A new empty folder, removed with its contents when the arena dies. */
const char *kt_temporary_folder(kt_arena *arena);

#endif
