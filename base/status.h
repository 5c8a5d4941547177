/* Making statuses and adding context to them as they travel up. */
#ifndef KT_BASE_STATUS_H
#define KT_BASE_STATUS_H

#include <stdarg.h>

#include "kerntune/status.h"

#define KT_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define KT_NEVER_NULL __attribute__((returns_nonnull))

/* Control characters in the message are replaced, so that a name from a file cannot break the
 * line or drive a terminal. */
KT_NEVER_NULL kt_status kt_fail(kt_code code, const char *format, ...) KT_PRINTF(2);
KT_NEVER_NULL kt_status kt_fail_list(kt_code code, const char *format, va_list arguments);

/* "<message>: <what errno says>", with the code that fits errno. */
KT_NEVER_NULL kt_status kt_fail_errno(const char *format, ...) KT_PRINTF(1);

/* Allocates nothing. */
KT_NEVER_NULL kt_status kt_out_of_memory(void);

/* Consumes `status` and returns "<context>: <its message>". Success passes through. */
kt_status kt_annotate(kt_status status, const char *format, ...) KT_PRINTF(2);

/* Returns from the calling function if `call` fails. */
#define KT_TRY(call)                                                                               \
  do {                                                                                             \
    kt_status kt_try_status = (call);                                                              \
    if (kt_try_status) return kt_try_status;                                                       \
  } while (0)

#endif
