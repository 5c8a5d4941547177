/* The layouts of a kernel's inputs and output, and their text. */
#include "compiler/layout/io_layouts.h"

#include <string.h>

kt_io_layouts kt_io_layouts_of(const kt_workload *workload, const kt_layout *layouts) {
  kt_io_layouts made = {.output = layouts[workload->port_count - 1]};
  for (int i = 0; i < workload->port_count - 1; i++) {
    if (workload->tensors[kt_port_position(workload, i)].role != KT_WEIGHT)
      made.inputs[made.input_count++] = layouts[i];
  }
  return made;
}

bool kt_io_layouts_equal(const kt_io_layouts *a, const kt_io_layouts *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

const char *kt_io_layouts_text(kt_arena *arena, const kt_io_layouts *layouts) {
  kt_text text = {.arena = arena};
  for (int i = 0; i < layouts->input_count; i++) {
    kt_append(&text, "%s%s", i ? "," : "", kt_layout_name(arena, layouts->inputs[i]));
  }
  kt_append(&text, "->%s", kt_layout_name(arena, layouts->output));
  return text.data;
}

bool kt_read_io_layouts(const char **text, kt_io_layouts *layouts) {
  *layouts = (kt_io_layouts){0};
  while (strncmp(*text, "->", 2) != 0) {
    if (layouts->input_count == KT_MOST_OPERANDS) return false;
    if (layouts->input_count && *(*text)++ != ',') return false;
    if (!kt_read_layout(text, &layouts->inputs[layouts->input_count++])) return false;
  }
  *text += 2;
  return kt_read_layout(text, &layouts->output);
}
