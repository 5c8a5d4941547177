/* A failure is a code and a one-line message in a single allocation. */
#include "base/status.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kt_failure {
  kt_code code;
  const char *message;
  bool is_static; /* known by a flag, not an address, as each library has its own copy */
};

static const struct kt_failure out_of_memory = {
    .code = KT_OUT_OF_MEMORY,
    .message = "out of memory; free some, or use a smaller model or shape",
    .is_static = true};

kt_status kt_out_of_memory(void) {
  return (kt_status)&out_of_memory;
}

static kt_status compose(kt_code code, const char *cause, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (length < 0) return kt_out_of_memory();

  size_t size = (size_t)length + (cause ? strlen(cause) + 2 : 0) + 1;
  struct kt_failure *failure = malloc(sizeof *failure + size);
  if (!failure) return kt_out_of_memory();
  char *message = (char *)(failure + 1);
  vsnprintf(message, size, format, arguments);
  if (cause) snprintf(message + length, size - (size_t)length, ": %s", cause);
  for (char *at = message; *at; at++) {
    if (*at == '\n' || *at == '\t') *at = ' ';
    if ((unsigned char)*at < ' ' || *at == 0x7f) *at = '?';
  }
  *failure = (struct kt_failure){.code = code, .message = message};
  return failure;
}

kt_status kt_fail_list(kt_code code, const char *format, va_list arguments) {
  return compose(code, NULL, format, arguments);
}

kt_status kt_fail(kt_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kt_status status = compose(code, NULL, format, arguments);
  va_end(arguments);
  return status;
}

kt_status kt_fail_errno(const char *format, ...) {
  int number = errno;
  kt_code code = number == ENOENT ? KT_NOT_FOUND : number == ENOMEM ? KT_OUT_OF_MEMORY : KT_IO;
  va_list arguments;
  va_start(arguments, format);
  kt_status status = compose(code, strerror(number), format, arguments);
  va_end(arguments);
  return status;
}

kt_status kt_annotate(kt_status status, const char *format, ...) {
  if (!status) return NULL;
  va_list arguments;
  va_start(arguments, format);
  kt_status outer = compose(status->code, status->message, format, arguments);
  va_end(arguments);
  kt_status_free(status);
  return outer;
}

kt_code kt_status_code(kt_status status) {
  return status ? status->code : KT_OK;
}

const char *kt_status_message(kt_status status) {
  return status ? status->message : "";
}

void kt_status_free(kt_status status) {
  if (status && !status->is_static) free(status);
}

const char *kt_version(void) {
  return KT_VERSION;
}
