/* A report as one HTML page, with no script and nothing fetched. Every string that came from the
 * trace goes through write_escaped(). */
#include "chart.h"
#include "report.h"

#include "inspect/units.h"

#include <loam/loam.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The classes c0 to c5. The colours stay apart for readers who confuse red and green. */
enum colour { BLUE, ORANGE, GREEN, PINK, SKY, GREY };

static const char style[] =
    ":root{color-scheme:light dark;--page:#f6f5f1;--card:#fff;--ink:#24221e;--dim:#6b675e;"
    "--rule:#e4e1d9}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#171614;--card:#22211e;--ink:#ebe8e1;"
    "--dim:#a5a094;--rule:#3a3833}}\n"
    ".c0{color:#1f7fc2}.c1{color:#d9660f}.c2{color:#0f9d75}.c3{color:#c76fa1}.c4{color:#6cb8e6}"
    ".c5{color:#938e83}\n"
    "body{margin:0 auto;padding:24px;max-width:1160px;background:var(--page);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{margin:0 0 14px;font-size:24px}h1 small{margin-left:8px;font-size:15px;font-weight:400}\n"
    "h2{margin:0;font-size:15px}small,footer,dt,th,.note,.key{color:var(--dim)}\n"
    "main{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:14px}\n"
    "section{padding:14px 18px;background:var(--card);border:1px solid var(--rule);"
    "border-radius:8px;overflow-x:auto}\n"
    ".wide{grid-column:1/-1}section header{display:flex;flex-wrap:wrap;gap:0 16px;"
    "align-items:baseline}header h2{margin-right:auto}\n"
    "p{margin:0 0 6px}.note,.key,dt,th,footer{font-size:13px}footer{margin-top:14px}\n"
    ".key i{display:inline-block;width:9px;height:9px;margin-right:5px;border-radius:50%;"
    "background:currentColor}\n"
    "code{padding:1px 6px;border-radius:4px;background:var(--rule);white-space:nowrap}\n"
    "dl{display:flex;flex-wrap:wrap;gap:8px 24px;justify-content:space-between;margin:12px 0 0;"
    "padding-top:12px;border-top:1px solid var(--rule)}dd{margin:0;font-size:20px;"
    "font-weight:600}\n"
    "svg{display:block;width:100%;min-width:420px}.wide svg{min-width:800px}\n"
    "svg text{fill:var(--dim);font-size:12px}path{fill:none}.grid{stroke:var(--rule)}\n"
    ".level{stroke:var(--dim);stroke-dasharray:5 4}.area{fill:currentColor;opacity:.22}\n"
    ".line{stroke:currentColor;stroke-width:1.6;stroke-linejoin:round}\n"
    ".bars{fill:currentColor}.dots{stroke:currentColor;stroke-linecap:round}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "td,th{padding:2px 0 2px 12px;text-align:right;font-weight:400;white-space:nowrap}\n"
    "td:first-child,th:first-child{padding-left:0;text-align:left}\n"
    ".bar{width:36%}.bar i{display:block;height:11px;min-width:1px;border-radius:2px;"
    "background:currentColor}\n"
    "@media(max-width:800px){body{padding:12px}section{grid-column:1/-1}}\n";

/* ---- Parts of a section ---- */

static void begin_section(FILE *page, int width, const char *title) {
    fprintf(page, "<section%s><header><h2>%s</h2>", width == WIDE ? " class=\"wide\"" : "", title);
}

static void write_key(FILE *page, enum colour colour, const char *name) {
    fprintf(page, "<span class=\"key\"><i class=\"c%u\"></i>", colour);
    write_escaped(page, name);
    fputs("</span>", page);
}

static void end_header(FILE *page, const char *note) {
    fprintf(page, "</header><p class=\"note\">%s</p>\n", note);
}

static void end_section(FILE *page) {
    fputs("</section>\n", page);
}

/* Only one is drawn at a time, and it is too large for the stack. */
static struct chart *new_chart(FILE *page, int width, struct axis x, struct axis y,
                               const char *description) {
    static struct chart chart;
    chart.page = page;
    chart.width = width;
    chart.x = x;
    chart.y = y;
    chart_begin(&chart, description);
    return &chart;
}

static struct axis whole_run(const struct report *report) {
    return (struct axis){SCALE_TIME, 0, report->elapsed};
}

static struct axis all_lengths(const struct report *report) {
    return (struct axis){SCALE_LOG_TIME, pause_percentile(report, 0),
                         fmax(pause_percentile(report, 1), report->settings.pause_goal)};
}

/* ---- The sections ---- */

static void write_figure(FILE *page, const char *name, const char *value) {
    fprintf(page, "<div><dt>%s</dt><dd>%s</dd></div>", name, value);
}

static void write_findings(const struct report *report, FILE *page) {
    fputs("<section class=\"wide\">\n", page);
    for (unsigned i = 0; i < report->finding_count; i++) {
        const struct finding *finding = &report->findings[i];
        fputs("<p>", page);
        write_escaped(page, finding->text);
        if (finding->remedy) fprintf(page, " Try <code>%s</code>.", finding->remedy);
        fputs("</p>\n", page);
    }
    char count[64];
    snprintf(count, sizeof count, "%zu (%zu full)", report->collections.count, report->full_count);
    fputs("<dl>", page);
    write_figure(page, "Collections", count);
    if (report->pauses.count) {
        write_figure(page, "Time paused", as_percent(report->paused / report->elapsed).text);
        write_figure(page, "Median pause", as_time(pause_percentile(report, 0.5)).text);
        write_figure(page, "Longest pause", as_time(pause_percentile(report, 1)).text);
    }
    if (report->complete || report->collections.count)
        write_figure(page, "Peak heap", as_size(report->peak_heap).text);
    if (report->exit_seen)
        write_figure(page, "Peak resident", as_size(report->exit.peak_resident).text);
    if (report->full_count) write_figure(page, "Most live data", as_size(report->most_live).text);
    fputs("</dl>", page);
    end_section(page);
}

static void draw_heap(struct chart *chart, const struct report *report, bool area) {
    line_begin(chart, area ? "area c4" : "line c4");
    line_to(chart, 0, 0);
    VEC_FOREACH (struct sample, sample, &report->collections)
        line_to(chart, sample->time, sample->heap);
    if (report->complete) line_to(chart, report->end.time, report->end.heap);
    line_end(chart, area);
}

static void write_memory(const struct report *report, FILE *page) {
    bool partial = report->full_count < report->collections.count;
    begin_section(page, WIDE, "Heap and live size");
    write_key(page, SKY, "heap");
    if (partial) write_key(page, BLUE, "kept by any collection");
    if (report->full_count) write_key(page, ORANGE, "live after a full one");
    end_header(page, partial ? "Measured as each collection ends. A partial collection keeps old "
                               "objects without knowing whether they live."
                             : "Measured as each collection ends.");
    bool near_limit =
        report->settings.max_heap > 0 && report->settings.max_heap < 2 * report->peak_heap;
    double most = fmax(report->peak_heap, near_limit ? report->settings.max_heap : 0);
    VEC_FOREACH (struct sample, sample, &report->collections) most = fmax(most, sample->live);
    struct chart *chart = new_chart(page, WIDE, whole_run(report),
                                    (struct axis){SCALE_SIZE, 0, most}, "Heap size over time");
    draw_heap(chart, report, true);
    draw_heap(chart, report, false);
    line_begin(chart, partial ? "line c0" : "line c1");
    VEC_FOREACH (struct sample, sample, &report->collections)
        line_to(chart, sample->time, sample->live);
    line_end(chart, false);
    dots_begin(chart, ORANGE, report->full_count);
    VEC_FOREACH (struct sample, sample, &report->collections)
        if (sample->full) dot_at(chart, sample->time, sample->live);
    dots_end(chart);
    if (near_limit) chart_level(chart, report->settings.max_heap, "max-heap");
    chart_end(chart);
    end_section(page);
}

/* A sort of pause has the same colour in every report. */
static enum colour colour_of(const char *sort) {
    static const struct {
        const char *sort;
        enum colour colour;
    } known[] = {{"minor", BLUE},
                 {"full", ORANGE},
                 {"slice", GREEN},
                 {"evacuation", PINK},
                 {"increment", PINK}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(sort, known[i].sort) == 0) return known[i].colour;
    return GREY;
}

static int by_count(const void *a, const void *b) {
    size_t x = ((const struct share *)a)->count, y = ((const struct share *)b)->count;
    return (x < y) - (x > y);
}

/* The rarest sort is drawn last, so that the common ones do not hide it. */
static void write_pauses(const struct report *report, FILE *page) {
    struct tally sorts = report->sorts;
    qsort(sorts.shares, sorts.count, sizeof *sorts.shares, by_count);
    begin_section(page, WIDE, "Each pause");
    for (unsigned i = 0; i < sorts.count; i++)
        write_key(page, colour_of(sorts.shares[i].name), sorts.shares[i].name);
    end_header(page, "When each began and how long it took, on a logarithmic scale.");
    struct chart *chart = new_chart(page, WIDE, whole_run(report), all_lengths(report),
                                    "The length of each pause over time");
    for (const struct share *sort = sorts.shares; sort < sorts.shares + sorts.count; sort++) {
        dots_begin(chart, colour_of(sort->name), sort->count);
        VEC_FOREACH (struct pause, pause, &report->pauses)
            if (report->sorts.shares[pause->sort].name == sort->name)
                dot_at(chart, pause->start, pause->end - pause->start);
        dots_end(chart);
    }
    if (report->settings.pause_goal > 0) chart_level(chart, report->settings.pause_goal, "goal");
    chart_end(chart);
    end_section(page);
}

static const struct {
    const char *name;
    enum colour colour;
} work_keys[WORKS] = {
    [WORK_THREADS] = {"stopping and resuming", PINK},
    [WORK_ROOTS] = {"roots", ORANGE},
    [WORK_TRACING] = {"marking or copying", BLUE},
    [WORK_WEAK] = {"weak links, finalizers", GREEN},
    [WORK_SWEEPING] = {"sweeping or compacting", SKY},
    [WORK_OTHER] = {"other", GREY},
};

static double length_of(const struct pause *pause) {
    return pause ? pause->end - pause->start : 0;
}

static void write_phases(const struct report *report, FILE *page) {
    const struct pause *longest[CHART_BARS] = {0};
    VEC_FOREACH (struct pause, pause, &report->pauses) {
        int bar = (int)fmin(pause->start / report->elapsed * CHART_BARS, CHART_BARS - 1);
        if (length_of(pause) > length_of(longest[bar])) longest[bar] = pause;
    }
    begin_section(page, WIDE, "Phases");
    for (int work = 0; work < WORKS; work++)
        if (report->in_works[work] > 0)
            write_key(page, work_keys[work].colour, work_keys[work].name);
    end_header(page, "What the longest pause in each stretch of the run was spent on.");
    struct chart *chart = new_chart(page, WIDE, whole_run(report),
                                    (struct axis){SCALE_TIME, 0, pause_percentile(report, 1)},
                                    "The phases of pauses over time");
    double heights[CHART_BARS] = {0};
    for (int work = 0; work < WORKS; work++) {
        bars_begin(chart, work_keys[work].colour);
        for (int bar = 0; bar < CHART_BARS; bar++) {
            if (!longest[bar]) continue;
            bar_at(chart, bar, heights[bar], heights[bar] + longest[bar]->works[work]);
            heights[bar] += longest[bar]->works[work];
        }
        bars_end(chart);
    }
    chart_end(chart);
    end_section(page);
}

static void write_percentiles(const struct report *report, FILE *page) {
    size_t count = report->lengths.count;
    begin_section(page, HALF, "Pause percentiles");
    end_header(page, "This share of the pauses took no longer than this.");
    double nines = floor(log10((double)count)) + 1;
    struct chart *chart = new_chart(page, HALF, (struct axis){SCALE_NINES, 0, nines},
                                    all_lengths(report), "Pause length by percentile");
    line_begin(chart, "line c0");
    for (size_t i = 0; i < count; i++) {
        double length = VEC_AT(&report->lengths, double, i), longer = (double)(count - i - 1);
        line_to(chart, log10((double)count / (longer + 1)), length);
        line_to(chart, longer > 0 ? log10((double)count / longer) : nines, length);
    }
    line_end(chart, false);
    if (report->settings.pause_goal > 0) chart_level(chart, report->settings.pause_goal, "goal");
    chart_end(chart);
    end_section(page);
}

static void write_utilisation(const struct report *report, FILE *page) {
    enum { WINDOWS = 150 };
    begin_section(page, HALF, "Minimum mutator utilisation");
    end_header(page, "The share of time left to the program in the worst stretch of each length.");
    struct axis windows = {SCALE_LOG_TIME, pause_percentile(report, 1) / 2, report->elapsed};
    struct chart *chart = new_chart(page, HALF, windows, (struct axis){SCALE_FRACTION, 0, 1},
                                    "Minimum mutator utilisation by window");
    line_begin(chart, "line c0");
    for (int i = 0; i <= WINDOWS; i++) {
        double window = chart->x.least * pow(report->elapsed / chart->x.least, (double)i / WINDOWS);
        line_to(chart, window, least_utilisation(report, window));
    }
    line_end(chart, false);
    chart_end(chart);
    end_section(page);
}

static void write_survival(const struct report *report, FILE *page) {
    size_t counts[2] = {0};
    VEC_FOREACH (struct sample, sample, &report->collections)
        counts[sample->full] += sample->condemned > 0;
    begin_section(page, HALF, "Survival");
    if (counts[false]) write_key(page, BLUE, "partial");
    if (counts[true]) write_key(page, ORANGE, "full");
    end_header(page, "Of the bytes that a collection examined in a pause, the share found alive.");
    struct chart *chart = new_chart(page, HALF, whole_run(report),
                                    (struct axis){SCALE_FRACTION, 0, 1}, "Survival over time");
    for (int full = 0; full <= 1; full++) {
        dots_begin(chart, full ? ORANGE : BLUE, 2 * counts[full]);
        VEC_FOREACH (struct sample, sample, &report->collections)
            if (sample->full == full && sample->condemned > 0)
                dot_at(chart, sample->time, sample->survived / sample->condemned);
        dots_end(chart);
    }
    chart_end(chart);
    end_section(page);
}

static const char *describe_work(const char *name) {
    static const char *const meanings[][2] = {
        {"stop", "Stopping threads"},
        {"roots", "Scanning roots"},
        {"mark", "Marking"},
        {"copy", "Copying"},
        {"weak", "Weak links, finalizers"},
        {"sweep", "Sweeping"},
        {"compact", "Compacting"},
        {"remark", "Ending a cycle"},
        {"resume", "Resuming threads"},
        {"slice", "Slices of a cycle"},
    };
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (strcmp(name, meanings[i][0]) == 0) return meanings[i][1];
    return name;
}

static void write_bar(FILE *page, const char *name, enum colour colour, double time, double total) {
    double share = total > 0 ? fmin(time / total, 1) : 0;
    fputs("<tr><td>", page);
    write_escaped(page, name);
    fprintf(page,
            "</td><td class=\"bar\"><i class=\"c%u\" style=\"width:%.1f%%\"></i></td>"
            "<td>%s</td><td>%s</td></tr>\n",
            colour, share * 100, as_time(time).text, as_percent(share).text);
}

static void write_work(const struct report *report, FILE *page) {
    struct tally works = tally_by_total(report->works);
    double total = report->paused + report->background, other = 0;
    begin_section(page, HALF, "Where the collector's time went");
    end_header(page, "By the clock. Sweeping that is done while allocating is not counted.");
    fputs("<table>\n", page);
    for (const struct share *work = works.shares; work < works.shares + works.count; work++) {
        if (work->total < report->paused / 100 || strcmp(work->name, "other") == 0)
            other += work->total;
        else
            write_bar(page, describe_work(work->name),
                      work_keys[work_of(report, work->name)].colour, work->total, total);
    }
    if (other > 0) write_bar(page, "The rest of the pauses", GREY, other, total);
    if (report->background > 0)
        write_bar(page, "Background, not a pause", GREY, report->background, total);
    fputs("</table>", page);
    end_section(page);
}

void report_write_page(const struct report *report, FILE *page) {
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n<title>",
          page);
    write_escaped(page, report->program);
    fprintf(page, ": Loam report</title>\n<style>\n%s</style></head><body>\n<h1>", style);
    write_escaped(page, report->program);
    fputs(" <small>on Loam, collector=", page);
    write_escaped(page, report->collector);
    fputs("</small></h1>\n<main>\n", page);
    write_findings(report, page);
    if (report->pauses.count) {
        write_memory(report, page);
        write_pauses(report, page);
        write_phases(report, page);
        write_percentiles(report, page);
        write_utilisation(report, page);
        write_survival(report, page);
        write_work(report, page);
    }
    fputs("</main>\n<footer>Made by loam " LOAM_VERSION ". Options go in LOAM_OPTIONS, and "
          "<code>loam compare --try</code> measures whether one helps.</footer>\n</body></html>\n",
          page);
}
