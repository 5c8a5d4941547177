/* Text and charts for an HTML page. Charts are inline SVG, and the page's style sheet colours them.
 */
#ifndef KT_CLI_REPORT_CHART_H
#define KT_CLI_REPORT_CHART_H

#include "base/text.h"

/* `text` as the content of an element or of a quoted attribute. */
const char *kt_html_text(kt_arena *arena, const char *text);

typedef struct kt_chart_axis {
  const char *title;
  double least, most; /* of the data; the axis goes on to round numbers */
  bool is_logarithmic;
} kt_chart_axis;

typedef struct kt_chart {
  kt_text *page;
  int height;
  kt_chart_axis x, y;
} kt_chart;

typedef struct kt_chart_point {
  double x, y;
} kt_chart_point;

/* Opens the element, and draws the axes. What lies beyond them is drawn on the edge. */
void kt_begin_chart(kt_chart *chart);
void kt_end_chart(const kt_chart *chart);

/* `style` is a class of the style sheet. `tip` shows when the pointer rests on the dot. */
void kt_draw_line(const kt_chart *chart, const char *style, const kt_chart_point *points,
                  int count);
void kt_draw_dot(const kt_chart *chart, const char *style, kt_chart_point at, double radius,
                 const char *tip);

#endif
