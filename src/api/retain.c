/* The public functions that count references from outside the heap. Under a tracing collector a
 * retain is a pin, and under `refcount` a pin is a retain. */
#include "api/api.h"

static NOINLINE void *pin(loam_thread *self, const void *object, const char *call) {
    char *cell = expect_object(self, object, call);
    if (!cell || !lock_for(self, call, NULL)) return NULL;
    bool pinned = roots_pin(&self->heap->roots, cell);
    world_unlock(self->world);
    return pinned || out_of_memory(call) ? (void *)object : NULL;
}

static NOINLINE bool unpin(loam_thread *self, const void *object, const char *call) {
    char *cell = expect_object(self, object, call);
    if (!cell || !lock_for(self, call, NULL)) return false;
    const char *kind = block_of(&self->heap->space, cell)->kind->name;
    bool unpinned = roots_unpin(&self->heap->roots, cell);
    world_unlock(self->world);
    return unpinned ||
           heap_misuse(self->heap, "%s: double release: %p of kind '%s' is not pinned or retained",
                       call, object, kind);
}

bool loam_pin(loam_thread *self, const void *object) {
    if (!heap_counts(self->heap)) return pin(self, object, __func__) != NULL;
    return heap_admits(self, __func__) && refcount_retain(self, object, __func__);
}

bool loam_unpin(loam_thread *self, const void *object) {
    if (!heap_counts(self->heap)) return unpin(self, object, __func__);
    return heap_admits(self, __func__) && refcount_release(self, object, __func__);
}

void *loam_retain(loam_thread *self, const void *object) {
    if (!object) return NULL;
    if (heap_counts(self->heap)) return refcount_retain(self, object, __func__);
    return pin(self, object, __func__);
}

bool loam_release(loam_thread *self, const void *object) {
    if (!object) return true;
    if (heap_counts(self->heap)) return refcount_release(self, object, __func__);
    return unpin(self, object, __func__);
}

/* Under a tracing collector nothing between the two calls is a collection point. */
void *loam_weak_retain(loam_thread *self, loam_weak *weak) {
    if (!heap_admits(self, __func__)) return NULL;
    if (heap_counts(self->heap)) return refcount_read_weak(self, weak, true).key;
    void *target = loam_weak_get(self, weak, NULL);
    return !cell_of(self->heap, target) || pin(self, target, __func__) ? target : NULL;
}
