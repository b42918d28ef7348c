/* What a heap tells about itself: statistics, events, and faults. */
#pragma once

#include "trace/trace.h"

struct inspector {
    struct trace *trace;
    loam_stats stats; /* the fields that cannot be read off the heap */
    loam_event_fn *on_event;
    void *event_data;
    loam_fault_fn *on_fault;
    void *fault_data;
    struct observer verifier;
};

/* ---- inspect/events.c: with the heap lock held, and the world running ---- */

void inspector_init(struct inspector *inspector, struct trace *trace, const char *collector);
void inspector_read_stats(const struct inspector *inspector, loam_stats *stats);

/* A thread of the program was kept from running from `start` until now. */
void inspector_note_pause(struct inspector *inspector, const char *name, uint64_t start);

/* A collection that began at `start` has ended. */
void inspector_note_collection(struct inspector *inspector, const char *name, bool full,
                               uint64_t start);

/* ---- inspect/fault.c ---- */

/* Reports a finding or a misuse to the hook; without one, and under `verify`, prints it and aborts.
 * Safe in a stop. */
__attribute__((format(printf, 2, 3))) void report_fault(const struct inspector *inspector,
                                                        const char *format, ...);

/* ---- inspect/verify.c ---- */

void verifier_notice(struct observer *observer, enum phase phase, struct marker *marker);
