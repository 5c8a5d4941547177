/* Linking ELF objects into a flat image, with ld.lld. */
#ifndef KT_COMPILER_CODEGEN_LLVM_LINK_H
#define KT_COMPILER_CODEGEN_LLVM_LINK_H

#include "base/text.h"

/* As kt_generator's `link`. A symbol that no object defines is a failure. */
kt_status kt_link_image(kt_arena *arena, bool is_arm, const kt_bytes *objects, int count,
                        int entries, kt_bytes *unit);

#endif
