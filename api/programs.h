/* Where workloads come from: ONNX models, lists of workloads and options. */
#ifndef KT_API_PROGRAMS_H
#define KT_API_PROGRAMS_H

#include "api/job.h"
#include "compiler/partition/program.h"
#include "ir/target.h"

/* A program for each of the job's models, then for each of its lists, then one for its single
 * workloads. A model's file may turn out to be a list, in our spelling or AutoTVM's. */
typedef struct kt_programs {
  const kt_program **items;
  int count;
  int skipped_records; /* of AutoTVM logs */
} kt_programs;

/* The job's options, and what the target adds to them. */
kt_import_options kt_import_options_for(const kt_job *job, const kt_target *target);

/* A model with ranges gives its samples: at the job's typical sizes, or else at those that the
 * setting's log has, if it has a log, or else at a spread. */
kt_status kt_load_programs(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                           kt_programs *programs);

/* In our spelling or AutoTVM's. */
kt_status kt_read_workload(kt_arena *arena, const char *text, const kt_workload **workload);

/* As kt_load_programs, for a call that takes exactly one. */
kt_status kt_load_one_program(kt_arena *arena, const kt_job *job, const kt_setting *setting,
                              kt_programs *programs);

#endif
