/* The layout search, on random graphs with random costs, against trying every assignment. */
#include <math.h>

#include "base/hash.h"
#include "compiler/layout/search.h"
#include "tests/support/check.h"

enum { BLOCK = 8 }; /* the target's lanes */

#define MAP "f32[1,16,4,4]"
#define STAGE "f32[n:1,c:16,y:4,x:4]="
#define AT "[0,c,y,x]"

typedef struct network {
  kt_arena *arena;
  kt_target target;
  kt_graph *graph;
  kt_program_builder builder;
  KT_LIST(bool) is_feature_map;
  kt_call_cost *cost;
  uint64_t seed;
} network;

static int add_tensor(network *net, const kt_tensor *like, kt_role role, bool is_feature_map) {
  KT_PUSH(net->arena, net->is_feature_map, is_feature_map);
  net->builder.program->is_feature_map = net->is_feature_map.items;
  return kt_graph_add(net->graph,
                      &(kt_tensor){.role = role, .dtype = like->dtype, .shape = like->shape}, NULL);
}

static network *new_network(kt_arena *arena, kt_call_cost *cost, uint64_t seed) {
  network *net = KT_NEW(arena, network, 1);
  *net = (network){.arena = arena, .graph = kt_graph_create(arena), .cost = cost, .seed = seed};
  net->builder = kt_begin_program(net->graph);
  assert_ok(kt_target_parse(arena, "llvm -mcpu=haswell", &net->target));
  return net;
}

/* Calls the workload, and returns its output. An operand that is -1 is a new input or weight. */
static int add_call(network *net, const char *text, int first, int second, bool is_feature_map) {
  const kt_workload *workload;
  assert_ok(kt_workload_parse(net->arena, text, &workload));
  int tensors[3] = {first, second}, count = workload->operand_count;
  for (int i = 0; i < count; i++) {
    const kt_tensor *operand = &workload->tensors[i];
    if (tensors[i] < 0) tensors[i] = add_tensor(net, operand, operand->role, false);
  }
  tensors[count] = add_tensor(net, kt_workload_output(workload), KT_STAGE, is_feature_map);
  kt_add_call(&net->builder, workload, tensors, (kt_node_set){0});
  return tensors[count];
}

static const char unary[] = "A:" MAP "; B:" STAGE "exp(A" AT ")";
static const char scaled[] = "A:" MAP "; B:const f32[16]; C:" STAGE "A" AT "*B[c]";
static const char binary[] = "A:" MAP "; B:" MAP "; C:" STAGE "A" AT "-B" AT;

/* Each call reads from the `reach` outputs before it, so at most so many stay alive. */
static void add_random_calls(network *net, int count, int reach) {
  kt_random random = {net->seed};
  int *outputs = KT_NEW(net->arena, int, count);
  for (int i = 0; i < count; i++) {
    int sources[2];
    for (int j = 0; j < 2; j++) {
      int call = i - 1 - kt_random_below(&random, reach);
      sources[j] = call < 0 ? -1 : outputs[call];
    }
    const char *text = (const char *[]){unary, scaled, binary, binary}[kt_random_below(&random, 4)];
    outputs[i] = add_call(net, text, sources[0], text == binary ? sources[1] : -1,
                          kt_random_below(&random, 8) > 0);
  }
}

/* Whole numbers, so that sums are exact in any order. */
static double random_cost(void *context, int call, const kt_io_layouts *layouts) {
  const network *net = context;
  kt_random random = {kt_hash(layouts, sizeof *layouts) + net->seed * 1000 + (uint64_t)call};
  return 1 + kt_random_below(&random, 100);
}

/* As in a log that lacks the records of some layouts. */
static double cost_with_gaps(void *context, int call, const kt_io_layouts *layouts) {
  double cost = random_cost(context, call, layouts);
  return cost > 75 ? INFINITY : cost;
}

static double total_cost(network *net, const kt_layout *layouts) {
  const kt_program *program = net->builder.program;
  double total = 0;
  for (int i = 0; i < program->calls.count; i++) {
    const kt_call *call = &program->calls.items[i];
    const kt_workload *workload = program->workloads.items[call->workload].workload;
    kt_layout own[3] = {0};
    for (int j = 0; j <= workload->operand_count; j++) own[j] = layouts[call->tensors[j]];
    kt_io_layouts io = kt_io_layouts_of(workload, own);
    total += net->cost(net, i, &io);
  }
  return total;
}

/* Over every choice for the tensors from `tensor` on. */
static double least_cost(network *net, kt_layout *layouts, int tensor) {
  if (tensor == net->graph->tensors.count) return total_cost(net, layouts);
  if (!net->is_feature_map.items[tensor]) return least_cost(net, layouts, tensor + 1);
  layouts[tensor] = KT_CHANNELS_LAST;
  double least = least_cost(net, layouts, tensor + 1);
  layouts[tensor] = BLOCK;
  return fmin(least, least_cost(net, layouts, tensor + 1));
}

static const kt_layout *search(network *net, double *seconds) {
  const kt_layout *layouts =
      kt_search_layouts(net->arena, net->builder.program, &net->target, net->cost, net, seconds);
  for (int i = 0; i < net->graph->tensors.count; i++) {
    assert_true(net->is_feature_map.items[i] ? layouts[i] == KT_CHANNELS_LAST || layouts[i] == BLOCK
                                             : layouts[i] == KT_PLAIN);
  }
  return layouts;
}

static void it_finds_the_cheapest_of_all_assignments(void **state) {
  enum { SEEDS = 150 };
  int impossible = 0;
  for (int seed = 0; seed < SEEDS; seed++) {
    kt_arena *arena = kt_arena_child(*state);
    network *net = new_network(arena, seed % 2 ? cost_with_gaps : random_cost, (uint64_t)seed);
    add_random_calls(net, 1 + seed % 11, 1 + seed / 2 % 6);
    double seconds;
    const kt_layout *layouts = search(net, &seconds);
    assert_true(seconds == least_cost(net, KT_NEW(arena, kt_layout, net->graph->tensors.count), 0));
    assert_true(seconds == total_cost(net, layouts));
    impossible += isinf(seconds) != 0;
    kt_arena_destroy(arena);
  }
  assert_in_range(impossible, 1, SEEDS / 3);
}

/* Each call has a layout that it writes fastest, whatever it reads. */
static double separable_cost(void *context, int call, const kt_io_layouts *layouts) {
  (void)context;
  return layouts->output == (call % 3 ? KT_CHANNELS_LAST : BLOCK) ? 1 : 2;
}

static void every_map_of_a_deep_network_has_a_choice(void **state) {
  enum { DEPTH = 200 };
  network *net = new_network(*state, separable_cost, 0);
  for (int i = 0, last = -1, skipped = -1; i < DEPTH; i++) {
    int output = add_call(net, binary, last, skipped, true);
    skipped = last, last = output;
  }
  double seconds;
  search(net, &seconds);
  assert_true(seconds == DEPTH);
}

static void too_many_live_maps_still_get_layouts_and_their_true_total(void **state) {
  enum { WIDTH = 80 };
  network *net = new_network(*state, random_cost, 0);
  int branches[WIDTH];
  for (int i = 0; i < WIDTH; i++) branches[i] = add_call(net, unary, -1, -1, true);
  for (int i = 1, sum = branches[0]; i < WIDTH; i++) {
    sum = add_call(net, binary, sum, branches[i], true);
  }
  double seconds;
  const kt_layout *layouts = search(net, &seconds);
  assert_true(seconds == total_cost(net, layouts));
}

static double cost_favouring_last(void *context, int call, const kt_io_layouts *layouts) {
  (void)context, (void)call;
  return layouts->output == KT_CHANNELS_LAST ? 10 : 11;
}

static void a_concatenation_is_free_in_the_layout_that_leaves_it_in_place(void **state) {
  network *net = new_network(*state, cost_favouring_last, 0);
  int left = add_call(net, unary, -1, -1, true), right = add_call(net, unary, -1, -1, true);
  int whole = add_call(
      net, "A:" MAP "; B:" MAP "; C:f32[n:1,c:32,y:4,x:4]=select(c<16,A" AT ",B[0,c-16,y,x])", left,
      right, true);
  double seconds;
  const kt_layout *layouts = search(net, &seconds);
  assert_true(seconds == 22);
  assert_true(layouts[left] == BLOCK && layouts[right] == BLOCK && layouts[whole] == BLOCK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_finds_the_cheapest_of_all_assignments),
      cmocka_unit_test(every_map_of_a_deep_network_has_a_choice),
      cmocka_unit_test(too_many_live_maps_still_get_layouts_and_their_true_total),
      cmocka_unit_test(a_concatenation_is_free_in_the_layout_that_leaves_it_in_place),
  };
  return kt_run_tests(tests, KT_COUNT(tests));
}
