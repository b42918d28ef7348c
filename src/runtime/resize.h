/* What loam_realloc() and GC_realloc() share, so that resizing by little steps takes linear time.
 *
 * A large cell that has been resized may end in spare pages. They are zero, and the program is not
 * told of them, so growing into them is free and no later resize has to zero them again. */
#pragma once

#include "runtime/heap.h"

/* The bytes of a cell that the program may use. */
static inline size_t usable_size(const struct space *space, const void *cell) {
    const struct block *block = block_of(space, cell);
    size_t spare = block->size_class == LARGE ? (size_t)PEEK(block->spare) * PAGE : 0;
    return cell_size_at(space, block, cell) - spare;
}

/* Has a cell whose bytes from `size` on are zero offer little more than that. */
static inline void resize_in_place(struct block *block, size_t size) {
    if (block->size_class == LARGE)
        POKE(block->spare, (uint32_t)((block->cell_size - size) / PAGE));
}

/* What to allocate for an object that outgrows a cell. Large cells fit to the page, so one that
 * grows by little steps would be copied at every page. An eighth more is the size classes' step. */
static inline size_t size_to_grow_into(loam_heap *heap, size_t cell_size, size_t size) {
    size_t roomy = cell_size + cell_size / 8;
    if (cell_size < SMALL_MAX || size < cell_size || size >= roomy) return size;
    bool locks = !world_is_locked_by_caller(&heap->world);
    if (locks) world_lock(&heap->world, NULL);
    size_t left = heap->space.limit - min_size(heap->space.old_bytes + size, heap->space.limit);
    if (locks) world_unlock(&heap->world);
    return min_size(roomy, size + left / 8); /* spare pages never take the last of the heap */
}
