/* What a collector is: a policy that decides when to collect, and calls the phases that do it.
 * docs/architecture.md says how to add one. */
#pragma once

#include "collect/collection.h"

enum demand {
    DEMAND_MINOR,      /* the smallest collection that it has */
    DEMAND_TRACE,      /* find every dead cell, in a cycle if it has those */
    DEMAND_FULL,       /* the same, at once */
    DEMAND_RELEASE,    /* that, compacting where it may; then give all free memory back */
    DEMAND_LAST_RESORT /* the same but for giving back: an allocation has failed */
};

enum free_result { FREED, NOT_AN_OBJECT, FREED_BEFORE, IMMORTAL };

/* What a program does to references. Each is called with no lock held, and reports a misuse as that
 * of `call`. */
struct operations {
    void *(*retain)(loam_thread *self, const void *object, const char *call);
    bool (*release)(loam_thread *self, const void *object, const char *call);

    /* NULL where the inline barrier serves. */
    void (*store)(loam_thread *self, void *slot, const void *value);
    bool (*compare_and_swap)(loam_thread *self, void *slot, const void *expected,
                             const void *value);
    void (*copy)(loam_thread *self, void *to, const void *from, size_t size);

    enum free_result (*free)(loam_thread *self, char *cell);
    /* For resizing, or NULL: the slots of a cell are about to be erased between two byte offsets;
     * and, inside thread_enter(), those of a new cell have been filled by memcpy(). */
    void (*truncate)(loam_thread *self, char *cell, size_t from, size_t to);
    void (*adopt)(loam_thread *self, char *cell);
    /* NULL, or whether a cell that a collection has left is dead all the same. */
    bool (*is_dying)(const loam_heap *heap, const char *cell);

    size_t weak_size;
    /* False for want of memory. A stop may rewrite `contents`. */
    bool (*fill_weak)(loam_thread *self, loam_weak *weak, const loam_weak *contents);
    /* Zeros once the key is dead. */
    loam_weak (*read_weak)(loam_thread *self, const loam_weak *weak, const char *call);
    bool (*set_ephemeron)(loam_thread *self, loam_weak *weak, void *value);
    void *(*retain_weak)(loam_thread *self, const loam_weak *weak, const char *call);

    bool (*set_finalizer)(loam_thread *self, char *cell, struct finalizer finalizer);
    /* NULL, or with the lock held: a live cell's finalizer is about to be queued, unless this says
     * no. */
    bool (*hold_due)(loam_heap *heap, char *cell);
    /* Runs one that was due, unless its cell has been freed, and says whether it did. */
    bool (*finalize)(loam_thread *self, const struct finalizer *finalizer);
};

extern const struct operations traced_operations;

/* Its functions are called with the heap lock held, by a thread that is at a collection point if
 * `self` is not NULL. Only `collect` is required. */
struct collector {
    bool barrier;          /* its marks may be sticky, so threads run the write barrier */
    unsigned copy_reserve; /* it copies, and needs this many times the heap again */
    size_t state_size;
    const struct operations *operations; /* NULL for traced_operations */

    bool (*start)(loam_heap *heap);            /* false for want of memory */
    void (*finish)(loam_heap *heap);           /* with no lock held */
    void (*attach)(loam_heap *heap);           /* a thread has, and has done nothing yet */
    void (*retune)(loam_heap *heap);           /* the options have changed: sets heap->due */
    void (*note_unbarriered)(loam_heap *heap); /* see heap_note_unbarriered() */

    /* Collects, and sets heap->due. */
    void (*collect)(loam_heap *heap, loam_thread *self, enum demand demand);
    /* Allocation has reached heap->due, or the option `stress` wants whatever would best show a
     * program's mistakes. By default each is a full collection. */
    void (*advance)(loam_heap *heap, loam_thread *self);
    void (*stress)(loam_heap *heap, loam_thread *self);
    /* Spends idle time, and returns whether there is more to do. */
    bool (*step)(loam_heap *heap, loam_thread *self, uint64_t deadline);
};

/* The three classic full collections, each in the file of the collector that is named for it. */
typedef struct result full_collection(loam_heap *heap, loam_thread *self,
                                      const struct request *request);
full_collection mark_and_sweep, mark_and_compact, copy_everything;

#define FULL_REQUEST(sticks) (&(const struct request){.name = "full", .sticky = (sticks)})
