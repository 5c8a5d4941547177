/* Where workloads come from: ONNX models, lists of workloads and the command line. */
#ifndef KT_CLI_PROGRAMS_H
#define KT_CLI_PROGRAMS_H

#include "cli/command.h"
#include "compiler/program.h"

/* An ONNX model, at the invocation's shapes and level. */
kt_status kt_load_model(const kt_invocation *call, const char *path, const kt_program **program);

/* A file with a workload on each line, in our spelling or AutoTVM's. */
kt_status kt_load_list(kt_invocation *call, const char *path, const kt_program **program);

/* Either of those, told apart by content. */
kt_status kt_load_program(kt_invocation *call, const char *path, const kt_program **program);

/* The --workload options. */
kt_status kt_load_given_workloads(const kt_invocation *call, const kt_program **program);

#endif
