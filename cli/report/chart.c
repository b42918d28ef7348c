#include "chart.h"

#include "inspect/units.h"

#include <math.h>
#include <string.h>

enum { LEFT = 62, RIGHT = 34, TOP = 10, BOTTOM = 24, FLOOR = CHART_HEIGHT - BOTTOM };

void write_escaped(FILE *page, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(page, "&#%d;", *text);
        else
            fputc(*text, page);
    }
}

/* ---- Axes ---- */

static double fraction_along(const struct axis *axis, double value) {
    double along = axis->scale == SCALE_LOG_TIME
                       ? log(fmax(value, 1) / axis->least) / log(axis->most / axis->least)
                       : value / axis->most;
    return fmin(fmax(along, 0), 1);
}

static double x_of(const struct chart *chart, double x) {
    return LEFT + fraction_along(&chart->x, x) * (chart->width - LEFT - RIGHT);
}

static double y_of(const struct chart *chart, double y) {
    return FLOOR - fraction_along(&chart->y, y) * (FLOOR - TOP);
}

/* A round step that gives at most `ticks` of them. On a logarithmic scale it is in decades. */
static double step_of(const struct axis *axis, int ticks) {
    double rough = axis->most / ticks, decade = pow(10, floor(log10(rough)));
    switch (axis->scale) {
    case SCALE_LOG_TIME:
        return ceil(round(log10(axis->most / axis->least)) / (ticks + 1));
    case SCALE_SIZE:
        return exp2(ceil(log2(rough)));
    case SCALE_NINES:
        return ceil(rough);
    default:
        return decade * (rough <= decade       ? 1
                         : rough <= 2 * decade ? 2
                         : rough <= 5 * decade ? 5
                                               : 10);
    }
}

static void settle(struct axis *axis, int ticks, bool rounded) {
    if (axis->scale == SCALE_LOG_TIME) {
        axis->least = pow(10, floor(log10(fmax(axis->least, 1))));
        axis->most = fmax(axis->most, axis->least * 10);
        if (rounded) axis->most = pow(10, ceil(log10(axis->most)));
        return;
    }
    axis->most = fmax(axis->most, axis->scale == SCALE_FRACTION ? 0.01 : 1);
    double step = step_of(axis, ticks);
    if (rounded) axis->most = ceil(axis->most / step) * step;
}

static struct amount label_of(const struct axis *axis, double value) {
    static const char *const units[][4] = {{"ns", "us", "ms", "s"}, {"B", "KiB", "MiB", "GiB"}};
    struct amount label = {"0"};
    bool size = axis->scale == SCALE_SIZE;
    if (axis->scale == SCALE_FRACTION) {
        snprintf(label.text, sizeof label.text, "%g%%", value * 100);
    } else if (axis->scale == SCALE_NINES) {
        snprintf(label.text, sizeof label.text, "%.10g%%", 100 - 100 * pow(10, -value));
    } else if (value > 0) {
        int unit = 0;
        for (; unit < 3 && value >= (size ? 1024 : 999.99); unit++) value /= size ? 1024 : 1000;
        snprintf(label.text, sizeof label.text, "%g %s", value, units[size][unit]);
    }
    return label;
}

static void draw_axis(const struct chart *chart, const struct axis *axis, int ticks) {
    double step = step_of(axis, ticks);
    for (int i = 0;; i++) {
        double value = axis->scale == SCALE_LOG_TIME ? axis->least * pow(10, i * step) : i * step;
        if (value > axis->most * 1.0001) return;
        if (axis == &chart->y)
            fprintf(chart->page,
                    "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                    "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">",
                    LEFT, y_of(chart, value), chart->width - RIGHT, LEFT - 8,
                    y_of(chart, value) + 4);
        else
            fprintf(chart->page,
                    "<path class=\"grid\" d=\"M%.1f %dv5\"/>"
                    "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">",
                    x_of(chart, value), FLOOR, x_of(chart, value), FLOOR + 19);
        fprintf(chart->page, "%s</text>\n", label_of(axis, value).text);
    }
}

void chart_begin(struct chart *chart, const char *description) {
    int across = chart->width / 80, up = 5;
    settle(&chart->x, across, false);
    settle(&chart->y, up, true);
    fprintf(chart->page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            chart->width, CHART_HEIGHT, description);
    draw_axis(chart, &chart->x, across);
    draw_axis(chart, &chart->y, up);
}

void chart_end(struct chart *chart) {
    fputs("</svg>\n", chart->page);
}

void chart_level(struct chart *chart, double y, const char *label) {
    fprintf(chart->page,
            "<path class=\"level\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\">%s</text>\n", LEFT,
            y_of(chart, y), chart->width - RIGHT, LEFT + 6, y_of(chart, y) + 14, label);
}

/* ---- Lines: a column of pixels keeps its first, lowest, highest and last points ---- */

void line_begin(struct chart *chart, const char *class) {
    fprintf(chart->page, "<path class=\"%s\" d=\"", class);
    chart->has_point = false;
}

static void finish_column(const struct chart *chart) {
    fprintf(chart->page, "L%.0f %.1f", chart->column, chart->first);
    if (chart->low < chart->high)
        fprintf(chart->page, "V%.1fV%.1fV%.1f", chart->low, chart->high, chart->last);
}

void line_to(struct chart *chart, double x, double y) {
    double column = round(x_of(chart, x)), row = y_of(chart, y);
    if (!chart->has_point)
        fprintf(chart->page, "M%.0f %.1f", column, row);
    else if (column != chart->column)
        finish_column(chart);
    if (!chart->has_point || column != chart->column) chart->first = chart->low = chart->high = row;
    chart->has_point = true;
    chart->column = column;
    chart->low = fmin(chart->low, row);
    chart->high = fmax(chart->high, row);
    chart->last = row;
}

void line_end(struct chart *chart, bool area) {
    if (chart->has_point) finish_column(chart);
    if (chart->has_point && area) fprintf(chart->page, "V%dH%dz", FLOOR, LEFT);
    fputs("\"/>\n", chart->page);
}

/* ---- Dots: one that would be hidden by another is left out ---- */

void dots_begin(struct chart *chart, unsigned colour, size_t count) {
    memset(chart->dotted, 0, sizeof chart->dotted);
    fprintf(chart->page, "<path class=\"dots c%u\" stroke-width=\"%s\" d=\"", colour,
            count <= 100    ? "7"
            : count <= 2000 ? "4"
                            : "2.4");
}

void dot_at(struct chart *chart, double x, double y) {
    double column = x_of(chart, x), row = y_of(chart, y);
    unsigned char *dotted = &chart->dotted[(int)column / 2][(int)row / 2];
    if (!*dotted) fprintf(chart->page, "M%.1f %.1fh0", column, row);
    *dotted = 1;
}

void dots_end(struct chart *chart) {
    fputs("\"/>\n", chart->page);
}

/* ---- Bars: a part too thin to see is left out ---- */

void bars_begin(struct chart *chart, unsigned colour) {
    fprintf(chart->page, "<path class=\"bars c%u\" d=\"", colour);
}

void bar_at(struct chart *chart, int bar, double from, double to) {
    double width = (double)(chart->width - LEFT - RIGHT) / CHART_BARS;
    double bottom = y_of(chart, from), top = y_of(chart, to);
    if (bottom - top >= 0.1)
        fprintf(chart->page, "M%.1f %.1fV%.1fh%.1fV%.1fz", LEFT + bar * width, bottom, top,
                width - 1, bottom);
}

void bars_end(struct chart *chart) {
    fputs("\"/>\n", chart->page);
}
