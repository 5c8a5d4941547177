/* The structures that both ends of the protocol spell. */
#include "tuner/worker/protocol.h"

#include <stdio.h>

void kt_put_facts(kt_text *out, const kt_device_facts *facts) {
  kt_put_integer(out, facts->backend);
  kt_put_string(out, facts->architecture);
  kt_put_string(out, facts->model);
  kt_put_integer(out, facts->cores);
  for (int i = 0; i < KT_COUNT(facts->caches); i++) kt_put_integer(out, facts->caches[i]);
  kt_put_integer(out, facts->block_limit);
  kt_put_integer(out, facts->shared_bytes);
  kt_put_string(out, kt_cpu_feature_list(facts->features, "").text);
}

kt_device_facts kt_get_facts(kt_reader *in) {
  kt_device_facts facts = {.backend = (kt_backend)kt_get_integer(in, 0, KT_BACKEND_COUNT - 1)};
  snprintf(facts.architecture, sizeof facts.architecture, "%s", kt_get_string(in));
  kt_set_device_model(&facts, kt_get_string(in));
  facts.cores = kt_get_integer(in, 0, 1 << 20);
  for (int i = 0; i < KT_COUNT(facts.caches); i++) {
    facts.caches[i] = kt_get_integer(in, 0, KT_LARGEST_FRAME);
  }
  facts.block_limit = kt_get_integer(in, 0, INT32_MAX);
  facts.shared_bytes = kt_get_integer(in, 0, INT32_MAX);
  /* A worker that sends no features has just its level's. Those that only it knows are of no use.
   */
  if (in->left) kt_parse_cpu_features(kt_get_string(in), &facts.features);
  return facts;
}

/* A balanced matrix has no filter transform, and is marked by this in place of that one's axis. */
enum { BALANCED = KT_MAX_PACKED_RANK };

void kt_put_buffer(kt_text *out, const kt_buffer *buffer) {
  const kt_packing *packing = &buffer->packing;
  kt_put_integer(out, buffer->storage);
  kt_put_integer(out, buffer->dtype);
  kt_put_integer(out, buffer->elements);
  kt_put_integer(out, packing->rank);
  for (int i = 0; i < packing->rank; i++) {
    kt_put_integer(out, packing->axes[i].extent);
    kt_put_integer(out, packing->axes[i].stride);
    kt_put_integer(out, packing->axes[i].column);
  }
  kt_put_integer(out, packing->offset);
  kt_put_integer(out, packing->columns);
  for (int side = 0; side < 2; side++) {
    kt_put_integer(out, packing->filter.outputs[side]);
    kt_put_integer(out, packing->filter.strides[side]);
  }
  kt_put_integer(out, packing->is_balanced ? BALANCED : packing->filter.axis);
}

kt_dtype kt_get_dtype(kt_reader *in) {
  kt_dtype dtype = (kt_dtype)kt_get_integer(in, 0, UINT8_MAX);
  if (kt_dtype_size(dtype)) return dtype;
  in->failed = true;
  return KT_FLOAT32;
}

kt_buffer kt_get_buffer(kt_reader *in) {
  kt_buffer buffer = {.storage = (kt_storage)kt_get_integer(in, KT_OPERAND, KT_TEMPORARY)};
  kt_packing *packing = &buffer.packing;
  buffer.dtype = kt_get_dtype(in);
  buffer.elements = kt_get_integer(in, 0, KT_MAX_ELEMENTS);
  packing->rank = (int)kt_get_integer(in, 0, KT_MAX_PACKED_RANK);
  int64_t elements = 1;
  for (int i = 0; i < packing->rank; i++) {
    packing->axes[i].extent = kt_get_integer(in, 1, KT_MAX_ELEMENTS / elements);
    packing->axes[i].stride = kt_get_integer(in, INT32_MIN, INT32_MAX);
    packing->axes[i].column = kt_get_integer(in, 0, INT32_MAX);
    elements *= packing->axes[i].extent;
  }
  packing->offset = kt_get_integer(in, INT32_MIN, INT32_MAX);
  packing->columns = kt_get_integer(in, 0, INT32_MAX);
  for (int side = 0; side < 2; side++) {
    packing->filter.outputs[side] = kt_get_integer(in, 0, INT32_MAX);
    packing->filter.strides[side] = kt_get_integer(in, INT32_MIN, INT32_MAX);
  }
  packing->filter.axis = kt_get_integer(in, 0, KT_MAX_PACKED_RANK);
  in->failed |= !kt_filter_is_valid(packing);
  packing->is_balanced = packing->filter.axis == BALANCED && packing->rank > 2;
  if (packing->is_balanced) packing->filter.axis = 0;
  in->failed = in->failed || (packing->rank && kt_packed_elements(packing) != buffer.elements);
  return buffer;
}

static void put_fill(kt_text *out, const kt_fill *fill) {
  kt_put_bytes(out, fill->pattern);
  kt_put_real(out, fill->limit);
  kt_put_integer(out, fill->seed);
}

static kt_fill get_fill(kt_reader *in) {
  kt_fill fill = {.pattern = kt_get_bytes(in)};
  fill.limit = kt_get_real(in);
  fill.seed = kt_get_integer(in, INT64_MIN, INT64_MAX);
  return fill;
}

void kt_put_kernel_argument(kt_text *out, const kt_kernel_argument *argument) {
  kt_put_string(out, argument->name);
  kt_put_integer(out, argument->memory);
  kt_put_integer(out, argument->dtype);
  kt_put_integer(out, argument->elements);
  put_fill(out, &argument->fill);
  kt_put_integer(out, argument->is_read_only);
  kt_put_integer(out, argument->is_restored);
  kt_put_integer(out, argument->is_also_symbol);
  kt_put_integer(out, argument->validation);
  kt_put_real(out, argument->threshold);
  kt_put_integer(out, argument->has_reference);
  put_fill(out, &argument->reference);
}

kt_kernel_argument kt_get_kernel_argument(kt_reader *in) {
  kt_kernel_argument argument = {.name = kt_get_string(in)};
  argument.memory = (kt_argument_memory)kt_get_integer(in, 0, KT_SYMBOL_ARGUMENT);
  argument.dtype = kt_get_dtype(in);
  argument.elements = kt_get_integer(in, 1, KT_LARGEST_KERNEL_ARGUMENT);
  argument.fill = get_fill(in);
  argument.is_read_only = kt_get_integer(in, 0, 1);
  argument.is_restored = kt_get_integer(in, 0, 1);
  argument.is_also_symbol = kt_get_integer(in, 0, 1);
  argument.validation = (kt_validation)kt_get_integer(in, 0, KT_EACH_RELATIVE_DIFFERENCE);
  argument.threshold = kt_get_real(in);
  argument.has_reference = kt_get_integer(in, 0, 1);
  argument.reference = get_fill(in);
  in->failed |=
      argument.memory != KT_VECTOR_ARGUMENT && (argument.validation || argument.is_restored);
  return argument;
}

void kt_put_kernel_launch(kt_text *out, const kt_kernel_launch *launch, int arguments) {
  for (int axis = 0; axis < KT_COUNT(launch->blocks); axis++)
    kt_put_integer(out, launch->blocks[axis]), kt_put_integer(out, launch->threads[axis]);
  kt_put_integer(out, launch->shared_bytes);
  for (int i = 0; i < arguments; i++) kt_put_integer(out, launch->local_bytes[i]);
}

kt_kernel_launch kt_get_kernel_launch(kt_reader *in, int arguments) {
  kt_kernel_launch launch = {0};
  for (int axis = 0; axis < KT_COUNT(launch.blocks); axis++) {
    launch.blocks[axis] = kt_get_integer(in, 1, UINT32_MAX);
    launch.threads[axis] = kt_get_integer(in, 1, UINT32_MAX);
  }
  launch.shared_bytes = kt_get_integer(in, 0, INT32_MAX);
  for (int i = 0; i < arguments; i++)
    launch.local_bytes[i] = kt_get_integer(in, 0, (int64_t)1 << 44);
  return launch;
}

kt_status kt_check_frame(const kt_reader *in) {
  if (!in->failed) return NULL;
  return kt_fail(KT_INVALID, "a message between tuner and worker is malformed; check that nothing "
                             "else uses the worker's standard input or output");
}
