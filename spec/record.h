/* How a user's kernel and its configurations are spelt in the log. docs/formats.md has examples. */
#ifndef KT_SPEC_RECORD_H
#define KT_SPEC_RECORD_H

#include "spec/t1.h"

enum { KT_MOST_SIZE_AXES = 64 };

/* What a record's workload says. The last three are hashes; those of imported results are 0 but for
 * the parameters'. */
typedef struct kt_kernel_identity {
  const char *name; /* "" if it is not known */
  kt_datum size;    /* a list of integers above 0, which may be empty */
  uint64_t parameters, source, arguments;
} kt_kernel_identity;

/* How the device of another tuner's results starts; its name follows. */
#define KT_IMPORTED_DEVICE "imported "

/* All such records share a family. */
#define KT_KERNEL_FAMILY 0x6b65726e656cU

bool kt_is_kernel_text(const char *workload);
const char *kt_kernel_text(kt_arena *arena, const kt_kernel_identity *identity);
bool kt_read_kernel_text(kt_arena *arena, const char *workload, kt_kernel_identity *identity);

/* Such as "stencil 512x512". */
const char *kt_kernel_label(kt_arena *arena, const kt_kernel_identity *identity);

/* Of the names, in any order. */
uint64_t kt_hash_parameters(kt_parameter_list parameters);

/* From "512x512", and from a number or a list of them. False if it is anything else. */
bool kt_problem_size_of_text(kt_arena *arena, const char *text, kt_datum *size);
bool kt_problem_size_of_json(kt_arena *arena, const json_t *given, kt_datum *size);
const char *kt_problem_size_text(kt_arena *arena, kt_datum size);

/* A record's schedule is a JSON object from names to values, with sorted keys. */
json_t *kt_json_of_configuration(kt_parameter_list parameters, const int *choices);
const char *kt_configuration_text(kt_arena *arena, kt_parameter_list parameters,
                                  const int *choices);

/* Sets the choices that `text` has a value for, and returns how many; -1 if one of those values is
 * not on offer, or it is no configuration. */
int kt_read_configuration(const char *text, kt_parameter_list parameters, int *choices);

#endif
