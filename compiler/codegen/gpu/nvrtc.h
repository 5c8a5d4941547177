/* The part of NVRTC that Kerntune calls, declared here so that it builds without the toolkit. A
 * test compares it with nvrtc.h. */
#ifndef KT_COMPILER_CODEGEN_GPU_NVRTC_H
#define KT_COMPILER_CODEGEN_GPU_NVRTC_H

#include "base/text.h"

typedef unsigned kt_nvrtc_result;
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the tag is NVIDIA's. */
typedef struct _nvrtcProgram *kt_nvrtc_program;

typedef struct kt_nvrtc_api {
  kt_nvrtc_result (*nvrtcVersion)(int *major, int *minor);
  kt_nvrtc_result (*nvrtcGetNumSupportedArchs)(int *count);
  kt_nvrtc_result (*nvrtcGetSupportedArchs)(int *architectures);
  const char *(*nvrtcGetErrorString)(kt_nvrtc_result result);

  kt_nvrtc_result (*nvrtcCreateProgram)(kt_nvrtc_program *program, const char *source,
                                        const char *name, int header_count,
                                        const char *const *headers,
                                        const char *const *header_names);
  kt_nvrtc_result (*nvrtcCompileProgram)(kt_nvrtc_program program, int count,
                                         const char *const *options);
  kt_nvrtc_result (*nvrtcDestroyProgram)(kt_nvrtc_program *program);

  kt_nvrtc_result (*nvrtcGetProgramLogSize)(kt_nvrtc_program program, size_t *size);
  kt_nvrtc_result (*nvrtcGetProgramLog)(kt_nvrtc_program program, char *log);
  kt_nvrtc_result (*nvrtcGetCUBINSize)(kt_nvrtc_program program, size_t *size);
  kt_nvrtc_result (*nvrtcGetCUBIN)(kt_nvrtc_program program, char *cubin);
  kt_nvrtc_result (*nvrtcGetPTXSize)(kt_nvrtc_program program, size_t *size);
  kt_nvrtc_result (*nvrtcGetPTX)(kt_nvrtc_program program, char *ptx);
  kt_nvrtc_result (*nvrtcAddNameExpression)(kt_nvrtc_program program, const char *name);
  kt_nvrtc_result (*nvrtcGetLoweredName)(kt_nvrtc_program program, const char *name,
                                         const char **lowered);
} kt_nvrtc_api;

typedef struct kt_nvrtc {
  kt_nvrtc_api api;
  int major, minor;
} kt_nvrtc;

/* Loads an NVRTC that compiles for sm_<capability>. If $KERNTUNE_NVRTC names a library, no other is
 * tried. Otherwise it looks in $CUDA_HOME and $CUDA_PATH, then where the loader does, then in
 * /usr/local/cuda; in each place for CUDA 12 and then 13. It takes the first whose cubin and PTX
 * this machine's driver loads, else the first whose cubin it loads, else the first. */
kt_status kt_nvrtc_load(kt_arena *arena, int capability, kt_nvrtc *nvrtc);

typedef struct kt_nvrtc_output {
  kt_bytes cubin;
  const char *ptx, *log;
  const char *symbol; /* of the kernel that was asked for */
} kt_nvrtc_output;

/* `kernel` is a name as C++ spells it, or NULL. A failure, KT_INVALID, leaves the log. */
kt_status kt_nvrtc_compile(kt_arena *arena, const kt_nvrtc *nvrtc, const char *source,
                           kt_words options, const char *kernel, kt_nvrtc_output *output);

#endif
