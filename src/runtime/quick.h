/* The common cases of allocating and freeing that the public header does not inline. Each either
 * does the whole job with no lock, or does nothing and leaves it to runtime/allocate.c. */
#pragma once

#include "runtime/heap.h"

/* Counts a cell that is about to be taken, unless the slow path has to see this allocation. */
ALWAYS_INLINE bool may_take_quickly(loam_thread *self) {
    return LIKELY(!self->scrutinised && !PEEK(self->fast.stop_wanted) && --self->takes_left >= 0);
}

/* From a run of any small class, its free list or its block. A thread has no runs while it is
 * stopping the world, and shows none in the drop-in's blocking regions. */
ALWAYS_INLINE void *allocate_quickly(loam_thread *self, loam_kind kind, size_t size) {
    if (size - 1 >= SMALL_MAX) return NULL;
    unsigned size_class = size_class_of(size);
    size_t index = (size_t)kind * LOAM_RUNS_PER_KIND_ + size_class;
    if (index >= self->fast.run_count || !may_take_quickly(self)) return NULL;
    thread_enter(self);
    void *cell =
        allocator_take(&self->allocator, &self->fast.runs[index], size_classes[size_class].size);
    self->latest = cell;
    thread_leave(self);
    return cell;
}

struct home {
    const struct block *block;
    size_t run; /* the index of the thread's run, or NO_RUN */
};

/* Between thread_enter() and thread_leave(): which free list a small cell may go on, if nothing in
 * the collector can name it. */
ALWAYS_INLINE struct home home_if_freed_quickly(const loam_thread *self, const void *cell) {
    const struct space *space = self->allocator.space;
    const struct home none = {.run = NO_RUN};
    size_t granule = granule_of(space, cell);
    if (UNLIKELY(!space_holds(space, cell) || (uintptr_t)cell % GRANULE || self->scrutinised ||
                 !bit_test(space->allocated, granule)))
        return none;
    const struct block *block = block_of(space, cell);
    size_t index = PEEK(block->run);
    if (UNLIKELY(index >= self->fast.run_count || PEEK(block->annotated) ||
                 ((const struct freed_cell *)cell)->seal == freed_seal(cell)))
        return none;
    if (UNLIKELY(self->heap->sticky_marks) && bit_test(space->old, granule)) return none;
    return (struct home){block, index};
}
