/* The report's sections, from the top of the page down. */
#include "cli/report/page.h"

#include <math.h>

#include "base/numbers.h"
#include "cli/report/chart.h"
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
    "td i{display:block;height:6px;margin:1px 0;background:var(--default)}\n"
    "td i+i{background:var(--tuned)}th:last-child{width:20%;text-align:left}\n"
    "details{border-bottom:1px solid var(--rule);padding:.3em 0}summary{cursor:pointer}\n"
    "svg{width:100%}text{fill:var(--soft);font-size:13px;text-anchor:middle}.end{text-anchor:end}\n"
    "polyline{fill:none;stroke:var(--tuned);stroke-width:2}\n"
    ".grid{stroke:var(--rule);stroke-width:1}.roof{stroke:var(--ink)}\n"
    ".default{stroke:var(--soft);stroke-width:1;stroke-dasharray:5 4}\n"
    "circle{fill:var(--tuned);opacity:.6}.failed{fill:var(--bad)}\n";

typedef const kt_model_findings findings;

static const char *label_of(kt_text *page, const kt_case_findings *found) {
  return kt_html_text(page->arena, found->workload->label);
}

static const char *time_text(kt_text *page, const kt_case_findings *found, double seconds) {
  return kt_format(page->arena, "%s%s", found->choice->origin == KT_EXACT ? "" : "~",
                   kt_milliseconds(page->arena, seconds));
}

static double share_of(findings *all, const kt_case_findings *found) {
  return all->seconds > 0 ? found->c->count * found->choice->seconds / all->seconds : 0;
}

static void add_figure(kt_text *page, const char *figure, const char *unit, const char *meaning) {
  kt_append(page, "<div><b>%s%s</b>%s</div>\n", figure, unit, meaning);
}

static void add_summary(kt_text *page, findings *all) {
  kt_arena *arena = page->arena;
  kt_append(page, "<h1>%s</h1>\n<p><code>%s</code>, %s</p>\n<div class=\"figures\">\n",
            kt_html_text(arena, all->name), kt_html_text(arena, all->selection->device),
            kt_counted(arena, all->setting->threads, "thread"));
  add_figure(page, kt_milliseconds(arena, all->default_seconds), " ms",
             all->tried ? "kernels, default" : "kernels, estimated");
  if (all->tried) {
    add_figure(page, kt_milliseconds(arena, all->seconds), " ms", "kernels, tuned");
    add_figure(page, kt_format(arena, "%.2f", all->default_seconds / all->seconds), "x",
               "speed-up");
  }
  if (all->selection->is_rehearsed) {
    add_figure(page, kt_milliseconds(arena, all->selection->seconds), " ms", "model, timed whole");
  }
  add_figure(page, kt_format(arena, "%d", all->tried), "",
             kt_format(arena, "trials in these layouts, %d failed", all->failed));
  kt_append(page, "</div>\n");
}

static void add_untuned(kt_text *page, findings *all) {
  kt_text list = {page->arena};
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    if (found->choice->origin <= KT_EXACT) continue;
    kt_append(&list, "<li>%s: the %s schedule, about %.1f%% of the time</li>\n",
              label_of(page, found), kt_origin_name(found->choice->origin),
              100 * share_of(all, found));
  }
  kt_append(page, "<h2>Still untuned</h2>\n");
  if (!list.size) {
    kt_append(page, "<p>Nothing: every workload that has knobs has a measured schedule.</p>\n");
    return;
  }
  kt_append(page,
            "<p><code>kerntune tune</code>, with the options of this report, tunes these.</p>\n"
            "<ul>\n%s</ul>\n",
            list.data);
}

static void add_history(kt_text *page, findings *all) {
  int count = all->history.count;
  kt_chart_point *points = KT_NEW(page->arena, kt_chart_point, count);
  kt_chart chart = {page, 300, {"Tuning time, s"}, {"Latency, ms", INFINITY}};
  for (int i = 0; i < count; i++) {
    const kt_milestone *milestone = &all->history.items[i];
    points[i] = (kt_chart_point){milestone->tuning_seconds, milestone->seconds * 1e3};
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

static void add_workloads(kt_text *page, findings *all) {
  double longest = 1e-12;
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    longest = fmax(longest, found->c->count * fmax(found->default_seconds, found->choice->seconds));
  }
  kt_append(page, "<h2>Workloads</h2>\n<p>Times are of one call; ~ marks an estimate.</p>\n"
                  "<div class=\"wide\"><table>\n<tr><th>Workload<th>Count<th>Share<th>Default ms"
                  "<th>Tuned ms<th>Speed-up<th>Origin<th>All calls: default, tuned\n");
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    double before = found->default_seconds, after = found->choice->seconds;
    double percent = 100 * found->c->count / longest;
    kt_append(page,
              "<tr><td><a href=\"#case%d\">%s</a><td>%d<td>%.1f%%<td>%s<td>%s<td>%.2fx<td>%s"
              "<td><i style=\"width:%.1f%%\"></i><i style=\"width:%.1f%%\"></i>\n",
              i, label_of(page, found), found->c->count, 100 * share_of(all, found),
              time_text(page, found, before), time_text(page, found, after),
              after > 0 ? before / after : 1, kt_origin_name(found->choice->origin),
              before * percent, after * percent);
  }
  kt_append(page, "</table></div>\n");
}

/* False if it has no measured rate. */
static bool roofline_point(const kt_case_findings *found, kt_chart_point *at) {
  double flops = found->workload->flops;
  if (found->choice->origin != KT_EXACT || !(flops > 0)) return false;
  *at = (kt_chart_point){flops / found->bytes, flops / found->choice->seconds / 1e9};
  return true;
}

static void add_roofline(kt_text *page, findings *all) {
  double roof = all->peak.flops / 1e9, slope = all->peak.bytes / 1e9;
  kt_chart chart = {
      page, 360, {"FLOPs a byte", 1, 10, true}, {"GFLOP/s", 10, fmax(roof, 10), true}};
  kt_chart_point at;
  for (int i = 0; i < all->cases.count; i++) {
    if (!roofline_point(&all->cases.items[i], &at)) continue;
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
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    if (!roofline_point(found, &at)) continue;
    kt_draw_dot(&chart, "tuned", at, fmax(2.5, 30 * sqrt(share_of(all, found))),
                kt_format(page->arena, "%s: %.1f GFLOP/s", found->workload->label, at.y));
  }
  kt_end_chart(&chart);
}

static void plot_trials(kt_text *page, const kt_case_findings *found) {
  kt_chart chart = {page, 220, {"Trial", 0, found->tried}, {"Time over default", 0, slowest_shown}};
  kt_begin_chart(&chart);
  kt_draw_line(&chart, "default", (kt_chart_point[]){{0, 1}, {chart.x.most, 1}}, 2);
  int stride = 1 + found->tried / MOST_DOTS;
  for (int i = 0, number = 0; i < found->trials.count; i++) {
    const kt_trial *trial = &found->trials.items[i];
    if (trial->is_confirmed || number++ % stride) continue;
    bool is_ok = trial->outcome == KT_TRIAL_OK;
    double baseline = trial->baseline ? (double)trial->baseline / 1e9 : found->default_seconds;
    kt_chart_point at = {number, is_ok ? kt_trial_seconds(trial) / baseline : slowest_shown};
    const char *result =
        is_ok ? kt_format(page->arena, "%.2f", at.y)
              : kt_format(page->arena, "%s (%s)", kt_outcome_name(trial->outcome), trial->message);
    kt_draw_dot(&chart, is_ok ? "tuned" : "failed", at, 3,
                kt_format(page->arena, "%s: %s", result, trial->schedule));
  }
  kt_end_chart(&chart);
}

static void add_trials(kt_text *page, findings *all) {
  kt_arena *arena = page->arena;
  kt_append(page, "<h2>Trials and knobs</h2>\n<p>Point at a dot for its knobs. Slower trials, and "
                  "in red the failed ones, lie on the top edge.</p>\n");
  for (int i = 0; i < all->cases.count; i++) {
    const kt_case_findings *found = &all->cases.items[i];
    kt_append(page,
              "<details%s><summary>%s (%s): %s</summary>\n<p id=\"case%d\">Schedule: "
              "<code>%s</code></p>\n<p>Workload: <code>%s</code></p>\n",
              i ? "" : " open", label_of(page, found), kt_html_text(arena, found->c->layouts),
              kt_counted(arena, found->tried, "trial"), i,
              kt_html_text(arena, kt_schedule_text(arena, &found->choice->schedule)),
              kt_html_text(arena, found->workload->text));
    if (found->tried) plot_trials(page, found);
    kt_append(page, "</details>\n");
  }
}

kt_bytes kt_report_page(kt_arena *arena, findings *all) {
  kt_text page = {arena};
  kt_append(&page,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width\">\n"
            "<title>%s: Kerntune report</title>\n<style>\n%s</style>\n",
            kt_html_text(arena, all->name), style_sheet);
  add_summary(&page, all);
  add_untuned(&page, all);
  if (all->history.count) add_history(&page, all);
  add_workloads(&page, all);
  if (all->history.count) add_roofline(&page, all);
  add_trials(&page, all);
  kt_append(&page, "</html>\n");
  return (kt_bytes){page.data, page.size};
}
