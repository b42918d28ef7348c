/* The public functions that write references. */
#include "api/api.h"

void loam_log_slow_(loam_thread *self, void *slot) {
    thread_enter(self);
    thread_log(self, slot, (char *)slot + sizeof(void *));
    thread_leave(self);
}

void loam_store_slow_(loam_thread *self, void *slot, const void *value) {
    refcount_store(self, slot, value);
}

bool loam_compare_and_swap(loam_thread *self, void *slot, const void *expected, const void *value) {
    if (heap_counts(self->heap)) return refcount_compare_and_swap(self, slot, expected, value);
    uintptr_t was = (uintptr_t)expected;
    /* It orders the program's own accesses, whatever they are. */
    if (!__atomic_compare_exchange_n((volatile loam_word_ *)slot, &was, (uintptr_t)value, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    loam_barrier_(self, slot, value);
    return true;
}

/* No register holds what has been copied, so the thread may not stop before it is logged. */
void loam_copy(loam_thread *self, void *to, const void *from, size_t size) {
    if (!size) return;
    if (heap_counts(self->heap)) {
        refcount_copy(self, to, from, size);
        return;
    }
    thread_enter(self);
    memmove(to, from, size);
    if (self->fast.barrier_granules && space_holds(self->allocator.space, to))
        thread_log(self, to, (char *)to + size);
    thread_leave(self);
}
