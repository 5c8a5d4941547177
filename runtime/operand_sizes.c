/* Just the types and shapes of a workload's canonical text, which never changes its spelling. */
#include "runtime/operand_sizes.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"

typedef struct tensor {
  size_t elements, element_bytes;
  bool is_float, is_computed;
} tensor;

/* Multiplies `*product` by the number at `*at`, and moves past that. */
static bool multiply_by(const char **at, size_t *product) {
  if (**at < '0' || **at > '9') return false;
  char *end;
  unsigned long long factor = strtoull(*at, &end, 10);
  *at = end;
  return !__builtin_mul_overflow(*product, factor, product) && *product <= SIZE_MAX / 16;
}

/* Reads "B:const f32[4,8]" or "C:f32[i:1,j:4]=...", and moves to the next tensor. */
static bool read_tensor(const char **text, tensor *result) {
  const char *at = strchr(*text, ':');
  if (!at++) return false;
  if (strncmp(at, "const ", strlen("const ")) == 0) at += strlen("const ");
  size_t length = strcspn(at, "[");
  const kt_dtype_traits *type = kt_dtypes;
  while (type->name && (strncmp(at, type->short_name, length) != 0 || type->short_name[length]))
    type++;
  if (!type->name || !at[length]) return false;
  *result = (tensor){.elements = 1,
                     .element_bytes = kt_dtype_size(type->dtype),
                     .is_float = kt_is_float(type->dtype)};
  for (at += length + 1; *at != ']'; at += *at == ',') {
    size_t name = strcspn(at, ":,]");
    if (at[name] == ':') at += name + 1;
    if (!multiply_by(&at, &result->elements)) return false;
  }
  result->is_computed = at[1] == '=';
  *text = at + strcspn(at, ";");
  return true;
}

/* Each part has a total for every output of the reduction. Integers are totalled in 64 bits. */
static bool size_partial_totals(const char *schedule, tensor reduction, size_t *bytes) {
  const char *at = strstr(schedule, " split=");
  if (!at) return false;
  at += strlen(" split=");
  *bytes = reduction.elements * (reduction.is_float ? sizeof(float) : sizeof(int64_t));
  return multiply_by(&at, bytes);
}

bool kt_operand_sizes(const kt_note *note, int count, size_t *bytes, int *output) {
  tensor next, reduction = {0};
  *output = 0;
  for (const char *at = note->text; *at;) {
    if (!read_tensor(&at, &next) || *output >= count) return false;
    bytes[*output] = next.elements * next.element_bytes;
    *output += !next.is_computed;
    if (!reduction.is_computed) reduction = next;
  }
  if (!reduction.is_computed || count > *output + 2) return false;
  return count == *output + 1 || size_partial_totals(note->schedule, reduction, &bytes[count - 1]);
}
