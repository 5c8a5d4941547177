/* Every layout is N, C/B, pixels, B for some block B: 1 when plain, and C when channels are last.
 */
#include "ir/layout.h"

#include <stdlib.h>
#include <string.h>

static int64_t pixels_of(const kt_shape *shape) {
  int64_t pixels = 1;
  for (int i = 2; i < shape->rank; i++) pixels *= shape->dims[i];
  return pixels;
}

kt_layout kt_legalize_layout(kt_layout wanted, const kt_shape *shape) {
  if (wanted == KT_PLAIN || pixels_of(shape) <= 1 || shape->dims[1] <= 1) return KT_PLAIN;
  return shape->dims[1] % wanted == 0 && shape->dims[1] > wanted ? wanted : KT_CHANNELS_LAST;
}

const kt_expr *kt_layout_position(kt_pool *pool, kt_layout layout, const kt_shape *shape,
                                  const kt_expr *const *indices) {
  if (layout == KT_PLAIN) return kt_flatten(pool, shape->rank, shape->dims, indices);
  const kt_expr *pixel = kt_flatten(pool, shape->rank - 2, shape->dims + 2, indices + 2);
  int64_t channels = shape->dims[1], pixels = pixels_of(shape);
  if (layout == KT_CHANNELS_LAST) {
    return kt_flatten(pool, 3, (const int64_t[]){shape->dims[0], pixels, channels},
                      (const kt_expr *[]){indices[0], pixel, indices[1]});
  }
  return kt_flatten(pool, 4, (const int64_t[]){shape->dims[0], channels / layout, pixels, layout},
                    (const kt_expr *[]){indices[0], kt_quotient(pool, indices[1], layout), pixel,
                                        kt_remainder(pool, indices[1], layout)});
}

void kt_copy_to_layout(kt_layout layout, const kt_shape *shape, size_t element_size,
                       const void *plain, void *to) {
  size_t elements = (size_t)kt_shape_elements(shape);
  if (layout == KT_PLAIN) {
    memcpy(to, plain, elements * element_size);
    return;
  }
  size_t block = (size_t)(layout == KT_CHANNELS_LAST ? shape->dims[1] : layout);
  size_t pixels = (size_t)pixels_of(shape);
  char *next = to;
  for (size_t first = 0; first < elements; first += block * pixels) {
    for (size_t pixel = 0; pixel < pixels; pixel++) {
      for (size_t channel = 0; channel < block; channel++, next += element_size) {
        const char *from = (const char *)plain + (first + channel * pixels + pixel) * element_size;
        memcpy(next, from, element_size);
      }
    }
  }
}

const char *kt_layout_name(kt_arena *arena, kt_layout layout) {
  if (layout == KT_PLAIN) return "plain";
  return layout == KT_CHANNELS_LAST ? "last" : kt_format(arena, "block%d", layout);
}

static bool skip_word(const char **text, const char *word) {
  if (strncmp(*text, word, strlen(word)) != 0) return false;
  *text += strlen(word);
  return true;
}

bool kt_read_layout(const char **text, kt_layout *layout) {
  *layout = KT_PLAIN;
  if (skip_word(text, "plain")) return true;
  *layout = KT_CHANNELS_LAST;
  if (skip_word(text, "last")) return true;
  if (!skip_word(text, "block") || **text < '1' || **text > '9') return false;
  char *end;
  long block = strtol(*text, &end, 10);
  *text = end;
  *layout = (kt_layout)kt_lesser(block, INT32_MAX);
  return block >= 2 && block <= INT32_MAX;
}
