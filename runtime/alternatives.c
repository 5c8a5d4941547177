/* Choosing among an artifact's alternatives. */
#include "runtime/alternatives.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"

int kt_demand_of(const kt_artifact *artifact) {
  const kt_cpu_level *level = kt_cpu_level_named(artifact->architecture);
  if (!level) return -1;
  return (int)(level - kt_cpu_levels) * KT_CPU_FEATURE_COUNT +
         __builtin_popcountll(artifact->features);
}

/* Negative if it does not run there. */
static int suitability(const kt_artifact *artifact, const kt_device_facts *facts) {
  const kt_cpu_level *level = kt_cpu_level_named(artifact->architecture);
  if (!level || ((level->features | artifact->features) & ~facts->features)) return -1;
  return 2 * kt_demand_of(artifact) + (*facts->model && strstr(artifact->target, facts->model));
}

void kt_choose_alternative(kt_artifact *artifact, const kt_device_facts *facts) {
  kt_artifact *best = artifact;
  for (int i = 0; i < artifact->alternatives.count; i++) {
    kt_artifact *other = &artifact->alternatives.items[i];
    if (suitability(other, facts) > suitability(best, facts)) best = other;
  }
  if (best == artifact) return;
  kt_artifact outer = *artifact;
  *artifact = *best;
  artifact->alternatives = outer.alternatives, artifact->file = outer.file;
  outer.alternatives = best->alternatives, outer.file = best->file;
  *best = outer;
}

/* Appends twice the offset of each weight, plus `mark`. */
static int list_weights(const kt_artifact *artifact, int mark, int64_t *starts, int count) {
  for (int i = 0; i < artifact->operands.count; i++) {
    const kt_place *place = &artifact->operands.items[i];
    if (place->region == KT_IN_WEIGHTS) starts[count++] = 2 * (int64_t)place->offset + mark;
  }
  return count;
}

static void release_pages(const kt_artifact *artifact, int64_t begin, int64_t end) {
  char *weights = (char *)artifact->weights.data;
  int64_t page = sysconf(_SC_PAGESIZE), skew = (int64_t)((uintptr_t)weights % (uintptr_t)page);
  begin = kt_round_up(begin + skew, page) - skew, end = (end + skew) / page * page - skew;
  if (begin < end) madvise(weights + begin, (size_t)(end - begin), MADV_DONTNEED);
}

/* A weight ends where the next begins. */
void kt_release_unused_weights(const kt_artifact *artifact) {
  size_t room = (size_t)artifact->operands.count + 1;
  for (int i = 0; i < artifact->alternatives.count; i++)
    room += (size_t)artifact->alternatives.items[i].operands.count;
  int64_t *starts = artifact->alternatives.count ? calloc(room, sizeof *starts) : NULL;
  if (!starts) return;
  int count = list_weights(artifact, 0, starts, 0);
  for (int i = 0; i < artifact->alternatives.count; i++)
    count = list_weights(&artifact->alternatives.items[i], 1, starts, count);
  starts[count++] = 2 * (int64_t)artifact->weights.size;
  qsort(starts, (size_t)count, sizeof *starts, kt_compare_integers);
  int64_t last_used = -1, first_unused = -1;
  for (int i = 0; i < count; i++) {
    int64_t offset = starts[i] / 2;
    if (starts[i] % 2 == 0) {
      if (first_unused >= 0) release_pages(artifact, first_unused, offset);
      last_used = offset, first_unused = -1;
    } else if (offset != last_used && first_unused < 0) {
      first_unused = offset;
    }
  }
  free(starts);
}
