/* An included file is pasted where it is named, so the conditionals around it still decide. */
#include "spec/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"

enum { DEEPEST = 32, LARGEST = 16 << 20 };

static const char blanks[] = " \t",
                  name_characters[] =
                      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

typedef struct gathering {
  kt_text all;
  kt_words folders, *included;
  const char *open[DEEPEST];
  int depth;
} gathering;

const char *kt_path_beside(kt_arena *arena, const char *beside, const char *path) {
  const char *slash = strrchr(beside, '/');
  return *path == '/' || !slash ? path
                                : kt_format(arena, "%.*s/%s", (int)(slash - beside), beside, path);
}

/* What follows `#WORD` on the line, or NULL. */
static const char *after_directive(const char *line, const char *word) {
  line += strspn(line, blanks);
  if (*line != '#') return NULL;
  line += 1 + strspn(line + 1, blanks);
  if (strncmp(line, word, strlen(word)) != 0) return NULL;
  return line + strlen(word) + strspn(line + strlen(word), blanks);
}

static bool ends_in_comment(const char *at, bool is_in_comment) {
  for (char quote = 0; *at; at++) {
    if (is_in_comment) {
      if (at[0] == '*' && at[1] == '/') is_in_comment = false, at++;
    } else if (quote) {
      if (*at == quote) quote = 0;
      if (*at == '\\' && at[1]) at++;
    } else if (*at == '"' || *at == '\'') {
      quote = *at;
    } else if (at[0] == '/' && at[1] == '/') {
      break;
    } else if (at[0] == '/' && at[1] == '*') {
      is_in_comment = true, at++;
    }
  }
  return is_in_comment;
}

static const char *find_included(const gathering *g, const char *line) {
  kt_arena *arena = g->all.arena;
  const char *name = after_directive(line, "include");
  if (!name || (*name != '"' && *name != '<')) return NULL;
  bool is_quoted = *name == '"';
  name = kt_string_of(arena, name + 1, strcspn(name + 1, is_quoted ? "\"" : ">"));
  for (int i = -is_quoted; i < g->folders.count; i++) {
    const char *path = i < 0 ? kt_path_beside(arena, g->open[g->depth - 1], name)
                             : kt_format(arena, "%s/%s", g->folders.items[i], name);
    if (access(path, F_OK) == 0) return path;
  }
  return NULL;
}

/* Without its folder, so that the text is the same wherever the files lie. */
static void mark_line(gathering *g, int number) {
  const char *path = g->open[g->depth - 1], *slash = strrchr(path, '/');
  kt_append(&g->all, "#line %d \"", number);
  for (const char *at = slash ? slash + 1 : path; *at; at++)
    kt_append(&g->all, "%c", strchr(name_characters, *at) || *at == '.' || *at == '-' ? *at : '_');
  kt_append(&g->all, "\"\n");
}

static kt_status add_file(gathering *g, const char *path, const char *text);

/* A file that includes itself has a guard, which would leave nothing of it. */
static kt_status add_included(gathering *g, const char *path, const char *line) {
  for (int i = 0; i < g->depth; i++) {
    if (kt_same_file(path, g->open[i])) return kt_append(&g->all, "\n"), NULL;
  }
  kt_bytes text;
  KT_TRY(kt_read_file(g->all.arena, path, &text));
  if (strncmp(text.data, KT_TUNED_HEADER_MARK, strlen(KT_TUNED_HEADER_MARK)) != 0) {
    KT_PUSH(g->all.arena, *g->included, path);
    return add_file(g, path, text.data);
  }
  kt_append(&g->all, "%s\n", line);
  return NULL;
}

/* As in Kernel Tuner, a parameter loop_unroll_factor_* of 0 leaves the loop to the compiler. */
static const char *unroll_factor_of(kt_arena *arena, const char *pragma) {
  static const char word[] = "unroll", prefix[] = "loop_unroll_factor";
  if (!pragma || strncmp(pragma, word, strlen(word)) != 0) return NULL;
  const char *name = pragma + strlen(word) + strspn(pragma + strlen(word), " \t(");
  return strncmp(name, prefix, strlen(prefix))
             ? NULL
             : kt_string_of(arena, name, strspn(name, name_characters));
}

/* The same for copies of a file, wherever they lie and whatever their line ends. */
static uint64_t hash_lines(const char *text) {
  uint64_t hash = 0;
  for (; *(text += strspn(text, "\r\n")); text += strcspn(text, "\r\n"))
    hash = 31 * hash + kt_hash(text, strcspn(text, "\r\n"));
  return hash;
}

static kt_status add_file(gathering *g, const char *path, const char *text) {
  text = kt_after_byte_order_mark(text);
  uint64_t guard = hash_lines(text);
  if (g->depth == DEEPEST || g->all.size + strlen(text) > LARGEST)
    return kt_fail(KT_UNSUPPORTED,
                   "%s takes the source past the limit of 16 MiB, or of %d nested files", path,
                   DEEPEST);
  g->open[g->depth++] = path;
  mark_line(g, 1);
  bool is_in_comment = false, is_once = false;
  for (int number = 1; *text; number++) {
    size_t length = strcspn(text, "\r\n");
    const char *line = kt_string_of(g->all.arena, text, length);
    text += length + (text[length] == '\r' && text[length + 1] == '\n') + (text[length] != 0);
    bool was_in_comment = is_in_comment;
    is_in_comment = ends_in_comment(line, is_in_comment);
    const char *included = was_in_comment ? NULL : find_included(g, line),
               *pragma = was_in_comment ? NULL : after_directive(line, "pragma"),
               *factor = is_in_comment ? NULL : unroll_factor_of(g->all.arena, pragma);
    size_t before = g->all.size;
    if (pragma && !is_once && strncmp(pragma, "once", strlen("once")) == 0) {
      kt_append(&g->all, "#ifndef KERNTUNE_ONCE_%" PRIx64 "\n#define KERNTUNE_ONCE_%" PRIx64 "\n",
                guard, guard);
      is_once = true;
    } else if (factor) {
      kt_append(&g->all, "#if %s\n%s\n#endif\n", factor, line);
    } else if (included) {
      KT_TRY(
          add_included(g, included, is_in_comment ? kt_format(g->all.arena, "%s*/", line) : line));
      if (is_in_comment) mark_line(g, number), kt_append(&g->all, "/*\n");
    } else {
      kt_append(&g->all, "%s\n", line);
    }
    if (g->all.size - before != length + 1) mark_line(g, number + 1);
  }
  if (is_once) kt_append(&g->all, "#endif\n");
  g->depth--;
  return NULL;
}

kt_status kt_gather_source(kt_arena *arena, const char *path, const char *text, kt_words folders,
                           const char **source, kt_words *included) {
  gathering g = {.all = {.arena = arena}, .folders = folders, .included = included};
  KT_TRY(add_file(&g, path, text));
  *source = g.all.data;
  return NULL;
}

/* It must end with its line, and hide nothing that follows. */
static bool is_definable(const char *text) {
  for (const char *at = text; *at; at++) {
    if ((unsigned char)*at < ' ' || *at == '\x7f' || *at == '\\') return false;
  }
  return !strstr(text, "/*") && !strstr(text, "//") && !strstr(text, "??");
}

kt_status kt_check_definable(kt_parameter_list parameters) {
  for (const kt_parameter *p = parameters.items; p != parameters.items + parameters.count; p++) {
    if (!*p->name || p->name[strspn(p->name, name_characters)] ||
        (*p->name >= '0' && *p->name <= '9'))
      return kt_fail(KT_INVALID,
                     "the parameter '%s' cannot be a macro; name it with letters, digits and _",
                     p->name);
    for (int i = 0; i < p->values.count; i++) {
      if (p->values.items[i].kind != KT_TEXT_DATUM || is_definable(p->values.items[i].text))
        continue;
      return kt_fail(KT_INVALID,
                     "a value of '%s' has a control character, a backslash or a comment, "
                     "which a #define would not keep; remove it",
                     p->name);
    }
  }
  return NULL;
}

const char *kt_defined_value(kt_arena *arena, kt_datum value) {
  if (value.kind == KT_TEXT_DATUM) return value.text;
  if (value.kind == KT_INTEGER_DATUM) return kt_format(arena, "%" PRId64, value.integer);
  const char *text = kt_format(arena, "%.15g", value.real);
  if (strtod(text, NULL) != value.real) text = kt_format(arena, "%.17g", value.real);
  return strpbrk(text, ".e") ? text : kt_format(arena, "%s.0", text);
}

const char *kt_definitions(kt_arena *arena, kt_parameter_list parameters, const int *choices) {
  kt_text lines = {.arena = arena};
  for (int i = 0; i < parameters.count; i++) {
    const kt_parameter *own = &parameters.items[i];
    kt_append(&lines, "#define %s %s\n", own->name,
              kt_defined_value(arena, own->values.items[choices[i]]));
  }
  return kt_text_string(&lines);
}
