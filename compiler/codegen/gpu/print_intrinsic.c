/* Intrinsics. Those of CUDA alone are PTX, as NVIDIA's "Parallel Thread Execution ISA" spells it.
 */
#include "compiler/codegen/gpu/printer.h"

static const char *text_of(kt_printer *p, const kt_expr *e) {
  return kt_print_scalar(p, e, 0).text;
}

static const char *words_type(kt_printer *p, const kt_expr *word, int count) {
  return count == 1 ? kt_scalar_type(word)
                    : kt_format(p->arena, "%s%d", kt_scalar_type(word), count);
}

static void print_load(kt_printer *p, const kt_intrinsic *load) {
  const char *type = words_type(p, load->results[0], load->result_count);
  const char *value = kt_print_place(p, load->from, type);
  if (!kt_is(load->operands[0], true)) {
    value = kt_format(
        p->arena, "%s ? %s : %s", text_of(p, load->operands[0]), value,
        load->result_count == 1
            ? "0"
            : kt_join_texts(p, type, (const char *[]){"0", "0", "0", "0"}, load->result_count));
  }
  if (load->result_count == 1) {
    kt_print_line(p, "%s = %s;", text_of(p, load->results[0]), value);
    return;
  }
  value = kt_name_value(p, p->scope, type, value).text;
  for (int i = 0; i < load->result_count; i++)
    kt_print_line(p, "%s = %s.%c;", text_of(p, load->results[i]), value, "xyzw"[i]);
}

static void print_store(kt_printer *p, const kt_intrinsic *store) {
  const char *type = words_type(p, store->operands[0], KT_CHUNK_WORDS), *words[KT_CHUNK_WORDS];
  for (int i = 0; i < KT_CHUNK_WORDS; i++) words[i] = text_of(p, store->operands[i]);
  kt_print_line(p, "%s = %s;", kt_print_place(p, store->to, type),
                kt_join_texts(p, type, words, KT_CHUNK_WORDS));
}

/* As an operand of inline PTX, in 32 bits. */
static const char *shared_address(kt_printer *p, kt_address address) {
  p->uses_buffer[address.buffer] = true;
  int64_t size = (int64_t)kt_dtype_size(p->routine->buffers.items[address.buffer].dtype);
  return kt_format(p->arena, "\"r\"((unsigned)__cvta_generic_to_shared(b%d) + %s)", address.buffer,
                   text_of(p, kt_scale(p->pool, address.index, size)));
}

/* The words as operands of inline PTX, whose constraints start with `prefix`. */
static const char *constraints(kt_printer *p, const char *prefix, const kt_expr *const *words,
                               int count) {
  kt_text text = {.arena = p->arena};
  for (int i = 0; i < count; i++) {
    kt_append(&text, "%s\"%s%c\"(%s)", i ? ", " : "", prefix,
              words[i]->type == KT_FLOAT32 ? 'f' : 'r', text_of(p, words[i]));
  }
  return text.data;
}

/* "{%2, %3}" */
static const char *group_of(kt_printer *p, int first, int count) {
  kt_text text = {.arena = p->arena};
  for (int i = 0; i < count; i++) kt_append(&text, "%s%%%d", i ? ", " : "{", first + i);
  kt_append(&text, "}");
  return text.data;
}

static void print_copy(kt_printer *p, const kt_intrinsic *copy) {
  bool is_certain = kt_is(copy->operands[0], true);
  kt_print_line(
      p,
      "asm volatile(\"cp.async.%s.shared.global [%%0], [%%1], 16%s;\" :: %s, \"l\"(&%s)%s : "
      "\"memory\");",
      copy->number ? "ca" : "cg", is_certain ? "" : ", %2", shared_address(p, copy->to),
      kt_print_element(p, copy->from, 0),
      is_certain ? "" : kt_format(p->arena, ", \"r\"(%s ? 16 : 0)", text_of(p, copy->operands[0])));
}

static void print_fragment_load(kt_printer *p, const kt_intrinsic *load) {
  int count = load->result_count;
  kt_print_line(p,
                "asm volatile(\"ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, [%%%d];\" : %s : "
                "%s : \"memory\");",
                count, load->number ? ".trans" : "", group_of(p, 0, count), count,
                constraints(p, "=", load->results, count), shared_address(p, load->from));
}

static void print_product(kt_printer *p, const kt_intrinsic *product) {
  int totals = product->result_count, left = product->number;
  const char *own = group_of(p, 0, totals);
  kt_print_line(p, "asm volatile(\"%s %s, %s, %s, %s;\" : %s : %s);", product->spelling, own,
                group_of(p, totals, left),
                group_of(p, totals + left, product->operand_count - left), own,
                constraints(p, "+", product->results, totals),
                constraints(p, "", product->operands, product->operand_count));
}

static void print_shuffle(kt_printer *p, const kt_intrinsic *shuffle) {
  const kt_expr *result = shuffle->results[0];
  for (int lane = 0; lane < (result->flags & KT_VARIES ? p->lanes : 1); lane++) {
    kt_print_line(p, "%s = __shfl_xor_sync(~0u, %s, %d);", kt_print_scalar(p, result, lane).text,
                  kt_print_scalar(p, shuffle->operands[0], lane).text, shuffle->number);
  }
}

/* One thread's fences order the whole block's accesses, since barriers lie between. The count goes
 * back to 0 with the last arrival, ready for the next kernel. */
static void print_arrival(kt_printer *p, const kt_intrinsic *arrival) {
  const char *is_last = text_of(p, arrival->results[0]),
             *counter = text_of(p, arrival->operands[0]);
  kt_print_line(p, "%s = false;", is_last);
  kt_print_line(p, "__syncthreads();");
  kt_print_line(p, "if (threadIdx.x == 0) {");
  kt_print_line(p, "  __threadfence();");
  kt_print_line(p, "  %s = atomicInc(&counters[%s], %d) == %d;", is_last, counter,
                arrival->number - 1, arrival->number - 1);
  kt_print_line(p, "  if (%s) __threadfence();", is_last);
  kt_print_line(p, "}");
  kt_print_line(p, "%s = __syncthreads_or(%s);", is_last, is_last);
}

void kt_print_intrinsic(kt_printer *p, const kt_intrinsic *intrinsic) {
  const kt_expr *const *results = intrinsic->results, *const *operands = intrinsic->operands;
  switch (intrinsic->kind) {
    case KT_LOAD_WORDS: print_load(p, intrinsic); break;
    case KT_STORE_WORDS: print_store(p, intrinsic); break;
    case KT_START_COPY: print_copy(p, intrinsic); break;
    case KT_COMMIT_COPIES:
      kt_print_line(p, "asm volatile(\"cp.async.commit_group;\" ::: \"memory\");");
      break;
    case KT_AWAIT_COPIES:
      kt_print_line(p, "asm volatile(\"cp.async.wait_group %d;\" ::: \"memory\");",
                    intrinsic->number);
      break;
    case KT_LOAD_FRAGMENTS: print_fragment_load(p, intrinsic); break;
    case KT_MULTIPLY_FRAGMENTS: print_product(p, intrinsic); break;
    case KT_PACK_HALVES:
      p->helpers |= 1U << KT_HALF_HELPERS;
      kt_print_line(p, "%s = pack_halves(%s, %s);", text_of(p, results[0]), text_of(p, operands[0]),
                    text_of(p, operands[1]));
      break;
    case KT_ROUND_TO_TF32:
      kt_print_line(p, "asm(\"cvt.rna.tf32.f32 %%0, %%1;\" : %s : %s);",
                    constraints(p, "=", results, 1), constraints(p, "", operands, 1));
      break;
    case KT_SHUFFLE: print_shuffle(p, intrinsic); break;
    case KT_ARRIVE: print_arrival(p, intrinsic); break;
    case KT_AWAIT_INPUTS: kt_print_line(p, "AWAIT_INPUTS;"); break;
  }
}
