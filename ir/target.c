/* Targets: the facts of each instruction set, and TVM-style strings. */
#include "ir/target.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/suggestion.h"

typedef struct instruction_set {
  const char *name;
  const char *processors; /* the -mcpu names that it covers, each between spaces */
  const char *feature;    /* the -mattr that implies it */
  kt_target facts;
} instruction_set;

#define X86 "x86_64-unknown-linux-gnu"
enum { KIB = 1024, MIB = 1024 * KIB };

/* Within an architecture, each includes those before it. */
static const instruction_set instruction_sets[] = {
    {"x86-64",
     " generic core2 penryn k8 bonnell atom btver1 ",
     "+sse2",
     {{.caches = {32 * KIB, 256 * KIB, 4 * MIB}}, X86, "x86-64", 4, 16}},
    {"x86-64-v2",
     " nehalem corei7 westmere sandybridge corei7-avx ivybridge core-avx-i silvermont goldmont"
     " goldmont-plus tremont btver2 bdver1 bdver2 bdver3 ",
     "+sse4.2",
     {{.caches = {32 * KIB, 256 * KIB, 8 * MIB}}, X86, "x86-64-v2", 4, 16}},
    {"x86-64-v3",
     " haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake arrowlake lunarlake"
     " sierraforest bdver4 znver1 znver2 znver3 ",
     "+avx2",
     {{.caches = {32 * KIB, 256 * KIB, 8 * MIB}}, X86, "x86-64-v3", 8, 16, true}},
    {"x86-64-v4",
     " skylake-avx512 skx cascadelake cooperlake cannonlake icelake-client icelake-server tigerlake"
     " rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5 ",
     "+avx512f",
     {{.caches = {32 * KIB, MIB, 16 * MIB}}, X86, "x86-64-v4", 16, 32, true, true, true}},
    {"armv8-a",
     " cortex-a35 cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a75 cortex-a76"
     " cortex-a77 cortex-a78 cortex-x1 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 apple-m1 ",
     "+neon",
     {{.caches = {32 * KIB, 512 * KIB}}, "aarch64-unknown-linux-gnu", "generic", 4, 32, true}},
};
static const instruction_set *const arm = &instruction_sets[KT_COUNT(instruction_sets) - 1];

static const instruction_set *instruction_set_of(const char *processor) {
  char word[48];
  snprintf(word, sizeof word, " %s ", processor);
  for (const instruction_set *set = instruction_sets; set <= arm; set++) {
    if (strcmp(set->name, processor) == 0 || strstr(set->processors, word)) return set;
  }
  return NULL;
}

/* Suggests each of `words`, which are between spaces. */
static void suggest_words(kt_arena *arena, kt_suggestion *suggestion, const char *words) {
  while (*(words += strspn(words, " "))) {
    size_t length = strcspn(words, " ");
    kt_suggest(suggestion, kt_string_of(arena, words, length));
    words += length;
  }
}

static void fall_back(int64_t *value, int64_t typical) {
  if (*value <= 0) *value = typical;
}

static kt_status complete_gpu(kt_target *target) {
  kt_device_facts *device = &target->device;
  bool cuda = device->backend == KT_CUDA;
  int64_t number;
  if (!device->architecture[0]) {
    snprintf(device->architecture, sizeof device->architecture, cuda ? "sm_75" : "opencl-1.2");
  }
  if (cuda ? strncmp(device->architecture, "sm_", 3) != 0 ||
                 !kt_parse_integer(device->architecture + 3, 10, 999, &number)
           : strcmp(device->architecture, "opencl-1.2") != 0) {
    return kt_fail(KT_INVALID, "'%s' is not an architecture of %s; write -arch=%s",
                   device->architecture, kt_backend_name(device->backend),
                   cuda ? "sm_80 or the like" : "opencl-1.2");
  }
  fall_back(&device->block_limit, cuda ? 1024 : 256);
  fall_back(&device->shared_bytes, cuda ? 48 * KIB : 32 * KIB);
  target->lanes = 4;
  target->registers = 255;
  target->has_fma = true;
  return NULL;
}

kt_status kt_target_from_device(const kt_device_facts *device, kt_target *target) {
  *target = (kt_target){*device};
  if (device->backend != KT_CPU) return complete_gpu(target);
  const instruction_set *set = instruction_set_of(device->architecture);
  if (!set) {
    return kt_fail(KT_UNSUPPORTED, "the architecture '%s' is unknown; upgrade Kerntune",
                   device->architecture);
  }
  kt_device_facts facts = *device;
  snprintf(facts.architecture, sizeof facts.architecture, "%s", set->name);
  if (!facts.caches[0]) fall_back(&facts.caches[2], set->facts.device.caches[2]);
  fall_back(&facts.caches[0], set->facts.device.caches[0]);
  fall_back(&facts.caches[1], set->facts.device.caches[1]);
  *target = set->facts;
  target->device = facts;
  return NULL;
}

bool kt_target_may_mean(const kt_target *wanted, const kt_target *device) {
  const kt_device_facts *a = &wanted->device, *b = &device->device;
  /* A target with the full name and the cores is one device, and other caches make another. */
  bool is_particular = a->cores > 0 && *a->model && strcmp(a->model, b->model) == 0;
  return strcmp(a->architecture, b->architecture) == 0 && !is_particular &&
         strcasestr(b->model, a->model);
}

/* Within a family the levels sort as versions do: x86-64 and x86-64-v2, or sm_90 and sm_100. */
bool kt_target_runs(const kt_target *device, const kt_target *code) {
  const char *has = device->device.architecture, *needs = code->device.architecture;
  if (device->device.backend != code->device.backend || strncmp(has, needs, 3) != 0) return false;
  return strverscmp(has, needs) >= 0;
}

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
  kt_text word = {arena};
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

typedef struct spelling {
  kt_device_facts device;
  const char *triple, *features;
  bool says_arm; /* -device=arm_cpu */
} spelling;

/* What TVM prints or people add, with no bearing on Kerntune's code. */
static const char ignored_options[] =
    " keys libs tag host runtime executor system-lib link-params unpacked-api interface-api"
    " mfloat-abi mabi opt-level fast-math thread_warp_size max_threads_per_block"
    " registers_per_block l2_cache_size_bytes max_function_args texture_spatial_limit"
    " image_base_address_alignment ";

static kt_status unknown_option(kt_arena *arena, const char *name, bool cpu) {
  kt_suggestion suggestion = {name};
  suggest_words(arena, &suggestion,
                cpu ? "mcpu mtriple mattr model device num-cores"
                    : "arch model device num-cores max_num_threads max_shared_memory_per_block");
  return kt_fail(KT_INVALID, "-%s is not an option here%s; use %s, -model or -num-cores", name,
                 kt_did_you_mean(arena, &suggestion, "-"),
                 cpu ? "-mcpu, -mtriple, -mattr" : "-arch");
}

static kt_status read_option(kt_arena *arena, spelling *given, const char *name,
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
    snprintf(device->architecture, sizeof device->architecture, "%s", value);
  } else if (strcmp(name, "model") == 0) {
    kt_set_device_model(device, value);
    if (strcmp(device->model, "unknown") == 0) kt_set_device_model(device, ""); /* TVM's default */
  } else if (cpu && (strcmp(name, "mtriple") == 0 || strcmp(name, "target") == 0)) {
    given->triple = value;
  } else if (cpu && strcmp(name, "mattr") == 0) {
    given->features = value;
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

static kt_status unknown_processor(kt_arena *arena, const char *name) {
  kt_suggestion suggestion = {name};
  for (const instruction_set *set = instruction_sets; set <= arm; set++) {
    kt_suggest(&suggestion, set->name);
    suggest_words(arena, &suggestion, set->processors);
  }
  return kt_fail(KT_UNSUPPORTED,
                 "'%s' is not a known 64-bit x86 or Arm CPU%s; -mcpu takes x86-64, x86-64-v2, "
                 "x86-64-v3 (AVX2), x86-64-v4 (AVX-512), armv8-a or a processor such as haswell",
                 name, kt_did_you_mean(arena, &suggestion, ""));
}

/* Settles the instruction set from -mcpu, -mtriple and -mattr together. */
static kt_status settle_cpu(kt_arena *arena, spelling *given) {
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
  const instruction_set *set =
      !unnamed ? instruction_set_of(name)
      : on_arm || (!*triple && given->says_arm)
          ? arm
          : &instruction_sets[strstr(triple, "android") != NULL]; /* its ABI has SSE4.2 */
  if (!set) return unknown_processor(arena, name);
  if (*triple && (set == arm) != on_arm) {
    return kt_fail(KT_INVALID, "-mcpu=%s is not a processor for %s; drop one of them", name,
                   triple);
  }
  if (given->features && (given->features[0] == '-' || strstr(given->features, ",-"))) {
    return kt_fail(KT_UNSUPPORTED, "-mattr cannot remove features; name an older -mcpu instead");
  }
  for (const instruction_set *later = set; given->features && later <= arm; later++) {
    if (strstr(given->features, later->feature) && (later != arm || (unnamed && !*triple))) {
      set = later;
    }
  }
  snprintf(name, sizeof given->device.architecture, "%s", set->name);
  return NULL;
}

static kt_status read_kind(kt_arena *arena, const char *kind, kt_backend *backend) {
  static const char *const kinds[] = {
      [KT_CPU] = "llvm", [KT_CUDA] = "cuda", [KT_OPENCL] = "opencl"};
  kt_suggestion suggestion = {kind};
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
static kt_status read_word(kt_arena *arena, spelling *given, char *word, const char **text) {
  if (word[0] != '-') return kt_fail(KT_INVALID, "'%s' is not of the form -option=value", word);
  char *value = word + strspn(word, "-");
  const char *name = strsep(&value, "=");
  if (!value && (*text)[strspn(*text, " \t\r\n")] != '-') value = next_word(arena, text);
  if (!strchr(name, ' ') && strstr(ignored_options, kt_format(arena, " %s ", name))) return NULL;
  KT_TRY(read_option(arena, given, name, value ? value : ""));
  return value ? NULL : kt_fail(KT_INVALID, "-%s needs a value, as in -%s=VALUE", name, name);
}

static kt_status parse(kt_arena *arena, const char *text, kt_target *target) {
  spelling given = {0};
  const char *kind = next_word(arena, &text);
  KT_TRY(read_kind(arena, kind ? kind : "", &given.device.backend));
  for (char *word; (word = next_word(arena, &text));) KT_TRY(read_word(arena, &given, word, &text));
  if (given.device.backend == KT_CPU) KT_TRY(settle_cpu(arena, &given));
  return kt_target_from_device(&given.device, target);
}

kt_status kt_target_parse(kt_arena *arena, const char *text, kt_target *target) {
  return kt_annotate(parse(arena, text, target), "bad target '%s'", text);
}

const char *kt_target_text(kt_arena *arena, const kt_target *target) {
  const kt_device_facts *device = &target->device;
  bool cpu = device->backend == KT_CPU;
  kt_text text = {arena};
  kt_append(&text, "%s -%s=%s", cpu ? "llvm" : kt_backend_name(device->backend),
            cpu ? "mcpu" : "arch", device->architecture);
  if (device->model[0]) kt_append(&text, " -model=%s", kt_shell_word(arena, device->model));
  for (int i = 0; i < KT_COUNT(number_options); i++) {
    const int64_t *field = field_of(device, &number_options[i]);
    if (field && *field) kt_append(&text, " -%s=%" PRId64, number_options[i].name, *field);
  }
  return text.data;
}

const char *kt_target_identity(kt_arena *arena, const kt_target *target) {
  kt_target same = *target;
  if (same.device.backend == KT_CPU) same.device.cores = 0;
  return kt_target_text(arena, &same);
}
