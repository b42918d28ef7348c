#include "runtime/bulk.h"

void cell_hide(struct space *space, char *cell) {
    block_of(space, cell)->owned = true;
    bit_clear_shared(space->allocated, granule_of(space, cell));
}

void cell_reveal(loam_thread *self, loam_thread *at_point, char *cell) {
    struct space *space = &self->heap->space;
    world_lock(self->world, at_point);
    block_of(space, cell)->owned = false;
    bit_set_shared(space->allocated, granule_of(space, cell));
    self->latest = cell;
}

void bulk_zero(loam_thread *self, loam_thread *at_point, char *start, size_t size) {
    for (size_t piece; (piece = min_size(size, BULK_PIECE)); start += piece, size -= piece) {
        thread_enter(self);
        memset(start, 0, piece);
        thread_leave_late(self);
        thread_yield(at_point);
    }
}

static void copy_in_pieces(char *to, const char *from, size_t size) {
    for (size_t done = 0; done < size; done += BULK_PIECE) {
        memcpy(to + done, from + done, min_size(size - done, BULK_PIECE));
        thread_yield(NULL);
    }
}

/* Changes if a stop may have written to a cell of the kind. */
static uint64_t stamp_for(const loam_heap *heap, const struct kind *kind) {
    return kind_bears_pieces(kind) ? heap->collection.marker.moved_bytes : heap->world.restarts;
}

/* Slots are copied into a hidden cell, or each stop would scan it all as one that may still be
 * initialised. The original stays the truth meanwhile, so if a stop rewrites that, the copy is made
 * again in one go. */
void bulk_fill(loam_thread *self, char *cell, const char *from, size_t size) {
    loam_heap *heap = self->heap;
    struct space *space = &heap->space;
    const struct kind *kind = block_of(space, cell)->kind;
    size_t granule = granule_of(space, cell);
    if (!(kind->flags & KIND_SCANNED)) {
        copy_in_pieces(cell, from, size);
        thread_enter(self);
        return;
    }
    world_lock(&heap->world, NULL);
    uint64_t stamp = stamp_for(heap, kind);
    bool hides = !bit_test(space->old, granule) && !bit_test(space->attached, granule);
    if (hides) {
        cell_hide(space, cell);
        world_unlock(&heap->world);
        copy_in_pieces(cell, from, size);
        cell_reveal(self, NULL, cell);
    }
    bool whole = hides && stamp == stamp_for(heap, kind);
    thread_enter(self);
    world_unlock(&heap->world);
    if (!whole) memcpy(cell, from, size);
}
