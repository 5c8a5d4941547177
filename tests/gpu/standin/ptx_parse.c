/* From PTX text to instructions over numbered registers. */
#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/ptx.h"

static const char op_names[] =
    "add sub mul mad fma div rem abs neg min max sqrt rcp ex2 lg2 copysign "
    "and or xor not shl shr shf bfe bfi prmt dp2a dp4a "
    "setp selp mov cvt cvta ld st bra bar ret atom cp membar griddepcontrol shfl ldmatrix mma";
static const char modifier_names[] = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan lo hi wide "
                                     "rz rm rp rni rzi rmi rpi sat l clamp param shared local "
                                     "rna trans red bfly inc commit_group wait_group";
static const char ignored_names[] = "rn approx ftz global const nc to uni sync v2 v4 r wrap "
                                    "aligned row col x4 async ca cg gl or wait launch_dependents";

enum { MOST_NAMES = 1 << 17, MOST_VARIABLES = 4 };

typedef struct parser {
  ptx_module *module;
  ptx_kernel *kernel;
  struct hsearch_data names; /* of the kernel's registers; the keys lie in the text */
  struct {
    char *name;
    uintptr_t address;
  } variables[MOST_VARIABLES];
  int variable_count;
  size_t constant_bytes;
  const char *dynamic_shared; /* its name */
} parser;

static int position_in(const char *list, const char *word) {
  for (int i = 0; *list; i++) {
    size_t length = strcspn(list, " ");
    if (length == strlen(word) && strncmp(list, word, length) == 0) return i;
    list += length + (list[length] == ' ');
  }
  return -1;
}

/* Makes room for item `count`. */
static void *grow(void *items, int count, size_t size) {
  if (count & (count - 1)) return items;
  items = realloc(items, size * (count ? 2 * (size_t)count : 1));
  if (!items) abort();
  return items;
}

static uint64_t literal_value(const char *word) {
  if (word[0] == '0' && (word[1] == 'f' || word[1] == 'd')) return strtoull(word + 2, NULL, 16);
  return isdigit(word[0]) || word[0] == '-' ? strtoull(word, NULL, 0) : 0xBADBADBADBADBADU;
}

static int register_named(parser *p, const char *name) {
  ptx_kernel *k = p->kernel;
  ENTRY *entry;
  if (!hsearch_r((ENTRY){.key = (char *)name, .data = (void *)(intptr_t)k->register_count}, ENTER,
                 &entry, &p->names))
    abort();
  if ((intptr_t)entry->data == k->register_count) {
    k->registers = grow(k->registers, k->register_count, sizeof *k->registers);
    k->registers[k->register_count++] = literal_value(name);
  }
  return (int)(intptr_t)entry->data;
}

static void define(parser *p, const char *name, uint64_t value) {
  int index = register_named(p, name);
  p->kernel->registers[index] = value;
}

static bool read_type(const char *word, ptx_type *type) {
  if (strcmp(word, "pred") == 0) return *type = (ptx_type){'p', 1}, true;
  if (strcmp(word, "tf32") == 0) return *type = (ptx_type){'t', 32}, true;
  if (strcmp(word, "f16x2") == 0) return *type = (ptx_type){'h', 32}, true;
  if (!strchr("usfb", word[0]) || !isdigit(word[1])) return false;
  return *type = (ptx_type){.kind = word[0], .bits = (int)strtol(word + 1, NULL, 10)}, true;
}

/* "m16n8k16", or "m8n8". */
static bool read_shape(char *word, ptx_instruction *instruction) {
  if (word[0] != 'm' || !isdigit(word[1])) return false;
  int *extents[] = {&instruction->m, &instruction->n, &instruction->k};
  for (int i = 0; i < 3 && *word; i++) *extents[i] = (int)strtol(word + 1, &word, 10);
  return true;
}

static bool read_opcode(char *opcode, ptx_instruction *instruction) {
  int op = position_in(op_names, strsep(&opcode, ".")), types = 0;
  instruction->op = (ptx_op)op;
  for (char *word; (word = strsep(&opcode, "."));) {
    int modifier = position_in(modifier_names, word);
    if (modifier >= 0) {
      instruction->modifiers |= 1ULL << modifier;
    } else if (read_type(word, &instruction->source_type)) {
      if (types < 3)
        *(types ? &instruction->factor_types[types - 1] : &instruction->type) =
            instruction->source_type;
      types++;
    } else if (!read_shape(word, instruction) && position_in(ignored_names, word) < 0) {
      return false;
    }
  }
  return op >= 0;
}

static char *next_word(char **text, const char *separators) {
  if (*text) *text += strspn(*text, separators);
  return *text && **text ? strsep(text, separators) : NULL;
}

static bool read_instruction(parser *p, char *text) {
  ptx_instruction instruction = {.group_start = -1};
  char *word = next_word(&text, " \t\n");
  if (word[0] == '@') {
    instruction.is_negated = word[1] == '!';
    instruction.predicate = register_named(p, word + 1 + instruction.is_negated);
    word = next_word(&text, " \t\n");
  }
  if (!read_opcode(word, &instruction)) return false;
  for (int addresses = 0; (word = next_word(&text, " \t\n,}]"));) {
    addresses += word[0] == '[';
    if (word[0] == '{') instruction.group_start = instruction.count;
    word += strspn(word, "{[");
    if (!*word) continue;
    char *name = strsep(&word, "+");
    if (word)
      *(addresses > 1 ? &instruction.second_offset : &instruction.offset) = strtoll(word, NULL, 10);
    /* Whether a shuffle's source was in range, which a butterfly's always is. */
    if (instruction.op == PTX_SHFL) name[strcspn(name, "|")] = '\0';
    if (instruction.count == PTX_MOST_OPERANDS || strpbrk(name, "|!")) return false;
    instruction.operands[instruction.count++] = register_named(p, name);
  }
  ptx_kernel *k = p->kernel;
  k->instructions = grow(k->instructions, k->instruction_count, sizeof instruction);
  k->instructions[k->instruction_count++] = instruction;
  return true;
}

/* ".shared .align 16 .b8 name[64]", or a global one with " = {1, 2}" after it. */
static bool read_variable(parser *p, char *text) {
  const char *space = next_word(&text, " \t");
  char *name, *type = NULL;
  while ((name = next_word(&text, " \t[")) && (name[0] == '.' || isdigit(name[0]))) type = name;
  if (!name || !type) return false;
  size_t size = text ? strtoul(text, &text, 10) : 1;
  size = (size * strtoul(type + 2, NULL, 10) / 8 + 15) / 16 * 16;
  if (strcmp(space, ".shared") == 0 || strcmp(space, ".local") == 0) {
    size_t *used = space[1] == 's' ? &p->kernel->shared_bytes : &p->kernel->local_bytes;
    define(p, name, *used);
    *used += size;
    return true;
  }
  unsigned char *bytes = p->module->constants + p->constant_bytes;
  p->constant_bytes += size;
  if (p->constant_bytes > sizeof p->module->constants || p->variable_count == MOST_VARIABLES)
    return false;
  if (p->module->symbol_count < 8) {
    __typeof__(*p->module->symbols) *symbol = &p->module->symbols[p->module->symbol_count++];
    snprintf(symbol->name, sizeof symbol->name, "%s", name);
    symbol->address = (uintptr_t)bytes, symbol->size = size;
  }
  p->variables[p->variable_count].name = name;
  p->variables[p->variable_count++].address = (uintptr_t)bytes;
  for (char *word; (word = next_word(&text, "] ={,}"));)
    *bytes++ = (unsigned char)strtol(word, NULL, 0);
  return strcmp(type, ".b8") == 0;
}

/* From after ".entry" to the brace that opens the body. */
static void begin_kernel(parser *p, char *header) {
  ptx_kernel *k = calloc(1, sizeof *k);
  if (p->kernel) hdestroy_r(&p->names);
  if (!k || !hcreate_r(MOST_NAMES, &p->names)) abort();
  k->next = p->kernel;
  k->most_threads = 1024;
  p->kernel = p->module->kernels = k;
  define(p, "1", 1);
  define(p, "%tid.x", 0);
  define(p, "%ctaid.x", 0);
  if (p->dynamic_shared) define(p, p->dynamic_shared, 0);
  for (int i = 0; i < p->variable_count; i++)
    define(p, p->variables[i].name, p->variables[i].address);
  snprintf(k->name, sizeof k->name, "%s", next_word(&header, " \t\n("));
  for (char *word; (word = next_word(&header, " \t\n,()"));) {
    if (word[0] == '.' && strcmp(word + 2, "32") == 0) k->is_narrow[k->parameters] = true;
    if (strstr(word, "_param_")) define(p, word, sizeof(uint64_t) * (size_t)k->parameters++);
    if (strcmp(word, ".maxntid") == 0) k->most_threads = (int)strtol(header, NULL, 10);
  }
}

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Reads one item, and moves `*text` past it. */
static bool read_item(parser *p, char **text) {
  char *item = *text;
  if (starts_with(item, ".version") || starts_with(item, ".target") ||
      starts_with(item, ".address_size")) {
    return strsep(text, "\n") != NULL;
  }
  if (starts_with(item, ".visible .entry") || starts_with(item, ".weak .entry")) {
    begin_kernel(p, strstr(strsep(text, "{"), ".entry") + strlen(".entry"));
    return true;
  }
  if (starts_with(item, ".extern .shared")) {
    *strchr(strsep(text, ";"), '[') = '\0';
    p->dynamic_shared = strrchr(item, ' ') + 1;
    return true;
  }
  if (starts_with(item, ".global") || starts_with(item, ".const"))
    return read_variable(p, strsep(text, ";"));
  if (!p->kernel) return false;
  if (item[0] == '$') {
    define(p, strsep(text, ":"), (uint64_t)p->kernel->instruction_count);
    return true;
  }
  strsep(text, ";");
  if (starts_with(item, ".reg") || starts_with(item, ".pragma")) return true;
  return item[0] == '.' ? read_variable(p, item) : read_instruction(p, item);
}

ptx_module *ptx_parse(const char *text) {
  parser p = {.module = calloc(1, sizeof *p.module)};
  char *copy = strdup(text), *at = copy;
  if (!p.module || !copy) abort();
  for (char *comment = copy; (comment = strstr(comment, "//"));)
    memset(comment, ' ', strcspn(comment, "\n"));
  while (at && *(at += strspn(at, " \t\n{}"))) {
    const char *item = text + (at - copy);
    if (read_item(&p, &at)) continue;
    fprintf(stderr, "the stand-in does not know: %.*s\n", (int)strcspn(item, "\n"), item);
    ptx_free(p.module);
    p.module = NULL;
    break;
  }
  if (p.kernel) hdestroy_r(&p.names);
  free(copy);
  return p.module;
}

void ptx_free(ptx_module *module) {
  for (ptx_kernel *k = module->kernels, *next; k; k = next) {
    next = k->next;
    free(k->instructions);
    free(k->registers);
    free(k);
  }
  free(module);
}
