/* The report's page. */
#ifndef KT_CLI_REPORT_PAGE_H
#define KT_CLI_REPORT_PAGE_H

#include "cli/report/findings.h"

/* HTML without scripts, which loads nothing. */
kt_bytes kt_report_page(kt_arena *arena, const kt_model_findings *findings);

#endif
