/* From the options to what the compiler and the tuner take. */
#ifndef KT_CLI_SETTING_H
#define KT_CLI_SETTING_H

#include "cli/command.h"
#include "compiler/selection.h"

/* The --db files, or the default one. */
kt_words kt_log_paths(const kt_invocation *call);

/* Those files, and then the packs if `with_packs`. */
kt_status kt_open_logs(const kt_invocation *call, kt_log_mode mode, bool with_packs, kt_log **log);

/* Fails unless each of the files exists. */
kt_status kt_require_files(kt_words paths);

/* The target, the threads and the log. Opening it to write means tuning, which needs the device. */
kt_status kt_open_setting(const kt_invocation *call, kt_log_mode mode, kt_setting *setting);

/* Refuses an output that is one of the command's operands or logs. */
kt_status kt_check_output(const kt_invocation *call, const char *path);

#endif
