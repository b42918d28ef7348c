/* The public functions that write references. */
#include "api/api.h"

void loam_log_slow_(loam_thread *self, void *slot) {
    thread_enter(self);
    thread_log_slot(self, slot);
    thread_leave(self);
}

void loam_touch_slow_(loam_thread *self, void *object) {
    const struct kind *kind = block_of(self->allocator.space, object)->kind;
    if (kind && kind->trace)
        loam_log_slow_(self, object);
    else
        heap_misuse(self->heap, "loam_touch: %p is of no kind from loam_kind_new_traced()", object);
}

void loam_store_slow_(loam_thread *self, void *slot, const void *value) {
    self->heap->operations.store(self, slot, value);
}

bool loam_compare_and_swap(loam_thread *self, void *slot, const void *expected, const void *value) {
    return self->heap->operations.compare_and_swap(self, slot, expected, value);
}

void loam_copy(loam_thread *self, void *to, const void *from, size_t size) {
    if (size) self->heap->operations.copy(self, to, from, size);
}
