/* How large the heap should be. Everything here is called with the heap lock held. */
#pragma once

#include "collectors/collector.h"
#include "runtime/system_limits.h"

/* What came of giving pages back. */
struct giving {
    size_t given;    /* bytes, lately, that have not been taken again */
    size_t slack;    /* bytes that were, and so are kept beyond what the size calls for */
    size_t resident; /* the space's figures, after the last time */
    uint64_t allocated;
    uint64_t trimmed; /* the collection after which the tables last were */
    size_t to_keep;   /* the most free bytes to keep the next time, or SIZE_MAX */
};

struct sizing {
    size_t pause_bytes; /* could be allocated in the time of a full collection; 0 if not known */
    uint64_t last_time, last_allocated, last_paused; /* at the end of the last one */
    size_t size;           /* the heap should be collected when its cells take this much */
    size_t live;           /* after the last full trace */
    size_t garbage;        /* of that, kept only for finalizers */
    size_t least_room;     /* however low the soft limit is */
    uint64_t grown_from;   /* where the growth since the last full trace is counted from */
    unsigned steady;       /* full traces in a row that found about as much as the one before */
    bool is_growing;       /* the last full trace found a quarter more than the one before */
    size_t rest;           /* of the process, resident beside the heap */
    uint64_t rest_time;    /* when that was read */
    int process, parent;   /* `parent` is 0 unless the heap is shared with it */
    bool has_forked;       /* and the child has yet to allow for it */
    bool has_many_threads; /* whole blocks for the sizes that each uses would fill the heap */
    struct giving giving;
    struct system_limits system;
    unsigned futile;    /* collections in a row, at the limit, that freed almost nothing */
    uint64_t reclaimed; /* bytes ever, at the last collection at the limit */
};

void sizing_init(struct sizing *sizing);

/* In the child. It costs nothing until that allocates. */
void sizing_after_fork(struct sizing *sizing);

/* What follows a full collection: resizing, giving memory back, and setting when the next is due.
 */
void sizing_after_full(loam_heap *heap, struct result result, enum demand demand);

/* Sets the size from the live data that a full trace found. */
void sizing_update(loam_heap *heap, size_t live);

/* Sets `has_many_threads` afresh. */
void sizing_note_threads(loam_heap *heap);

/* Applies the configuration's limits again, after they changed. */
void sizing_apply_limits(loam_heap *heap);

/* What the heap has to keep to: its limit, or its soft limit if the live data allows. */
size_t sizing_bound(const loam_heap *heap);

/* Before an allocation, of a `large` cell or else 0: now and then, reads what the system allows. */
void sizing_follow_limits(loam_heap *heap, size_t large);

/* An allocation has failed. Returns whether the system now allows more than was thought. */
bool sizing_limit_has_risen(loam_heap *heap);

/* How much can be allocated before a full collection is due. */
size_t sizing_room(const loam_heap *heap);

/* Whether its blocks alone, holes and all, take more than it should at its fullest. */
bool sizing_is_overgrown(const loam_heap *heap);

/* How much more the heap is likely to take before then. */
size_t sizing_growth_ahead(const loam_heap *heap);

/* What the roots cost each collection, as bytes scanned. */
size_t sizing_root_bytes(const loam_heap *heap);

/* The least allocation between stops that keeps many stacks or ranges from taking all the time. */
size_t sizing_room_for_roots(const loam_heap *heap);

/* Gives back the free pages that the next round of allocation will not need. */
bool sizing_release(loam_heap *heap, uint64_t deadline);

/* Gives back every page on which no cell lies. */
void sizing_release_all(loam_heap *heap);
