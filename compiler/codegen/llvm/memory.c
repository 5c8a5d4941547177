/* Reads, stores and prefetches. No lane that is unused or unwanted touches memory. */
#include <llvm/Config/llvm-config.h>

#include "compiler/codegen/llvm/emitter.h"
#include "ir/rewrite.h"

typedef struct access {
  int buffer;
  const kt_expr *index;
  kt_lane_walk walk;
  kt_dtype dtype;
  LLVMTypeRef element;
  unsigned alignment;
} access;

static access access_of(const kt_emitter *e, int buffer, const kt_expr *index) {
  kt_dtype dtype = e->routine->buffers.items[buffer].dtype;
  return (access){.buffer = buffer,
                  .index = index,
                  .walk = kt_walk_lanes(e->routine->pool, index),
                  .dtype = dtype,
                  .element = kt_memory_type(e, dtype),
                  .alignment = (unsigned)kt_dtype_size(dtype)};
}

/* The terms of `index` that move with the innermost loop. */
static const kt_expr *moving_part(const kt_emitter *e, const kt_expr *index) {
  kt_pool *pool = e->routine->pool;
  const kt_expr *part = kt_int(pool, 0);
  bool is_sum = index->op == KT_SUM;
  for (int i = 0; e->counter->op == KT_VARIABLE && i < (is_sum ? index->count : 1); i++) {
    const kt_expr *term = is_sum ? index->operands[i] : index;
    if (!kt_uses(term, (int)e->counter->number)) continue;
    part = kt_step(pool, term, is_sum ? index->factors[i] : 1, part);
  }
  return part;
}

static LLVMValueRef advanced(kt_emitter *e, const access *a, LLVMValueRef address,
                             const kt_expr *offset) {
  if (kt_is(offset, 0)) return address;
  LLVMValueRef elements = kt_emit(e, offset);
  return LLVMBuildGEP2(e->builder, a->element, address, &elements, 1, "");
}

/* The part that stands still is frozen, or LLVM's strength reduction would spend half the time of
 * a build on regrouping its terms. The constant comes last, so that neighbours share a pointer. */
static LLVMValueRef address_of_first(kt_emitter *e, const access *a) {
  kt_pool *pool = e->routine->pool;
  const kt_expr *constant = kt_int(pool, kt_constant_term(a->walk.first));
  const kt_expr *moving = moving_part(e, a->walk.first);
  const kt_expr *still = kt_sub(pool, kt_sub(pool, a->walk.first, constant), moving);
  LLVMValueRef base = LLVMBuildFreeze(e->builder, advanced(e, a, e->buffers[a->buffer], still), "");
  return advanced(e, a, advanced(e, a, base, moving), constant);
}

static LLVMValueRef addresses_of_all(kt_emitter *e, const access *a) {
  bool is_near = a->walk.is_regular && a->walk.stride > INT32_MIN / KT_MOST_LANES &&
                 a->walk.stride < INT32_MAX / KT_MOST_LANES;
  LLVMValueRef base = is_near ? address_of_first(e, a) : e->buffers[a->buffer];
  LLVMValueRef offsets = is_near ? kt_ramp(LLVMVectorType(e->int32, e->lanes), 0, a->walk.stride)
                                 : kt_emit(e, a->index);
  return LLVMBuildGEP2(e->builder, a->element, base, &offsets, 1, "");
}

static bool is_whole(const kt_emitter *e, const access *a) {
  return a->walk.active == 0 || a->walk.active == (int)e->lanes;
}

static LLVMValueRef zeros_of(kt_emitter *e) {
  LLVMValueRef zeros = LLVMGetNamedGlobal(e->module, "zeros");
  if (!zeros) {
    LLVMTypeRef type = LLVMArrayType2(e->int64, KT_MOST_LANES);
    zeros = LLVMAddGlobal(e->module, type, "zeros");
    LLVMSetInitializer(zeros, LLVMConstNull(type));
    LLVMSetGlobalConstant(zeros, true);
    LLVMSetLinkage(zeros, LLVMPrivateLinkage);
  }
  return zeros;
}

/* `address` if `wanted` holds, and otherwise that of some zeros: a choice with no branch. */
static LLVMValueRef address_if(kt_emitter *e, const kt_expr *wanted, LLVMValueRef address) {
  if (kt_is(wanted, true)) return address;
  return LLVMBuildSelect(e->builder, kt_emit(e, wanted), address, zeros_of(e), "");
}

static LLVMValueRef load(kt_emitter *e, const access *a, LLVMTypeRef type, LLVMValueRef address) {
  LLVMValueRef value = LLVMBuildLoad2(e->builder, type, address, "");
  LLVMSetAlignment(value, a->alignment);
  return value;
}

/* Calls a masked load, store, gather or scatter. Its arguments are the value if it stores, the
 * address, the mask, and what unwanted lanes get if it loads. The alignment came after the address
 * until LLVM 22 made it an attribute of that. */
static LLVMValueRef call_masked(kt_emitter *e, const access *a, const char *name,
                                LLVMValueRef stored, LLVMValueRef address, LLVMValueRef mask) {
  bool takes_alignment = LLVM_VERSION_MAJOR < 22;
  LLVMTypeRef types[] = {LLVMVectorType(a->element, e->lanes), LLVMTypeOf(address)};
  LLVMValueRef arguments[4];
  int count = 0;
  if (stored) arguments[count++] = stored;
  arguments[count++] = address;
  LLVMAttributeIndex address_index = (LLVMAttributeIndex)count; /* they count from 1 */
  if (takes_alignment) arguments[count++] = kt_integer_constant(e->int32, a->alignment);
  arguments[count++] = mask;
  if (!stored) arguments[count++] = LLVMConstNull(types[0]);
  LLVMValueRef call = kt_call_overloaded(e, name, types, KT_COUNT(types), arguments, count);
  if (!takes_alignment) LLVMSetInstrParamAlignment(call, address_index, a->alignment);
  return call;
}

static LLVMValueRef load_masked(kt_emitter *e, const access *a, LLVMValueRef address,
                                LLVMValueRef mask) {
  const char *name = kt_is_vector(LLVMTypeOf(address)) ? "llvm.masked.gather" : "llvm.masked.load";
  return call_masked(e, a, name, NULL, address, mask);
}

/* Half a vector, or a quarter, is one plain move, which touches no cache line beyond it. Where a
 * mask cannot select narrow elements, LLVM would move them one by one, but it moves a shorter
 * vector in a few large pieces. */
static bool prefers_short_vector(const kt_emitter *e, const access *a, int64_t count) {
  return kt_is_power_of_two(count) || (kt_is_narrow(a->dtype) && !e->target->has_masks);
}

/* `count` elements from `address` on. */
static LLVMValueRef load_run(kt_emitter *e, const access *a, LLVMValueRef address, int64_t count) {
  if (count >= e->lanes) return load(e, a, LLVMVectorType(a->element, e->lanes), address);
  if (prefers_short_vector(e, a, count)) {
    return kt_resize_vector(e, load(e, a, LLVMVectorType(a->element, (unsigned)count), address),
                            e->lanes);
  }
  return load_masked(e, a, address, kt_lane_mask(e, (int)count));
}

static LLVMValueRef load_shuffled(kt_emitter *e, access a, const kt_lane_runs *runs,
                                  const kt_expr *wanted) {
  int64_t lanes = e->lanes;
  LLVMValueRef result = NULL, picks[KT_MOST_LANES];
  for (int run = 0; run < runs->count; run++) {
    a.walk.first = kt_offset(e->routine->pool, runs->first, runs->starts[run]);
    LLVMValueRef part =
        load_run(e, &a, address_if(e, wanted, address_of_first(e, &a)), runs->length);
    if (a.walk.is_regular && a.walk.stride == 1) return part;
    for (int64_t i = 0; i < lanes; i++) {
      int64_t at = i < a.walk.active ? runs->offsets[i] - runs->starts[run] : -1;
      picks[i] = kt_integer_constant(e->int32, at >= 0 && at < lanes ? lanes + at : i);
    }
    result = LLVMBuildShuffleVector(e->builder, result ? result : part, part,
                                    LLVMConstVector(picks, e->lanes), "");
  }
  return result;
}

/* A masked load from a page that is not there takes a hundred times as long, though it wants no
 * lane. So a run that can stray pages from its buffer is turned aside whenever it lies outside. */
static LLVMValueRef address_of_masked_run(kt_emitter *e, const access *a) {
  enum { NEAR = 1024 };
  kt_pool *pool = e->routine->pool;
  int64_t elements = e->routine->buffers.items[a->buffer].elements, reach = e->lanes - 1;
  const kt_expr *first = a->walk.first;
  if (first->least >= -NEAR && first->most < elements + NEAR) return address_of_first(e, a);
  const kt_expr *overlaps = kt_inside(pool, kt_offset(pool, first, reach), elements + reach);
  return address_if(e, overlaps, address_of_first(e, a));
}

/* Lane by lane, at constant offsets. A gather instruction is several times slower on AMD's cores,
 * and on Intel's with the microcode against Downfall. For one that it has to take apart, LLVM would
 * work out a vector of addresses first. */
static LLVMValueRef load_strided(kt_emitter *e, const access *a) {
  LLVMValueRef first = address_of_first(e, a),
               all = LLVMConstNull(LLVMVectorType(a->element, e->lanes));
  for (int i = 0; i < a->walk.active; i++) {
    LLVMValueRef address = advanced(e, a, first, kt_int(e->routine->pool, i * a->walk.stride));
    all = LLVMBuildInsertElement(e->builder, all, load(e, a, a->element, address),
                                 kt_integer_constant(e->int32, i), "");
  }
  return all;
}

/* x86 makes one instruction of this. */
static LLVMValueRef permute(kt_emitter *e, LLVMValueRef vector, LLVMValueRef picks) {
  LLVMValueRef all = LLVMGetPoison(LLVMTypeOf(vector));
  for (unsigned i = 0; i < e->lanes; i++) {
    LLVMValueRef lane = kt_integer_constant(e->int32, i);
    LLVMValueRef pick = LLVMBuildExtractElement(e->builder, picks, lane, "");
    all = LLVMBuildInsertElement(e->builder, all,
                                 LLVMBuildExtractElement(e->builder, vector, pick, ""), lane, "");
  }
  return all;
}

/* A load and a permutation for each vector's length of `reach`, in a loop that this block enters.
 */
static LLVMValueRef load_permuted(kt_emitter *e, const access *a, LLVMValueRef address,
                                  LLVMValueRef offsets, LLVMValueRef reach,
                                  LLVMBasicBlockRef after) {
  LLVMBuilderRef b = e->builder;
  LLVMTypeRef words = LLVMTypeOf(offsets), vector = LLVMVectorType(a->element, e->lanes);
  LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(b), kt_new_block(e, "runs")};
  LLVMBuildBr(b, from[1]);
  kt_continue_at(e, from[1]);
  LLVMValueRef done = LLVMBuildPhi(b, e->int32, ""), so_far = LLVMBuildPhi(b, vector, "");
  LLVMValueRef left = kt_emit_conversion(e, LLVMBuildSub(b, reach, done, ""), words);
  LLVMValueRef run = load_masked(e, a, LLVMBuildGEP2(b, a->element, address, &done, 1, ""),
                                 LLVMBuildICmp(b, LLVMIntSLE, kt_ramp(words, 0, 1), left, ""));
  /* Frozen, or LLVM would work each lane's out apart, and no longer see a permutation. */
  LLVMValueRef picks =
      LLVMBuildFreeze(b, LLVMBuildSub(b, offsets, kt_emit_conversion(e, done, words), ""), "");
  LLVMValueRef is_ahead = LLVMBuildICmp(b, LLVMIntSGE, picks, LLVMConstNull(words), "");
  LLVMValueRef all = LLVMBuildSelect(b, is_ahead, permute(e, run, picks), so_far, "");
  LLVMValueRef next = LLVMBuildAdd(b, done, kt_integer_constant(e->int32, e->lanes), "");
  LLVMAddIncoming(done, (LLVMValueRef[]){LLVMConstNull(e->int32), next}, from, 2);
  LLVMAddIncoming(so_far, (LLVMValueRef[]){LLVMConstNull(vector), all}, from, 2);
  LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLE, next, reach, ""), from[1], after);
  return all;
}

/* With no branch: a lane that is not wanted reads zeros. */
static LLVMValueRef load_each_lane(kt_emitter *e, const access *a, LLVMValueRef start,
                                   LLVMValueRef places, LLVMValueRef mask) {
  LLVMBuilderRef b = e->builder;
  LLVMValueRef all = LLVMConstNull(LLVMVectorType(a->element, e->lanes));
  for (unsigned i = 0; i < e->lanes; i++) {
    LLVMValueRef lane = kt_integer_constant(e->int32, i),
                 place = LLVMBuildExtractElement(b, places, lane, "");
    LLVMValueRef address =
        LLVMBuildSelect(b, LLVMBuildExtractElement(b, mask, lane, ""),
                        LLVMBuildGEP2(b, a->element, start, &place, 1, ""), zeros_of(e), "");
    all = LLVMBuildInsertElement(b, all, load(e, a, a->element, address), lane, "");
  }
  return all;
}

/* Where an axis is resized, the lanes' elements lie within a few vectors of the first one's. Then
 * loads and permutations take the place of the gather, and elsewhere plain loads do. */
static LLVMValueRef load_nearby(kt_emitter *e, const access *a, const kt_expr *term,
                                LLVMValueRef mask) {
  LLVMBuilderRef b = e->builder;
  LLVMTypeRef words = LLVMVectorType(e->int32, e->lanes);
  LLVMValueRef zero = LLVMConstNull(e->int32), places = kt_emit_as(e, term, words);
  LLVMValueRef start =
      advanced(e, a, e->buffers[a->buffer], kt_sub(e->routine->pool, a->index, term));
  if (a->dtype != KT_FLOAT32 || !kt_target_has(e->target, KT_CPU_AVX2))
    return load_each_lane(e, a, start, places, mask);
  LLVMValueRef first = LLVMBuildExtractElement(b, places, zero, "");
  LLVMValueRef offsets = LLVMBuildSub(b, places, kt_emit_conversion(e, first, words), "");
  offsets = LLVMBuildSelect(b, mask, offsets, LLVMConstNull(words), "");
  LLVMValueRef reach = kt_call_intrinsic(e, "llvm.vector.reduce.umax", &offsets, 1);
  LLVMValueRef is_near = LLVMBuildICmp(
      b, LLVMIntULT, reach, kt_integer_constant(e->int32, KT_MOST_LANE_RUNS * e->lanes), "");
  LLVMBasicBlockRef sides[] = {kt_new_block(e, "near"), kt_new_block(e, "far")},
                    after = kt_new_block(e, "after");
  LLVMBuildCondBr(b, LLVMBuildAnd(b, is_near, LLVMBuildExtractElement(b, mask, zero, ""), ""),
                  sides[0], sides[1]);
  LLVMValueRef values[2];
  kt_continue_at(e, sides[0]);
  values[0] = load_permuted(e, a, LLVMBuildGEP2(b, a->element, start, &first, 1, ""), offsets,
                            reach, after);
  sides[0] = LLVMGetInsertBlock(b);
  kt_continue_at(e, sides[1]);
  values[1] = load_each_lane(e, a, start, places, mask);
  LLVMBuildBr(b, after);
  kt_continue_at(e, after);
  LLVMValueRef chosen = LLVMBuildPhi(b, LLVMTypeOf(values[0]), "");
  LLVMAddIncoming(chosen, values, sides, 2);
  return LLVMBuildSelect(b, mask, chosen, LLVMConstNull(LLVMTypeOf(chosen)), "");
}

static LLVMValueRef load_elements(kt_emitter *e, const kt_expr *read) {
  const kt_expr *wanted = read->operands[1];
  access a = access_of(e, (int)read->number, read->operands[0]);
  if (!(read->flags & KT_VARIES))
    return load(e, &a, a.element, address_if(e, wanted, address_of_first(e, &a)));
  kt_lane_runs runs;
  if (!(wanted->flags & KT_VARIES) &&
      kt_find_lane_runs(e->routine->pool, a.index, (int)e->lanes, &runs)) {
    return load_shuffled(e, a, &runs, wanted);
  }
  if (kt_is(wanted, true) && a.walk.is_regular && a.walk.stride != 1) return load_strided(e, &a);
  LLVMValueRef mask = kt_lane_mask(e, kt_active_lanes(read));
  mask = LLVMBuildAnd(e->builder, kt_emit_as(e, wanted, LLVMTypeOf(mask)), mask, "");
  const kt_expr *term = kt_clamped_term(a.index);
  if (term) return load_nearby(e, &a, term, mask);
  bool is_run = a.walk.is_regular && a.walk.stride == 1;
  return load_masked(e, &a, is_run ? address_of_masked_run(e, &a) : addresses_of_all(e, &a), mask);
}

LLVMValueRef kt_emit_read(kt_emitter *e, const kt_expr *read) {
  kt_dtype dtype = e->routine->buffers.items[read->number].dtype;
  return kt_emit_conversion(e, kt_emit_widening(e, dtype, load_elements(e, read)),
                            kt_type_of(e, read));
}

/* The elements as one integer for each lane. */
static LLVMValueRef load_groups(kt_emitter *e, const kt_expr *read, int count) {
  const kt_expr *wanted = read->operands[1];
  access a = access_of(e, (int)read->number, read->operands[0]), groups = a;
  groups.element = LLVMIntTypeInContext(e->context, 8 * a.alignment * (unsigned)count);
  if (!(read->flags & KT_VARIES)) {
    return load(e, &a, groups.element, address_if(e, wanted, address_of_first(e, &a)));
  }
  if (!(wanted->flags & KT_VARIES) && a.walk.is_regular && a.walk.stride == count) {
    return load_run(e, &groups, address_if(e, wanted, address_of_first(e, &a)), a.walk.active);
  }
  LLVMValueRef mask = kt_lane_mask(e, kt_active_lanes(read));
  mask = LLVMBuildAnd(e->builder, kt_emit_as(e, wanted, LLVMTypeOf(mask)), mask, "");
  return load_masked(e, &groups, addresses_of_all(e, &a), mask);
}

LLVMValueRef kt_emit_word(kt_emitter *e, const kt_expr *word) {
  const kt_expr *read = word->operands[0];
  const kt_dtype_traits *traits = kt_traits_of(e->routine->buffers.items[read->number].dtype);
  int count = word->op == KT_QUAD ? 4 : 2;
  LLVMValueRef groups = load_groups(e, read, count);
  if (traits->bits * count == 32) return groups;
  unsigned parts = 2 * (read->flags & KT_VARIES ? e->lanes : 1);
  LLVMValueRef bytes = LLVMBuildBitCast(e->builder, groups, LLVMVectorType(e->byte, parts), "");
  LLVMValueRef halves = LLVMBuildIntCast2(e->builder, bytes,
                                          LLVMVectorType(LLVMInt16TypeInContext(e->context), parts),
                                          traits->kind == KT_SIGNED_KIND, "");
  return LLVMBuildBitCast(e->builder, halves, kt_shaped_like(e->int32, LLVMTypeOf(groups)), "");
}

void kt_store_elements(kt_emitter *e, const kt_statement *store, LLVMValueRef elements) {
  access a = access_of(e, store->buffer, store->index);
  bool is_run = !(store->index->flags & KT_VARIES) || (a.walk.is_regular && a.walk.stride == 1);
  LLVMValueRef address = is_run ? address_of_first(e, &a) : addresses_of_all(e, &a);
  if (is_run && (is_whole(e, &a) || prefers_short_vector(e, &a, a.walk.active))) {
    if (!is_whole(e, &a)) elements = kt_resize_vector(e, elements, (unsigned)a.walk.active);
    LLVMSetAlignment(LLVMBuildStore(e->builder, elements, address), a.alignment);
    return;
  }
  call_masked(e, &a, is_run ? "llvm.masked.store" : "llvm.masked.scatter", elements, address,
              kt_lane_mask(e, a.walk.active));
}

void kt_emit_store(kt_emitter *e, const kt_statement *store) {
  kt_dtype dtype = e->routine->buffers.items[store->buffer].dtype;
  bool is_scalar = !(store->index->flags & KT_VARIES);
  bool rounds_twice = dtype == KT_FLOAT16 && store->value->op == KT_TO_FLOAT16;
  LLVMValueRef value = kt_emit(e, rounds_twice ? store->value->operands[0] : store->value);
  if (is_scalar && (store->value->flags & KT_VARIES)) {
    value = LLVMBuildExtractElement(e->builder, value, LLVMConstNull(e->int32), "");
  }
  LLVMTypeRef element = kt_memory_type(e, dtype);
  value = kt_emit_narrowing(e, dtype, value);
  kt_store_elements(
      e, store,
      kt_emit_conversion(e, value, is_scalar ? element : LLVMVectorType(element, e->lanes)));
}

LLVMValueRef kt_emit_address(kt_emitter *e, int buffer, const kt_expr *index) {
  access a = access_of(e, buffer, index);
  return address_of_first(e, &a);
}

void kt_emit_prefetch(kt_emitter *e, const kt_statement *prefetch) {
  enum { KEEP_IN_LEVEL_2 = 2, KEEP_IN_LEVEL_1 = 3, DATA = 1 };
  LLVMValueRef arguments[] = {kt_emit_address(e, prefetch->buffer, prefetch->index),
                              kt_integer_constant(e->int32, prefetch->hint == KT_FOR_WRITING),
                              kt_integer_constant(e->int32, prefetch->hint == KT_TO_LEVEL_2
                                                                ? KEEP_IN_LEVEL_2
                                                                : KEEP_IN_LEVEL_1),
                              kt_integer_constant(e->int32, DATA)};
  kt_call_intrinsic(e, "llvm.prefetch", arguments, KT_COUNT(arguments));
}
