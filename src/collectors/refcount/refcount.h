/* Reference counting, as the public functions see it. Each of these is only for a heap that counts,
 * is called with no lock held, and unless it says otherwise may run finalizers. */
#pragma once

#include "runtime/heap.h"

static inline bool heap_counts(const loam_heap *heap) {
    return heap->config.collector == COLLECTOR_REFCOUNT;
}

/* ---- collectors/refcount/store.c ---- */

void refcount_store(loam_thread *self, void *slot, const void *value);
bool refcount_compare_and_swap(loam_thread *self, void *slot, const void *expected,
                               const void *value);
void refcount_copy(loam_thread *self, void *to, const void *from, size_t size);

/* Counts what was copied into a new cell. The thread has not left thread_enter() since. */
void refcount_adopt(loam_thread *self, char *cell);

/* Empties the slots of a cell from a byte offset on. */
void refcount_truncate(loam_thread *self, char *cell, size_t from);

/* ---- collectors/refcount/release.c ---- */

/* These two take any pointer but NULL, and report a misuse of `call`. Retaining runs no finalizer,
 * and returns the pointer or NULL. */
void *refcount_retain(loam_thread *self, const void *object, const char *call);
bool refcount_release(loam_thread *self, const void *object, const char *call);

enum free_result refcount_free(loam_thread *self, char *cell);

/* These three are for a `counted` program, whose finalizers hold counts on cell and data. The last
 * runs one that was due. */
bool refcount_hold_data(loam_thread *self, void *data);
void refcount_drop_data(loam_thread *self, void *data);
bool refcount_finalize(loam_thread *self, const struct finalizer *finalizer);

/* ---- collectors/refcount/weak.c: none runs a finalizer ---- */

/* A weak cell here, in the list of those that share its key. */
struct weak_link {
    loam_weak weak;
    struct weak_link *next, *previous;
};

/* Fills a new weak cell. False for want of memory. */
bool refcount_link(loam_thread *self, loam_weak *weak, loam_weak contents);

/* The contents of a weak cell, or zeros if the key is dead. */
loam_weak refcount_read_weak(loam_thread *self, const loam_weak *weak, bool retain_key);
