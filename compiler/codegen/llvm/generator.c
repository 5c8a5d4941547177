/* The CPU's code generator. Templates have already tiled, vectorised and unrolled, so LLVM only
 * tidies, selects instructions and allocates registers. */
#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#include "compiler/codegen/codegen.h"
#include "compiler/codegen/llvm/emitter.h"
#include "compiler/codegen/llvm/link.h"

#define PASSES "function(mem2reg,early-cse,simplifycfg,loop-mssa(licm))"

/* Any Arm code may come to run on a Cortex-A53, or on Android, which keeps x18 for itself. */
#define ARM_FEATURES "+fix-cortex-a53-835769,+reserve-x18"

/* PREFETCHW is in no level, but in every CPU with AVX-512. Without it, a prefetch for writing
 * leaves the line in other cores' caches too, and the store still has to wait for them. */
#define AVX512_FEATURES "+prfchw"

typedef struct toolchain {
  kt_target target;
  LLVMTargetRef llvm;
} toolchain;

typedef struct job {
  kt_emitter emitter;
  LLVMTargetMachineRef machine;
} job;

static kt_status fail_with(const char *stage, char *message) {
  kt_status status = kt_fail(KT_INTERNAL, "LLVM could not %s: %s", stage, message);
  LLVMDisposeMessage(message);
  return status;
}

static bool is_arm(const kt_target *target) {
  return strncmp(target->triple, "aarch64", strlen("aarch64")) == 0;
}

static kt_status open_toolchain(kt_arena *arena, const kt_target *target, void **handle) {
  LLVMInitializeX86TargetInfo(), LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC(), LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo(), LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC(), LLVMInitializeAArch64AsmPrinter();
  toolchain *tools = *handle = KT_NEW(arena, toolchain, 1);
  tools->target = *target;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(target->triple, &tools->llvm, &message))
    return fail_with("find the target", message);
  return NULL;
}

static void end_job(void *resource) {
  job *j = resource;
  LLVMDisposeBuilder(j->emitter.builder);
  LLVMContextDispose(j->emitter.context);
  LLVMDisposeTargetMachine(j->machine);
}

/* Each routine has a target machine of its own, so no other's code depends on these. */
static const char *feature_string(kt_arena *arena, const kt_target *target,
                                  const kt_routine *routine) {
  kt_cpu_features extensions = kt_target_extensions(target, routine->features);
  bool has_avx512 = target->level->features & KT_CPU_AVX512F;
  const char *always = is_arm(target) ? ARM_FEATURES : has_avx512 ? AVX512_FEATURES : "";
  return kt_format(arena, "%s%s%s", always, *always && extensions ? "," : "",
                   kt_cpu_feature_list(extensions, "+").text);
}

static job *begin_job(kt_arena *arena, const toolchain *tools, const kt_routine *routine) {
  const kt_target *target = &tools->target;
  job *j = KT_NEW(arena, job, 1);
  LLVMContextRef context = LLVMContextCreate();
  j->emitter = (kt_emitter){.arena = arena,
                            .target = target,
                            .routine = routine,
                            .context = context,
                            .module = LLVMModuleCreateWithNameInContext("kerntune", context),
                            .builder = LLVMCreateBuilderInContext(context)};
  j->machine = LLVMCreateTargetMachine(tools->llvm, target->triple, target->llvm_cpu,
                                       feature_string(arena, target, routine),
                                       LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  kt_arena_defer(arena, end_job, j);
  LLVMSetTarget(j->emitter.module, target->triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(j->machine);
  LLVMSetModuleDataLayout(j->emitter.module, layout);
  LLVMDisposeTargetData(layout);
  return j;
}

static kt_status optimise(const job *j) {
  char *message = NULL;
  if (LLVMVerifyModule(j->emitter.module, LLVMReturnStatusAction, &message)) {
    return fail_with("verify the generated code", message);
  }
  LLVMDisposeMessage(message);
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(j->emitter.module, PASSES, j->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return NULL;
  message = LLVMGetErrorMessage(error);
  kt_status status = kt_fail(KT_INTERNAL, "LLVM could not run its passes: %s", message);
  LLVMDisposeErrorMessage(message);
  return status;
}

static kt_status write_out(const job *j, LLVMModuleRef module, LLVMCodeGenFileType type,
                           kt_bytes *bytes) {
  char *message = NULL;
  LLVMMemoryBufferRef buffer;
  if (LLVMTargetMachineEmitToMemoryBuffer(j->machine, module, type, &message, &buffer)) {
    return fail_with("generate code", message);
  }
  bytes->size = LLVMGetBufferSize(buffer);
  bytes->data = kt_string_of(j->emitter.arena, LLVMGetBufferStart(buffer), bytes->size);
  LLVMDisposeMemoryBuffer(buffer);
  return NULL;
}

/* Generating code changes a module, so the assembly comes from a copy. */
static kt_status list(const job *j, kt_object *object) {
  char *source = LLVMPrintModuleToString(j->emitter.module);
  object->source = kt_string_of(j->emitter.arena, source, strlen(source));
  LLVMDisposeMessage(source);
  kt_bytes assembly = {0};
  KT_TRY(write_out(j, LLVMCloneModule(j->emitter.module), LLVMAssemblyFile, &assembly));
  object->assembly = assembly.data;
  return NULL;
}

static kt_status compile(kt_arena *arena, void *tools, const kt_routine *routine, int first_entry,
                         bool wants_listings, kt_object *object) {
  *object = (kt_object){0};
  kt_cpu_features missing = routine->features & ~((const toolchain *)tools)->target.device.features;
  if (missing) {
    return kt_fail(KT_INTERNAL, "a schedule uses %s, which the target lacks",
                   kt_cpu_feature_list(missing, "").text);
  }
  job *j = begin_job(arena, tools, routine);
  kt_emit_kernels(&j->emitter, first_entry);
  KT_TRY(optimise(j));
  if (wants_listings) KT_TRY(list(j, object));
  return write_out(j, j->emitter.module, LLVMObjectFile, &object->bytes);
}

static kt_status link_unit(kt_arena *arena, void *tools, const kt_bytes *objects, int count,
                           int entries, kt_bytes *unit) {
  return kt_link_image(arena, is_arm(&((const toolchain *)tools)->target), objects, count, entries,
                       unit);
}

const kt_generator kt_llvm_generator = {.source_suffix = "ll",
                                        .assembly_suffix = "s",
                                        .open = open_toolchain,
                                        .compile = compile,
                                        .link = link_unit};
