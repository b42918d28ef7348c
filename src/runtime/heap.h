/* A heap: the layers put together, and the collector that decides when and what to collect. */
#pragma once

#include "inspect/inspector.h"
#include "runtime/prefault.h"
#include "runtime/snapshots.h"
#include "runtime/system_limits.h"

/* A policy. Its functions are called with the heap lock held, by a thread that is at a collection
 * point if `self` is not NULL. Only `collect` is required. */
struct collector {
    bool barrier;     /* it may collect young cells alone */
    bool moves;       /* under stress, every movable cell is to move every time */
    unsigned reserve; /* it copies, and needs this many times the heap again */
    size_t state_size;
    bool (*start)(loam_heap *heap);
    void (*finish)(loam_heap *heap);     /* with no lock held */
    void (*after_fork)(loam_heap *heap); /* in the child */
    void (*attach)(loam_heap *heap);     /* a thread has, and has done nothing yet */
    /* Allocation has reached heap->due. Does what is needed, and sets it again. By default
     * that is a full collection. */
    void (*advance)(loam_heap *heap, loam_thread *self);
    void (*collect)(loam_heap *heap, loam_thread *self, loam_collection what);
    void (*stress)(loam_heap *heap, loam_thread *self);
    /* Returns whether there is more to do. */
    bool (*step)(loam_heap *heap, loam_thread *self, uint64_t deadline);
};

extern const struct collector marksweep_collector, compact_collector, beltway_collector,
    adaptive_collector, refcount_collector;

struct sizing {
    size_t pause_bytes; /* could be allocated in the time of a whole collection; 0 if not known */
    uint64_t last_time, last_allocated, last_paused; /* at the end of the last one */
    size_t size; /* the heap should be collected when its cells take this much */
    size_t live; /* after the last full trace */
    struct system_limits system;
    unsigned futile;    /* collections in a row, at the limit, that freed almost nothing */
    uint64_t reclaimed; /* bytes ever, at the last collection at the limit */
};

struct loam_heap {
    struct space space;
    struct world world;
    struct roots roots;
    struct trace trace;
    struct inspector inspector;
    struct snapshots snapshots;
    struct config config;
    struct sizing sizing;
    struct prefaulter prefaulter;

    const struct collector *collector;
    void *state;    /* the collector's, zeroed at first */
    uint64_t due;   /* the value of heap_clock() at which the collector wants to advance */
    size_t request; /* while it advances: the size of the large cell that is wanted, or 0 */
    uint64_t stress_count;
    uint64_t last_work; /* the marker's, in the last stop */

    /* If set, it is asked under the lock before any collection that the program did not request.
     * It may change the configuration. */
    bool (*may_collect)(loam_heap *heap, bool exhausted);
    loam_exhaustion_fn *on_exhaustion;
    void *exhaustion_data;

    bool locked_for_fork; /* guarded by worlds_lock() */
    LIST_ENTRY(loam_heap) link;
};

/* Bytes allocated so far, less those that were freed at once. */
static inline uint64_t heap_clock(const loam_heap *heap) {
    return heap->space.allocated_bytes - heap->space.refunded_bytes;
}

/* ---- runtime/heap.c ---- */

/* On failure the error is set. */
loam_heap *heap_create(const struct config *config);
void heap_destroy(loam_heap *heap);

/* ---- runtime/allocate.c ---- */

/* The whole slow path, at a collection point. It calls no hook and runs no finalizer. On failure
 * the error is set, and `exhausted`, unless NULL, says whether that was for want of memory. */
void *heap_allocate(loam_thread *self, loam_kind kind, size_t size, size_t alignment,
                    bool *exhausted);

/* To be given each result of heap_allocate(). `caller` is as for sites_notice(). */
ALWAYS_INLINE void *heap_sample(loam_thread *self, void *cell, const void *caller) {
    loam_heap *heap = self->heap;
    if (UNLIKELY(heap->config.sites) && cell)
        sites_notice(&heap->snapshots.sites, &heap->trace, self, cell, caller);
    return cell;
}

/* Adds objects to the first of `objects` without collecting, and returns how many there are. */
size_t heap_allocate_more(loam_thread *self, size_t size, void **objects, size_t count);

/* Sets the error and reports a fault. Returns false. */
__attribute__((format(printf, 2, 3))) bool heap_misuse(loam_heap *heap, const char *format, ...);

/* Whether the handle is the caller's, and the caller may take the heap lock; if not, a misuse. */
bool heap_admits(loam_thread *self, const char *call);

/* With the lock held: allocates without collecting. */
void *heap_allocate_locked(loam_thread *self, struct kind *kind, size_t size, size_t alignment);

enum free_result { FREED, NOT_AN_OBJECT, FREED_BEFORE, IMMORTAL };
enum free_result heap_check_freeable(const struct space *space, const char *cell);
enum free_result heap_free(loam_thread *self, void *object);

/* ---- collect/pause.c: with the lock held ---- */

/* Stops the world for one collection. Afterwards heap->trace.plan is what was done; false means
 * that nothing was, for want of memory. */
bool heap_pause(loam_heap *heap, loam_thread *self, const struct plan *plan);

/* Runs `fn` with the world stopped and the roots held, and collects nothing. */
bool heap_inspect(loam_heap *heap, loam_thread *self, void (*fn)(void *), void *arg);

/* A whole collection with what follows it: resizing, giving memory back, and setting `due`. */
void heap_collect_whole(loam_heap *heap, loam_thread *self, struct plan plan, loam_collection what);

/* ---- runtime/sizing.c: with the lock held ---- */

/* A whole collection has just ended. */
void sizing_note_pauses(loam_heap *heap);

/* Sets the size from the live data that a full trace found. */
void sizing_update(loam_heap *heap, size_t live);

/* Applies the configuration's limits again, after they changed. */
void sizing_apply_limits(loam_heap *heap);

/* Before an allocation, of a `large` cell or else 0: now and then, reads what the system allows. */
void sizing_follow_limits(loam_heap *heap, size_t large);

/* An allocation has failed. Returns whether the system now allows more than was thought. */
bool sizing_limit_has_risen(loam_heap *heap);

/* How much can be allocated before a full collection is due. */
size_t sizing_room(const loam_heap *heap);

/* How much more the heap is likely to take before then. */
static inline size_t sizing_growth_ahead(const loam_heap *heap) {
    size_t size = heap->sizing.size, used = heap->space.used_bytes;
    return max_size(size - min_size(used, size), used / 48); /* a cycle may overrun the size */
}

/* The least allocation between stops that keeps many stacks or ranges from taking all the time. */
static inline size_t sizing_room_for_roots(const loam_heap *heap) {
    return heap->config.nursery ? 0 : min_size(heap->roots.cost / 2, heap->space.limit / 8);
}

/* Gives back the free pages that the next round of allocation will not need. */
bool sizing_release(loam_heap *heap, uint64_t deadline);

/* Gives back every page on which no cell lies. */
void sizing_release_all(loam_heap *heap);
