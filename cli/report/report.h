/* What `loam report` knows of a run. Times are nanoseconds since its start, and sizes are bytes.
 * Strings are UTF-8 with no control characters. Want of memory ends the process. */
#pragma once

#include "common/trace_file.h"

#include "base/vec.h"

#include <stdio.h>

enum { MOST_NAMES = 16, MOST_FINDINGS = 8 };

/* Time, by the name of what it went to. The last name stands for all that do not fit. */
struct tally {
    struct share {
        char *name;
        size_t count;
        double total, longest;
    } shares[MOST_NAMES];
    unsigned count;
};

/* What a pause's time goes to, in the groups that different remedies act on. */
enum work { WORK_THREADS, WORK_ROOTS, WORK_TRACING, WORK_WEAK, WORK_SWEEPING, WORK_OTHER, WORKS };

struct pause {
    double start, end;
    double before; /* the time in all earlier pauses */
    unsigned sort; /* its index in `sorts` */
    float works[WORKS];
};

struct sample {
    double time, allocated, live, heap, condemned, survived;
    bool full;
};

struct finding {
    char *text;
    char *remedy; /* an option or a command to try, or NULL */
};

struct report {
    char *program, *collector;
    struct settings settings; /* the last */
    bool checking, complete, write_tracking_refused;
    bool exit_seen; /* it is not complete, but `loam run` saw how it ended */
    struct exit exit;

    double elapsed, paused, background, allocated, peak_heap;
    struct vec pauses;      /* struct pause: in order, and not overlapping */
    struct vec lengths;     /* double: of the pauses, shortest first */
    struct vec collections; /* struct sample: in order */
    struct sample end;      /* if complete */
    size_t full_count;      /* of collections */
    double in_works[WORKS];
    double most_live;          /* after a full one */
    struct tally sorts, works; /* pauses by name; the time in them by phase */

    struct finding findings[MOST_FINDINGS];
    unsigned finding_count;
};

/* ---- figures.c ---- */

/* Fills a zeroed report, but for its findings. Returns NULL, or what is wrong with the file. */
const char *report_load(struct report *report, const char *path);
void report_free(struct report *report);

enum work work_of(const struct report *report, const char *phase);

/* The shortest length that this fraction of the pauses do not exceed; 0 if there are none. */
double pause_percentile(const struct report *report, double fraction);

/* The least share of any stretch of `window` that was free of pauses. */
double least_utilisation(const struct report *report, double window);

/* Returns an empty share for a name that is not there. */
struct share tally_find(const struct tally *tally, const char *name);

/* The same, with the most time first. */
struct tally tally_by_total(struct tally tally);

/* ---- findings.c ---- */

void report_find(struct report *report);

/* Takes over both strings. */
void report_add(struct report *report, char *sentences, char *remedy);

/* ---- advice.c: each adds at most two findings ---- */

void advise_on_cost(struct report *report);
void advise_on_long_pauses(struct report *report);
void advise_on_slack(struct report *report);

/* ---- page.c ---- */

void report_write_page(const struct report *report, FILE *page);
