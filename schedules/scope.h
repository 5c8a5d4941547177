/* Lets a template's C code nest as the loops that it builds do:
 *
 *   KT_WITHIN(b, row = kt_for_range(b, 0, rows)) {
 *     KT_WITHIN(b, kt_if(b, is_wanted)) kt_store(b, output, row, value);
 *   }
 *
 * The body runs once, at build time. After it, whatever `opening` or the body has opened is closed,
 * so do not leave it by `return` or `break`. */
#ifndef KT_SCHEDULES_SCOPE_H
#define KT_SCHEDULES_SCOPE_H

#include "ir/loop.h"

/* Closes blocks until `depth` are open, and returns -1. */
static inline int kt_end_to(kt_builder *b, int depth) {
  while (b->open.count > depth) kt_end(b);
  return -1;
}

#define KT_PASTE(a, b) a##b
#define KT_DEPTH_AT(line) KT_PASTE(depth_at_, line)
#define KT_WITHIN(b, opening)                                                                      \
  for (int KT_DEPTH_AT(__LINE__) = (b)->open.count;                                                \
       KT_DEPTH_AT(__LINE__) >= 0 && ((void)(opening), true);                                      \
       KT_DEPTH_AT(__LINE__) = kt_end_to(b, KT_DEPTH_AT(__LINE__)))

#endif
