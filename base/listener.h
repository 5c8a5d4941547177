/* Libraries never print: they hand notes and warnings to a listener that the program supplies. */
#ifndef KT_BASE_LISTENER_H
#define KT_BASE_LISTENER_H

#include "base/status.h"

/* Zeroed, it discards everything. `message` is one line, valid during the call. */
typedef struct kt_listener {
  void (*on_message)(void *context, kt_severity severity, const char *message);
  void *context;
} kt_listener;

void kt_tell(const kt_listener *listener, kt_severity severity, const char *format, ...)
    KT_PRINTF(3);

#endif
