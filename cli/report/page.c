/* The report's sections, from the top of the page down. */
#include "cli/report/page.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/report/chart.h"
#include "cli/summary.h"
#include "cli/table.h"

enum { MOST_DOTS = 1000 };
static const double slowest_shown = 2;

static const char style_sheet[] =
    ":root{color-scheme:light dark;--ink:#1c2430;--soft:#5a6675;--rule:#dde2e8;--tuned:#1668c4;"
    "--default:#b3bcc8;--bad:#c4421a;--paper:#fff}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--soft:#9aa6b5;--rule:#303844;"
    "--tuned:#5aa5f5;--default:#5a6675;--bad:#f58a5a;--paper:#14181e}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:980px;margin:2em auto;padding:0 1em}\n"
    "h1,code,li{overflow-wrap:anywhere}h1{margin-bottom:0}h2{margin:2em 0 .2em}\n"
    "p{color:var(--soft);margin:.3em 0 .8em}a{color:inherit}code{font-size:13px}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:1em 3em;margin-top:1.5em;color:var(--soft)}\n"
    ".figures b{display:block;font-size:26px;color:var(--ink)}\n"
    ".wide{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:14px}\n"
    "td,th{padding:.25em .6em;border-bottom:1px solid var(--rule);text-align:right;"
    "font-variant-numeric:tabular-nums}td:first-child,th:first-child{text-align:left}\n"
    "td small{display:block;color:var(--soft);overflow-wrap:anywhere}\n"
    "td i{display:block;height:6px;margin:1px 0;background:var(--default)}\n"
    "td i+i{background:var(--tuned)}th:last-child{width:20%;text-align:left}\n"
    "details{border-bottom:1px solid var(--rule);padding:.3em 0}summary{cursor:pointer}\n"
    "svg{width:100%}text{fill:var(--soft);font-size:13px;text-anchor:middle}.end{text-anchor:end}\n"
    "polyline{fill:none;stroke:var(--tuned);stroke-width:2}\n"
    ".grid{stroke:var(--rule);stroke-width:1}.roof{stroke:var(--ink)}\n"
    ".default{stroke:var(--soft);stroke-width:1;stroke-dasharray:5 4}\n"
    "circle{fill:var(--tuned);opacity:.6}.failed{fill:var(--bad)}\n";

/* One of the history's "workloads". */
typedef struct row {
  const json_t *json;
  const char *label; /* as HTML */
  const char *origin;
  bool is_exact;
  double count, default_ms, best_ms, share;
} row;

typedef struct report {
  const json_t *history;
  KT_LIST(row) rows;
  bool has_times; /* some row's are measured */
} report;

static report read_history(kt_arena *arena, const json_t *history) {
  report all = {.history = history};
  kt_json_list workloads = kt_list_at(arena, history, "workloads");
  double sum = kt_number_at(history, "estimated_ms");
  for (int i = 0; i < workloads.count; i++) {
    const json_t *json = workloads.items[i];
    row r = {.json = json,
             .label = kt_html_text(arena, kt_text_at(json, "label")),
             .origin = kt_text_at(json, "origin"),
             .count = kt_number_at(json, "count"),
             .default_ms = kt_number_at(json, "default_ms"),
             .best_ms = kt_number_at(json, "best_ms")};
    r.is_exact = strcmp(r.origin, "exact") == 0;
    all.has_times |= r.is_exact;
    r.share = sum > 0 ? r.count * r.best_ms / sum : 0;
    KT_PUSH(arena, all.rows, r);
  }
  return all;
}

static const char *html_at(kt_text *page, const json_t *object, const char *key) {
  return kt_html_text(page->arena, kt_text_at(object, key));
}

static const char *time_text(kt_text *page, const row *r, double milliseconds) {
  return kt_format(page->arena, "%s%s", r->is_exact ? "" : "~",
                   kt_milliseconds(page->arena, milliseconds));
}

static void add_figure(kt_text *page, const char *figure, const char *unit, const char *meaning) {
  kt_append(page, "<div><b>%s%s</b>%s</div>\n", figure, unit, meaning);
}

static void add_times(kt_text *page, double before, double after, const char *what) {
  kt_arena *arena = page->arena;
  add_figure(page, kt_milliseconds(arena, after), " ms", kt_format(arena, "%s, tuned", what));
  if (!(before > 0)) return;
  add_figure(page, kt_milliseconds(arena, before), " ms", kt_format(arena, "%s, default", what));
  add_figure(page, kt_format(arena, "%.2f", before / after), "x", "speed-up");
}

/* The headline is the model's measured time, if there is one. */
static void add_summary(kt_text *page, const char *model, const report *all) {
  kt_arena *arena = page->arena;
  const json_t *history = all->history;
  double whole = kt_number_at(history, "tuned_ms"), sum = kt_number_at(history, "estimated_ms");
  kt_append(page, "<h1>%s</h1>\n<p><code>%s</code>, %s</p>\n<div class=\"figures\">\n",
            kt_html_text(arena, model), html_at(page, history, "target"),
            kt_count_at(arena, history, "threads", "thread"));
  if (whole > 0) {
    add_times(page, kt_number_at(history, "untuned_ms"), whole, "model, timed whole");
  } else if (all->has_times) {
    add_times(page, kt_number_at(history, "default_ms"), sum, "sum of the kernels");
  } else {
    add_figure(page, kt_milliseconds(arena, sum), " ms", "sum of the kernels, estimated");
  }
  add_figure(page, kt_format(arena, "%.0f", kt_number_at(history, "all_trials")), "",
             kt_format(arena, "trials, %.0f failed", kt_number_at(history, "all_failed")));
  kt_append(page, "</div>\n");
  if (whole > 0) {
    kt_append(page, "<p>Its kernels, each timed alone, sum to %s ms.</p>\n",
              kt_milliseconds(arena, sum));
  } else {
    kt_append(page, "<p>The model has not been timed whole with these schedules, and may take "
                    "more or less than its kernels do alone.</p>\n");
  }
}

static void add_untuned(kt_text *page, const report *all) {
  kt_text list = {.arena = page->arena};
  for (int i = 0; i < all->rows.count; i++) {
    const row *r = &all->rows.items[i];
    if (strcmp(r->origin, "fixed") == 0 || (r->is_exact && !kt_flag_at(r->json, "unsearched"))) {
      continue;
    }
    kt_append(&list, "<li>%s: %s, about %.1f%% of the time</li>\n", r->label,
              r->is_exact ? "measured, but never searched"
                          : kt_format(page->arena, "the %s schedule", r->origin),
              100 * r->share);
  }
  kt_append(page, "<h2>Still untuned</h2>\n");
  if (!list.size) {
    kt_append(page, "<p>Nothing: every workload that has knobs was searched, and has a measured "
                    "schedule.</p>\n");
    return;
  }
  const char *unsearched = kt_unsearched_text(page->arena, all->history);
  if (unsearched) {
    kt_append(page, "<p>%s. Search with: <code>%s</code></p>\n",
              kt_html_text(page->arena, unsearched),
              html_at(page, kt_object_at(all->history, "unsearched"), "command"));
  }
  kt_append(page, "<ul>\n%s</ul>\n", list.data);
}

static void add_milestones(kt_text *page, kt_json_list milestones) {
  int count = milestones.count;
  kt_chart_point *points = KT_NEW(page->arena, kt_chart_point, count);
  kt_chart chart = {.page = page,
                    .height = 300,
                    .x = {.title = "Tuning time, s"},
                    .y = {.title = "Latency, ms", .least = INFINITY}};
  for (int i = 0; i < count; i++) {
    points[i] = (kt_chart_point){.x = kt_number_at(milestones.items[i], "seconds"),
                                 .y = kt_number_at(milestones.items[i], "estimated_ms")};
    chart.x.most = points[i].x;
    chart.y.least = fmin(chart.y.least, points[i].y * 0.98);
    chart.y.most = fmax(chart.y.most, points[i].y * 1.02);
  }
  kt_append(page, "<h2>Latency over tuning time</h2>\n<p>The sum of the kernels with the best "
                  "confirmed schedules so far. Breaks between runs are left out.</p>\n");
  kt_begin_chart(&chart);
  kt_draw_line(&chart, "default", (kt_chart_point[]){*points, {chart.x.most, points->y}}, 2);
  kt_draw_line(&chart, "tuned", points, count);
  kt_end_chart(&chart);
}

static const char *first_call(kt_text *page, const row *r) {
  kt_arena *arena = page->arena;
  kt_json_list calls = kt_list_at(arena, r->json, "calls");
  const char *nodes = calls.count ? kt_html_text(arena, kt_nodes_text(arena, calls.items[0])) : "";
  if (calls.count < 2) return nodes;
  return kt_format(arena, "%s; %s", nodes, kt_counted(arena, calls.count - 1, "more call"));
}

static void add_workloads(kt_text *page, const report *all) {
  double longest = 1e-9;
  for (int i = 0; i < all->rows.count; i++) {
    const row *r = &all->rows.items[i];
    longest = fmax(longest, r->count * fmax(r->default_ms, r->best_ms));
  }
  kt_append(page, "<h2>Workloads</h2>\n<p>Times are of one call; ~ marks an estimate.</p>\n"
                  "<div class=\"wide\"><table>\n<tr><th>Workload<th>Count<th>Share<th>Default ms"
                  "<th>Tuned ms<th>Speed-up<th>Origin<th>All calls: default, tuned\n");
  for (int i = 0; i < all->rows.count; i++) {
    const row *r = &all->rows.items[i];
    double before = r->default_ms, after = r->best_ms;
    double percent = 100 * r->count / longest;
    kt_append(
        page,
        "<tr><td><a "
        "href=\"#case%d\">%s</a><small>%s</small><td>%.0f<td>%.1f%%<td>%s<td>%s<td>%.2fx<td>%s"
        "<td><i style=\"width:%.1f%%\"></i><i style=\"width:%.1f%%\"></i>\n",
        i, r->label, first_call(page, r), r->count, 100 * r->share, time_text(page, r, before),
        time_text(page, r, after), after > 0 ? before / after : 1, r->origin, before * percent,
        after * percent);
  }
  kt_append(page, "</table></div>\n");
}

/* False if it has no measured rate. */
static bool roofline_point(const row *r, kt_chart_point *at) {
  double flops = kt_number_at(r->json, "flops");
  if (!r->is_exact || !(flops > 0)) return false;
  *at =
      (kt_chart_point){.x = flops / kt_number_at(r->json, "bytes"), .y = flops / r->best_ms / 1e6};
  return true;
}

static void add_roofline(kt_text *page, const report *all) {
  double roof = kt_number_at(all->history, "peak_gflops"),
         slope = kt_number_at(all->history, "cache_gbps");
  kt_chart chart = {
      .page = page,
      .height = 360,
      .x = {.title = "FLOPs a byte", .least = 1, .most = 10, .is_logarithmic = true},
      .y = {.title = "GFLOP/s", .least = 10, .most = fmax(roof, 10), .is_logarithmic = true}};
  kt_chart_point at;
  for (int i = 0; i < all->rows.count; i++) {
    if (!roofline_point(&all->rows.items[i], &at)) continue;
    chart.x.least = fmin(chart.x.least, at.x), chart.x.most = fmax(chart.x.most, at.x);
    chart.y.least = fmin(chart.y.least, at.y), chart.y.most = fmax(chart.y.most, at.y);
  }
  kt_append(page, "<h2>Roofline</h2>\n<p>A dot's area is its share of the time. ");
  if (roof > 0) {
    kt_append(page,
              "The roofs are this machine's %.0f GFLOP/s, and %.0f GB/s from the shared cache. "
              "Winograd's method, or data in a core's own caches, can put a dot above them.</p>\n",
              roof, slope);
  } else {
    kt_append(page, "Roofs are drawn only in a report made on the CPU that was tuned.</p>\n");
  }
  kt_begin_chart(&chart);
  if (roof > 0) {
    double start = fmax(chart.x.least, chart.y.least / slope);
    kt_chart_point corners[] = {{start, start * slope}, {roof / slope, roof}, {chart.x.most, roof}};
    kt_draw_line(&chart, "roof", corners, KT_COUNT(corners));
  }
  for (int i = 0; i < all->rows.count; i++) {
    const row *r = &all->rows.items[i];
    if (!roofline_point(r, &at)) continue;
    kt_draw_dot(&chart, "tuned", at, fmax(2.5, 30 * sqrt(r->share)),
                kt_format(page->arena, "%s: %.1f GFLOP/s", kt_text_at(r->json, "label"), at.y));
  }
  kt_end_chart(&chart);
}

static void plot_trials(kt_text *page, kt_json_list trials) {
  kt_chart chart = {.page = page,
                    .height = 220,
                    .x = {.title = "Trial", .least = 0, .most = trials.count},
                    .y = {.title = "Time over default", .least = 0, .most = slowest_shown}};
  kt_begin_chart(&chart);
  kt_draw_line(&chart, "default", (kt_chart_point[]){{0, 1}, {chart.x.most, 1}}, 2);
  for (int i = 0; i < trials.count; i += 1 + trials.count / MOST_DOTS) {
    const json_t *trial = trials.items[i];
    const char *outcome = kt_text_at(trial, "outcome");
    bool is_ok = strcmp(outcome, "ok") == 0;
    kt_chart_point at = {.x = i + 1,
                         .y = is_ok ? kt_number_at(trial, "over_default") : slowest_shown};
    const char *result =
        is_ok ? kt_format(page->arena, "%.2f", at.y)
              : kt_format(page->arena, "%s (%s)", outcome, kt_text_at(trial, "message"));
    kt_draw_dot(&chart, is_ok ? "tuned" : "failed", at, 3,
                kt_format(page->arena, "%s: %s", result, kt_text_at(trial, "schedule")));
  }
  kt_end_chart(&chart);
}

static void add_trials(kt_text *page, const report *all) {
  kt_arena *arena = page->arena;
  kt_append(page,
            "<h2>Trials and knobs</h2>\n<p>Point at a dot for its knobs. Slower trials, and "
            "in red the failed ones, lie on the top edge. These are the %.0f in the layouts that "
            "were chosen.</p>\n",
            kt_number_at(all->history, "trials"));
  for (int i = 0; i < all->rows.count; i++) {
    const row *r = &all->rows.items[i];
    kt_json_list trials = kt_list_at(arena, r->json, "candidates");
    kt_append(page,
              "<details%s><summary>%s (%s): %s</summary>\n<p id=\"case%d\">Schedule: "
              "<code>%s</code></p>\n<p>Workload: <code>%s</code></p>\n",
              i ? "" : " open", r->label, html_at(page, r->json, "layouts"),
              kt_counted(arena, trials.count, "trial"), i, html_at(page, r->json, "schedule"),
              html_at(page, r->json, "text"));
    kt_json_list calls = kt_list_at(arena, r->json, "calls");
    for (int j = 0; j < calls.count; j++) {
      const char *nodes = kt_nodes_text(arena, calls.items[j]);
      if (*nodes) kt_append(page, "<p>Nodes: <code>%s</code></p>\n", kt_html_text(arena, nodes));
    }
    if (trials.count) plot_trials(page, trials);
    kt_append(page, "</details>\n");
  }
}

static kt_text begin_page(kt_arena *arena, const char *model) {
  kt_text page = {.arena = arena};
  kt_append(&page,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width\">\n"
            "<title>%s: Kerntune report</title>\n<style>\n%s</style>\n",
            kt_html_text(arena, model), style_sheet);
  return page;
}

kt_bytes kt_report_page(kt_arena *arena, const char *model, const json_t *history) {
  report all = read_history(arena, history);
  kt_json_list milestones = kt_list_at(arena, history, "milestones");
  kt_text page = begin_page(arena, model);
  add_summary(&page, model, &all);
  add_untuned(&page, &all);
  if (milestones.count) add_milestones(&page, milestones);
  add_workloads(&page, &all);
  if (milestones.count) add_roofline(&page, &all);
  add_trials(&page, &all);
  kt_append(&page, "</html>\n");
  return (kt_bytes){page.data, page.size};
}

static void add_configuration(kt_text *page, const json_t *history) {
  json_t *parameters = json_object_get(history, "parameters");
  kt_append(page,
            "<h2>Configuration</h2>\n<p>The %s one, which <code>compile</code> would write.</p>\n"
            "<table>\n<tr><th>Parameter<th>Value<th>\n",
            kt_text_at(history, "origin"));
  for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at)) {
    kt_append(page, "<tr><td>%s<td>%s<td>\n", kt_html_text(page->arena, json_object_iter_key(at)),
              kt_html_text(page->arena, kt_scalar_text(page->arena, json_object_iter_value(at))));
  }
  kt_append(page, "</table>\n");
}

static void add_failures(kt_text *page, kt_json_list trials) {
  enum { MOST_SHOWN = 100 };
  kt_append(page, "<h2>Failures</h2>\n<p>At most the first %d.</p>\n<ul>\n", MOST_SHOWN);
  for (int i = 0, shown = 0; i < trials.count && shown < MOST_SHOWN; i++) {
    const json_t *trial = trials.items[i];
    if (strcmp(kt_text_at(trial, "outcome"), "ok") == 0) continue;
    kt_append(page, "<li><code>%s</code> (%s): %s</li>\n", html_at(page, trial, "schedule"),
              html_at(page, trial, "outcome"), html_at(page, trial, "message"));
    shown++;
  }
  kt_append(page, "</ul>\n");
}

kt_bytes kt_kernel_report_page(kt_arena *arena, const char *specification, const json_t *history) {
  kt_json_list trials = kt_list_at(arena, history, "candidates");
  kt_text page = begin_page(arena, specification);
  kt_append(&page, "<h1>%s</h1>\n<p><code>%s</code>, %s</p>\n<div class=\"figures\">\n",
            html_at(&page, history, "kernel"), html_at(&page, history, "target"),
            kt_count_at(arena, history, "threads", "thread"));
  if (kt_number_at(history, "tuned_ms") > 0)
    add_times(&page, kt_number_at(history, "default_ms"), kt_number_at(history, "tuned_ms"),
              "kernel");
  add_figure(&page, kt_format(arena, "%d", trials.count), "",
             kt_format(arena, "trials, %.0f failed", kt_number_at(history, "failed")));
  kt_append(&page, "</div>\n");
  add_configuration(&page, history);
  if (trials.count) {
    kt_append(&page, "<h2>Trials</h2>\n<p>Point at a dot for its parameters. Slower trials, and in "
                     "red the failed ones, lie on the top edge.</p>\n");
    plot_trials(&page, trials);
  }
  if (kt_number_at(history, "failed") > 0) add_failures(&page, trials);
  kt_append(&page, "</html>\n");
  return (kt_bytes){page.data, page.size};
}
