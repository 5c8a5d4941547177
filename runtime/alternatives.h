/* An artifact that has code for several CPUs. */
#ifndef KT_RUNTIME_ALTERNATIVES_H
#define KT_RUNTIME_ALTERNATIVES_H

#include "runtime/artifact.h"

/* What an artifact's code asks of a CPU, as a number that rises with its level and then with its
 * features. -1 for a level that is not known. */
int kt_demand_of(const kt_artifact *artifact);

/* Exchanges a decoded artifact with the alternative that suits a CPU best: the most demanding that
 * runs there, and of several the one that was compiled for its model. */
void kt_choose_alternative(kt_artifact *artifact, const kt_device_facts *facts);

/* Gives the system back the pages of the weights that only the alternatives read. */
void kt_release_unused_weights(const kt_artifact *artifact);

#endif
