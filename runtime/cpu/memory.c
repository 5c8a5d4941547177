/* Host memory straight from the kernel. Huge pages spare a model's weights and arena the TLB
 * misses, and make their placement in the physically indexed caches repeatable. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/cpu/host.h"

enum { HUGE_PAGE = 2 << 20 };

static size_t mapped_size(size_t size) {
  int64_t unit = size >= HUGE_PAGE / 8 ? HUGE_PAGE : sysconf(_SC_PAGESIZE);
  return (size_t)kt_round_up(kt_greater((int64_t)size, 1), unit);
}

kt_status kt_host_allocate(size_t size, kt_memory *memory) {
  *memory = (kt_memory){0};
  if (size > PTRDIFF_MAX / 2) return kt_out_of_memory();
  size_t wanted = mapped_size(size), excess = wanted % HUGE_PAGE ? 0 : HUGE_PAGE;
  char *start =
      mmap(NULL, wanted + excess, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return kt_fail_errno("cannot allocate %zu bytes", size);
  if (excess) {
    size_t before = (HUGE_PAGE - (uintptr_t)start % HUGE_PAGE) % HUGE_PAGE;
    if (before) munmap(start, before);
    start += before;
    munmap(start + wanted, excess - before);
    madvise(start, wanted, MADV_HUGEPAGE);
  }
  *memory = (kt_memory){.handle = start, .size = size};
  return NULL;
}

void kt_host_release(kt_memory *memory) {
  if (memory->handle) munmap(memory->handle, mapped_size(memory->size));
  *memory = (kt_memory){0};
}
