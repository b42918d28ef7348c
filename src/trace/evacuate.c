/* Copying cells, and remembering the references that a later copy will have to find. */
#include "trace/marker.h"

/* ---- Remembering ---- */

static void add_to_remembered(struct marker *marker, char *source, const char *cell) {
    const struct space *space = marker->space;
    /* While the world runs, only the blocks of old cells can be relied on. */
    const uint64_t *cells = marker->role == MARKER_OF_STOP ? space->allocated : space->old;
    if (!space_holds(space, source) || !bit_test(cells, granule_of(space, cell))) return;
    struct increment *target = block_of(space, cell)->increment;
    if (!target || target->rank >= block_rank(block_of(space, source))) return;
    struct vec *remembered = &target->remembered;
    if (remembered->count && VEC_AT(remembered, char *, remembered->count - 1) == source) return;
    if (!VEC_PUSH(remembered, char *, source)) marker->forgot = true;
}

/* A callback's slots may lie anywhere, so its cell is remembered instead. Otherwise a reference
 * within a page stays within its increment. */
ALWAYS_INLINE void remember(struct marker *marker, const loam_word_ *slot, const char *cell) {
    if (marker->traced)
        add_to_remembered(marker, marker->traced, cell);
    else if (((uintptr_t)slot ^ (uintptr_t)cell) >= PAGE)
        add_to_remembered(marker, (char *)round_down((uintptr_t)slot, GRANULE), cell);
}

void remember_found(struct marker *marker, size_t count) {
    const struct view *view = &marker->view;
    for (size_t i = 0; i < count; i++) {
        size_t offset = marker->found.offsets[i];
        if (resolve(view->displacements, page_at(view->pages, offset), &offset))
            remember(marker, found_slot(&marker->found, i), (char *)view->start + offset);
    }
}

/* ---- Copying ---- */

ALWAYS_INLINE void copy_cell(struct marker *marker, char *cell, char *copy, size_t size) {
    if (size == GRANULE)
        memcpy(copy, cell, GRANULE);
    else if (size == 2 * (size_t)GRANULE)
        memcpy(copy, cell, 2 * (size_t)GRANULE);
    else
        memcpy(copy, cell, size);
    RULE(7, block_may_move(block_of(marker->space, cell)) &&
                !bit_test(marker->space->pinned, granule_of(marker->space, cell)));
    *(char **)cell = copy;
    bit_set(marker->space->moved, granule_of(marker->space, cell));
    marker->moved_bytes += size;
}

/* The block has already joined the increment that its survivors go to. */
static NOINLINE char *evacuate_slowly(struct marker *marker, char *cell) {
    struct space *space = marker->space;
    const struct block *block = block_of(space, cell);
    size_t granule = granule_of(space, cell), size = block->cell_size;
    if (!block->evacuating || bit_test(space->pinned, granule)) return NULL;
    struct allocator *copier = block->increment ? &block->increment->copier : marker->copier;
    marker->shortcut.page = 0;
    char *copy = allocator_take_anew(copier, block->kind, block->size_class, IN_HOLES_FIRST);
    if (!copy) return NULL;
    copy_cell(marker, cell, copy, size);
    if (!block->annotated && !block->pinned)
        marker->shortcut =
            (struct shortcut){offset_of(space, cell) / PAGE, size,
                              allocator_run(copier, block->kind->id, block->size_class)};
    uint64_t *annotations[] = ANNOTATIONS(space);
    for (int i = 0; block->annotated && i < ANNOTATION_COUNT; i++)
        if (bit_test(annotations[i], granule)) cell_annotate(space, annotations[i], copy);
    return copy;
}

/* Copies a white cell if its block is evacuating. Returns NULL if it has to stay. */
ALWAYS_INLINE char *evacuate(struct marker *marker, char *cell, size_t offset) {
    struct shortcut shortcut = marker->shortcut;
    if (offset / PAGE != shortcut.page || shortcut.cells->next == shortcut.cells->end)
        return evacuate_slowly(marker, cell);
    char *copy = shortcut.cells->next;
    shortcut.cells->next += shortcut.size;
    copy_cell(marker, cell, copy, shortcut.size);
    return copy;
}

/* Copying reads the cells themselves, so they are all fetched before the first is needed. */
ALWAYS_INLINE void prefetch_white(const struct view *view, const struct found *found,
                                  size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t offset = found->offsets[i];
        __builtin_prefetch(
            (char *)view->start + (offset & -bit_test(view->white, offset / GRANULE)), 1);
    }
}

/* A slot is rewritten from what was sifted, so one that was reported twice comes to no harm. */
ALWAYS_INLINE uintptr_t *evacuate_each(struct marker *marker, size_t count, uintptr_t *top,
                                       enum trace_mode mode) {
    const struct view view = marker->view;
    const struct found *found = &marker->found;
    const uint64_t *moved = marker->space->moved;
    if (count > FEW) prefetch_white(&view, found, count);
    for (size_t i = 0; i < count; i++) {
        size_t offset = found->offsets[i], start = offset;
        struct page page = page_at(view.pages, offset);
        bool at_white_start = offset % GRANULE == 0 && bit_test(view.white, offset / GRANULE);
        if (!at_white_start && !resolve(view.displacements, page, &start)) continue;
        loam_word_ *slot = found_slot(found, i);
        bool exact = (uintptr_t)slot == found->slots[i];
        char *cell = (char *)view.start + start, *copy = NULL;
        if (at_white_start || bit_test(view.white, start / GRANULE)) {
            if (bit_test(moved, start / GRANULE)) {
                copy = *(char **)cell;
            } else {
                if (exact) copy = evacuate(marker, cell, start);
                if (!copy) bit_clear(view.white, start / GRANULE);
                /* A cell with no slots is written too, but not counted: that costs less than a
                 * branch. */
                *top = item_for((uintptr_t)(copy ? copy : cell), page);
                top += page.flags & PAGE_SCANNED;
            }
        }
        if (copy && exact)
            *slot = (*slot & ~view.address_bits) | ((uintptr_t)copy + offset - start);
        if (mode_remembers(mode)) remember(marker, slot, copy ? copy : cell);
    }
    return top;
}

uintptr_t *evacuate_found(struct marker *marker, size_t count, uintptr_t *top) {
    return marker->view.mode == EVACUATE ? evacuate_each(marker, count, top, EVACUATE)
                                         : evacuate_each(marker, count, top, EVACUATE_AND_REMEMBER);
}
