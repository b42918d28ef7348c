/* After a full trace: counts what evacuation would free, and gives back the memory that nobody has
 * wanted for a while. */
#include "runtime/heap.h"

enum {
    SPARSE_DIVISOR =
        4, /* emptying a block that is a quarter full frees three times what it copies */
    IDLE_BEFORE_TRIM = 3, /* full traces: a size that is in use comes back to its holes sooner */
    IDLE_IF_OVERGROWN =
        2, /* the least that shows a whole round of allocation to have passed it by */
    BLOCKS_BETWEEN_CHECKS = 64, /* looking at one costs less than reading the clock */
};

static bool block_is_sparse(const struct block *block) {
    return block->available && block_old_bytes(block) <= block_capacity(block) / SPARSE_DIVISOR;
}

/* The last on a list stays, since the cells of its kind and size need some block. */
bool block_is_worth_emptying(const struct block *block) {
    return block_is_sparse(block) && (block->kind->flags & LOAM_MOVABLE) && LIST_NEXT(block, link);
}

void tidy_begin(loam_heap *heap) {
    heap->cycle.block_cursor = heap->space.block_count;
    heap->cycle.sparse_bytes = 0;
}

bool tidy(loam_heap *heap, uint64_t deadline) {
    struct space *space = &heap->space;
    struct cycle *cycle = &heap->cycle;
    unsigned patience = sizing_is_overgrown(heap) ? IDLE_IF_OVERGROWN : IDLE_BEFORE_TRIM;
    /* Every evacuation has to read all the roots, settled or not. */
    bool may_evacuate =
        !roots_exceed_goal(heap, roots_settled_cost(&heap->roots) + heap->roots.cost);
    while (cycle->block_cursor > 1) {
        struct block *block = &space->blocks[--cycle->block_cursor];
        bool sparse = block->kind && block_is_sparse(block);
        bool trims = sparse && block->idle >= patience && block->idle <= IDLE_BEFORE_TRIM;
        if (sparse && may_evacuate && block_is_worth_emptying(block))
            cycle->sparse_bytes += block_room(block);
        if (trims) {
            block_trim(space, block);
            block->idle = IDLE_BEFORE_TRIM + 1; /* once is enough */
        }
        if ((trims || cycle->block_cursor % BLOCKS_BETWEEN_CHECKS == 0) && deadline != NEVER &&
            os_now() > deadline)
            return false;
    }
    return sizing_release(heap, deadline);
}
