/* The tree that the parser leaves for the evaluator. */
#ifndef KT_SPEC_SYNTAX_H
#define KT_SPEC_SYNTAX_H

#include "spec/expression.h"

typedef enum kt_syntax {
  KT_PY_LITERAL,
  KT_PY_NAME, /* `number` is its position */
  KT_PY_ITEM, /* of the comprehension that has `number` others around it */
  KT_PY_LIST,
  KT_PY_COMPREHENSION, /* the element, the list, and perhaps a condition; `number` as above */
  KT_PY_CALL,          /* of the function `number` */
  KT_PY_INDEX,
  KT_PY_IF, /* the value if so, the condition, the value if not */
  KT_PY_OR,
  KT_PY_AND,
  KT_PY_NOT,
  KT_PY_COMPARE, /* a chain: each operand after the first is one of the next eight, of one operand
                  */
  KT_PY_EQUAL,
  KT_PY_UNEQUAL,
  KT_PY_AT_MOST,
  KT_PY_AT_LEAST,
  KT_PY_LESS,
  KT_PY_GREATER,
  KT_PY_IN,
  KT_PY_NOT_IN,
  KT_PY_ADD,
  KT_PY_SUBTRACT,
  KT_PY_MULTIPLY,
  KT_PY_FLOOR_DIVIDE,
  KT_PY_DIVIDE,
  KT_PY_REMAINDER,
  KT_PY_POWER,
  KT_PY_BIT_OR,
  KT_PY_BIT_AND,
  KT_PY_SHIFT_LEFT,
  KT_PY_SHIFT_RIGHT,
} kt_syntax;

/* In the order of the parser's names. */
typedef enum kt_python_function {
  KT_PY_ABS,
  KT_PY_CEIL,
  KT_PY_FLOAT,
  KT_PY_FLOOR,
  KT_PY_INT,
  KT_PY_LEN,
  KT_PY_AS_LIST,
  KT_PY_LOG2,
  KT_PY_MAX,
  KT_PY_MIN,
  KT_PY_RANGE,
  KT_PY_SUM,
} kt_python_function;

struct kt_formula_node {
  kt_syntax kind;
  int number;
  int height;       /* of the tree, which bounds the evaluator's recursion */
  kt_datum literal; /* of a name that is not yet resolved: its text */
  KT_LIST(struct kt_formula_node *) operands;
};

#endif
