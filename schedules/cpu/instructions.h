#ifndef KT_SCHEDULES_CPU_INSTRUCTIONS_H
#define KT_SCHEDULES_CPU_INSTRUCTIONS_H
#include "schedules/nest.h"
typedef struct kt_instruction {
  int k, temporaries;
} kt_instruction;
enum { KT_PLAIN_MULTIPLY_ADD };
extern const kt_instruction kt_instructions[1];
const kt_expr *kt_multiply_add(kt_builder *b, const kt_instruction *instruction,
                               const kt_expr *input, const kt_expr *weight, const kt_expr *total);
#endif
