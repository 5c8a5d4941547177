/* Compile-time comparisons of the project's declarations with a vendor's header. */
#ifndef KT_TESTS_GPU_HEADERS_SAME_H
#define KT_TESTS_GPU_HEADERS_SAME_H

#include <stddef.h>

#define SAME_CONSTANT(name) _Static_assert((long long)KT_##name == (long long)(name), #name)

#define SAME_TYPE(name)                                                                            \
  _Static_assert(                                                                                  \
      __builtin_types_compatible_p(__typeof__(((table *)0)->name), __typeof__(&(name))), #name);
#define A_POINTER(name) 0,

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #theirs)
#define SAME_OFFSET(ours, our_member, theirs, their_member)                                        \
  _Static_assert(offsetof(ours, our_member) == offsetof(theirs, their_member), #their_member)

/* `list` applies its argument to every member of the struct of functions but `others`. */
#define SAME_FUNCTIONS(type, list, others)                                                         \
  typedef type table;                                                                              \
  list(SAME_TYPE) _Static_assert(sizeof(table) == sizeof((void *[]){list(A_POINTER)}) +            \
                                                      (others) * sizeof(void *),                   \
                                 "a function is not listed")

#endif
