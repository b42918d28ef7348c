/* The public functions that count references from outside the heap. A pin is a retain. */
#include "api/api.h"

bool loam_pin(loam_thread *self, const void *object) {
    return heap_admits(self, __func__) && self->heap->operations.retain(self, object, __func__);
}

bool loam_unpin(loam_thread *self, const void *object) {
    return heap_admits(self, __func__) && self->heap->operations.release(self, object, __func__);
}

void *loam_retain(loam_thread *self, const void *object) {
    return object ? self->heap->operations.retain(self, object, __func__) : NULL;
}

bool loam_release(loam_thread *self, const void *object) {
    if (!object) return true;
    return self->heap->operations.release(self, object, __func__);
}

void *loam_weak_retain(loam_thread *self, loam_weak *weak) {
    return heap_admits(self, __func__) ? self->heap->operations.retain_weak(self, weak, __func__)
                                       : NULL;
}
