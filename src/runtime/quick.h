/* The common cases of allocating and freeing that the public header does not inline. Each either
 * does the whole job with no lock, or does nothing and leaves it to runtime/allocate.c. */
#pragma once

#include "runtime/heap.h"

/* From a run of any small class, its free list or its block. A thread has no runs while it is
 * stopping the world, and shows none in the drop-in's blocking regions. */
ALWAYS_INLINE void *allocate_quickly(loam_thread *self, loam_kind kind, size_t size) {
    if (size - 1 >= SMALL_MAX) return NULL;
    unsigned size_class = size_class_of(size);
    size_t index = (size_t)kind * LOAM_RUNS_PER_KIND_ + size_class;
    if (index >= self->fast.run_count || self->scrutinised || PEEK(self->fast.stop_wanted))
        return NULL;
    thread_enter(self);
    void *cell =
        allocator_take(&self->allocator, &self->fast.runs[index], size_classes[size_class].size);
    self->latest = cell;
    thread_leave(self);
    return cell;
}

struct freed {
    loam_kind kind; /* 0 if nothing was freed */
    size_t size;
};

/* A small cell that nothing in the collector can name. */
ALWAYS_INLINE struct freed free_quickly(loam_thread *self, void *cell) {
    const struct space *space = self->allocator.space;
    struct freed freed = {0};
    if (!space_holds(space, cell) || (uintptr_t)cell % GRANULE || self->scrutinised) return freed;
    thread_enter(self);
    const struct block *block = block_of(space, cell);
    size_t granule = granule_of(space, cell), index = SIZE_MAX;
    if (bit_test(space->allocated, granule) && block->size_class != LARGE &&
        !PEEK(block->annotated) && !(block->kind->flags & LOAM_IMMORTAL) &&
        !(self->heap->sticky_marks && bit_test(space->old, granule)) &&
        ((struct freed_cell *)cell)->seal != freed_seal(cell))
        index = (size_t)block->kind->id * LOAM_RUNS_PER_KIND_ + block->size_class;
    if (index < self->fast.run_count) {
        freed = (struct freed){block->kind->id, block->cell_size};
        allocator_give(&self->allocator, &self->fast.runs[index], block, cell);
    }
    thread_leave(self);
    return freed;
}
