#include "heap/check.h"

static bool is_in_place(const struct space *space, const struct block *block, size_t granule) {
    size_t first = block_first_granule(space, block);
    if (!block->mixed) return (granule - first) * GRANULE % block->cell_size == 0;
    size_t size = mixed_cell_size(space, granule_address(space, granule));
    return (granule == first || bit_test(space->ends, granule - 1)) && size <= SMALL_MAX &&
           size_classes[size_class_of(size)].size == size &&
           granule + size / GRANULE <= block_last_granule(space, block) &&
           bits_count(space->allocated, granule, granule + size / GRANULE) == 1;
}

const char *block_problem(const struct space *space, const struct block *block) {
    size_t first = block_first_granule(space, block), page = first * GRANULE / PAGE;
    size_t end = first + (size_t)block->pages * PAGE / GRANULE;
    if (bits_count(space->used_pages, page, page + block->pages) != block->pages ||
        block_of(space, granule_address(space, end - 1)) != block)
        return "does not own its pages";
    if (block->available && (block->owned || block->young_index)) return "is offered while in use";
    if (block->young_index && space->young[block->young_index - 1] != block)
        return "is misplaced among the young";
    if (bits_count(space->white, first, end)) return "has white cells between collections";
    size_t old = 0;
    FOR_EACH_BIT (granule, space->allocated, first, end) {
        if (!is_in_place(space, block, granule)) return "has a cell out of place";
        if (bit_test(space->old, granule))
            old++;
        else if (!block->young_index)
            return "has a young cell, but is not young";
    }
    return old == block->live && old == bits_count(space->old, first, end)
               ? NULL
               : "has lost count of its old cells";
}

static const char *increments_problem(const struct space *space, size_t bytes) {
    const struct increment *increment, *previous = NULL;
    TAILQ_FOREACH (increment, &space->increments, link) {
        if (previous && previous->rank > increment->rank) return "has increments out of order";
        bytes -= increment->bytes;
        previous = increment;
    }
    return bytes ? "has increments whose sizes differ from their blocks'" : NULL;
}

const char *space_problem(const struct space *space) {
    size_t used_bytes = 0, old_bytes = 0, in_increments = 0, young = 0;
    FOR_EACH_BLOCK (block, space) {
        used_bytes += (size_t)block->pages * PAGE;
        old_bytes += block_old_bytes(block);
        in_increments += block->increment ? (size_t)block->pages * PAGE : 0;
        young += block->young_index != 0;
    }
    if (used_bytes != space->used_bytes || old_bytes != space->old_bytes)
        return "has totals that differ from its blocks'";
    if (young != space->young_count) return "has lost count of its young blocks";
    if (space->used_bytes > space->resident_bytes || space->extent > space->covered)
        return "uses memory that it does not have";
    return increments_problem(space, in_increments);
}

const char *allocator_problem(const struct allocator *allocator) {
    const struct block *block;
    LIST_FOREACH (block, &allocator->owned, link) {
        const run *cells = allocator_run(allocator, block->kind->id, block->run_class);
        const struct block *current = run_block(allocator->space, cells), *fellow = current;
        for (unsigned i = 0; fellow && fellow != block && i < MOST_OWNED; i++)
            fellow = &allocator->space->blocks[fellow->fellow];
        if (!block->owned || !current || fellow != block)
            return "has a block that none of its runs has";
        if (cells->next != cells->end && (!extent_holds(block_extent(current), cells->next) ||
                                          !extent_holds(block_extent(current), cells->end - 1)))
            return "has a run outside its block";
    }
    return NULL;
}

const char *registry_problem(const struct registry *registry) {
    if (registry->settled > registry_count(registry)) return "has settled more than it holds";
    for (size_t index = 0; index < registry_count(registry); index++) {
        struct entry *entry = registry_at(registry, index);
        if (registry_find(registry, entry->key) != entry) return "cannot find one of its entries";
    }
    return NULL;
}
