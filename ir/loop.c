/* The builder of loop nests. */
#include "ir/loop.h"

struct kt_open_block {
  kt_statement *statement; /* NULL: it left no statement of its own */
  kt_block *block;         /* where statements go now */
  kt_block *other_side;    /* where they go after kt_else */
};

kt_builder *kt_builder_create(kt_pool *pool) {
  kt_arena *arena = kt_pool_arena(pool);
  kt_builder *b = KT_NEW(arena, kt_builder, 1);
  *b = (kt_builder){
      .pool = pool, .routine = KT_NEW(arena, kt_routine, 1), .next_name = KT_FIRST_LOOP_NAME};
  b->routine->pool = pool;
  return b;
}

int kt_add_buffer(kt_builder *b, const kt_buffer *buffer) {
  KT_PUSH(kt_pool_arena(b->pool), b->routine->buffers, *buffer);
  return b->routine->buffers.count - 1;
}

int kt_add_scratch(kt_builder *b, kt_storage storage, kt_dtype dtype, int64_t elements) {
  return kt_add_buffer(
      b,
      &(kt_buffer){.storage = storage, .dtype = dtype, .elements = elements, .is_written = true});
}

int kt_routine_argument_count(const kt_routine *routine) {
  int count = 0;
  while (count < routine->buffers.count && routine->buffers.items[count].storage != KT_SHARED) {
    count++;
  }
  return count;
}

size_t kt_shared_offset(const kt_routine *routine, int buffer) {
  int64_t offset = 0;
  for (int i = kt_routine_argument_count(routine); i < buffer; i++) {
    const kt_buffer *before = &routine->buffers.items[i];
    offset += kt_round_up(before->elements * (int64_t)kt_dtype_size(before->dtype), 64);
  }
  return (size_t)offset;
}

static void open_block(kt_builder *b, struct kt_open_block block) {
  KT_PUSH(kt_pool_arena(b->pool), b->open, block);
}

static struct kt_open_block *innermost(const kt_builder *b) {
  return &b->open.items[b->open.count - 1];
}

/* A block that belongs to no kernel, for statements that can never run. */
static kt_block *nowhere(const kt_builder *b) {
  return KT_NEW(kt_pool_arena(b->pool), kt_block, 1);
}

static const kt_expr *new_variable(kt_builder *b, int64_t least, int64_t most) {
  return kt_variable(b->pool, b->next_name++, least, most);
}

kt_kernel *kt_begin_kernel(kt_builder *b, int64_t tasks, int block_threads, int lanes) {
  kt_arena *arena = kt_pool_arena(b->pool);
  b->kernel = KT_NEW(arena, kt_kernel, 1);
  *b->kernel = (kt_kernel){.tasks = tasks,
                           .block_threads = block_threads,
                           .lanes = lanes,
                           .task = new_variable(b, 0, tasks - 1)};
  b->kernel->thread = new_variable(b, 0, block_threads - 1);
  KT_PUSH(arena, b->routine->kernels, b->kernel);
  b->open.count = 0;
  open_block(b, (struct kt_open_block){.block = &b->kernel->body});
  return b->kernel;
}

kt_statement *kt_add_statement(kt_builder *b, kt_statement model) {
  kt_statement *statement = kt_duplicate(kt_pool_arena(b->pool), &model, sizeof model);
  kt_block *block = innermost(b)->block;
  *(block->last ? &block->last->next : &block->first) = statement;
  return block->last = statement;
}

static void open_statement(kt_builder *b, kt_statement model) {
  kt_statement *statement = kt_add_statement(b, model);
  open_block(b, (struct kt_open_block){.statement = statement,
                                       .block = &statement->body,
                                       .other_side = &statement->otherwise});
}

const kt_expr *kt_for(kt_builder *b, const kt_expr *begin, const kt_expr *end) {
  const kt_expr *variable = new_variable(b, begin->least, end->most - 1);
  if (variable->op == KT_CONSTANT) {
    kt_if(b, kt_binary(b->pool, KT_LESS, begin, end));
  } else {
    open_statement(
        b, (kt_statement){.kind = KT_FOR, .variable = variable, .index = begin, .value = end});
  }
  return variable;
}

const kt_expr *kt_for_range(kt_builder *b, int64_t begin, int64_t end) {
  return kt_for(b, kt_int(b->pool, begin), kt_int(b->pool, end));
}

void kt_unroll(kt_builder *b, int factor) {
  if (innermost(b)->statement) innermost(b)->statement->unroll = factor;
}

void kt_if(kt_builder *b, const kt_expr *condition) {
  if (condition->op != KT_CONSTANT) {
    open_statement(b, (kt_statement){.kind = KT_IF, .value = condition});
    return;
  }
  kt_block *here = innermost(b)->block;
  open_block(b, (struct kt_open_block){.statement = NULL,
                                       .block = condition->number ? here : nowhere(b),
                                       .other_side = condition->number ? nowhere(b) : here});
}

void kt_else(kt_builder *b) {
  innermost(b)->block = innermost(b)->other_side;
}

void kt_end(kt_builder *b) {
  b->open.count--;
}

const kt_expr *kt_let(kt_builder *b, const kt_expr *value, int64_t least, int64_t most) {
  least = kt_greater(least, value->least), most = kt_lesser(most, value->most);
  bool nothing_new = value->op == KT_VARIABLE && least == value->least && most == value->most;
  const kt_expr *variable = nothing_new ? value : new_variable(b, least, most);
  if (nothing_new || variable->op == KT_CONSTANT) {
    open_block(b, (struct kt_open_block){.block = innermost(b)->block});
  } else {
    open_statement(b, (kt_statement){.kind = KT_LET, .variable = variable, .value = value});
  }
  return variable;
}

const kt_expr *kt_unset_local(kt_builder *b, const kt_expr *model) {
  const kt_expr *local =
      kt_make(b->pool, &(kt_expr){.op = KT_LOCAL,
                                  .type = model->type,
                                  .number = b->next_name++,
                                  .flags = b->kernel->lanes == 1 ? 0 : model->flags & KT_VARIES,
                                  .least = model->least,
                                  .most = model->most});
  KT_PUSH(kt_pool_arena(b->pool), b->kernel->locals, local);
  return local;
}

const kt_expr *kt_unset_word(kt_builder *b, kt_dtype type) {
  if (kt_is_float(type)) return kt_unset_local(b, &(kt_expr){.type = KT_FLOAT32});
  return kt_unset_local(b, &(kt_expr){.type = KT_INT64, .least = INT32_MIN, .most = INT32_MAX});
}

static const kt_expr *new_local(kt_builder *b, const kt_expr *initial, kt_expr model) {
  model.type = initial->type;
  const kt_expr *local = kt_unset_local(b, &model);
  kt_assign(b, local, initial);
  return local;
}

const kt_expr *kt_local(kt_builder *b, const kt_expr *initial, bool varies) {
  return new_local(b, initial, (kt_expr){.flags = varies ? KT_VARIES : 0});
}

const kt_expr *kt_bounded_local(kt_builder *b, const kt_expr *initial, int64_t least,
                                int64_t most) {
  return new_local(b, initial, (kt_expr){.flags = KT_VARIES, .least = least, .most = most});
}

void kt_assign(kt_builder *b, const kt_expr *local, const kt_expr *value) {
  kt_add_statement(b, (kt_statement){.kind = KT_ASSIGN, .variable = local, .value = value});
}

const kt_expr *kt_fold_lanes(kt_builder *b, kt_reducer reducer, const kt_expr *vector) {
  if (b->kernel->lanes == 1) return kt_local(b, vector, false);
  const kt_expr *local = kt_local(b, kt_zero(b->pool, vector->type), false);
  kt_add_statement(
      b, (kt_statement){.kind = KT_FOLD, .variable = local, .value = vector, .reducer = reducer});
  return local;
}

const kt_expr *kt_lane(kt_builder *b, int64_t active) {
  if (active <= 1) return kt_int(b->pool, 0);
  return kt_make(b->pool, &(kt_expr){.op = KT_LANE, .type = KT_INT64, .most = active - 1});
}

const kt_expr *kt_read(kt_builder *b, int buffer, const kt_expr *index, const kt_expr *wanted) {
  const kt_buffer *source = &b->routine->buffers.items[buffer];
  const kt_expr *operands[] = {index, wanted ? wanted : kt_bool(b->pool, true)};
  kt_expr read = kt_access_of(KT_READ, source->dtype);
  read.number = buffer, read.count = 2, read.operands = operands;
  read.flags = source->is_written ? KT_CHANGES : 0;
  return kt_make(b->pool, &read);
}

void kt_store(kt_builder *b, int buffer, const kt_expr *index, const kt_expr *value) {
  kt_add_statement(
      b, (kt_statement){.kind = KT_STORE, .index = index, .value = value, .buffer = buffer});
}

void kt_prefetch_at(kt_builder *b, int buffer, const kt_expr *index, kt_prefetch hint) {
  kt_add_statement(
      b, (kt_statement){.kind = KT_PREFETCH, .index = index, .buffer = buffer, .hint = hint});
}

void kt_barrier(kt_builder *b) {
  kt_add_statement(b, (kt_statement){.kind = KT_BARRIER});
}

void kt_call_kernel(kt_builder *b, const kt_call_site *site, const kt_expr *begin,
                    const kt_expr *end) {
  kt_arena *arena = kt_pool_arena(b->pool);
  kt_routine *routine = b->routine;
  bool is_known = false;
  for (int i = 0; i < routine->callees.count; i++)
    is_known |= routine->callees.items[i] == site->callee;
  if (!is_known) KT_PUSH(arena, routine->callees, site->callee);
  routine->features |= site->callee->features;
  routine->uses_tensor_cores |= site->callee->uses_tensor_cores;
  kt_add_statement(b, (kt_statement){.kind = KT_CALL,
                                     .index = begin,
                                     .value = end,
                                     .call = kt_duplicate(arena, site, sizeof *site)});
}

void kt_clear_matrix(kt_builder *b, int matrix) {
  kt_add_statement(b, (kt_statement){.kind = KT_CLEAR_MATRIX, .matrices = {matrix}});
}

static kt_statement *move_matrix(kt_builder *b, kt_statement_kind kind, int matrix,
                                 kt_matrix_place place) {
  return kt_add_statement(b, (kt_statement){.kind = kind,
                                            .index = place.index,
                                            .value = kt_int(b->pool, place.stride),
                                            .buffer = place.buffer,
                                            .matrices = {matrix}});
}

void kt_load_matrix(kt_builder *b, int matrix, kt_matrix_place from, bool is_streamed) {
  move_matrix(b, KT_LOAD_MATRIX, matrix, from)->hint = is_streamed ? KT_TO_LEVEL_2 : KT_TO_LEVEL_1;
}

void kt_store_matrix(kt_builder *b, int matrix, kt_matrix_place to) {
  move_matrix(b, KT_STORE_MATRIX, matrix, to);
}

void kt_multiply_matrices(kt_builder *b, int total, int left, int right) {
  kt_add_statement(b, (kt_statement){.kind = KT_MULTIPLY_MATRIX, .matrices = {total, left, right}});
}
