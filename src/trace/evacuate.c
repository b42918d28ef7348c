/* Copying a cell, and remembering the references that a later copy will have to find. */
#include "trace/marker.h"

/* The block has already joined the increment that its survivors go to. */
char *evacuate(struct marker *marker, const struct block *block, char *cell) {
    struct space *space = marker->space;
    size_t granule = granule_of(space, cell), size = block->cell_size;
    if (!block->evacuating || bit_test(space->pinned, granule)) return NULL;
    struct allocator *copier = block->increment ? &block->increment->copier : marker->copier;
    run *cells = allocator_run(copier, block->kind->id, block->size_class);
    char *copy = cells && cells->next != cells->end
                     ? loam_bump_(cells, size)
                     : allocator_take_anew(copier, block->kind, block->size_class);
    if (!copy) return NULL;
    if (size == GRANULE)
        memcpy(copy, cell, GRANULE);
    else
        memcpy(copy, cell, size);
    *(char **)cell = copy;
    bit_set(space->moved, granule);
    if (block->annotated) {
        if (bit_test(space->attached, granule)) cell_annotate(space, space->attached, copy);
        if (bit_test(space->freed, granule)) cell_annotate(space, space->freed, copy);
    }
    marker->moved_bytes += size;
    return copy;
}

void remember(struct marker *marker, const loam_word_ *slot, const char *cell) {
    const struct space *space = marker->space;
    /* While the world runs, only the blocks of old cells can be relied on. */
    const uint64_t *cells = marker->role == MARKER_OF_STOP ? space->allocated : space->old;
    char *source = marker->traced ? marker->traced : (char *)round_down((uintptr_t)slot, GRANULE);
    if (!space_holds(space, source) || !bit_test(cells, granule_of(space, cell))) return;
    struct increment *target = block_of(space, cell)->increment;
    if (!target || target->rank >= block_rank(block_of(space, source))) return;
    struct vec *remembered = &target->remembered;
    if (remembered->count && VEC_AT(remembered, char *, remembered->count - 1) == source) return;
    if (!VEC_PUSH(remembered, char *, source)) marker->forgot = true;
}
