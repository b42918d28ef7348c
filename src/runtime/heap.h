/* A heap: the layers put together, with the collector that decides when and what to collect. */
#pragma once

#include "collect/cycle.h"
#include "collect/incoming.h"
#include "collect/pacer.h"
#include "collectors/collector.h"
#include "inspect/inspector.h"
#include "runtime/prefault.h"
#include "runtime/pressure.h"
#include "runtime/quiet.h"
#include "runtime/sizing.h"
#include "runtime/snapshots.h"

/* The program's hook after marking. */
struct marked_hook {
    struct observer observer;
    loam_heap *heap; /* NULL until it observes */
    loam_marked_fn *fn;
    void *data;
    bool running;
    const struct marker *marker; /* meanwhile; NULL if cells have slid */
};

/* The heap lock, which is the world's, guards it. */
struct loam_heap { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by layer
    struct space space;
    struct world world;
    struct roots roots;
    struct attachments attachments;
    struct config config;

    const struct collector *collector;
    struct operations operations; /* the collector's, a load nearer */
    void *state;                  /* the collector's, zeroed at first */
    uint64_t due;   /* the value of heap_clock() at which the collector wants to advance */
    size_t request; /* while it advances: what is wanted at once, if that is more than a block */
    uint64_t stress_count;
    uint64_t
        awaited_full; /* the count of full collections that loam_collect_step() waits for, or 0 */
    size_t disabled;  /* calls of loam_disable() that are still in force */
    size_t walks;     /* calls of loam_walk() under way, which name cells: none is reused at once */
    struct sizing sizing;
    struct pressure pressure;
    struct quiet quiet;

    bool sticky_marks; /* as the last collection's request had it */
    struct collection collection;
    struct incoming incoming;
    struct cycle cycle;
    struct pacer pacer;
    struct prefaulter prefaulter;

    struct observers observers;
    bool observers_clear_links; /* so a trace has to end in a stop, and only a trace may free */
    struct marked_hook marked_hook;
    struct inspector inspector;
    struct snapshots snapshots;

    /* If set, it is asked before any collection that the program did not request. It may change
     * the configuration. */
    bool (*may_collect)(loam_heap *heap, bool exhausted);
    loam_exhaustion_fn *on_exhaustion;
    void *exhaustion_data;

    /* Loam's own threads last only while this many of the program's are attached. */
    unsigned least_attached;

    bool locked_for_fork; /* guarded by worlds_lock() */
    LIST_ENTRY(loam_heap) link;
};

/* Bytes allocated so far, in the heap or outside it, less those that were freed at once. */
static inline uint64_t heap_clock(const loam_heap *heap) {
    return heap->space.allocated_bytes - heap->space.refunded_bytes + heap->pressure.clock;
}

static inline size_t heap_allocated_since(const loam_heap *heap, uint64_t clock) {
    return heap_clock(heap) - min_size(clock, heap_clock(heap));
}

static inline bool heap_marks_in_cycles(const loam_heap *heap) {
    return heap->sticky_marks && cycle_state(&heap->cycle) != CYCLE_UNUSED;
}

/* What survives a minor collection during a cycle is black. */
static inline struct upkeep heap_upkeep(const loam_heap *heap) {
    return (struct upkeep){.unlog = heap->sticky_marks,
                           .whiten = cycle_state(&heap->cycle) != CYCLE_UNUSED &&
                                     !cycle_is_tracing(&heap->cycle)};
}

static inline bool heap_may_keep_threads(const loam_heap *heap) {
    return world_has_threads(&heap->world, heap->least_attached);
}

/* A root or a block has been added whose references are written with no barrier. */
static inline void heap_note_unbarriered(loam_heap *heap) {
    if (heap->collector->note_unbarriered) heap->collector->note_unbarriered(heap);
}

/* For a thread that has set a finalizer. It takes up a collection that is wanted, and if finalizers
 * run inside allocations, it helps with those that are due. Otherwise it could use up what they
 * hold while the thread that was to do that is not running. */
static inline void thread_help_finalize(loam_thread *self, bool is_automatic) {
    const loam_heap *heap = self->heap;
    if (PEEK(heap->pressure.wanted) ||
        (is_automatic && PEEK(heap->attachments.due_count) && !self->finalizing.word))
        thread_hide_runs(self);
}

/* ---- runtime/heap.c ---- */

/* On failure the error is set. */
loam_heap *heap_create(const struct config *config);
void heap_destroy(loam_heap *heap);

/* With the lock held, after the options have changed. */
void heap_retune(loam_heap *heap, const struct config *before);

/* Whether fork() waits until no heap is half changed; at first it does. Where it does not, the
 * program may call the last two around it. */
bool heap_locks_for_fork(void);
void heaps_lock_for_fork(bool wanted);
void heaps_before_fork(void);
void heaps_after_fork(void);

/* ---- runtime/allocate.c ---- */

/* The whole slow path, at a collection point. It calls no hook and runs no finalizer. On failure
 * the error is set, and `exhausted`, unless NULL, says whether that was for want of memory. */
void *heap_allocate(loam_thread *self, loam_kind kind, size_t size, size_t alignment,
                    bool *exhausted);

/* To be given each result of heap_allocate(). `caller` is as for sites_notice(). */
ALWAYS_INLINE void *heap_sample(loam_thread *self, void *cell, const void *caller) {
    loam_heap *heap = self->heap;
    if (UNLIKELY(heap->config.sites) && cell)
        sites_notice(&heap->snapshots.sites, heap, self, cell, caller);
    return cell;
}

/* Adds objects to the first of `objects`, or makes them all afresh. Returns how many there are. */
size_t heap_allocate_more(loam_thread *self, size_t size, void **objects, size_t count);

/* Lets objects die that the program has never seen, so with no destructor. */
void heap_drop_batch(const loam_heap *heap, void **objects, size_t made);

/* After a failure: whether finalizers are due, and there are fewer in all than `*left`, which is
 * updated. If so, it is worth running them and trying again. */
bool heap_finalizers_dwindle(loam_heap *heap, size_t *left);

/* With the lock held: allocates without collecting. */
void *heap_allocate_locked(loam_thread *self, struct kind *kind, size_t size, size_t alignment);

/* ---- runtime/traced.c ---- */

/* finalizer_set() for a running thread that has no lock, with the pressure that it adds. */
bool heap_set_finalizer(loam_thread *self, char *cell, struct finalizer finalizer,
                        struct finalizer *previous);

/* ---- runtime/free.c ---- */

enum free_result heap_check_freeable(const struct space *space, const char *cell);
enum free_result heap_free(loam_thread *self, char *cell);
