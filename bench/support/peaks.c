/* Measures what the machine can do, apart from Kerntune. peaks.py builds and runs it.
 *
 *   peaks THREADS INSTRUCTION    prints its 8-bit multiply-adds a second
 *   peaks THREADS memory BYTES   prints the bytes a second at which so many can be read
 *   peaks THREADS transfer       prints how often a second a cache line passes to the next thread
 */
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SAMPLES = 9, ITERATIONS = 1 << 21, MOST_STREAMS = 8 };

/* Independent sums: more than the latency times the pipes of any core. */
enum { CHAINS = 12 };
#define EACH_CHAIN(step) ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr\n"

typedef struct instruction {
  const char *name;
  void (*loop)(const void *operands);
  int multiply_adds; /* of one step of one chain */
} instruction;

#if defined(__x86_64__)
enum { TILE_SLOWNESS = 32 }; /* a product of tiles takes as long as so many of vectors */

/* `kind` is "ymm" or "zmm". The operands are registers 14 and 15, and 13 is spare. */
#define LOOP(name, kind, step)                                                                     \
  static void name(const void *operands) {                                                         \
    long left = ITERATIONS;                                                                        \
    __asm__ volatile("vmovups (%1), %%" kind "14; vmovups 64(%1), %%" kind "15\n"                  \
                     "1:\n" EACH_CHAIN(step) "dec %0; jnz 1b; vzeroupper"                          \
                     : "+r"(left)                                                                  \
                     : "r"(operands)                                                               \
                     : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",     \
                       "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm13", "xmm14", "xmm15");       \
  }
LOOP(dot_512, "zmm", "vpdpbusd %%zmm14, %%zmm15, %%zmm\\sum")
LOOP(dot_256, "ymm", "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\sum")
LOOP(pairs_512, "zmm", "vpmaddwd %%zmm14, %%zmm15, %%zmm13; vpaddd %%zmm13, %%zmm\\sum, %%zmm\\sum")
LOOP(pairs_256, "ymm", "vpmaddwd %%ymm14, %%ymm15, %%ymm13; vpaddd %%ymm13, %%ymm\\sum, %%ymm\\sum")

/* Four sums, whose operands are loaded once. Linux has to allow the registers first. */
static void dot_tiles(const void *operands) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, ROW_BYTES_AT = 16, ROWS_AT = 48 };
  if (syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) != 0) abort();
  char shapes[64] = {1};
  for (int i = 0; i < 6; i++) shapes[ROW_BYTES_AT + 2 * i] = 64, shapes[ROWS_AT + i] = 16;
  long left = ITERATIONS / TILE_SLOWNESS * CHAINS / 4;
  __asm__ volatile("ldtilecfg (%2); tileloadd (%1,%3), %%tmm4; tileloadd 4(%1,%3), %%tmm5\n"
                   "1:\n.irp sum,0,1,2,3\ntdpbusd %%tmm5, %%tmm4, %%tmm\\sum\n.endr\n"
                   "dec %0; jnz 1b; tilerelease"
                   : "+r"(left)
                   : "r"(operands), "r"(shapes), "r"(4L)
                   : "cc", "memory");
}

static const instruction instructions[] = {{"tdpbusd", dot_tiles, 16 * 16 * 64 / TILE_SLOWNESS},
                                           {"vpdpbusd-zmm", dot_512, 64},
                                           {"vpdpbusd-ymm", dot_256, 32},
                                           {"vpmaddwd-zmm", pairs_512, 32},
                                           {"vpmaddwd-ymm", pairs_256, 16},
                                           {NULL}};
#elif defined(__aarch64__)
#define LOOP(name, step)                                                                           \
  static void name(const void *operands) {                                                         \
    long left = ITERATIONS;                                                                        \
    __asm__ volatile(".arch armv8.2-a+dotprod\n ldp q14, q15, [%1]\n"                              \
                     "1:\n" EACH_CHAIN(step) "subs %0, %0, 1; b.ne 1b"                             \
                     : "+r"(left)                                                                  \
                     : "r"(operands)                                                               \
                     : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", \
                       "v10", "v11", "v14", "v15");                                                \
  }
LOOP(dot, "sdot v\\sum\\().4s, v14.16b, v15.16b")
LOOP(widening, "smlal v\\sum\\().4s, v14.4h, v15.4h")

static const instruction instructions[] = {{"sdot", dot, 16}, {"smlal", widening, 4}, {NULL}};
#else
static const instruction instructions[] = {{NULL}};
#endif

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *seconds) {
  qsort(seconds, SAMPLES, sizeof *seconds, by_value);
  return seconds[SAMPLES / 2];
}

static double multiply_add_rate(const instruction *chosen, int threads) {
  /* Not zeros, on which a core uses less power and may run faster. */
  unsigned char operands[128];
  for (size_t i = 0; i < sizeof operands; i++) operands[i] = (unsigned char)(i * 167 + 13);
  double seconds[SAMPLES];
  for (int i = 0; i < SAMPLES; i++) {
    double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    chosen->loop(operands);
    seconds[i] = omp_get_wtime() - start;
  }
  return (double)threads * ITERATIONS * CHAINS * chosen->multiply_adds / median(seconds);
}

enum { LINE_WORDS = 8 };
typedef uint64_t line[LINE_WORDS];

/* Reads `streams` runs of `count` lines side by side. One word brings in its whole line. */
static void read_lines(line *lines, size_t count, int streams) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count; i++) {
    for (int stream = 0; stream < streams; stream++) sum ^= lines[stream * count + i][0];
  }
  volatile uint64_t result = sum;
  (void)result;
}

/* A core's prefetchers may need several streams to reach the full rate, so it takes the best. */
static double read_rate(size_t bytes, int threads) {
  size_t share = bytes / sizeof(line) / (size_t)threads / MOST_STREAMS * MOST_STREAMS;
  bytes = share * sizeof(line) * (size_t)threads;
  line *lines = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (lines == MAP_FAILED) return 0;
  madvise(lines, bytes, MADV_HUGEPAGE);
#pragma omp parallel num_threads(threads)
  memset(lines + share * omp_get_thread_num(), 1, share * sizeof(line));
  double best = 0;
  for (int streams = 1; streams <= MOST_STREAMS; streams *= 2) {
    double seconds[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
      double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
      read_lines(lines + share * omp_get_thread_num(), share / streams, streams);
      seconds[i] = omp_get_wtime() - start;
    }
    double rate = (double)bytes / median(seconds);
    if (rate > best) best = rate;
  }
  munmap(lines, bytes);
  return best;
}

static double transfer_rate(int threads) {
  enum { LAPS = 2000 };
  double seconds[SAMPLES];
  for (int i = 0; i < SAMPLES; i++) {
    _Alignas(128) atomic_int turn = 0;
    double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    for (int own = omp_get_thread_num(); own < LAPS * threads; own += omp_get_num_threads()) {
      for (int spins = 0; atomic_load(&turn) != own; spins++) {
        if (spins > LAPS) sched_yield(); /* the threads outnumber the cores */
      }
      atomic_store_explicit(&turn, own + 1, memory_order_release);
    }
    seconds[i] = omp_get_wtime() - start;
  }
  return (double)threads * LAPS / median(seconds);
}

int main(int count, char **words) {
  int threads = count > 2 ? (int)strtol(words[1], NULL, 10) : 0;
  double rate = 0;
  if (threads > 0 && count == 4 && strcmp(words[2], "memory") == 0) {
    rate = read_rate(strtoull(words[3], NULL, 10), threads);
  }
  if (threads > 0 && strcmp(words[2], "transfer") == 0) rate = transfer_rate(threads);
  for (const instruction *each = instructions; threads > 0 && each->name; each++) {
    if (strcmp(words[2], each->name) == 0) rate = multiply_add_rate(each, threads);
  }
  if (rate > 0) {
    printf("%.0f\n", rate);
  } else {
    fputs("error: no such instruction on this architecture, or too little memory\n", stderr);
  }
  return rate > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
