/* From a trace's records to the figures of a report. */
#include "common/text.h"
#include "report.h"

#include <errno.h>
#include <error.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void need_memory(bool got) {
    if (!got) error(EXIT_FAILURE, ENOMEM, "cannot hold the trace");
}

static char *printable_copy(const char *words) {
    return printable(text("%s", words));
}

static unsigned index_of(const struct tally *tally, const char *name) {
    unsigned index = 0;
    while (index < tally->count && strcmp(tally->shares[index].name, name) != 0) index++;
    return index;
}

struct share tally_find(const struct tally *tally, const char *name) {
    unsigned index = index_of(tally, name);
    return index < tally->count ? tally->shares[index] : (struct share){0};
}

static unsigned tally_add(struct tally *tally, const char *name, double duration) {
    unsigned index = index_of(tally, name);
    if (index == MOST_NAMES) index--;
    struct share *share = &tally->shares[index];
    if (index == tally->count)
        share->name = printable_copy(++tally->count == MOST_NAMES ? "the rest" : name);
    share->count++;
    share->total += duration;
    share->longest = fmax(share->longest, duration);
    return index;
}

static int by_total(const void *a, const void *b) {
    double x = ((const struct share *)a)->total, y = ((const struct share *)b)->total;
    return (x < y) - (x > y);
}

struct tally tally_by_total(struct tally tally) {
    qsort(tally.shares, tally.count, sizeof *tally.shares, by_total);
    return tally;
}

enum work work_of(const struct report *report, const char *phase) {
    static const struct {
        const char *phase;
        enum work work;
    } known[] = {{"stop", WORK_THREADS},    {"resume", WORK_THREADS}, {"roots", WORK_ROOTS},
                 {"mark", WORK_TRACING},    {"copy", WORK_TRACING},   {"slice", WORK_TRACING},
                 {"remark", WORK_TRACING},  {"weak", WORK_WEAK},      {"sweep", WORK_SWEEPING},
                 {"compact", WORK_SWEEPING}};
    /* There this phase is mostly the counting. */
    if (strcmp(report->collector, "refcount") == 0 && strcmp(phase, "weak") == 0) return WORK_OTHER;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(phase, known[i].phase) == 0) return known[i].work;
    return WORK_OTHER;
}

/* To the last pause, if there is one. */
static void add_phase(struct report *report, const char *name, double duration) {
    if (!report->pauses.count) return;
    tally_add(&report->works, name, duration);
    report->in_works[work_of(report, name)] += duration;
    VEC_AT(&report->pauses, struct pause, report->pauses.count - 1).works[work_of(report, name)] +=
        (float)duration;
}

struct loader {
    struct report *report;
    double unexplained; /* the part of the last pause that no phase has covered */
    bool has_phases;
};

/* A pause with no phases, such as a slice of marking, is one piece of work. */
static void settle_pause(struct loader *loader) {
    struct report *report = loader->report;
    if (loader->unexplained <= 0) return;
    unsigned sort = VEC_AT(&report->pauses, struct pause, report->pauses.count - 1).sort;
    add_phase(report, loader->has_phases ? "other" : report->sorts.shares[sort].name,
              loader->unexplained);
    loader->unexplained = 0;
}

static void add_pause(struct loader *loader, const struct record *record) {
    struct report *report = loader->report;
    settle_pause(loader);
    unsigned sort = tally_add(&report->sorts, record->name, record->duration);
    need_memory(VEC_PUSH(&report->pauses, struct pause, .start = record->time,
                         .end = record->time + record->duration, .sort = sort));
    need_memory(VEC_PUSH(&report->lengths, double, record->duration));
    loader->unexplained = record->duration;
    loader->has_phases = false;
}

static struct sample sample_of(struct report *report, const struct record *record) {
    report->allocated += record->allocated;
    report->peak_heap = fmax(report->peak_heap, fmax(record->heap, record->peak_heap));
    report->full_count += record->full;
    if (record->full) report->most_live = fmax(report->most_live, record->live);
    return (struct sample){record->time,      record->allocated, record->live, record->heap,
                           record->condemned, record->survived,  record->full};
}

static void take(const struct record *record, void *data) {
    struct loader *loader = data;
    struct report *report = loader->report;
    report->elapsed = fmax(report->elapsed, record->time + record->duration);
    switch (record->type) {
    case RECORD_START:
        report->program = printable_copy(*record->program ? record->program : "The program");
        report->collector = printable_copy(record->collector);
        report->settings = record->settings;
        report->checking = record->checking;
        break;
    case RECORD_PAUSE:
        add_pause(loader, record);
        break;
    case RECORD_PHASE:
        add_phase(report, record->name, record->duration);
        loader->unexplained -= record->duration;
        loader->has_phases = true;
        break;
    case RECORD_BACKGROUND:
        report->background += record->duration;
        break;
    case RECORD_COLLECTION:
        need_memory(VEC_PUSH(&report->collections, struct sample, 0));
        VEC_AT(&report->collections, struct sample, report->collections.count - 1) =
            sample_of(report, record);
        break;
    case RECORD_SETTINGS:
        report->settings = record->settings;
        break;
    case RECORD_EXIT:
        report->exit = record->exit;
        report->exit_seen = true;
        break;
    case RECORD_END:
        report->end = sample_of(report, record);
        report->complete = true;
        report->write_tracking_refused = record->write_tracking_refused;
        break;
    }
}

/* Pauses, lengths and samples all begin with the double that orders them. */
static int by_first_field(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void sort(struct vec *vec, size_t size) {
    if (vec->count) qsort(vec->items, vec->count, size, by_first_field);
}

const char *report_load(struct report *report, const char *path) {
    struct loader loader = {.report = report};
    const char *problem = trace_file_read(path, take, &loader);
    if (problem) return problem;
    settle_pause(&loader);
    sort(&report->pauses, sizeof(struct pause));
    sort(&report->lengths, sizeof(double));
    sort(&report->collections, sizeof(struct sample));
    double reached = 0;
    VEC_FOREACH (struct pause, pause, &report->pauses) {
        pause->start = fmax(pause->start, reached);
        reached = pause->end = fmax(pause->end, reached);
        pause->before = report->paused;
        report->paused += pause->end - pause->start;
    }
    report->elapsed = fmax(report->elapsed, 1);
    return NULL;
}

void report_free(struct report *report) {
    free(report->program);
    free(report->collector);
    vec_free(&report->pauses);
    vec_free(&report->lengths);
    vec_free(&report->collections);
    for (unsigned i = 0; i < MOST_NAMES; i++) {
        free(report->sorts.shares[i].name);
        free(report->works.shares[i].name);
    }
    for (unsigned i = 0; i < report->finding_count; i++) {
        free(report->findings[i].text);
        free(report->findings[i].remedy);
    }
}

double pause_percentile(const struct report *report, double fraction) {
    size_t count = report->lengths.count;
    if (!count) return 0;
    /* The margin keeps 0.99 * 100 from being rounded up to 100. */
    double rank = ceil(fraction * (double)count - 1e-6);
    return VEC_AT(&report->lengths, double, rank < 1 ? 0 : (size_t)rank - 1);
}

/* Some worst window begins with a pause, or is the last of the run: sliding a window forwards to
 * the next pause loses nothing, and nor does sliding it back to the start of the one it is in. */
double least_utilisation(const struct report *report, double window) {
    const struct pause *pauses = report->pauses.items;
    size_t count = report->pauses.count, last = 0;
    double worst = 0, latest_start = report->elapsed - window;
    for (size_t first = 0; first < count; first++) {
        double end = fmin(pauses[first].start, latest_start) + window;
        while (last + 1 < count && pauses[last + 1].start < end) last++;
        double until = pauses[last].before + fmin(end, pauses[last].end) - pauses[last].start;
        worst = fmax(worst, until - pauses[first].before);
    }
    return fmax(0, 1 - worst / fmin(window, report->elapsed));
}
