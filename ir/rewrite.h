/* Walking, questioning and rebuilding expressions. */
#ifndef KT_IR_REWRITE_H
#define KT_IR_REWRITE_H

#include "ir/expr.h"

/* Gets a node, already rebuilt in `pool` from rewritten operands, whose original had the op that
 * the rewrite asked for. Returns it or its replacement. Only the kinds that simplification keeps
 * are of use here: variables, loads and locals. */
typedef const kt_expr *(*kt_rewriter)(kt_pool *pool, const kt_expr *node, void *context);

/* Rebuilds `e`, which may belong to another pool, in `pool` from the leaves up, passing each node
 * of kind `op` through `rewriter` once. NULL gives NULL. */
const kt_expr *kt_rewrite(kt_pool *pool, const kt_expr *e, kt_op op, kt_rewriter rewriter,
                          void *context);

/* Replaces, all at once, each variable whose name is below `count` and whose entry is not NULL. */
const kt_expr *kt_substitute(kt_pool *pool, const kt_expr *e, int count,
                             const kt_expr *const *values);

/* Replaces `from` by `to`; all three are in `pool`. */
const kt_expr *kt_replace(kt_pool *pool, const kt_expr *e, const kt_expr *from, const kt_expr *to);

typedef KT_LIST(const kt_expr *) kt_expr_list;

/* Appends to `found` the nodes of kind `op` in `e` that it lacks, operands before their users and
 * left to right. KT_OP_COUNT finds every node. `e` may be NULL. */
void kt_collect(kt_arena *arena, const kt_expr *e, kt_op op, kt_expr_list *found);

/* Appends the conditions that `e` joins with KT_AND; none for `true` or NULL. */
void kt_collect_conjuncts(kt_arena *arena, const kt_expr *e, kt_expr_list *found);

/* Whether `e`, which may be NULL, holds a node of kind `op` with that `number`: a load of one
 * tensor, say. */
bool kt_holds(kt_arena *arena, const kt_expr *e, kt_op op, int64_t number);

/* Whether `e`, which may be NULL, holds the variable `name`. */
bool kt_uses(const kt_expr *e, int name);

/* Whether integer `e` is `*factor` times the variable `name` plus something without it. */
bool kt_stride_of(const kt_expr *e, int name, int64_t *factor);

/* Whether integer `e` is a constant plus multiples of variables. */
bool kt_is_affine(const kt_expr *e);

/* Whether integer `e` is always a multiple of `unit`, a power of two. */
bool kt_is_multiple(const kt_expr *e, int64_t unit);

/* The constant term of integer `e`. */
int64_t kt_constant_term(const kt_expr *e);

#endif
