/* A machine's cores, as Linux describes them. `root` is the folder that holds sys/ and proc/: ""
 * for this machine. */
#ifndef KT_RUNTIME_CPU_TOPOLOGY_H
#define KT_RUNTIME_CPU_TOPOLOGY_H

#include <sched.h>

#include "base/arm_cores.h"
#include "base/device.h"

typedef struct kt_topology {
  int count;                       /* of cores, the offline ones too */
  int type_count;                  /* of cores whose type is known */
  kt_core_type types[CPU_SETSIZE]; /* by core */
  cpu_set_t big;                   /* all but the slowest tier; empty if there is only one */
  bool uses_little_cores;          /* as if they were big */
} kt_topology;

void kt_read_topology(const char *root, kt_topology *topology);

/* Sets the caches to those that `core` sees. */
void kt_read_caches(const char *root, int core, kt_device_facts *facts);

/* Sets an Arm chip's model and caches, as seen from the big cores among the `allowed` ones, or from
 * all of those if none is big. */
void kt_describe_chip(const char *root, const kt_topology *topology, const cpu_set_t *allowed,
                      kt_device_facts *facts);

/* Reads a list such as "0,4-5". */
bool kt_parse_cores(const char *list, cpu_set_t *cores);

#endif
