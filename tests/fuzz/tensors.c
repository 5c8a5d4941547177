/* Any bytes as a .npy or .pb file. One that decodes must hold every element of its shape. */
#include "api/running/npy.h"
#include "tests/fuzz/fuzz.h"

kt_status fuzz_one(kt_arena *arena, kt_bytes input) {
  kt_stored_tensor tensor;
  KT_TRY(kt_is_npy(input) ? kt_decode_npy(arena, input, &tensor)
                          : kt_decode_tensor(arena, input, &tensor));
  if (!kt_shape_is_valid(&tensor.shape)) return kt_fail(KT_INTERNAL, "the shape is not valid");
  kt_duplicate(arena, tensor.elements, kt_tensor_bytes(tensor.type, &tensor.shape));
  return NULL;
}
