/* The CPU's templates. */
#ifndef KT_SCHEDULES_CPU_TEMPLATES_H
#define KT_SCHEDULES_CPU_TEMPLATES_H

#include "schedules/schedule.h"

extern const kt_template kt_contraction_template, kt_window_template, kt_map_template,
    kt_winograd_template, kt_across_template, kt_amx_template, kt_blockwise_template,
    kt_im2col_template, kt_integer_winograd_template, kt_transposed_winograd_template,
    kt_compact_winograd_template, kt_semicompact_winograd_template, kt_strided_winograd_template,
    kt_polyphase_winograd_template, kt_inner_product_template, kt_partial_sums_template;
extern const kt_template kt_attention_template, kt_bands_template, kt_decoding_template,
    kt_siblings_template, kt_scaled_weights_template, kt_prologue_template;

#endif
