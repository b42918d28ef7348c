/* The public functions for weak references, ephemerons and finalizers. */
#include "api/api.h"

static loam_weak *make_weak(loam_thread *self, loam_kind kind, void *key, void *value,
                            const char *call) {
    const struct space *space = &self->heap->space;
    if (cell_of(self->heap, key) && !decode(space, (uintptr_t)key, EXACT)) {
        heap_misuse(self->heap, "%s: %p is not tagged as a reference", call, key);
        return NULL;
    }
    const struct operations *operations = &self->heap->operations;
    loam_weak contents = {key, value};
    LOAM_LOCAL(self, contents.key);
    LOAM_LOCAL(self, contents.value);
    loam_weak *weak = loam_alloc(self, kind, operations->weak_size);
    return weak && (operations->fill_weak(self, weak, &contents) || out_of_memory(call)) ? weak
                                                                                         : NULL;
}

loam_weak *loam_weak_new(loam_thread *self, void *target) {
    return make_weak(self, KIND_WEAK, target, NULL, __func__);
}

loam_weak *loam_ephemeron_new(loam_thread *self, void *key, void *value) {
    return make_weak(self, KIND_EPHEMERON, key, value, __func__);
}

void *loam_weak_get(loam_thread *self, loam_weak *weak, void **value) {
    loam_weak contents = self->heap->operations.read_weak(self, weak, __func__);
    if (value) *value = contents.value;
    return contents.key;
}

/* ---- Finalizers ---- */

bool loam_set_finalizer(loam_thread *self, void *object, loam_finalizer_fn *fn, void *data,
                        unsigned order) {
    char *cell = expect_object(self, object, __func__);
    struct finalizer finalizer = {{.extra = order == LOAM_ORDERED ? ORDERED : UNORDERED},
                                  (void (*)(void))fn,
                                  fn ? data : NULL};
    return cell && heap_admits(self, __func__) &&
           self->heap->operations.set_finalizer(self, cell, finalizer);
}

static size_t run_finalizers(loam_thread *self) {
    loam_heap *heap = self->heap;
    size_t count = 0;
    while (PEEK(heap->attachments.due_count) && lock_for(self, "loam_run_finalizers", self)) {
        struct finalizer finalizer;
        bool taken = finalizer_take(&heap->attachments, &finalizer);
        world_unlock(&heap->world);
        count += taken && heap->operations.finalize(self, &finalizer);
    }
    return count;
}

size_t loam_run_finalizers(loam_thread *self) {
    return PEEK(self->heap->attachments.due_count) ? CALL_WIPED(run_finalizers, self) : 0;
}
