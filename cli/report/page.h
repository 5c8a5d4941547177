/* The report's page. */
#ifndef KT_CLI_REPORT_PAGE_H
#define KT_CLI_REPORT_PAGE_H

#include "cli/json.h"

/* HTML without scripts, which loads nothing. `history` is what kt_job_history left. */
kt_bytes kt_report_page(kt_arena *arena, const char *model, const json_t *history);

/* The same for a specification's kernel. */
kt_bytes kt_kernel_report_page(kt_arena *arena, const char *specification, const json_t *history);

#endif
