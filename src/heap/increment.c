#include "heap/increment.h"

struct increment *increment_new(struct space *space, uint64_t rank) {
    struct increment *increment = os_map(sizeof *increment);
    if (!increment) return NULL;
    increment->rank = rank;
    struct increment *later = TAILQ_FIRST(&space->increments);
    while (later && later->rank < rank) later = TAILQ_NEXT(later, link);
    if (later)
        TAILQ_INSERT_BEFORE(later, increment, link);
    else
        TAILQ_INSERT_TAIL(&space->increments, increment, link);
    return increment;
}

void increment_free(struct space *space, struct increment *increment) {
    TAILQ_REMOVE(&space->increments, increment, link);
    if (space->birthplace == increment) space->birthplace = NULL;
    vec_free(&increment->remembered);
    os_unmap(increment, sizeof *increment);
}

void increments_dissolve(struct space *space) {
    if (TAILQ_EMPTY(&space->increments)) return;
    FOR_EACH_BLOCK (block, space) {
        if (!block->increment) continue;
        block_set_increment(block, NULL);
        block_recycle(space, block);
    }
    while (!TAILQ_EMPTY(&space->increments)) increment_free(space, TAILQ_FIRST(&space->increments));
}

void block_set_increment(struct block *block, struct increment *increment) {
    if (block->increment) block->increment->bytes -= (size_t)block->pages * PAGE;
    block->increment = increment;
    if (increment) increment->bytes += (size_t)block->pages * PAGE;
}

bool is_tenured(const struct space *space, const void *address) {
    char *cell = cell_at(space, decode(space, (uintptr_t)address, AMBIGUOUS));
    return !cell || bit_test(space->old, granule_of(space, cell));
}
