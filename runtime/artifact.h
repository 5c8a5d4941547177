/* The .ktm file, and its contents in memory. Integers and strings are those of base/wire.h.
 *
 *   offset 0    the 8 bytes 89 'K' 'T' 'M' 0d 0a 1a 0a
 *          8    format version
 *          16   the file's size
 *          24   XXH3-64 of everything from offset 32 on
 *          32   the number of sections; then for each: tag (string), required (0 or 1),
 *               offset, size
 *
 *   target   back end, architecture, target string, threads, the compiler's version
 *   cpu-features  only if a kernel needs features beyond the architecture's level, and then
 *            required: their names, as one string with commas between them
 *   launches  only if a CUDA kernel needs dynamic shared memory or counters; required, and empty
 *   ports    inputs, then outputs: a count, and for each: name, element type, rank, dimensions
 *   code     a count, and each unit (see runtime/driver.h)
 *   plan     arena bytes, the number of steps, the number of operands in all; then for each step:
 *            unit, entry, tasks, block threads, scratch bytes, note, the number of operands,
 *            and for each operand: region, index, offset
 *   operands  optional, for OpenCL. For each operand of the plan: its bytes, its use
 *   notes    a count, and for each workload: text, label, layouts, schedule, origin, FLOPs
 *   nodes    optional. A count, and for each of the model's nodes: name, operator type. Then the
 *            number of calls, and of their nodes in all; and for each call: note, first step, the
 *            number of steps, whether it has more nodes than it lists, their number, and each one
 *   sizes    only with ranges or states, and then required; see runtime/sizes.h. The number of
 *            dimensions. A count, and for each term: operation, first, second. For each dimension:
 *            name, least, most, definition. A count, and for each check: left, right, whether they
 *            are to be equal, node. The number of states. For each port: whether it is appended,
 *            and for each axis: term, least extent. A count, and for each plan: first step, the
 *            number of steps, and each dimension's size
 *   control  only with directives, and then required; see runtime/control.h. The number of found
 *            dimensions, and the node of each. For each check, whether it is deferred. For each
 *            output, whether it depends on data. A count, and for each variable: element type,
 *            offset, rank, and for each axis: extent, term. A count, and for each segment: first
 *            step, the number of steps. A count, and for each directive: its four fields
 *   alternatives  optional. A count, and for each further CPU: a whole file of this format, as a
 *            byte string, whose operands are in the outer file's weights
 *   weights  packed as the kernels read them; starts at a multiple of 4096
 *
 * A reader skips an unknown section unless it is required, and ignores bytes after the fields that
 * it knows at a section's end. Additions of those two kinds keep the version; any other change
 * raises it, and the readers of all older versions stay. */
#ifndef KT_RUNTIME_ARTIFACT_H
#define KT_RUNTIME_ARTIFACT_H

#include "base/wire.h"
#include "kerntune/runtime.h"
#include "runtime/control.h"
#include "runtime/driver.h"
#include "runtime/nodes.h"

#define KT_ARTIFACT_MAGIC "\x89KTM\r\n\x1a\n"
enum { KT_ARTIFACT_VERSION = 1, KT_ARTIFACT_HEADER_BYTES = 32, KT_MOST_THREADS = 4096 };

/* Stored: never renumber. */
typedef enum kt_region { KT_IN_INPUT, KT_IN_OUTPUT, KT_IN_ARENA, KT_IN_WEIGHTS } kt_region;

typedef enum kt_use { KT_IS_READ, KT_IS_WRITTEN, KT_HOLDS_SIZES } kt_use;

typedef struct kt_place {
  kt_region region;
  int index; /* of the input or output */
  size_t offset;
  size_t bytes; /* these two only if the artifact describes its operands */
  kt_use use;
} kt_place;

typedef struct kt_plan_step {
  kt_kernel_entry kernel;
  int note;
  int first_operand, operand_count; /* in the artifact's `operands` */
} kt_plan_step;

/* For people: what a step computes, and where its schedule came from. */
typedef struct kt_note {
  const char *text, *label, *layouts, *schedule;
  const char *origin; /* "exact", "similar", "default", or "fixed" when there are no knobs */
  double flops;
} kt_note;

/* For people: one use of a note's kernels. It has no steps if its work is done in place. */
typedef struct kt_call_note {
  int note;
  int first_step, step_count;
  kt_node_set nodes;
} kt_call_note;

typedef struct kt_artifact {
  int format_version;
  kt_backend backend;
  const char *architecture, *target, *compiler_version;
  kt_cpu_features features; /* that its kernels need beyond the level */
  bool extends_launches, describes_operands;
  int threads;
  KT_LIST(kt_tensor_info) inputs, outputs;
  KT_LIST(kt_bytes) units;
  size_t arena_bytes;
  KT_LIST(kt_plan_step) steps;
  KT_LIST(kt_place) operands;
  KT_LIST(kt_note) notes;
  KT_LIST(kt_source_node) nodes;
  KT_LIST(kt_call_note) calls; /* none if the file does not name its nodes */
  kt_size_table sizes;
  kt_control control;
  KT_LIST(struct kt_artifact) alternatives; /* the same model for other CPUs */
  kt_bytes weights;

  int *node_positions; /* of a decoded artifact: those of all its calls */
  kt_memory file;      /* of a decoded artifact: the bytes that all of the above point into */
} kt_artifact;

/* Ports are numbered with the inputs first. */
const kt_tensor_info *kt_artifact_port(const kt_artifact *artifact, int port);

/* An artifact without a table of sizes has one plan, of all its steps. */
kt_sized_plan kt_plan_at(const kt_artifact *artifact, int index);

/* Completes `sizes` as kt_evaluate_terms does, checks them, and sets the shape of each port. */
kt_status kt_artifact_shapes(kt_arena *arena, const kt_artifact *artifact, kt_sizes *sizes,
                             const kt_shape **shapes);

/* The file's bytes, in `arena`. */
kt_bytes kt_artifact_encode(kt_arena *arena, const kt_artifact *artifact);

/* Check and decode a file, whatever device it is for. Whether or not they succeed, release the
 * artifact afterwards. `name` is for messages. */
kt_status kt_artifact_read_file(const char *path, kt_artifact *artifact);
kt_status kt_artifact_read_bytes(kt_bytes bytes, const char *name, kt_artifact *artifact);
void kt_artifact_release(kt_artifact *artifact);

/* Reads a list's length and allocates its items with calloc; NULL only when memory runs out. */
void *kt_get_list(kt_reader *in, int *count, size_t item_size);

/* The worker protocol spells steps and kernels as the file does, but without the steps' notes and
 * the number of operands in all. */
void kt_put_steps(kt_text *out, const kt_artifact *artifact, bool is_for_file);
void kt_put_kernel_entry(kt_text *out, const kt_kernel_entry *kernel);
kt_kernel_entry kt_get_kernel_entry(kt_reader *in, int unit_count);

#endif
