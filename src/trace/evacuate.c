/* Copying a cell, and remembering the references that a later copy will have to find. */
#include "trace/marker.h"

/* The block has already joined the increment that its survivors go to. */
char *evacuate_slowly(struct marker *marker, char *cell) {
    struct space *space = marker->space;
    const struct block *block = block_of(space, cell);
    size_t granule = granule_of(space, cell), size = block->cell_size;
    if (!block->evacuating || bit_test(space->pinned, granule)) return NULL;
    struct allocator *copier = block->increment ? &block->increment->copier : marker->copier;
    marker->shortcut.page = 0;
    char *copy = allocator_take_anew(copier, block->kind, block->size_class);
    if (!copy) return NULL;
    copy_cell(marker, cell, copy, size);
    if (!block->annotated && !block->pinned)
        marker->shortcut =
            (struct shortcut){offset_of(space, cell) / PAGE, size,
                              allocator_run(copier, block->kind->id, block->size_class)};
    if (block->annotated) {
        if (bit_test(space->attached, granule)) cell_annotate(space, space->attached, copy);
        if (bit_test(space->freed, granule)) cell_annotate(space, space->freed, copy);
    }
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
