/* The table of templates. */
#include "schedules/cpu/templates.h"
#include "schedules/gpu/common.h"

static const kt_template *const cpu_templates[] = {&kt_contraction_template,
                                                   &kt_window_template,
                                                   &kt_across_template,
                                                   &kt_partial_sums_template,
                                                   &kt_winograd_template,
                                                   &kt_transposed_winograd_template,
                                                   &kt_compact_winograd_template,
                                                   &kt_semicompact_winograd_template,
                                                   &kt_strided_winograd_template,
                                                   &kt_polyphase_winograd_template,
                                                   &kt_inner_product_template,
                                                   &kt_im2col_template,
                                                   &kt_integer_winograd_template,
                                                   &kt_amx_template,
                                                   &kt_blockwise_template,
                                                   &kt_map_template,
                                                   &kt_attention_template,
                                                   &kt_bands_template,
                                                   &kt_siblings_template,
                                                   &kt_decoding_template,
                                                   &kt_scaled_weights_template,
                                                   &kt_prologue_template,
                                                   NULL};

static const kt_template *const gpu_templates[] = {
    &kt_gpu_elementwise_template,      &kt_gpu_direct_template,
    &kt_gpu_cooperative_template,      &kt_gpu_contraction_template,
    &kt_gpu_warp_contraction_template, &kt_gpu_winograd_template,
    &kt_gpu_attention_template,        &kt_gpu_rows_template,
    &kt_gpu_siblings_template,         NULL};

const kt_template *const *kt_templates_of(kt_backend backend) {
  return backend == KT_CPU ? cpu_templates : gpu_templates;
}
