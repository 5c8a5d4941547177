/* C kernels: the machine's own compiler makes a shared library, with one function more that unpacks
 * the arguments. Both files are in memory, so a worker that is killed leaves nothing behind. */
#include <dlfcn.h>
#include <omp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/library.h"
#include "base/process.h"
#include "tuner/worker/kernels/kernels.h"

typedef struct library {
  void (*call)(const void *const *arguments);
  const void *arguments[KT_MOST_KERNEL_ARGUMENTS];
} library;

static const char *scalar_type(kt_dtype dtype) {
  static const char *const integers[2][4] = {
      {"__UINT8_TYPE__", "__UINT16_TYPE__", "__UINT32_TYPE__", "__UINT64_TYPE__"},
      {"__INT8_TYPE__", "__INT16_TYPE__", "__INT32_TYPE__", "__INT64_TYPE__"}};
  if (kt_is_float(dtype))
    return dtype == KT_FLOAT16 ? "_Float16" : dtype == KT_FLOAT32 ? "float" : "double";
  return integers[kt_traits_of(dtype)->kind == KT_SIGNED_KIND]
                 [__builtin_ctz((unsigned)kt_dtype_size(dtype))];
}

static kt_status append_caller(const kt_kernel_session *session, const char *name,
                               kt_text *source) {
  kt_append(source,
            "\n#line 1 \"the call with the specification's arguments\"\n"
            "__attribute__((visibility(\"default\"))) void kerntune_call(void *const "
            "*kerntune_arguments) {\n"
            "  __typeof__(%s) *volatile kerntune_kernel = %s;\n  kerntune_kernel(",
            name, name);
  for (int i = 0; i < session->arguments.count; i++) {
    const kt_kernel_argument *own = &session->arguments.items[i].facts;
    bool is_scalar = own->memory == KT_SCALAR_ARGUMENT;
    if (is_scalar && own->elements > 1)
      return kt_fail(KT_UNAVAILABLE, "in C the scalar '%s' must be one number; pass it as a vector",
                     own->name);
    kt_append(source, "%s", i ? ", " : "");
    if (is_scalar) kt_append(source, "*(%s *)", scalar_type(own->dtype));
    kt_append(source, "kerntune_arguments[%d]", i);
  }
  kt_append(source, ");\n}\n");
  return NULL;
}

static const char *const *command_for(kt_arena *arena, const kt_kernel_session *session,
                                      const char *output) {
  static const char *const usual[] = {"-O3",
                                      "-fopenmp",
                                      "-shared",
                                      "-fPIC",
                                      "-pipe",
                                      "-Werror=int-conversion",
                                      "-Wl,-Bsymbolic",
                                      "-x",
                                      "c",
                                      "-",
                                      "-x",
                                      "none",
                                      "-o"};
  const char *at = kt_trusted_variable("CC");
  kt_words words = {0};
  for (; at && *(at += strspn(at, " ")); at += strcspn(at, " "))
    KT_PUSH(arena, words, kt_string_of(arena, at, strcspn(at, " ")));
  if (!words.count) KT_PUSH(arena, words, "cc");
  for (int i = 0; i < KT_COUNT(usual); i++) KT_PUSH(arena, words, usual[i]);
  KT_PUSH(arena, words, output);
  for (int i = 0; i < session->options.count; i++) KT_PUSH(arena, words, session->options.items[i]);
  KT_PUSH(arena, words, "-lm");
  KT_PUSH(arena, words, NULL);
  return words.items;
}

static kt_status compile(const kt_kernel_session *session, const kt_text *source,
                         const char *output) {
  int input = (int)syscall(SYS_memfd_create, "source", 0);
  char log[8192];
  bool succeeded = false;
  kt_status status = input >= 0 && kt_write_all(input, source->data, source->size) &&
                             lseek(input, 0, SEEK_SET) == 0
                         ? kt_capture_program(command_for(source->arena, session, output), input,
                                              log, sizeof log, &succeeded)
                         : kt_fail_errno("cannot hold the source");
  if (input >= 0) close(input);
  if (!status)
    return succeeded ? NULL : kt_fail(KT_INVALID, "%s", kt_first_error(source->arena, log));
  kt_status absence =
      kt_fail(KT_UNAVAILABLE, "%s; install a C compiler where the worker runs, or set CC to one",
              kt_status_message(status));
  kt_status_free(status);
  return absence;
}

static void close_library(void *handle) {
  dlclose(handle);
}

/* The loader knows a library by its path, and may keep one that was closed. So a descriptor whose
 * library was loaded is never closed and used again; the tuner starts a new worker now and then. */
static kt_status build(const kt_kernel_session *session, const char *name, kt_bytes code,
                       kt_built_kernel *built) {
  kt_text source = {.arena = built->arena};
  kt_append_bytes(&source, code.data, code.size);
  KT_TRY(append_caller(session, name, &source));
  int output = (int)syscall(SYS_memfd_create, "kernel", 0);
  if (output < 0) return kt_fail_errno("cannot make a file in memory");
  const char *path = kt_format(built->arena, "/proc/self/fd/%d", output);
  kt_status status = compile(session, &source, path);
  if (status) return close(output), status;
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle) kt_arena_defer(built->arena, close_library, handle);
  void *call = handle ? dlsym(handle, "kerntune_call") : NULL;
  if (!call) return kt_fail(KT_INVALID, "it cannot be loaded: %s", dlerror());
  library *made = built->handle = KT_NEW(built->arena, library, 1);
  memcpy(&made->call, &call, sizeof call);
  for (int i = 0; i < session->arguments.count; i++) {
    const kt_held_argument *own = &session->arguments.items[i];
    made->arguments[i] = own->memory ? own->memory->handle : own->initial;
  }
  return NULL;
}

static kt_status run(const kt_kernel_session *session, const kt_built_kernel *built,
                     double *seconds) {
  const library *own = built->handle;
  omp_set_num_threads(session->threads);
  double start = kt_now();
  own->call(own->arguments);
  *seconds = kt_now() - start;
  return NULL;
}

const kt_language kt_c_language = {.build = build, .run = run};
