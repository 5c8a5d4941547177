/* The nodes of the source model that a kernel computes, for people. */
#ifndef KT_RUNTIME_NODES_H
#define KT_RUNTIME_NODES_H

#include <stdbool.h>

/* A longer name keeps its end, and a larger set its first nodes. */
enum { KT_LONGEST_NODE_NAME = 200, KT_MOST_NAMED_NODES = 64 };

/* Both are the user's text. */
typedef struct kt_source_node {
  const char *name, *operator_type;
} kt_source_node;

/* It never changes, so sets may share their positions. */
typedef struct kt_node_set {
  const int *positions; /* rising, in a list of source nodes */
  int count;
  bool is_partial; /* there are more than these */
} kt_node_set;

#endif
