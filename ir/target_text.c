/* Reading and writing targets as TVM-style strings. */
#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/suggestion.h"
#include "ir/processors.h"
#include "ir/target.h"

enum { KIB = 1024 };

static const kt_cpu_level *const arm = &kt_cpu_levels[KT_ARMV8];

static const struct number_option {
  const char *name;
  size_t offset;
  bool on_cpu, on_gpu;
  int64_t least;
} number_options[] = {
    {"num-cores", offsetof(kt_device_facts, cores), true, true, 1},
    {"l1", offsetof(kt_device_facts, caches[0]), true, false, KIB},
    {"l2", offsetof(kt_device_facts, caches[1]), true, false, KIB},
    {"l3", offsetof(kt_device_facts, caches[2]), true, false, 0},
    {"max_num_threads", offsetof(kt_device_facts, block_limit), false, true, 32},
    {"max_shared_memory_per_block", offsetof(kt_device_facts, shared_bytes), false, true, KIB},
};

static int64_t *field_of(const kt_device_facts *device, const struct number_option *option) {
  bool applies = device->backend == KT_CPU ? option->on_cpu : option->on_gpu;
  return applies ? (int64_t *)((const char *)device + option->offset) : NULL;
}

/* The next word of `*text`, with its quotes removed; NULL at the end. */
static char *next_word(kt_arena *arena, const char **text) {
  const char *at = *text + strspn(*text, " \t\r\n");
  kt_text word = {.arena = arena};
  for (char quote = 0; *at && (quote || !strchr(" \t\r\n", *at)); at++) {
    if (quote ? *at == quote : *at == '\'' || *at == '"') {
      quote = (char)(quote ? 0 : *at);
    } else {
      kt_append_bytes(&word, at, 1);
    }
  }
  bool is_empty = !word.data && at > *text + strspn(*text, " \t\r\n");
  *text = at;
  return is_empty ? kt_string_of(arena, "", 0) : word.data;
}

typedef struct given_options {
  kt_device_facts device;
  const char *triple, *mattr;
  const char *processor, *core_types; /* Arm's */
  bool says_arm;                      /* -device=arm_cpu */
  bool allows_tf32;
} given_options;

/* What TVM prints or people add, with no bearing on Kerntune's code. */
static const char ignored_options[] =
    " keys libs tag host runtime executor system-lib link-params unpacked-api interface-api"
    " mfloat-abi mabi opt-level fast-math thread_warp_size max_threads_per_block"
    " registers_per_block l2_cache_size_bytes max_function_args texture_spatial_limit"
    " texture_depth_limit image_base_address_alignment fast-math-nnan fast-math-ninf fast-math-nsz"
    " fast-math-arcp fast-math-contract fast-math-reassoc cl-opt jit vector-width from_device"
    " target_device_type ";

static kt_status unknown_option(kt_arena *arena, const char *name, bool cpu) {
  kt_suggestion suggestion = {.given = name};
  kt_suggest_words(arena, &suggestion,
                   cpu ? "mcpu mtriple mattr model device num-cores core core-types"
                       : "arch model device num-cores max_num_threads max_shared_memory_per_block");
  return kt_fail(KT_INVALID, "-%s is not an option here%s; use %s, -model or -num-cores", name,
                 kt_did_you_mean(arena, &suggestion, "-"),
                 cpu ? "-mcpu, -mtriple, -mattr" : "-arch");
}

static const char *lower_case(kt_arena *arena, const char *text) {
  char *lower = kt_format(arena, "%s", text);
  for (char *at = lower; *at; at++) *at = (char)tolower((unsigned char)*at);
  return lower;
}

static bool is_arm_core(const char *name) {
  kt_cpu cpu;
  return kt_find_processor(name, &cpu) && cpu.level == arm && strcmp(name, arm->name) != 0;
}

static kt_status read_option(kt_arena *arena, given_options *given, const char *name,
                             const char *value) {
  kt_device_facts *device = &given->device;
  bool cpu = device->backend == KT_CPU;
  for (int i = 0; i < KT_COUNT(number_options); i++) {
    int64_t *field = field_of(device, &number_options[i]), least = number_options[i].least;
    if (!field || strcmp(name, number_options[i].name) != 0) continue;
    if (kt_parse_integer(value, least, INT32_MAX, field)) return NULL;
    return kt_fail(KT_INVALID, "-%s takes a whole number from %" PRId64 ", not '%s'", name, least,
                   value);
  }
  if (strcmp(name, "mcpu") == 0 || (!cpu && strcmp(name, "arch") == 0)) {
    snprintf(device->architecture, sizeof device->architecture, "%s", lower_case(arena, value));
    /* A level does not take back the core that a named target gave before it. */
    if (is_arm_core(device->architecture)) given->processor = lower_case(arena, value);
  } else if (cpu && strcmp(name, "core") == 0) {
    given->processor = lower_case(arena, value);
    if (!is_arm_core(given->processor)) {
      return kt_fail(KT_INVALID, "-core takes an Arm core such as cortex-a72, not '%s'", value);
    }
  } else if (cpu && strcmp(name, "core-types") == 0) {
    given->core_types = lower_case(arena, value);
  } else if (strcmp(name, "model") == 0) {
    kt_set_device_model(device, value);
    if (strcmp(device->model, "unknown") == 0) kt_set_device_model(device, ""); /* TVM's default */
  } else if (cpu && (strcmp(name, "mtriple") == 0 || strcmp(name, "target") == 0)) {
    given->triple = value;
  } else if (cpu && strcmp(name, "mattr") == 0) {
    given->mattr = value;
  } else if (device->backend == KT_CUDA && strcmp(name, "tf32") == 0) {
    int64_t is_allowed;
    if (!kt_parse_integer(value, 0, 1, &is_allowed))
      return kt_fail(KT_INVALID, "-tf32 takes 0 or 1, not '%s'", value);
    given->allows_tf32 = is_allowed;
  } else if (strcmp(name, "device") == 0) {
    given->says_arm = strcmp(value, "arm_cpu") == 0;
  } else {
    return unknown_option(arena, name, cpu);
  }
  return NULL;
}

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The level of a target that names no processor. */
static const kt_cpu_level *default_level(const given_options *given, const char *triple,
                                         bool on_arm) {
  bool implies_arm = given->says_arm || given->processor || given->core_types ||
                     (given->mattr && strstr(given->mattr, "+neon"));
  if (*triple ? on_arm : implies_arm) return arm;
  return &kt_cpu_levels[strstr(triple, "android") ? KT_X86_64_V2 : KT_X86_64]; /* as its ABI says */
}

/* Threads may move between a chip's cores, so it has only what they all have. */
static kt_cpu_features shared_features(kt_arena *arena, const char *core_types) {
  kt_cpu_features shared = ~(kt_cpu_features)0;
  for (char *rest = core_types ? kt_format(arena, "%s", core_types) : NULL; rest;) {
    kt_cpu core;
    if (kt_find_processor(strsep(&rest, ","), &core)) shared &= core.features;
  }
  return shared;
}

/* Resolves the level and the features from -mcpu, -mtriple and -mattr together. */
static kt_status resolve_cpu(kt_arena *arena, given_options *given) {
  char *name = given->device.architecture;
  const char *triple = given->triple ? given->triple : "";
  bool on_arm = starts_with(triple, "aarch64") || starts_with(triple, "arm64");
  if (*triple && !on_arm && !starts_with(triple, "x86_64")) {
    return kt_fail(KT_UNSUPPORTED, "'%s' is not supported; Kerntune targets x86_64 and aarch64",
                   triple);
  }
  if (strstr(triple, "apple") || strstr(triple, "darwin") || strstr(triple, "windows")) {
    return kt_fail(KT_UNSUPPORTED, "'%s' is not supported; Kerntune targets Linux and Android",
                   triple);
  }
  bool unnamed = !*name || strcmp(name, "generic") == 0;
  kt_cpu cpu;
  if (!kt_find_processor(unnamed ? default_level(given, triple, on_arm)->name : name, &cpu)) {
    return kt_unknown_processor(arena, name);
  }
  if (*triple && (cpu.level == arm) != on_arm) {
    return kt_fail(KT_INVALID, "-mcpu=%s is not a processor for %s; drop one of them", name,
                   triple);
  }
  cpu.features &= cpu.level->features | shared_features(arena, given->core_types);
  if (given->mattr) KT_TRY(kt_apply_mattr(arena, given->mattr, &cpu));
  snprintf(name, sizeof given->device.architecture, "%s", cpu.level->name);
  given->device.features = cpu.features;
  return NULL;
}

static kt_status set_arm_cores(kt_arena *arena, const given_options *given, kt_target *target) {
  bool on_arm = target->level == arm;
  if (on_arm && given->processor) {
    snprintf(target->processor, sizeof target->processor, "%s", given->processor);
  }
  if (!given->core_types) return NULL;
  bool is_valid = on_arm && strlen(given->core_types) < sizeof target->core_types;
  for (char *rest = kt_format(arena, "%s", given->core_types); is_valid && rest;) {
    is_valid = is_arm_core(strsep(&rest, ","));
  }
  if (!is_valid) {
    return kt_fail(KT_INVALID,
                   "-core-types takes an Arm chip's few cores as -mcpu spells them, such as "
                   "cortex-a53,cortex-a72, not '%s'",
                   given->core_types);
  }
  snprintf(target->core_types, sizeof target->core_types, "%s", given->core_types);
  return NULL;
}

/* Kernels use nothing that sm_90a or sm_100f adds to its GPU's plain architecture. The shared
 * memory is what may be declared statically, which CUDA limits whatever the GPU has. */
static void resolve_cuda(kt_device_facts *device) {
  char *suffix = device->architecture + strspn(device->architecture, "sm_0123456789");
  if (strcmp(suffix, "a") == 0 || strcmp(suffix, "f") == 0) *suffix = '\0';
  device->shared_bytes = kt_lesser(device->shared_bytes, 48 * KIB);
}

static kt_status read_kind(kt_arena *arena, const char *kind, kt_backend *backend) {
  static const char *const kinds[] = {
      [KT_CPU] = "llvm", [KT_CUDA] = "cuda", [KT_OPENCL] = "opencl"};
  kt_suggestion suggestion = {.given = kind};
  for (*backend = 0; *backend < KT_BACKEND_COUNT; ++*backend) {
    if (strcmp(kind, kinds[*backend]) == 0) return NULL;
    kt_suggest(&suggestion, kinds[*backend]);
  }
  return kt_fail(KT_UNSUPPORTED,
                 "'%s' is not a supported kind%s; start with llvm, cuda or opencl, as in 'llvm "
                 "-mcpu=haswell' or 'cuda -arch=sm_80'",
                 kind, kt_did_you_mean(arena, &suggestion, ""));
}

/* Reads -name=value, or -name and then its value, if any, from `*text`. */
static kt_status read_word(kt_arena *arena, given_options *given, char *word, const char **text) {
  if (word[0] != '-') return kt_fail(KT_INVALID, "'%s' is not of the form -option=value", word);
  char *value = word + strspn(word, "-");
  const char *name = strsep(&value, "=");
  if (!value && (*text)[strspn(*text, " \t\r\n")] != '-') value = next_word(arena, text);
  if (!strchr(name, ' ') && strstr(ignored_options, kt_format(arena, " %s ", name))) return NULL;
  KT_TRY(read_option(arena, given, name, value ? value : ""));
  return value ? NULL : kt_fail(KT_INVALID, "-%s needs a value, as in -%s=VALUE", name, name);
}

static kt_status parse(kt_arena *arena, const char *text, kt_target *target) {
  given_options given = {0};
  const char *kind = next_word(arena, &text);
  KT_TRY(read_kind(arena, kind ? kind : "", &given.device.backend));
  for (char *word; (word = next_word(arena, &text));) KT_TRY(read_word(arena, &given, word, &text));
  if (given.device.backend == KT_CPU) KT_TRY(resolve_cpu(arena, &given));
  if (given.device.backend == KT_CUDA) resolve_cuda(&given.device);
  KT_TRY(kt_target_from_device(&given.device, target));
  target->allows_tf32 = given.allows_tf32;
  return set_arm_cores(arena, &given, target);
}

kt_status kt_target_parse(kt_arena *arena, const char *text, kt_target *target) {
  return kt_annotate(parse(arena, text, target), "bad target '%s'", text);
}

const char *kt_target_text(kt_arena *arena, const kt_target *target) {
  const kt_device_facts *device = &target->device;
  bool cpu = device->backend == KT_CPU;
  kt_text text = {.arena = arena};
  kt_append(&text, "%s -%s=%s", cpu ? "llvm" : kt_backend_name(device->backend),
            cpu ? "mcpu" : "arch", device->architecture);
  kt_cpu_features extensions = kt_target_extensions(target, device->features);
  if (extensions) kt_append(&text, " -mattr=%s", kt_cpu_feature_list(extensions, "+").text);
  if (*target->processor) kt_append(&text, " -core=%s", target->processor);
  if (*target->core_types) kt_append(&text, " -core-types=%s", target->core_types);
  if (device->model[0]) kt_append(&text, " -model=%s", kt_shell_word(arena, device->model));
  for (int i = 0; i < KT_COUNT(number_options); i++) {
    const int64_t *field = field_of(device, &number_options[i]);
    if (field && *field) kt_append(&text, " -%s=%" PRId64, number_options[i].name, *field);
  }
  if (target->allows_tf32) kt_append(&text, " -tf32=1");
  return text.data;
}

const char *kt_target_identity(kt_arena *arena, const kt_target *target) {
  kt_target same = kt_target_limited_to(target, 0);
  if (same.device.backend == KT_CPU) same.device.cores = 0;
  same.processor[0] = same.core_types[0] = '\0';
  return kt_target_text(arena, &same);
}
