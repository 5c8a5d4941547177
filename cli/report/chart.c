/* Axes, lines and dots in SVG. */
#include "cli/report/chart.h"

#include <math.h>

enum { WIDTH = 900, LEFT = 64, RIGHT = 24, TOP = 12, BOTTOM = 44, MOST_TICKS = 8 };

const char *kt_html_text(kt_arena *arena, const char *text) {
  kt_text out = {.arena = arena};
  for (const char *at = kt_printable(arena, text); *at; at++) {
    switch (*at) {
      case '&': kt_append(&out, "&amp;"); break;
      case '<': kt_append(&out, "&lt;"); break;
      case '>': kt_append(&out, "&gt;"); break;
      case '"': kt_append(&out, "&quot;"); break;
      case '\'': kt_append(&out, "&#39;"); break;
      default: kt_append_bytes(&out, at, 1); break;
    }
  }
  return kt_text_string(&out);
}

static double scaled(const kt_chart_axis *axis, double value) {
  return axis->is_logarithmic ? log10(fmax(value, 1e-30)) : value;
}

static double unscaled(const kt_chart_axis *axis, double value) {
  return axis->is_logarithmic ? pow(10, value) : value;
}

/* Widens the axis to whole steps of 1, 2 or 5 times a power of ten, and returns their number. */
static int round_off(kt_chart_axis *axis) {
  double least = scaled(axis, axis->least), most = scaled(axis, axis->most);
  if (!(most > least)) most = least + 1;
  double rough = (most - least) / MOST_TICKS, power = pow(10, floor(log10(rough)));
  double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
  if (axis->is_logarithmic) step = fmax(step, 1);
  double first = floor(least / step), last = ceil(most / step);
  axis->least = unscaled(axis, first * step), axis->most = unscaled(axis, last * step);
  return (int)(last - first);
}

static double part_of(const kt_chart_axis *axis, double value) {
  double least = scaled(axis, axis->least);
  return fmax(0, fmin(1, (scaled(axis, value) - least) / (scaled(axis, axis->most) - least)));
}

static kt_chart_point place(const kt_chart *chart, kt_chart_point at) {
  return (kt_chart_point){.x = LEFT + part_of(&chart->x, at.x) * (WIDTH - LEFT - RIGHT),
                          .y = TOP +
                               (1 - part_of(&chart->y, at.y)) * (chart->height - TOP - BOTTOM)};
}

static double tick(const kt_chart_axis *axis, int number, int count) {
  double least = scaled(axis, axis->least);
  return unscaled(axis, least + (scaled(axis, axis->most) - least) * number / count);
}

void kt_begin_chart(kt_chart *chart) {
  kt_text *page = chart->page;
  int across = round_off(&chart->x), up = round_off(&chart->y);
  const kt_chart_axis *x = &chart->x, *y = &chart->y;
  kt_append(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s against %s\">\n", WIDTH,
            chart->height, y->title, x->title);
  for (int i = 0; i <= across; i++) {
    kt_chart_point ends[] = {{tick(x, i, across), y->least}, {tick(x, i, across), y->most}};
    kt_chart_point at = place(chart, ends[0]);
    kt_draw_line(chart, "grid", ends, 2);
    kt_append(page, "<text x=\"%.1f\" y=\"%.1f\">%g</text>\n", at.x, at.y + 17, ends->x);
  }
  for (int i = 0; i <= up; i++) {
    kt_chart_point ends[] = {{x->least, tick(y, i, up)}, {x->most, tick(y, i, up)}};
    kt_chart_point at = place(chart, ends[0]);
    kt_draw_line(chart, "grid", ends, 2);
    kt_append(page, "<text class=\"end\" x=\"%.1f\" y=\"%.1f\">%g</text>\n", at.x - 7, at.y + 4,
              ends->y);
  }
  kt_append(page, "<text x=\"%d\" y=\"%d\">%s</text>\n", (WIDTH + LEFT - RIGHT) / 2,
            chart->height - 6, x->title);
  kt_append(page, "<text transform=\"translate(13 %d) rotate(-90)\">%s</text>\n",
            (chart->height + TOP - BOTTOM) / 2, y->title);
}

void kt_end_chart(const kt_chart *chart) {
  kt_append(chart->page, "</svg>\n");
}

void kt_draw_line(const kt_chart *chart, const char *style, const kt_chart_point *points,
                  int count) {
  kt_append(chart->page, "<polyline class=\"%s\" points=\"", style);
  for (int i = 0; i < count; i++) {
    kt_chart_point at = place(chart, points[i]);
    kt_append(chart->page, "%s%.1f,%.1f", i ? " " : "", at.x, at.y);
  }
  kt_append(chart->page, "\"/>\n");
}

void kt_draw_dot(const kt_chart *chart, const char *style, kt_chart_point at, double radius,
                 const char *tip) {
  at = place(chart, at);
  kt_append(chart->page,
            "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\"><title>%s</title></circle>\n",
            style, at.x, at.y, radius, kt_html_text(chart->page->arena, tip));
}
