/* A factor's tiles in shared memory, and the pipeline that brings them there.
 *
 * A tile has a line for each position along its side, which runs along the depth; a transposed one
 * has them the other way round. Lines are cut into panels of up to 128 bytes. Within a panel, a
 * swizzled tile exchanges the chunks of a line by its number, and a padded one leaves a chunk
 * between lines; either way, the same chunk of eight lines in a row lies in eight different sets of
 * banks. */
#ifndef KT_SCHEDULES_GPU_WARPS_TILES_H
#define KT_SCHEDULES_GPU_WARPS_TILES_H

#include "schedules/gpu/warps/instructions.h"

enum { KT_TILE_LANES = 4, KT_MOST_TILE_ROUNDS = 16, KT_MOST_STAGES = 8 };

/* Whole chunks are copied where memory allows. Anything else is worked out a vector at a time. */
typedef enum kt_staging {
  KT_COPIED,
  KT_COPIED_TRANSPOSED,
  KT_COMPUTED_ALONG_DEPTH, /* the way that neighbouring threads lie */
  KT_COMPUTED_ALONG_SIDE,
} kt_staging;

typedef struct kt_tile_source {
  const kt_expr *factor;
  kt_expr_list conditions; /* where one fails, the factor counts as 0 */
  kt_axis_group side, depth;
  bool is_padded; /* its memory has zeros up to the end of the chunk of the depth's last axis */

  /* kt_analyze_source sets the rest. */
  kt_dtype element;
  kt_staging staging;
  kt_axis_group chunks; /* the depth, with its last axis in chunks */
  bool is_weight;       /* it reads nothing else */
  double instructions;  /* for an element that is worked out */
} kt_tile_source;

void kt_analyze_source(kt_arena *arena, const kt_problem *problem,
                       const kt_gpu_instruction *instruction, kt_tile_source *source);

/* The knobs that all the tiles of a kernel share. */
enum { KT_SWIZZLED, KT_PADDED };
enum { KT_ASYNCHRONOUS_COPIES, KT_COPIES_BY_REGISTERS };
extern const char *const kt_shared_words[], *const kt_copy_words[];

bool kt_has_asynchronous_copies(const kt_target *target);

typedef struct kt_tile_plan {
  const kt_tile_source *source;
  int side, depth; /* in elements */
  int threads, shared, copies;
  int stages; /* the tiles that may be on their way at once */
} kt_tile_plan;

/* Shared memory is [slots][panels][lines][pitch], in chunks of `chunk` elements. */
typedef struct kt_tile_layout {
  int slots, panels, lines, pitch, panel_chunks, chunk;
} kt_tile_layout;

kt_tile_layout kt_tile_layout_of(const kt_tile_plan *plan);
bool kt_is_asynchronous(const kt_tile_plan *plan);
int64_t kt_tile_bytes(const kt_tile_plan *plan); /* of all its slots */
int kt_tile_rounds(const kt_tile_plan *plan);    /* in which a thread stages one */

/* Adds what staging `count` of them takes. */
void kt_add_staging_work(const kt_tile_plan *plan, double count, kt_gpu_work *work);

typedef struct kt_staged_tile {
  kt_tile_plan plan;
  int buffer;

  /* Line 8j + r holds position 16 (j / 2) + 4 (r / 2) + 2 (j % 2) + r % 2, so that a thread's
   * columns of two groups are four neighbours. */
  bool is_interleaved;

  /* Where the first tile is. Later ones move along the depth, or along the side. */
  kt_point point;
  const kt_expr *side_tile, *depth_tile;
  bool moves_along_side;

  const kt_expr *fetched[KT_MOST_TILE_ROUNDS][KT_CHUNK_WORDS]; /* locals that hold the next one */
} kt_staged_tile;

/* Adds its buffer, so it comes before the kernel, which has KT_TILE_LANES. */
kt_staged_tile kt_new_tile(kt_builder *b, const kt_tile_plan *plan);

/* Of the element at `along` in a line of tile number `number`. */
kt_address kt_tile_address(kt_builder *b, const kt_staged_tile *tile, const kt_expr *number,
                           const kt_expr *line, const kt_expr *along);

/* Two factors whose tiles are used in pairs; and optionally one that has a single tile. */
typedef struct kt_pipeline {
  kt_staged_tile *tiles[2], *constant;
  const kt_expr *count;
  bool awaits_inputs; /* after it has sent for the weights */
} kt_pipeline;

/* After this the first tiles can be read. */
void kt_fill_pipeline(kt_builder *b, const kt_pipeline *pipeline);

/* Once a thread has read all that it needs of tiles `number`. After this the next can be read; past
 * the last, they hold anything. */
void kt_advance_pipeline(kt_builder *b, const kt_pipeline *pipeline, const kt_expr *number);

/* After that, sends for later tiles. A GPU keeps what reads shared memory behind this. */
void kt_refill_pipeline(kt_builder *b, const kt_pipeline *pipeline, const kt_expr *number);

void kt_drain_pipeline(kt_builder *b, const kt_pipeline *pipeline);

/* The round trips to memory that a pipeline exposes, if working on a tile hides `hidden` of one. */
double kt_pipeline_waits(const kt_tile_plan plans[2], double count, double hidden);

#endif
