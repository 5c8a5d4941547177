/* The verifier of loop nests. A failure here is a bug in a template. */
#include "ir/intrinsics.h"

typedef struct scope {
  const kt_expr *variable;
  const struct scope *outer;
} scope;

typedef struct verifier {
  const kt_routine *routine;
  const kt_kernel *kernel;
  kt_arena *arena;
} verifier;

static kt_status require(bool holds, const char *otherwise) {
  return holds ? NULL : kt_fail(KT_INTERNAL, "a template built a bad loop nest: %s", otherwise);
}

static kt_status verify_expr(const verifier *v, const kt_expr *root, const scope *visible) {
  kt_expr_list nodes = {0};
  kt_collect(v->arena, root, KT_OP_COUNT, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    const kt_expr *e = nodes.items[i];
    const scope *owner = visible;
    while (e->op == KT_VARIABLE && owner && owner->variable != e) owner = owner->outer;
    KT_TRY(require(owner != NULL, "a variable is used outside its loop"));
    KT_TRY(require(e->op != KT_LOAD, "a tensor is loaded without a layout"));
    KT_TRY(require((e->op != KT_QUAD && e->op != KT_PAIR) || e->operands[0]->op == KT_READ,
                   "a word is not read from memory"));
    KT_TRY(require(e->op != KT_LANE || e->most < v->kernel->lanes, "a vector has too many lanes"));
    KT_TRY(require(e->op != KT_READ || e->number < v->routine->buffers.count,
                   "a buffer does not exist"));
  }
  return NULL;
}

static bool varies(const kt_expr *e) {
  return e && (e->flags & KT_VARIES);
}

static kt_status verify_matrices(const verifier *v, const kt_statement *s) {
  const kt_matrix_shape *all = v->kernel->matrices;
  KT_TRY(require(all && all[s->matrices[0]].rows > 0, "a matrix register has no shape"));
  if (s->kind != KT_MULTIPLY_MATRIX)
    return require(!varies(s->index), "a matrix varies between lanes");
  kt_matrix_shape total = all[s->matrices[0]], left = all[s->matrices[1]],
                  right = all[s->matrices[2]];
  return require(total.rows == left.rows && total.row_bytes == right.row_bytes &&
                     left.row_bytes == 4 * right.rows,
                 "the shapes of a product do not fit");
}

static kt_status verify_statement(const verifier *v, const kt_statement *s) {
  switch (s->kind) {
    case KT_FOR:
    case KT_LET:
    case KT_IF:
      KT_TRY(require(!varies(s->index) && !varies(s->value), "control flow varies between lanes"));
      return require(s->value->type == (s->kind == KT_IF ? KT_BOOL : KT_INT64),
                     "a bound or a condition has the wrong type");
    case KT_ASSIGN:
      return require(s->variable->type == s->value->type &&
                         (varies(s->variable) || !varies(s->value)),
                     "a local is given a value of another type");
    case KT_FOLD: return require(varies(s->value), "there are no lanes to fold");
    case KT_STORE: {
      const kt_buffer *buffer = &v->routine->buffers.items[s->buffer];
      return require(buffer->is_written && kt_value_type(buffer->dtype) == s->value->type,
                     "a store is to a read-only buffer, or of the wrong type");
    }
    case KT_PREFETCH: return require(!varies(s->index), "a prefetch varies between lanes");
    case KT_CALL:
      return require(s->call->callee->kernels.items[s->call->kernel]->block_threads ==
                         v->kernel->block_threads,
                     "a kernel calls one with another size of block");
    case KT_CLEAR_MATRIX:
    case KT_LOAD_MATRIX:
    case KT_STORE_MATRIX:
    case KT_MULTIPLY_MATRIX: return verify_matrices(v, s);
    case KT_INTRINSIC:
    case KT_BARRIER: break;
  }
  return require(v->kernel->block_threads > 0, "a CPU kernel has a GPU's statement");
}

static kt_status verify_block(const verifier *v, const kt_block *block, const scope *visible) {
  for (const kt_statement *s = block->first; s; s = s->next) {
    KT_TRY(verify_statement(v, s));
    KT_TRY(verify_expr(v, s->index, visible));
    KT_TRY(verify_expr(v, s->value, visible));
    kt_expr_list parts =
        s->intrinsic ? kt_intrinsic_parts(v->arena, s->intrinsic) : (kt_expr_list){0};
    for (int i = 0; i < parts.count; i++) KT_TRY(verify_expr(v, parts.items[i], visible));
    KT_TRY(verify_block(v, &s->body, &(scope){.variable = s->variable, .outer = visible}));
    KT_TRY(verify_block(v, &s->otherwise, visible));
  }
  return NULL;
}

kt_status kt_verify_routine(const kt_routine *routine) {
  for (int i = kt_routine_argument_count(routine); i < routine->buffers.count; i++) {
    KT_TRY(require(routine->buffers.items[i].storage == KT_SHARED, "an argument comes too late"));
  }
  for (int i = 0; i < routine->callees.count; i++)
    KT_TRY(kt_verify_routine(routine->callees.items[i]));
  for (int i = 0; i < routine->kernels.count; i++) {
    const kt_kernel *kernel = routine->kernels.items[i];
    verifier v = {.routine = routine, .kernel = kernel, .arena = kt_pool_arena(routine->pool)};
    KT_TRY(require(kernel->tasks >= 1 && kernel->tasks <= INT32_MAX, "too few or too many tasks"));
    const scope *visible =
        &(scope){.variable = kernel->thread, .outer = &(scope){.variable = kernel->task}};
    for (int p = 0; p < routine->parameters.count; p++) {
      visible = kt_duplicate(v.arena,
                             &(scope){.variable = routine->parameters.items[p], .outer = visible},
                             sizeof *visible);
    }
    KT_TRY(verify_block(&v, &kernel->body, visible));
  }
  return NULL;
}
