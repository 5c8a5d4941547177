/* The two spelling tables, and the helpers that both dialects share. */
#include "compiler/codegen/gpu/dialect.h"

/* From sm_90 on a kernel may start before the one before it has ended. A load through a restricted
 * pointer may be moved above the wait for that, so there an input's pointer is a plain one. */
const kt_dialect kt_cuda_dialect = {
    .definitions = "typedef long long i64;\n"
                   "typedef unsigned long long u64;\n"
                   "typedef bool flag;\n"
                   "#define GLOBAL\n"
                   "#define HELPER static __device__ __forceinline__\n"
                   "#define float_of_bits __uint_as_float\n"
                   "#define fma1 fmaf\n"
                   "#define exp_nonpositive exp_by_ex2\n"
                   "HELPER float exp_by_ex2(float a) {\n"
                   "  asm(\"ex2.approx.ftz.f32 %0, %1;\" : \"=f\"(a) : \"f\"(a * 1.442695041f));\n"
                   "  return a;\n"
                   "}\n"
                   "#if __CUDA_ARCH__ >= 900\n"
                   "#define INPUT\n"
                   "#define AWAIT_INPUTS \\\n"
                   "  asm volatile(\"griddepcontrol.wait; griddepcontrol.launch_dependents;\" ::: "
                   "\"memory\")\n"
                   "#else\n"
                   "#define INPUT __restrict__\n"
                   "#define AWAIT_INPUTS\n"
                   "#endif\n",
    .helpers[KT_DOT_HELPERS] =
        "#if __CUDA_ARCH__ >= 610\n"
        "#define DOT(name, types, A, B) HELPER int name(int a, int b, int c) { \\\n"
        "  asm(\"dp4a.\" types \" %0, %1, %2, %0;\" : \"+r\"(c) : \"r\"(a), \"r\"(b)); \\\n"
        "  return c; }\n"
        "#else\n"
        "#define DOT(name, types, A, B) HELPER int name(int a, int b, int c) { \\\n"
        "  for (int i = 0; i < 32; i += 8) c = (unsigned)c + (A)(a >> i) * (B)(b >> i); \\\n"
        "  return c; }\n"
        "#endif\n"
        "DOT(dot_u8_i8, \"u32.s32\", unsigned char, signed char)\n"
        "DOT(dot_i8, \"s32.s32\", signed char, signed char)\n"
        "DOT(dot_u8, \"u32.u32\", unsigned char, unsigned char)\n",
    .helpers[KT_HALF_HELPERS] =
        "HELPER float from_half(unsigned short bits) {\n"
        "  float a;\n"
        "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(a) : \"h\"(bits));\n"
        "  return a;\n"
        "}\n"
        "HELPER unsigned short to_half(float a) {\n"
        "  unsigned short bits;\n"
        "  asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(a));\n"
        "  return bits;\n"
        "}\n"
        "HELPER int pack_halves(float low, float high) {\n"
        "#if __CUDA_ARCH__ >= 800\n"
        "  int word;\n"
        "  asm(\"cvt.rn.f16x2.f32 %0, %1, %2;\" : \"=r\"(word) : \"f\"(high), \"f\"(low));\n"
        "  return word;\n"
        "#else\n"
        "  return (unsigned)to_half(high) << 16 | to_half(low);\n"
        "#endif\n"
        "}\n",
    .kernel_before = "extern \"C\" __global__ __launch_bounds__(",
    .kernel_after = ")",
    .bounds_residents = true,
    .task = "blockIdx.x",
    .thread = "threadIdx.x",
    .barrier = "__syncthreads()",
    .shared_declaration = "__shared__ __align__(16)",
    .shared_pointer = "",
    .dynamic_shared = "extern __shared__ __align__(16) unsigned char scratch[]",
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
                   "#pragma OPENCL FP_CONTRACT OFF\n"
                   "#define exp_nonpositive exp\n"
                   "#define INPUT restrict\n"
                   "#define AWAIT_INPUTS\n",
    .helpers[KT_DOT_HELPERS] =
        "#define DOT(name, A, B) HELPER int name(int a, int b, int c) { \\\n"
        "  const int4 p = convert_int4(as_##A(a)) * convert_int4(as_##B(b)); \\\n"
        "  return (int)((uint)c + (uint)(p.x + p.y + p.z + p.w)); }\n"
        "DOT(dot_u8_i8, uchar4, char4)\n"
        "DOT(dot_i8, char4, char4)\n"
        "DOT(dot_u8, uchar4, uchar4)\n",
    .helpers[KT_HALF_HELPERS] = "HELPER float from_half(ushort bits) {\n"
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
