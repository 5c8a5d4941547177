/* Notes and warnings, cleaned of control characters as errors are. */
#include "base/listener.h"

void kt_tell(const kt_listener *listener, kt_severity severity, const char *format, ...) {
  if (!listener->on_message) return;
  va_list arguments;
  va_start(arguments, format);
  kt_status line = kt_fail_list(KT_OK, format, arguments);
  va_end(arguments);
  listener->on_message(listener->context, severity, kt_status_message(line));
  kt_status_free(line);
}
