/* Reading "Arguments" and "ReferenceArguments": first what they are, and for tuning their data. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "spec/kernel.h"
#include "spec/source.h"

enum { MOST_GENERATED = 1 << 26 };

static const json_t *argument_at(const kt_own_kernel *kernel, int position) {
  return json_array_get(json_object_get(kernel->json, "Arguments"), (size_t)position);
}

/* An item is `*width` elements. In T1, as in OpenCL, a float16 is sixteen floats. */
static kt_status read_type(const json_t *given, kt_dtype *dtype, int64_t *width) {
  static const struct {
    const char *name;
    kt_dtype dtype;
  } types[] = {
      {"bool", KT_BOOL},       {"int8", KT_INT8},    {"uint8", KT_UINT8},   {"int16", KT_INT16},
      {"uint16", KT_UINT16},   {"int32", KT_INT32},  {"int", KT_INT32},     {"uint32", KT_UINT32},
      {"uint", KT_UINT32},     {"int64", KT_INT64},  {"uint64", KT_INT64},  {"float32", KT_FLOAT32},
      {"float64", KT_FLOAT64}, {"half", KT_FLOAT16}, {"float", KT_FLOAT32}, {"double", KT_FLOAT64}};
  const char *name = kt_json_string_at(given, "Type", "");
  for (int i = 0; i < KT_COUNT(types); i++) {
    size_t length = strlen(types[i].name);
    if (strncasecmp(name, types[i].name, length) != 0) continue;
    *dtype = types[i].dtype, *width = 1;
    if (!name[length] || (kt_is_float(*dtype) && kt_parse_integer(name + length, 2, 16, width) &&
                          kt_is_power_of_two(*width)))
      return NULL;
  }
  *dtype = KT_UINT8, *width = json_integer_value(json_object_get(given, "TypeSize"));
  if (strcasecmp(name, "custom") == 0 && *width > 0 && *width <= 1 << 20) return NULL;
  return kt_fail(KT_INVALID,
                 "its \"Type\" is '%s'; use bool, int8 to uint64, half, float or double, a vector "
                 "such as float4, or custom with a \"TypeSize\"",
                 name);
}

static kt_status read_memory(const json_t *given, kt_backend backend, kt_argument_memory *memory) {
  static const char *const words[] = {"Scalar", "Vector", "Local", "Symbol"};
  kt_argument_memory last = backend == KT_CUDA     ? KT_SYMBOL_ARGUMENT
                            : backend == KT_OPENCL ? KT_LOCAL_ARGUMENT
                                                   : KT_VECTOR_ARGUMENT;
  for (*memory = 0; *memory <= last; ++*memory) {
    if (kt_json_says(given, "MemoryType", words[*memory])) return NULL;
  }
  return kt_fail(KT_INVALID,
                 "its \"MemoryType\" must be Scalar or Vector, on a GPU Local, or in CUDA Symbol");
}

/* All configurations share the data. So there a parameter stands for the list of its values, as in
 * Kernel Tuner, or where that makes no sense, for its only one. */
static kt_status evaluate_for_all(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                                  kt_datum *number) {
  kt_parameter_list parameters = kernel->space.parameters;
  kt_datum values[KT_MOST_PARAMETERS + 1];
  values[parameters.count] = kernel->space.problem_size;
  kt_status status = NULL;
  for (int takes_single = 0; takes_single < 2; takes_single++) {
    for (int i = 0; i < parameters.count; i++) {
      const kt_parameter *own = &parameters.items[i];
      values[i] = takes_single && own->values.count == 1
                      ? *own->values.items
                      : (kt_datum){KT_LIST_DATUM, own->values.count, .items = own->values.items};
    }
    kt_status_free(status);
    if (!(status = kt_evaluate_member(arena, kernel, given, values, number))) return NULL;
  }
  return kt_annotate(status, "a parameter stands for all its values here, as in max(NAME)");
}

static kt_status store_number(kt_dtype dtype, void *elements, int64_t at, kt_datum number) {
  double real = number.kind == KT_REAL_DATUM ? number.real : (double)number.integer;
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  if (number.kind > KT_REAL_DATUM) return kt_fail(KT_INVALID, "it gives no number");
  if (kt_is_float(dtype)) return traits->from_double(elements, at, real), NULL;
  bool is_whole = number.kind == KT_INTEGER_DATUM || (real == floor(real) && fabs(real) < 0x1p53);
  if (!is_whole || real < (double)traits->least || real > (double)traits->most)
    return kt_fail(KT_INVALID, "%g is not a value that %s holds", real, traits->name);
  kt_set_integer_element(dtype, elements, at,
                         number.kind == KT_REAL_DATUM ? (int64_t)real : number.integer);
  return NULL;
}

static kt_status generate(kt_arena *arena, const kt_own_kernel *kernel, const char *text,
                          const kt_kernel_argument *argument, kt_bytes *data) {
  const kt_python_formula *formula;
  int last_name;
  KT_TRY(kt_parse_formula(arena, text, (kt_words){(const char *[]){"i", "ProblemSize"}, 2},
                          &formula, &last_name));
  if (argument->elements > MOST_GENERATED)
    return kt_fail(KT_UNSUPPORTED, "it is past a generator's limit of %d elements; use a file",
                   MOST_GENERATED);
  size_t size = (size_t)argument->elements * kt_dtype_size(argument->dtype);
  void *elements = kt_allocate(arena, size, 1);
  *data = (kt_bytes){elements, size};
  kt_arena *scratch = kt_arena_child(arena);
  for (int64_t i = 0; i < argument->elements; i++) {
    kt_datum number;
    KT_TRY(kt_evaluate_formula(scratch, formula,
                               (kt_datum[]){{.integer = i}, kernel->space.problem_size}, &number));
    KT_TRY(store_number(argument->dtype, elements, i, number));
    if (i % 64 == 0) kt_arena_destroy(scratch), scratch = kt_arena_child(arena);
  }
  return NULL;
}

static kt_status read_raw(kt_arena *arena, const char *path, const kt_kernel_argument *argument,
                          kt_bytes *data) {
  size_t size = (size_t)argument->elements * kt_dtype_size(argument->dtype);
  KT_TRY(kt_read_file(arena, path, data));
  if (data->size == size) return NULL;
  return kt_fail(KT_INVALID,
                 "%s has %zu bytes, but the \"Size\" and \"Type\" need %zu; correct one", path,
                 data->size, size);
}

static kt_status read_fill(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                           const kt_kernel_argument *argument, kt_fill *fill) {
  const char *source = kt_json_string_at(given, "DataSource", NULL);
  if (source && kt_json_says(given, "FillType", "BinaryRaw"))
    return read_raw(arena, kt_path_beside(arena, kernel->path, source), argument, &fill->pattern);
  if (source && kt_json_says(given, "FillType", "Generator"))
    return kt_annotate(generate(arena, kernel, source, argument, &fill->pattern), "'%.200s'",
                       source);
  if (source && !json_object_get(given, "FillType"))
    return kt_fail(KT_INVALID, "its \"DataSource\" needs the \"FillType\" BinaryRaw or Generator");
  bool is_random = kt_json_says(given, "FillType", "Random");
  if (!is_random && json_object_get(given, "FillType") &&
      !kt_json_says(given, "FillType", "Constant"))
    return kt_fail(KT_UNSUPPORTED,
                   "its \"FillType\" is '%s'; use Constant or Random, or with a \"DataSource\", "
                   "Generator or BinaryRaw",
                   kt_json_string_at(given, "FillType", ""));
  const json_t *value = json_object_get(given, "FillValue"),
               *seed = json_object_get(given, "RandomSeed");
  kt_datum number = {.integer = !is_random ? 0
                                : kt_is_integer(argument->dtype)
                                    ? 100
                                    : 1 + !kt_is_float(argument->dtype)};
  if (value || (!is_random && argument->memory == KT_SCALAR_ARGUMENT))
    KT_TRY(kt_annotate(evaluate_for_all(arena, kernel, value, &number), "its \"FillValue\""));
  if (is_random) {
    fill->limit = number.kind == KT_REAL_DATUM ? number.real : (double)number.integer;
    fill->seed = seed ? json_integer_value(seed) : argument - kernel->arguments.items;
    return NULL;
  }
  void *element = KT_NEW(arena, int64_t, 1);
  fill->pattern = (kt_bytes){element, kt_dtype_size(argument->dtype)};
  return kt_annotate(store_number(argument->dtype, element, 0, number), "its \"FillValue\"");
}

static kt_status read_size(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                           kt_kernel_argument *argument) {
  kt_datum size;
  KT_TRY(evaluate_for_all(arena, kernel, json_object_get(given, "Size"), &size));
  double items = size.kind == KT_REAL_DATUM ? ceil(size.real) : (double)size.integer;
  if (items < 1 || items * (double)argument->elements * (double)kt_dtype_size(argument->dtype) >
                       KT_LARGEST_KERNEL_ARGUMENT)
    return kt_fail(KT_INVALID, "it is %.0f, and must be from 1 to the limit of 32 GiB", items);
  argument->elements *= (int64_t)items;
  return NULL;
}

static bool is_marked_output(const json_t *given) {
  kt_datum mark;
  return kt_datum_of_json(json_object_get(given, "Output"), &mark) && kt_is_true(mark);
}

static kt_status read_argument(kt_arena *arena, const kt_own_kernel *kernel, const json_t *given,
                               bool are_outputs_marked, kt_kernel_argument *argument) {
  KT_TRY(read_type(given, &argument->dtype, &argument->elements));
  KT_TRY(read_memory(given, kernel->backend, &argument->memory));
  if (argument->memory == KT_SCALAR_ARGUMENT)
    return read_fill(arena, kernel, given, argument, &argument->fill);
  if (argument->memory == KT_LOCAL_ARGUMENT) return NULL;
  if (argument->memory == KT_VECTOR_ARGUMENT) {
    bool is_written = !kt_json_says(given, "AccessType", "ReadOnly");
    argument->is_read_only = !is_written;
    argument->is_restored = is_written && !kt_json_says(given, "AccessType", "WriteOnly");
    argument->is_also_symbol =
        kernel->backend == KT_CUDA && kt_json_says(given, "MemType", "Constant");
    if (are_outputs_marked ? is_marked_output(given) : is_written)
      argument->validation = KT_WITHIN_ROUNDING;
  }
  if (argument->memory == KT_SYMBOL_ARGUMENT && !json_object_get(given, "Size")) return NULL;
  return kt_annotate(read_size(arena, kernel, given, argument), "its \"Size\"");
}

kt_status kt_read_arguments(kt_arena *arena, kt_own_kernel *kernel) {
  size_t count = json_array_size(json_object_get(kernel->json, "Arguments"));
  if (count > KT_MOST_KERNEL_ARGUMENTS)
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d arguments; pass some in a vector",
                   KT_MOST_KERNEL_ARGUMENTS);
  kernel->arguments = (kt_kernel_arguments){KT_NEW(arena, kt_kernel_argument, count), (int)count};
  bool are_outputs_marked = false;
  for (int i = 0; i < kernel->arguments.count; i++)
    are_outputs_marked |= is_marked_output(argument_at(kernel, i));
  for (int i = 0; i < kernel->arguments.count; i++) {
    kt_kernel_argument *argument = &kernel->arguments.items[i];
    argument->name =
        kt_json_string_at(argument_at(kernel, i), "Name", kt_format(arena, "number %d", i + 1));
    KT_TRY(kt_annotate(
        read_argument(arena, kernel, argument_at(kernel, i), are_outputs_marked, argument),
        "the argument '%s'", argument->name));
  }
  return NULL;
}

static kt_status read_validation(const json_t *given, kt_kernel_argument *argument) {
  static const char *const methods[] = {[KT_SUM_OF_DIFFERENCES] = "AbsoluteDifference",
                                        [KT_EACH_DIFFERENCE] = "SideBySideComparison",
                                        [KT_EACH_RELATIVE_DIFFERENCE] =
                                            "SideBySideRelativeComparison"};
  const json_t *threshold = json_object_get(given, "ValidationThreshold");
  argument->threshold = threshold ? json_number_value(threshold) : 1e-4;
  argument->validation = threshold ? KT_EACH_DIFFERENCE : KT_WITHIN_ROUNDING;
  if (threshold && !(json_is_number(threshold) && argument->threshold >= 0))
    return kt_fail(KT_INVALID, "its \"ValidationThreshold\" must be a number from 0");
  if (!json_object_get(given, "ValidationMethod")) return NULL;
  for (argument->validation = KT_SUM_OF_DIFFERENCES; argument->validation < KT_COUNT(methods);
       argument->validation++) {
    if (kt_json_says(given, "ValidationMethod", methods[argument->validation])) return NULL;
  }
  return kt_fail(KT_INVALID, "its \"ValidationMethod\" must be AbsoluteDifference, "
                             "SideBySideComparison or SideBySideRelativeComparison");
}

/* One without a value only sets how the default configuration's output is compared. */
static kt_status read_reference(kt_arena *arena, kt_own_kernel *kernel, const json_t *given) {
  const char *target = kt_json_string_at(given, "TargetName", "");
  for (int i = 0; i < kernel->arguments.count; i++) {
    kt_kernel_argument *argument = &kernel->arguments.items[i];
    if (argument->memory != KT_VECTOR_ARGUMENT || strcmp(argument->name, target) != 0) continue;
    argument->has_reference = json_object_get(given, "FillType") ||
                              json_object_get(given, "FillValue") ||
                              json_object_get(given, "DataSource");
    kt_status status = read_validation(given, argument);
    if (!status && argument->has_reference)
      status = read_fill(arena, kernel, given, argument, &argument->reference);
    return kt_annotate(status, "the reference for '%s'", target);
  }
  return kt_fail(KT_INVALID,
                 "a reference's \"TargetName\" is '%s'; give the name of a vector argument",
                 target);
}

kt_status kt_load_argument_data(kt_arena *arena, kt_own_kernel *kernel) {
  const json_t *references = json_object_get(kernel->json, "ReferenceArguments");
  for (size_t i = 0; i < json_array_size(references); i++)
    KT_TRY(read_reference(arena, kernel, json_array_get(references, i)));
  bool has_output = false;
  for (int i = 0; i < kernel->arguments.count; i++) {
    kt_kernel_argument *argument = &kernel->arguments.items[i];
    has_output |= argument->validation != KT_NOT_VALIDATED;
    if (argument->memory == KT_SCALAR_ARGUMENT || argument->memory == KT_LOCAL_ARGUMENT) continue;
    KT_TRY(kt_annotate(read_fill(arena, kernel, argument_at(kernel, i), argument, &argument->fill),
                       "the argument '%s'", argument->name));
  }
  if (has_output) return NULL;
  return kt_fail(KT_INVALID, "the kernel has no output to check; give a vector argument the "
                             "\"AccessType\" WriteOnly or ReadWrite");
}

kt_status kt_local_argument_bytes(kt_arena *arena, const kt_own_kernel *kernel, int position,
                                  const kt_datum *values, int64_t *bytes) {
  const kt_kernel_argument *argument = &kernel->arguments.items[position];
  KT_TRY(kt_annotate(kt_evaluate_count(arena, kernel,
                                       json_object_get(argument_at(kernel, position), "Size"),
                                       values, 1, 1 << 24, bytes),
                     "the \"Size\" of '%s'", argument->name));
  *bytes *= argument->elements * (int64_t)kt_dtype_size(argument->dtype);
  return NULL;
}
