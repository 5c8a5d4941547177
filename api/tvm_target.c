/* TVM's JSON form of a target: {"kind": "llvm", "mattr": ["+neon"]} is llvm -mattr=+neon. */
#include "api/tvm_target.h"

#include <jansson.h>
#include <string.h>

enum { MOST_JSON_BYTES = 64 << 10 };

/* A target string has no escapes, so a quote goes between quotes of the other kind. */
static const char *quoted(kt_arena *arena, const char *word) {
  if (!strchr(word, '\'')) return kt_shell_word(arena, word);
  kt_text text = {.arena = arena};
  for (const char *at = word; *at; at++) kt_append(&text, *at == '\'' ? "\"%c\"" : "'%c'", *at);
  return text.data;
}

/* A string, a number or a boolean as an option's value; NULL for anything else. */
static const char *scalar_text(kt_arena *arena, const json_t *value) {
  if (json_is_boolean(value)) return json_is_true(value) ? "1" : "0";
  if (json_is_number(value)) return kt_format(arena, "%.17g", json_number_value(value));
  return json_string_value(value);
}

static const char *value_text(kt_arena *arena, const json_t *value) {
  if (!json_is_array(value)) return scalar_text(arena, value);
  kt_text list = {.arena = arena};
  for (size_t i = 0; i < json_array_size(value); i++) {
    const char *item = scalar_text(arena, json_array_get(value, i));
    if (!item) return NULL;
    kt_append(&list, "%s%s", i ? "," : "", item);
  }
  return kt_text_string(&list);
}

/* A tag stands for the kind and its options, which the other keys then override. */
static kt_status append_kind(const json_t *root, kt_text *out) {
  const char *kind = json_string_value(json_object_get(root, "kind"));
  const char *tag = json_string_value(json_object_get(root, "tag")), *text = NULL;
  if (kind) {
    text = quoted(out->arena, kind);
  } else if (tag && *tag) {
    KT_TRY(kt_tag_string(out->arena, tag, &text));
  } else {
    return kt_fail(KT_INVALID, "a target in JSON needs a \"kind\", as in {\"kind\": \"llvm\"}");
  }
  kt_append(out, "%s", text);
  return NULL;
}

static kt_status append_option(const char *key, const json_t *value, kt_text *out) {
  /* The host runs no generated code, and TVM derives the features from the other keys. */
  if (json_is_null(value) || !strcmp(key, "kind") || !strcmp(key, "tag") || !strcmp(key, "host") ||
      !strcmp(key, "features") || !strncmp(key, "feature.", strlen("feature."))) {
    return NULL;
  }
  const char *text = value_text(out->arena, value);
  if (!text || strchr(key, '=')) {
    return kt_fail(KT_INVALID,
                   "the target's \"%s\" must be an option with a string, a number, a boolean or a "
                   "list of those",
                   kt_printable(out->arena, key));
  }
  kt_append(out, " -%s=%s", quoted(out->arena, key), quoted(out->arena, text));
  return NULL;
}

static void release(void *root) {
  json_decref(root);
}

kt_status kt_target_string(kt_arena *arena, const char *given, const char **text) {
  *text = given;
  if (given[strspn(given, " \t\r\n")] != '{') return NULL;
  if (strlen(given) > MOST_JSON_BYTES) {
    return kt_fail(KT_INVALID, "a target in JSON may have %d bytes, and this has %zu",
                   MOST_JSON_BYTES, strlen(given));
  }
  json_error_t error;
  json_t *root = json_loads(given, JSON_REJECT_DUPLICATES, &error), *value;
  if (!root) {
    return kt_fail(KT_INVALID,
                   "the target is not valid JSON: %s; write it as {\"kind\": \"llvm\", \"mcpu\": "
                   "\"haswell\"}",
                   kt_printable(arena, error.text));
  }
  kt_arena_defer(arena, release, root);
  kt_text out = {.arena = arena};
  KT_TRY(append_kind(root, &out));
  const char *key;
  json_object_foreach(root, key, value) KT_TRY(append_option(key, value, &out));
  *text = out.data;
  return NULL;
}
