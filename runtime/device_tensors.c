/* Outputs in a GPU's memory that the caller comes to own, as DLPack tensors. Each keeps the device
 * open, since it may outlive its model. */
#include <stdatomic.h>
#include <stdlib.h>

#include "kerntune/dlpack.h"
#include "runtime/model.h"

typedef struct device_tensor {
  DLManagedTensor managed;
  kt_shape shape;
  kt_device device;
  kt_memory memory;
  atomic_int owners;
} device_tensor;

static void release(DLManagedTensor *managed) {
  device_tensor *tensor = managed->manager_ctx;
  if (atomic_fetch_sub(&tensor->owners, 1) > 1) return;
  if (tensor->device.driver) tensor->device.driver->release(tensor->device.handle, &tensor->memory);
  kt_device_close(&tensor->device);
  free(tensor);
}

static kt_status allocate(const kt_model *model, kt_dtype dtype, device_tensor *tensor) {
  KT_TRY(kt_device_open(KT_CUDA, model->device.index, &tensor->device));
  KT_TRY(tensor->device.driver->allocate(tensor->device.handle,
                                         kt_tensor_bytes(dtype, &tensor->shape), &tensor->memory));
  const kt_dtype_traits *traits = kt_traits_of(dtype);
  tensor->managed.dl_tensor = (DLTensor){
      .data = tensor->memory.handle,
      .device = {kDLCUDA, model->device.index},
      .ndim = tensor->shape.rank,
      .dtype = {.code = (uint8_t)traits->kind, .bits = (uint8_t)traits->bits, .lanes = 1},
      .shape = tensor->shape.dims};
  return NULL;
}

kt_status kt_context_allocate_output(kt_context *context, int index, DLManagedTensor **managed) {
  const kt_model *model = kt_context_model(context);
  *managed = NULL;
  kt_shape shape;
  KT_TRY(kt_context_output_shape(context, index, &shape));
  if (model->artifact.backend != KT_CUDA) {
    return kt_fail(KT_UNSUPPORTED,
                   "a model for %s gives no tensors on a GPU; compile it with --target cuda",
                   kt_backend_name(model->artifact.backend));
  }
  device_tensor *tensor = malloc(sizeof *tensor);
  if (!tensor) return kt_out_of_memory();
  *tensor = (device_tensor){
      .managed = {.manager_ctx = tensor, .deleter = release}, .shape = shape, .owners = 1};
  kt_status status = allocate(model, kt_model_output(model, index)->dtype, tensor);
  if (status) release(&tensor->managed);
  *managed = status ? NULL : &tensor->managed;
  return status;
}

void kt_dlpack_retain(DLManagedTensor *managed) {
  atomic_fetch_add(&((device_tensor *)managed->manager_ctx)->owners, 1);
}
