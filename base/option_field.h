/* Reading an option's value from its text into a field. Jobs and the command line share these. */
#ifndef KT_BASE_OPTION_FIELD_H
#define KT_BASE_OPTION_FIELD_H

#include "base/text.h"

typedef struct kt_option_field kt_option_field;

/* Stores `value`, which must outlive it, at `place`. Returns NULL, or what the option takes instead
 * of such a value. */
typedef const char *kt_option_reader(kt_arena *arena, const kt_option_field *field,
                                     const char *value, void *place);

struct kt_option_field {
  kt_option_reader *read;
  size_t offset;
  int64_t least, most; /* of a number */
};

/* Begins the definition of a reader. */
#define KT_OPTION_READER(name)                                                                     \
  const char *name(kt_arena *arena __attribute__((unused)),                                        \
                   const kt_option_field *field __attribute__((unused)),                           \
                   const char *value __attribute__((unused)), void *place)

/* Into a bool, a string, kt_words and an int64_t. */
kt_option_reader kt_read_flag, kt_read_string, kt_read_strings, kt_read_number;

/* `owner` is the structure that has the field. `name` is the option's, for messages. */
kt_status kt_read_option(kt_arena *arena, const kt_option_field *field, const char *name,
                         const char *value, void *owner);

#endif
