/* What follows a trace: ephemerons, weak references, resurrection, ephemerons again, identities. */
#pragma once

#include "trace/observer.h"
#include "weak/attachments.h"

/* One marker's way through that, which can pause anywhere. */
struct weak_pass {
    struct marker *marker;
    struct attachments *attachments;
    struct roots *roots;
    const struct observers *observers;
    bool nursery_only; /* the trace condemns no tenured cell */

    unsigned step;
    bool begun;
    size_t cursor;
    size_t entries_seen;               /* ever */
    size_t waiting_fibers;             /* settled ones whose owners a cycle has not reached */
    struct vec references, ephemerons; /* loam_weak *: their keys may be dead */
    struct vec candidates;             /* for finalization */
    struct vec doomed;                 /* for destructors */
    struct vec fibers;                 /* loam_fiber *: in a stop, those whose owners may be dead */
    size_t resurrected;                /* bytes */
    bool fibers_forwards;
    uint64_t slots_cleared; /* ever */
};

/* Drains the marker, and keeps the values of the ephemerons whose keys it reaches. Returns false if
 * the marker's `proceed` paused it, and may then be called again. */
bool weak_close(struct weak_pass *pass);

enum weak_progress {
    WEAK_DONE,
    WEAK_PAUSED,
    WEAK_NEEDS_STOP, /* to go on, it has to run a callback that may not run beside the program */
};

/* Clears weak references, queues finalizers, and clears ephemerons, in that order. Until it is done
 * it may be called again. */
enum weak_progress weak_finish(struct weak_pass *pass);

/* Whether ephemerons' keys may yet be resurrected. */
bool weak_is_resurrecting(const struct weak_pass *pass);

/* Whether a marked cell may be one that only finalizers reach. */
bool weak_may_have_resurrected(const struct weak_pass *pass);

/* Takes it back to the start, and drops its marker's work. */
void weak_reset(struct weak_pass *pass);
void weak_destroy(struct weak_pass *pass);

/* Whether what is left has to be done before the program runs again. A fiber whose owner may be
 * resurrected must not run before it has been scanned. */
static inline bool weak_needs_one_stop(const struct weak_pass *pass) {
    return pass->marker->holders.read_plainly || pass->fibers.count ||
           (pass->waiting_fibers && attachments_may_resurrect(pass->attachments));
}

/* ---- weak/slots.c: in a stop ---- */

/* Once a marker is alone: has the values of the ephemeron slots that it has met wait for their
 * keys. */
void slots_weigh(struct weak_pass *pass);

/* Clears the dead among the weak slots of one holder, and among its ephemerons if asked. The index
 * after the last is the roots'. */
void slots_clear(struct weak_pass *pass, size_t index, bool ephemerons);

/* ---- weak/fibers.c ---- */

/* In a stop: scans each fiber whose owner has been reached, and lists the other owned ones. Settled
 * ones are left to a cycle's calls below, unless tenured cells are condemned. */
void fibers_gather(struct weak_pass *pass);

/* The same for those that are listed. Returns whether there were any to scan. */
bool fibers_scan_reached(struct weak_pass *pass);

/* With the heap lock held: has a cycle scan a settled fiber, now or once it reaches the owner. */
void fiber_show_settled(struct weak_pass *pass, loam_fiber *fiber);

/* That later scan, which needs no heap lock. It leaves a fiber that has been woken. */
void fiber_end_wait(struct weak_pass *pass, loam_fiber *fiber);

/* Retires the settled fiber at an index if a cycle has found its owner dead. */
void fibers_retire_settled(struct weak_pass *pass, size_t index);
