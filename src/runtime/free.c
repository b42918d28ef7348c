/* Explicit freeing.
 *
 * A cell is reused at once only if nothing in the collector can still name it. Otherwise it is
 * emptied and marked `freed`, and dies like any other garbage. */
#include "runtime/bulk.h"

static bool may_be_named(const loam_heap *heap, const struct block *block, size_t granule) {
    const struct space *space = &heap->space;
    return space->poisons || PEEK(heap->walks) ||
           (PEEK(block->annotated) && bit_test(space->attached, granule));
}

static bool has_to_wait(const loam_heap *heap, const struct block *block, size_t granule) {
    return may_be_named(heap, block, granule) ||
           (bit_test(heap->space.old, granule) && cycle_is_tracing(&heap->cycle));
}

static void free_later(const struct space *space, const struct block *block, char *cell,
                       bool emptied) {
    if ((block->kind->flags & KIND_SCANNED) && !emptied)
        memset(cell, 0, cell_size_at(space, block, cell));
    cell_annotate(space, space->freed, cell);
    if (UNLIKELY(space->checker)) cell_forbid_freed(block, cell);
}

static void free_with_lock(loam_thread *self, struct block *block, char *cell) {
    loam_heap *heap = self->heap;
    struct space *space = &heap->space;
    size_t granule = granule_of(space, cell);
    world_lock(&heap->world, NULL);
    bool emptied = block->cell_size > BULK_PIECE && (block->kind->flags & KIND_SCANNED) &&
                   kind_bears_pieces(block->kind) && has_to_wait(heap, block, granule);
    if (emptied) {
        world_unlock(&heap->world);
        bulk_zero(self, NULL, cell, block->cell_size);
        world_lock(&heap->world, NULL);
    }
    attachments_forget(&heap->attachments, cell);
    if (block->size_class != LARGE || has_to_wait(heap, block, granule)) {
        free_later(space, block, cell, emptied);
        /* The next cell of this kind will find a free list. */
        allocator_reach(&self->allocator, block->kind->id);
        thread_publish_runs(self);
        if (heap->pressure.wanted) thread_hide_runs(self);
    } else {
        if (!bit_test(space->old, granule)) space->refunded_bytes += block->cell_size;
        block_release(space, block);
    }
    world_unlock(&heap->world);
    loam_keep_alive(cell);
}

enum free_result heap_check_freeable(const struct space *space, const char *cell) {
    if (!cell || cell_at(space, cell) != cell) return NOT_AN_OBJECT;
    const struct block *block = block_of(space, cell);
    if (block->kind->flags & LOAM_IMMORTAL) return IMMORTAL;
    if (cell_is_freed(space, cell) || (block->size_class != LARGE && !space->poisons &&
                                       ((struct freed_cell *)cell)->seal == freed_seal(cell)))
        return FREED_BEFORE;
    return FREED;
}

enum free_result heap_free(loam_thread *self, char *cell) {
    struct space *space = self->allocator.space;
    thread_enter(self);
    enum free_result result = heap_check_freeable(space, cell);
    struct block *block = result == FREED ? block_of(space, cell) : NULL;
    run *cells = block && block->size_class != LARGE
                     ? allocator_run(&self->allocator, block->kind->id,
                                     size_class_of(cell_size_at(space, block, cell)))
                     : NULL;
    size_t granule = granule_of(space, cell);
    bool needs_lock = block && (!cells || may_be_named(self->heap, block, granule));
    if (block && !needs_lock) {
        if (self->heap->sticky_marks && bit_test(space->old, granule))
            free_later(space, block, cell, false);
        else
            allocator_give(&self->allocator, cells, block, cell);
    }
    thread_leave(self);
    if (needs_lock) free_with_lock(self, block, cell);
    return result;
}
