/* Reading what a kernel is built from, and what tells its records from others. */
#include "spec/kernel.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/wire.h"
#include "spec/source.h"

static kt_status read_language(kt_own_kernel *kernel) {
  static const char *const languages[KT_BACKEND_COUNT] = {
      [KT_CPU] = "C", [KT_CUDA] = "CUDA", [KT_OPENCL] = "OpenCL"};
  for (kernel->backend = 0; kernel->backend < KT_BACKEND_COUNT; kernel->backend++) {
    if (kt_json_says(kernel->json, "Language", languages[kernel->backend])) return NULL;
  }
  return kt_fail(KT_UNSUPPORTED, "its \"Language\" is '%s'; use C, CUDA or OpenCL",
                 kt_json_string_at(kernel->json, "Language", ""));
}

/* One string may hold several, as on a command line. */
static kt_status read_options(kt_arena *arena, kt_own_kernel *kernel) {
  const json_t *given = json_object_get(kernel->json, "CompilerOptions");
  bool is_list = !given || json_is_null(given) || json_is_array(given);
  for (size_t i = 0; is_list && i < json_array_size(given); i++) {
    const char *at = json_string_value(json_array_get(given, i));
    for (is_list = at; at && *(at += strspn(at, " ")); at += strcspn(at, " ")) {
      /* Specifications that serve CUDA too have this, which OpenCL's compilers refuse. */
      if (kernel->backend == KT_OPENCL && strncmp(at, "-std=c++", strlen("-std=c++")) == 0)
        continue;
      KT_PUSH(arena, kernel->options, kt_string_of(arena, at, strcspn(at, " ")));
    }
  }
  return is_list ? NULL : kt_fail(KT_INVALID, "its \"CompilerOptions\" must be a list of strings");
}

static kt_words include_folders(kt_arena *arena, const kt_own_kernel *kernel) {
  kt_words folders = {0};
  for (int i = 0; i < kernel->options.count; i++) {
    const char *option = kernel->options.items[i];
    if (strncmp(option, "-I", 2) != 0 || (!option[2] && i + 1 == kernel->options.count)) continue;
    KT_PUSH(
        arena, folders,
        kt_path_beside(arena, kernel->path, option[2] ? option + 2 : kernel->options.items[++i]));
  }
  return folders;
}

static kt_status read_source(kt_arena *arena, kt_own_kernel *kernel) {
  const char *file = kt_json_string_at(kernel->json, "KernelFile", NULL);
  kt_bytes text = {kt_json_string_at(kernel->json, "KernelSource", NULL)};
  if (!file && !text.data)
    return kt_fail(KT_INVALID, "it has no \"KernelFile\"; name the file of the kernel's source");
  kernel->source_path = kt_path_beside(arena, kernel->path, file ? file : "kernel");
  if (!text.data && access(kernel->source_path, F_OK) != 0) return NULL;
  if (!text.data) KT_TRY(kt_read_file(arena, kernel->source_path, &text));
  return kt_gather_source(arena, kernel->source_path, text.data, include_folders(arena, kernel),
                          &kernel->source, &kernel->included);
}

static uint64_t hash_source(kt_arena *arena, const kt_own_kernel *kernel) {
  kt_text all = {.arena = arena};
  kt_put_integer(&all, kernel->backend);
  kt_put_string(&all, kernel->source);
  for (int i = 0; i < kernel->options.count; i++) kt_put_string(&all, kernel->options.items[i]);
  return kt_hash(all.data, all.size);
}

static void put_json(kt_text *all, const json_t *given) {
  kt_put_string(all, kt_canonical_json(all->arena, given, 0));
}

/* Their types and sizes, the scalars' values, and how the grid is found. Also the tolerances, which
 * decide what is right, and the default configuration, which times are compared by. */
static uint64_t hash_arguments(kt_arena *arena, const kt_own_kernel *kernel) {
  static const char *const geometry[] = {"GlobalSize", "LocalSize", "GlobalSizeType", "GridDivX",
                                         "GridDivY",   "GridDivZ",  "SharedMemory"};
  kt_text all = {.arena = arena};
  for (int i = 0; i < kernel->arguments.count; i++) {
    const kt_kernel_argument *argument = &kernel->arguments.items[i];
    kt_put_integer(&all, argument->dtype), kt_put_integer(&all, argument->elements);
    if (argument->memory == KT_SCALAR_ARGUMENT) kt_put_bytes(&all, argument->fill.pattern);
  }
  for (int i = 0; i < KT_COUNT(geometry); i++)
    put_json(&all, json_object_get(kernel->json, geometry[i]));
  const json_t *references = json_object_get(kernel->json, "ReferenceArguments");
  for (size_t i = 0; i < json_array_size(references); i++) {
    const json_t *method = json_object_get(json_array_get(references, i), "ValidationMethod"),
                 *threshold = json_object_get(json_array_get(references, i), "ValidationThreshold");
    if (method || threshold) put_json(&all, method), put_json(&all, threshold);
  }
  kt_put_string(&all,
                kt_configuration_text(arena, kernel->space.parameters, kernel->default_choices));
  return kt_hash(all.data, all.size);
}

/* Without a problem size, the lengths of the vectors stand for it. */
static kt_datum size_of(kt_arena *arena, const kt_own_kernel *kernel) {
  if (kernel->space.problem_size.count) return kernel->space.problem_size;
  KT_LIST(kt_datum) lengths = {0};
  for (int i = 0; i < kernel->arguments.count && lengths.count < KT_MOST_SIZE_AXES; i++) {
    const kt_kernel_argument *argument = &kernel->arguments.items[i];
    if (argument->memory == KT_VECTOR_ARGUMENT)
      KT_PUSH(arena, lengths, (kt_datum){.integer = argument->elements});
  }
  return (kt_datum){KT_LIST_DATUM, lengths.count, .items = lengths.items};
}

/* A CUDA kernel may be an instance of a template, such as "scale<float, 4>". */
static bool is_kernel_name(const char *name, kt_backend backend) {
  for (const char *at = name; *at; at++) {
    bool is_plain = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') ||
                    (*at >= '0' && *at <= '9') || *at == '_';
    if (!is_plain && (backend != KT_CUDA || !strchr("<>:, ", *at))) return false;
  }
  return *name;
}

kt_status kt_read_kernel(kt_arena *arena, const char *path, const json_t *root,
                         kt_datum problem_size, kt_own_kernel *kernel) {
  *kernel = (kt_own_kernel){
      .path = path, .root = root, .json = json_object_get(root, "KernelSpecification")};
  KT_TRY(kt_read_specification(arena, root, problem_size, &kernel->space));
  if (!json_is_object(kernel->json))
    return kt_fail(
        KT_INVALID,
        "it has no \"KernelSpecification\"; add one that names the kernel and its arguments");
  KT_TRY(read_language(kernel));
  const char *name = kt_json_string_at(kernel->json, "KernelName", "");
  if (!is_kernel_name(name, kernel->backend))
    return kt_fail(KT_INVALID, "its \"KernelName\" is '%s'; give the name of the kernel's function",
                   name);
  KT_TRY(kt_check_definable(kernel->space.parameters));
  KT_TRY(kt_default_configuration(arena, &kernel->space, &kernel->default_choices));
  KT_TRY(read_options(arena, kernel));
  KT_TRY(read_source(arena, kernel));
  KT_TRY(kt_read_arguments(arena, kernel));
  kernel->identity =
      (kt_kernel_identity){.name = name,
                           .size = size_of(arena, kernel),
                           .parameters = kt_hash_parameters(kernel->space.parameters),
                           .source = kernel->source ? hash_source(arena, kernel) : 0,
                           .arguments = hash_arguments(arena, kernel)};
  return NULL;
}
