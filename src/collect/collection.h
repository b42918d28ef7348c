/* One collection in a stop: what a collector asks for, what comes of it, and what its phases share.
 * The phases themselves are in collect/phases.h. */
#pragma once

#include "trace/crew.h"
#include "weak/weak.h"

struct request {
    const char *name; /* for statistics and traces */
    /* The survivors' marks stick: they stay old, and the barrier logs stores into them, so that the
     * next collection can condemn young cells alone. Only a full collection can change this. */
    bool sticky;
    bool is_minor;        /* it expects to condemn young cells alone */
    bool spares_dense;    /* an evacuation leaves the blocks that old cells fill densely */
    uint64_t trace_limit; /* nanoseconds that a minor collection may mark, or 0 */
};

enum outcome {
    NOT_BEGUN, /* the world could not be stopped, and nothing has changed */
    DONE,
    PROMOTED_TO_FULL,     /* some reference into the part that it was for may have gone unnoted */
    ABANDONED,            /* marking passed its limit, so every young cell has been promoted */
    HANDED_OVER,          /* every young cell has been promoted, for the cycle to judge */
    EVACUATION_POSTPONED, /* it was an ordinary minor collection instead */
};

struct result {
    enum outcome outcome;
    bool traced;             /* false if the young cells were promoted unseen */
    uint64_t start;          /* the time */
    uint64_t time_for_young; /* the part of a trace and its sweep that grows with the nursery */
    uint64_t time_in_hooks;  /* of that, what observers took once the trace was done */
    bool ended_marking;      /* of a cycle */
    uint64_t unbounded;      /* if so, the time of the clearing that could not be cut into steps */
    size_t old_bytes_before;
    size_t condemned_bytes;           /* of old cells */
    size_t survived_bytes;            /* of all that were condemned */
    uint64_t work, resurrection_work; /* the marker's: in all, and on what only finalizers reach */
    uint64_t logged;                  /* the work of scanning what the barrier logged */
};

/* How much is condemned. Each includes the one before. */
enum scope {
    NURSERY,    /* young cells, and perhaps the increments of the nursery */
    INCREMENTS, /* some tenured increments too */
    WHOLE_HEAP,
};

/* A heap has one, guarded by the heap lock. Between stops it describes the last. */
struct collection {
    loam_heap *heap;
    const struct request *request;
    struct result result;
    enum scope scope;
    struct allowance allowance;
    /* The time, less that spent on roots that had changed, and plus that on large cells that are
     * traced whole. What follows it grows with the nursery. */
    uint64_t roots_scanned;
    struct marker marker;
    struct weak_pass weak;
    struct crew crew;
    struct vec ranges;           /* of roots, for the crew */
    const struct slider *slider; /* during PHASE_MOVED */
};

bool collection_init(loam_heap *heap);
void collection_destroy(struct collection *c);
