/* Drawing charts as inline SVG. Whatever the number of points, what is drawn is bounded by the
 * chart's area, and no extreme is left out. Colours are classes of the page's style sheet. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum { WIDE = 1120, HALF = 540, CHART_HEIGHT = 210, CHART_BARS = 128 };

enum scale {
    SCALE_TIME,
    SCALE_SIZE,
    SCALE_FRACTION,
    SCALE_LOG_TIME,
    SCALE_NINES, /* 1 is the 90th percentile, 2 the 99th */
};

struct axis {
    enum scale scale;
    double least, most; /* least counts only on a logarithmic scale */
};

struct chart {
    FILE *page;
    int width;
    struct axis x, y;
    /* The line that is being drawn, and its points in the current column of pixels: */
    bool has_point;
    double column, first, low, high, last;
    /* The places that the current dots have covered: */
    unsigned char dotted[WIDE / 2 + 1][CHART_HEIGHT / 2 + 1];
};

/* Writes text so that it stays text, in an element or in an attribute. */
void write_escaped(FILE *page, const char *text);

/* Set the fields up to `y`. The axes may be widened to round numbers. */
void chart_begin(struct chart *chart, const char *description);
void chart_end(struct chart *chart);

/* Points come in order of x. An area is filled down to the axis. */
void line_begin(struct chart *chart, const char *class);
void line_to(struct chart *chart, double x, double y);
void line_end(struct chart *chart, bool area);

/* `count` is how many there will be, which decides their size. */
void dots_begin(struct chart *chart, unsigned colour, size_t count);
void dot_at(struct chart *chart, double x, double y);
void dots_end(struct chart *chart);

/* The x axis has room for CHART_BARS bars. This draws a part of one. */
void bars_begin(struct chart *chart, unsigned colour);
void bar_at(struct chart *chart, int bar, double from, double to);
void bars_end(struct chart *chart);

/* A dashed level across the chart. */
void chart_level(struct chart *chart, double y, const char *label);
