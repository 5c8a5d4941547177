/* Selection: the layouts and the schedules that a program will be compiled with. */
#ifndef KT_COMPILER_SELECT_SELECTION_H
#define KT_COMPILER_SELECT_SELECTION_H

#include "compiler/select/record_key.h"

/* What is tuned or compiled for, and what is known of it. */
typedef struct kt_setting {
  const kt_target *target;
  int threads; /* 1 on a GPU */
  kt_log *log; /* NULL: none */
  kt_listener listener;
  bool is_strict;    /* see kt_problem */
  bool prefers_size; /* see compiler/select/size.h */
} kt_setting;

/* Where a schedule came from; the later, the less is known of it. */
typedef enum kt_origin {
  KT_FIXED, /* it needs no record: its template has no knobs, or was released without any */
  KT_EXACT,
  KT_SIMILAR,
  KT_DEFAULT,
  KT_ORIGIN_COUNT,
} kt_origin;

/* "fixed", "exact", "similar" or "default". */
const char *kt_origin_name(kt_origin origin);

typedef struct kt_choice {
  kt_schedule schedule;
  kt_origin origin;
  double seconds;       /* of one call: measured if it is exact, otherwise estimated */
  int64_t trials;       /* the log's rows for exactly this instance */
  int records;          /* of an exact one: at least so many schedules were ranked, with it */
  bool is_unrestricted; /* the space is restricted, and the record is from a run that was not */
  bool has_failed;      /* on this device, as has every other that was found */
} kt_choice;

typedef struct kt_selection {
  const kt_layout_assignment *assignment;
  const kt_choice *choices;    /* for each of its instances */
  const kt_choice *workloads;  /* for each workload of its program: its least known instance's */
  int counts[KT_ORIGIN_COUNT]; /* of those workloads */
  double seconds;              /* of a whole run */
  bool is_timed_whole;         /* that was measured on the whole model, as it is selected */
  double default_seconds;    /* of the untuned model, timed alongside it; 0 if that is not known */
  double fallback_seconds;   /* the part of `seconds` in similar and default schedules */
  bool lacks_strict_records; /* for schedules that keep the size down, where others are tuned */
  const char *device;        /* whose records are exact, as a record key names it */
} kt_selection;

/* Schedules that the log says fail on the device are avoided.
 * Records that cannot be used are skipped, with a warning to the listener. Falling back is not
 * warned about here: the caller knows the command that would tune. */
kt_status kt_select_schedules(kt_arena *arena, const kt_program *program, const kt_setting *setting,
                              const kt_selection **selection);

#endif
