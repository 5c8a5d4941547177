/* Which of a log's record keys a job asks about: by its target, its operator and its model. */
#ifndef KT_API_LOGS_FILTER_H
#define KT_API_LOGS_FILTER_H

#include "api/job.h"

typedef struct kt_key_filter {
  const char *device, *word;
  bool has_model;
  kt_map texts; /* of the model's workloads */
} kt_key_filter;

kt_status kt_make_key_filter(const kt_job_call *call, kt_log *log, kt_key_filter *filter);

/* The label of its workload, or NULL if it is left out, as the records of whole models are. */
const char *kt_label_if_kept(kt_arena *arena, const kt_key_filter *filter,
                             const kt_record_key *key);

#endif
