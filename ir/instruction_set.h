/* The instruction-set levels that CPU code is generated for, and the processors of each. */
#ifndef KT_IR_INSTRUCTION_SET_H
#define KT_IR_INSTRUCTION_SET_H

#include "ir/target.h"

typedef struct kt_instruction_set {
  const char *name;
  const char *processors; /* the -mcpu names that it covers, each between spaces */
  const char *feature;    /* the -mattr that implies it */
  kt_target facts;
} kt_instruction_set;

/* Within an architecture, each includes those before it. */
enum { KT_X86_64, KT_X86_64_V2, KT_X86_64_V3, KT_X86_64_V4, KT_ARMV8, KT_INSTRUCTION_SET_COUNT };
extern const kt_instruction_set kt_instruction_sets[KT_INSTRUCTION_SET_COUNT];

/* By its name or a processor's; NULL if there is none. */
const kt_instruction_set *kt_instruction_set_of(const char *processor);

#endif
