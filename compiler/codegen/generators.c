/* The table of code generators. */
#include "compiler/codegen/codegen.h"

extern const kt_generator kt_llvm_generator, kt_cuda_generator, kt_opencl_generator;

static const kt_generator *const generators[KT_BACKEND_COUNT] = {
#ifdef KT_WITH_LLVM
    [KT_CPU] = &kt_llvm_generator,
#endif
    [KT_CUDA] = &kt_cuda_generator,
    [KT_OPENCL] = &kt_opencl_generator,
};

kt_status kt_generator_for(kt_backend backend, const kt_generator **generator) {
  *generator = generators[backend];
  if (*generator) return NULL;
  return kt_fail(KT_UNAVAILABLE, "this build cannot generate %s code; use a full build of Kerntune",
                 kt_backend_name(backend));
}
