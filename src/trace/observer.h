/* Observers follow a collection from outside: the verifier, the trace file, the drop-in. */
#pragma once

#include "trace/marker.h"

/* Where a collection has come to. Those from STOPPED to SWEPT come with the world stopped, except
 * when the marker is that of a cycle which clears weak references beside the program. */
enum phase {
    PHASE_START,         /* a collection is about to stop the world */
    PHASE_CANCELLED,     /* instead of all the rest: it could not */
    PHASE_STOPPED,       /* nothing is condemned yet */
    PHASE_ROOTS_SCANNED, /* and what points into the condemned part */
    PHASE_GAVE_UP,       /* instead of the next three: the trace has run out of time */
    PHASE_MARKED,        /* with a marker: all that the program can reach is marked */
    PHASE_RESURRECTED,   /* with a marker: so is all that finalizers can; more may be kept */
    PHASE_TRACED,        /* with a marker: what is white now will be freed */
    PHASE_FREED,         /* it has been */
    PHASE_MOVED,         /* only if survivors have slid: slid_to() says where */
    PHASE_SLID,          /* only if they were to */
    PHASE_CYCLE_MARKED,  /* with the cycle's marker, in the stop that ends its marking */
    PHASE_REMARKED,      /* only if the stop has worked for a cycle */
    PHASE_SWEPT,         /* the stop has no more to do */
    PHASE_END,           /* the world runs again */
};

struct observer {
    void (*notice)(struct observer *observer, enum phase phase, struct marker *marker);
    SLIST_ENTRY(observer) link;
};

SLIST_HEAD(observers, observer);

static inline void observers_notify(const struct observers *observers, enum phase phase,
                                    struct marker *marker) {
    struct observer *observer;
    SLIST_FOREACH(observer, observers, link) observer->notice(observer, phase, marker);
}
