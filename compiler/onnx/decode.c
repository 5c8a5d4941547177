/* Unpacking untrusted protobuf. protobuf-c recurses without limit, spends a structure on every two
 * bytes if asked, and merges repeats of a single message in quadratic time, so a walk over the
 * wire format rules those out first. */
#include "compiler/onnx/decode.h"

#include <string.h>

enum { DEEPEST_MESSAGE = 128, MOST_MESSAGES = 8000000 };
enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 };

typedef struct cursor {
  const uint8_t *at;
  size_t left;
} cursor;

static bool read_varint(cursor *in, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && in->left; shift += 7) {
    uint8_t byte = *in->at++;
    in->left--;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

static kt_status malformed(void) {
  return kt_fail(KT_INVALID, "its bytes do not decode");
}

static kt_status walk(const ProtobufCMessageDescriptor *descriptor, cursor in, int depth,
                      int *messages) {
  if (depth > DEEPEST_MESSAGE) {
    return kt_fail(KT_UNSUPPORTED, "its nesting is past the limit of %d messages", DEEPEST_MESSAGE);
  }
  if (++*messages > MOST_MESSAGES) {
    return kt_fail(KT_UNSUPPORTED, "it is past the limit of %d protobuf messages", MOST_MESSAGES);
  }
  uint64_t seen = 0;
  while (in.left) {
    uint64_t key, size = 0;
    if (!read_varint(&in, &key) || key > UINT32_MAX) return malformed();
    unsigned wire = key & 7, number = (unsigned)(key >> 3);
    if (wire == FIXED64 || wire == FIXED32) {
      size = wire == FIXED64 ? 8 : 4;
    } else if ((wire != VARINT && wire != SIZED) || !read_varint(&in, &size)) {
      return malformed();
    }
    if (wire == VARINT) continue;
    if (size > in.left) return kt_fail(KT_INVALID, "it is truncated, or is another kind of file");

    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, number);
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
      if (field->label != PROTOBUF_C_LABEL_REPEATED && seen >> number & 1) return malformed();
      seen |= (uint64_t)1 << number;
      KT_TRY(walk(field->descriptor, (cursor){.at = in.at, .left = size}, depth + 1, messages));
    }
    in.at += size, in.left -= size;
  }
  return NULL;
}

static void *allocate(void *arena, size_t size) {
  return kt_allocate(arena, size, 1);
}

static void leave_to_arena(void *arena, void *memory) {
  (void)arena, (void)memory;
}

kt_status kt_decode(kt_arena *arena, const ProtobufCMessageDescriptor *descriptor, kt_bytes bytes,
                    void **message) {
  if (bytes.size == 0) return kt_fail(KT_INVALID, "it is empty");
  if (bytes.size > INT32_MAX) {
    return kt_fail(KT_UNSUPPORTED, "it is past protobuf's limit of 2 GiB; use external weights");
  }
  int messages = 0;
  KT_TRY(walk(descriptor, (cursor){.at = bytes.data, .left = bytes.size}, 0, &messages));
  ProtobufCAllocator allocator = {
      .alloc = allocate, .free = leave_to_arena, .allocator_data = arena};
  *message = protobuf_c_message_unpack(descriptor, &allocator, bytes.size, bytes.data);
  return *message ? NULL : malformed();
}

bool kt_same_name(kt_name a, kt_name b) {
  return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool kt_name_is(kt_name name, const char *text) {
  return kt_same_name(name, (kt_name){.len = strlen(text), .data = (uint8_t *)text});
}

const char *kt_name_text(kt_arena *arena, kt_name name) {
  size_t zeros = 0;
  for (size_t i = 0; i < name.len; i++) zeros += name.data[i] == 0;
  char *text = KT_NEW(arena, char, name.len + 3 * zeros + 1), *end = text;
  for (size_t i = 0; i < name.len; i++) {
    if (name.data[i]) {
      *end++ = (char)name.data[i];
    } else {
      end = stpcpy(end, "\\x00");
    }
  }
  return kt_printable(arena, text);
}

const char *kt_domain_text(kt_arena *arena, kt_name domain) {
  return domain.len == 0 || kt_name_is(domain, "ai.onnx") ? "" : kt_name_text(arena, domain);
}

const char *kt_node_name(kt_arena *arena, const Kt__Onnx__Node *node) {
  kt_name name = node->name;
  for (size_t i = 0; i < node->n_outputs && name.len == 0; i++) name = node->outputs[i];
  return kt_name_text(arena, name);
}

const char *kt_node_text(kt_arena *arena, const Kt__Onnx__Node *node) {
  return kt_format(arena, "%s '%s'", kt_name_text(arena, node->operator_name),
                   kt_node_name(arena, node));
}

const Kt__Onnx__Attribute *kt_attribute_named(const Kt__Onnx__Node *node, const char *name) {
  for (size_t i = 0; i < node->n_attributes; i++) {
    if (kt_name_is(node->attributes[i]->name, name)) return node->attributes[i];
  }
  return NULL;
}
