/* CUDA kernels: the tuner has compiled a unit, and each run is timed between two events. */
#include "runtime/cuda/device.h"
#include "tuner/worker/kernels/kernels.h"

typedef struct function {
  const kt_cuda_device *device;
  kt_cu_function function;
  kt_cu_event events[2];
  kt_cu_launch launch;
  void *parameters[KT_MOST_KERNEL_ARGUMENTS];
} function;

static void release(void *resource) {
  const function *f = resource;
  if (kt_cuda_enter(f->device)) return;
  for (int i = 0; i < KT_COUNT(f->events); i++) {
    if (f->events[i]) f->device->api.cuEventDestroy_v2(f->events[i]);
  }
  kt_cuda_leave(f->device);
}

static kt_status fill_symbol(const kt_cuda_api *api, kt_cu_module module,
                             const kt_held_argument *own) {
  kt_cu_address address;
  size_t room;
  kt_cu_result result = api->cuModuleGetGlobal_v2(&address, &room, module, own->facts.name);
  if (result == KT_CUDA_ERROR_NOT_FOUND && own->facts.is_also_symbol) return NULL;
  if (result || room < own->bytes)
    return kt_fail(KT_INVALID, "the source has no variable '%s' of at least %zu bytes",
                   own->facts.name, own->bytes);
  result = api->cuMemcpyHtoDAsync_v2(address, own->initial, own->bytes, KT_CU_STREAM_PER_THREAD);
  return kt_cuda_check(api, result ? result : api->cuStreamSynchronize(KT_CU_STREAM_PER_THREAD),
                       "fill a variable");
}

/* A local argument is not passed, but adds to the dynamic shared memory. */
static kt_status prepare(const kt_kernel_session *session, kt_cu_module module, const char *name,
                         const kt_kernel_launch *launch, function *f) {
  const kt_cuda_api *api = &f->device->api;
  if (api->cuModuleGetFunction(&f->function, module, name))
    return kt_fail(KT_INVALID, "the source has no kernel '%s'", name);
  int64_t shared = launch->shared_bytes;
  for (int i = 0, passed = 0; i < session->arguments.count; i++) {
    const kt_held_argument *own = &session->arguments.items[i];
    shared += launch->local_bytes[i];
    if (own->facts.memory == KT_SYMBOL_ARGUMENT || own->facts.is_also_symbol)
      KT_TRY(fill_symbol(api, module, own));
    if (own->facts.memory <= KT_VECTOR_ARGUMENT)
      f->parameters[passed++] = own->memory ? (void *)&own->memory->handle : (void *)own->initial;
  }
  if (shared && (shared > INT32_MAX ||
                 api->cuFuncSetAttribute(
                     f->function, KT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shared)))
    return kt_fail(KT_INVALID, "it asks for more shared memory than the GPU has");
  f->launch = (kt_cu_launch){.shared_bytes = (unsigned)shared, .stream = KT_CU_STREAM_PER_THREAD};
  for (int axis = 0; axis < KT_COUNT(launch->blocks); axis++)
    f->launch.grid[axis] = (unsigned)launch->blocks[axis],
    f->launch.block[axis] = (unsigned)launch->threads[axis];
  for (int i = 0; i < KT_COUNT(f->events); i++)
    KT_TRY(kt_cuda_check(api, api->cuEventCreate(&f->events[i], KT_CU_EVENT_DEFAULT),
                         "make an event"));
  return NULL;
}

static kt_status build(const kt_kernel_session *session, const char *name, kt_bytes code,
                       kt_built_kernel *built) {
  function *f =
      kt_duplicate(built->arena, &(function){.device = session->worker->device.handle}, sizeof *f);
  kt_code_handle *unit;
  KT_TRY(kt_worker_load(session->worker, built->arena, code, &unit));
  kt_arena_defer(built->arena, release, f);
  KT_TRY(kt_cuda_check(&f->device->api, kt_cuda_enter(f->device), "use the GPU"));
  kt_status status = prepare(session, ((kt_cuda_code *)unit)->module, name, &built->launch, f);
  kt_cuda_leave(f->device);
  built->handle = status ? NULL : f;
  return status;
}

static kt_status launch_and_wait(function *f, double *seconds) {
  const kt_cuda_api *api = &f->device->api;
  KT_TRY(kt_cuda_check(api, api->cuEventRecord(f->events[0], f->launch.stream), "time it"));
  kt_status refusal = kt_cuda_check(
      api, api->cuLaunchKernelEx(&f->launch, f->function, f->parameters, NULL), "launch it");
  kt_cu_result result = api->cuEventRecord(f->events[1], f->launch.stream);
  if (!result) result = api->cuStreamSynchronize(f->launch.stream);
  float milliseconds = 0;
  if (!result) result = api->cuEventElapsedTime(&milliseconds, f->events[0], f->events[1]);
  *seconds = milliseconds * 1e-3;
  kt_status status = refusal && !result ? kt_fail(KT_INVALID, "%s", kt_status_message(refusal))
                                        : kt_cuda_check(api, result, "run it");
  kt_status_free(refusal);
  return status;
}

static kt_status run(const kt_kernel_session *session, const kt_built_kernel *built,
                     double *seconds) {
  (void)session;
  function *f = built->handle;
  KT_TRY(kt_cuda_check(&f->device->api, kt_cuda_enter(f->device), "use the GPU"));
  kt_status status = launch_and_wait(f, seconds);
  kt_cuda_leave(f->device);
  return status;
}

const kt_language kt_cuda_language = {.build = build, .run = run};
