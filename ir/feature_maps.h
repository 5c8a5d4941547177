/* Telling feature maps, whose channels are best kept together, from tensors that stay plain. */
#ifndef KT_IR_FEATURE_MAPS_H
#define KT_IR_FEATURE_MAPS_H

#include "ir/tensor.h"

/* For each of the tensors, in `arena`. They are what convolutions and pools read and write, and
 * what is made of those with the channels left in place. The caller excludes a model's own ports.
 */
bool *kt_find_feature_maps(kt_arena *arena, const kt_tensor *tensors, int count);

#endif
