/* The two spelling tables, and the helpers that both dialects share. */
#include "compiler/codegen/gpu/dialect.h"

const kt_dialect kt_cuda_dialect = {
    .definitions = "typedef long long i64;\n"
                   "typedef unsigned long long u64;\n"
                   "typedef bool flag;\n"
                   "#define GLOBAL\n"
                   "#define HELPER static __device__ __forceinline__\n"
                   "#define float_of_bits __uint_as_float\n"
                   "#define fma1 fmaf\n",
    .half_conversions = "HELPER float from_half(unsigned short bits) {\n"
                        "  float a;\n"
                        "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(a) : \"h\"(bits));\n"
                        "  return a;\n"
                        "}\n"
                        "HELPER unsigned short to_half(float a) {\n"
                        "  unsigned short bits;\n"
                        "  asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(a));\n"
                        "  return bits;\n"
                        "}\n",
    .kernel_before = "extern \"C\" __global__ __launch_bounds__(",
    .kernel_after = ")",
    .bounds_residents = true,
    .task = "blockIdx.x",
    .thread = "threadIdx.x",
    .barrier = "__syncthreads()",
    .shared_declaration = "__shared__ __align__(16)",
    .shared_pointer = "",
    .restricted = "__restrict__",
    .math_suffix = "f",
    .high_product = "__mul64hi",
    .vector_before = "make_",
    .vector_after = "",
};

/* OpenCL's own fma is emulated, slowly, where the hardware has none, and its mad may be of any
 * precision. A contraction is fused just where the device can.
 *
 * PoCL 3.1 gathers comparisons into a vector of bits, saves that at a barrier, and then reads its
 * elements back as bytes. A volatile flag is never gathered. */
const kt_dialect kt_opencl_dialect = {
    .definitions = "typedef long i64;\n"
                   "typedef ulong u64;\n"
                   "#ifdef POCL_DEVICE_ADDRESS_BITS\n"
                   "typedef volatile bool flag;\n"
                   "#else\n"
                   "typedef bool flag;\n"
                   "#endif\n"
                   "#define GLOBAL __global\n"
                   "#define HELPER static inline\n"
                   "#define float_of_bits as_float\n"
                   "#pragma OPENCL FP_CONTRACT ON\n"
                   "HELPER float fma1(float a, float b, float c) { return a * b + c; }\n"
                   "HELPER float2 fma2(float2 a, float2 b, float2 c) { return a * b + c; }\n"
                   "HELPER float4 fma4(float4 a, float4 b, float4 c) { return a * b + c; }\n"
                   "#pragma OPENCL FP_CONTRACT OFF\n",
    .half_conversions = "HELPER float from_half(ushort bits) {\n"
                        "  return vload_half(0, (const __private half *)&bits);\n"
                        "}\n"
                        "HELPER ushort to_half(float a) {\n"
                        "  ushort bits;\n"
                        "  vstore_half_rte(a, 0, (__private half *)&bits);\n"
                        "  return bits;\n"
                        "}\n",
    .kernel_before = "__kernel __attribute__((reqd_work_group_size(",
    .kernel_after = ", 1, 1)))",
    .task = "get_group_id(0)",
    .thread = "get_local_id(0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
    .shared_declaration = "__local __attribute__((aligned(16)))",
    .shared_pointer = "__local ",
    .restricted = "restrict",
    .math_suffix = "",
    .high_product = "mul_hi",
    .vector_before = "(",
    .vector_after = ")",
    .has_offsets = true,
    .has_vector_arithmetic = true,
    .has_unaligned_vectors = true,
};

/* The operations of ir/arithmetic.c that C's own would get wrong, or trap on. */
static const char helpers[] =
    "HELPER i64 floor_quotient(i64 a, i64 b) {\n"
    "  if (b == 0) return 0;\n"
    "  if (b == -1) return (i64)(0 - (u64)a);\n"
    "  return a / b - (a % b != 0 && (a < 0) != (b < 0));\n"
    "}\n"
    "HELPER i64 floor_remainder(i64 a, i64 b) {\n"
    "  return b == 0 ? 0 : (i64)((u64)a - (u64)b * (u64)floor_quotient(a, b));\n"
    "}\n"
    "HELPER i64 saturated(float a) {\n"
    "  const i64 most = 0x7fffffffffffffff;\n"
    "  const float limit = 9223372036854775808.0f;\n"
    "  return a != a ? 0 : a >= limit ? most : a <= -limit ? -most - 1 : (i64)a;\n"
    "}\n"
    "HELPER i64 checked(i64 a, i64 extent, GLOBAL int *failed) {\n"
    "  if (a >= 0 && a < extent) return a;\n"
    "  *failed = 1;\n"
    "  return 0;\n"
    "}\n";

void kt_print_prelude(kt_text *out, const kt_dialect *dialect) {
  kt_append(out, "%s%s", dialect->definitions, helpers);
}
