/* Sticky mark bits (Demers and others, 1990): what `incremental`, `concurrent` and `adaptive`
 * share.
 *
 * A cell that survives a collection stays marked, which makes it old. So a minor collection marks
 * only young cells, in place and often, from the roots and the barrier's log. The old cells are
 * marked by a cycle, and a full collection is the last resort. */
#pragma once

#include "collect/phases.h"
#include "collectors/decisions.h"

/* A task, and what it needs to know. */
struct job {
    enum task task;
    uint64_t trace_limit; /* for a minor collection */
    enum demand demand;   /* for a full one */
};

/* How one of those collectors differs. */
struct tactics {
    enum cycle_worker worker;
    bool wants_short_pauses; /* even without the option `pause` */
    bool weighs_tracing;     /* it leaves nurseries untraced where that costs less */
    enum task (*decide)(const struct figures *now, struct history *history);
    void (*perform)(loam_heap *heap, loam_thread *self, struct job job);
};

/* Running totals, whose differences make a period. */
struct totals {
    uint64_t allocated, time, paused, background, work, logged;
};

/* Their state. */
struct sticky {
    const struct tactics *tactics;
    struct history history;
    uint64_t last_minor, last_minor_time; /* the clock and the time at its end */
    uint64_t last_paused;                 /* the sum of all pauses then */
    uint64_t accounted;                   /* what had been spent when the last full trace ended */
    uint64_t full_traces;                 /* the count of those */
    struct totals period_start;
    uint64_t work, logged; /* of all stops, and of the cycles before the last */
    uint64_t full_due;     /* the clock, while marks are not sticky */
    size_t full_work;      /* as it was last estimated */
    unsigned abandoned;    /* minor collections in a row */
    unsigned handed;       /* nurseries, to the cycle under way */
    unsigned processors;
    bool assist_is_next;
    unsigned stressed;
};

bool sticky_start(loam_heap *heap, const struct tactics *tactics);
void sticky_advance(loam_heap *heap, loam_thread *self);
void sticky_collect(loam_heap *heap, loam_thread *self, enum demand demand);
void sticky_stress(loam_heap *heap, loam_thread *self);
void sticky_retune(loam_heap *heap);
bool sticky_step(loam_heap *heap, loam_thread *self, uint64_t deadline);

#define COLLECTOR_WITH_STICKY_MARKS(start_fn, stress_fn)                                           \
    {                                                                                              \
        .barrier = true, .state_size = sizeof(struct sticky), .start = (start_fn),                 \
        .advance = sticky_advance, .collect = sticky_collect, .stress = (stress_fn),               \
        .step = sticky_step, .retune = sticky_retune,                                              \
    }

/* Does any task but an assist or an evacuation, moving nothing. */
void sticky_perform(loam_heap *heap, loam_thread *self, struct job job);

/* ---- For a collector that does more ---- */

struct figures sticky_figures(loam_heap *heap);

/* A full collection of the caller's choice, with all that follows it. */
void sticky_collect_full(loam_heap *heap, loam_thread *self, full_collection *collect,
                         enum demand demand);

/* What follows a minor collection of the caller's own. */
void sticky_after_minor(loam_heap *heap, struct result result, bool began_cycle);

/* Sets heap->due. */
void sticky_schedule(loam_heap *heap);
