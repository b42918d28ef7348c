/* What a heap tells about itself: statistics, events, and faults. */
#pragma once

#include "collect/collection.h"

#include <errno.h>

struct inspector {
    loam_heap *heap;
    loam_stats stats; /* the fields that cannot be read off the heap */
    loam_event_fn *on_event;
    void *event_data;
    loam_fault_fn *on_fault;
    void *fault_data;
    struct observer verifier;

    struct timeline *timeline; /* or NULL */
    bool owes_summary, closed;
    uint64_t began, pause_began, pause_ended;
    uint64_t allocated_at_collection, allocated_at_stop; /* at the last of each */
    uint64_t condemned, survived;                        /* for the next collection that is noted */
};

/* What is told of a collection that has ended. Sizes are in bytes. */
struct collection_report {
    const char *name;
    bool full, in_one_pause;
    uint64_t start, end;
    uint64_t allocated;           /* since the one before */
    uint64_t condemned, survived; /* 0 and 0 if that was not measured */
};

/* Output must not change the program's errno, nor let a thread be cancelled with the heap lock. */
struct undisturbed {
    int error, cancel_state;
};

static inline struct undisturbed leave_undisturbed(void) {
    struct undisturbed program = {.error = errno};
    program.cancel_state = os_defer_cancel();
    return program;
}

static inline void restore_undisturbed(struct undisturbed program) {
    os_restore_cancel(program.cancel_state);
    errno = program.error;
}

/* ---- inspect/events.c: with the heap lock held, and the world running ---- */

void inspector_init(struct inspector *inspector, loam_heap *heap, const char *collector);
void inspector_read_stats(const struct inspector *inspector, loam_stats *stats);

/* Start and end what the options `stats` and `trace` ask for. On failure the error is set. Closing
 * twice does nothing. */
bool inspector_open(struct inspector *inspector);
void inspector_close(struct inspector *inspector);
void inspector_after_fork(struct inspector *inspector);

/* Bytes allocated since the last collection. */
uint64_t inspector_recent_bytes(const struct inspector *inspector);

/* The calling thread, which is the collector's own, worked for this long. */
void inspector_note_background(struct inspector *inspector, uint64_t start, uint64_t duration);

/* A thread of the program was kept from running from `start` until now. */
void inspector_note_pause(struct inspector *inspector, const char *name, uint64_t start);

/* A collection has been done in one stop, which has just ended. */
void inspector_note_stop(struct inspector *inspector, const char *name, bool full,
                         const struct result *result);

/* A collection that began at `start` has ended. */
void inspector_note_collection(struct inspector *inspector, const char *name, bool full,
                               uint64_t start);

/* ---- inspect/print.c: to standard error ---- */

PRINTF_LIKE(1, 2) void print_message(const char *format, ...);
void print_collection(const struct inspector *inspector,
                      const struct collection_report *collection);
void print_summary(const struct inspector *inspector);

/* ---- inspect/fault.c ---- */

/* Reports a finding or a misuse to the hook; without one, and under `verify`, prints it and aborts.
 * Safe in a stop. */
PRINTF_LIKE(2, 3) void report_fault(const struct inspector *inspector, const char *format, ...);

/* The same for what is no reason to abort, and has to be said even without a hook. */
void report_warning(const struct inspector *inspector, const char *message);

/* ---- inspect/verify.c ---- */

void verifier_notice(struct observer *observer, enum phase phase, struct marker *marker);
