/* The heap's blocks and free pages, for programs that measure fragmentation. To them a block is
 * its address. */
#include "libgc/adaptor.h"

/* libgc numbers its lists of free runs from 0 to this, and programs index arrays by that number. */
enum { LAST_SIZE_INDEX = 60 };

size_t GC_get_hblk_size(void) {
    return PAGE;
}

void GC_apply_to_all_blocks(GC_walk_hblk_fn fn, void *data) {
    const struct space *space = &gc_heap()->space;
    LOCK_SCOPE();
    FOR_EACH_BLOCK (block, space) fn((struct GC_hblk_s *)block->start, data);
}

unsigned GC_count_set_marks_in_hblk(const void *inside) {
    LOCK_SCOPE();
    const struct block *block = GC_is_heap_ptr(inside) ? gc_block(inside) : NULL;
    if (!block || !block->kind) return 0;
    const struct space *space = &gc.heap->space;
    unsigned count = 0;
    FOR_EACH_CELL (granule, space->allocated, space, block)
        count += GC_is_marked(granule_address(space, granule)) != 0;
    return count;
}

/* A stray pointer to a free page keeps nothing, so no page has to be avoided. */
struct GC_hblk_s *GC_is_black_listed(struct GC_hblk_s *block, size_t size) {
    (void)block, (void)size;
    return NULL;
}

void GC_iterate_free_hblks(GC_walk_free_blk_fn fn, void *data) {
    const struct space *space = &gc_heap()->space;
    LOCK_SCOPE();
    size_t pages = space->extent / PAGE;
    for (size_t first, end = 0;
         (first = bits_find(space->used_pages, end, pages, false)) < pages;) {
        end = bits_find(space->used_pages, first, pages, true);
        fn((struct GC_hblk_s *)(space->start + first * PAGE),
           (int)min_size(end - first, LAST_SIZE_INDEX), data);
    }
}

/* Reports the block or the run of like free pages that starts here, and returns its end. */
static char *report_part(const struct space *space, char *start, GC_heap_section_proc fn,
                         void *data) {
    size_t page = offset_of(space, start) / PAGE;
    if (bit_test(space->used_pages, page)) {
        const struct block *block = gc_block(start);
        if (!block->kind) { /* a page that is kept from use, as the first is */
            fn(start, start + PAGE, GC_HEAP_SECTION_TYPE_PADDING, data);
            return start + PAGE;
        }
        char *cells_end = start + block_capacity(block), *end = block_extent(block).high;
        fn(start, cells_end, GC_HEAP_SECTION_TYPE_USED, data);
        if (cells_end < end) fn(cells_end, end, GC_HEAP_SECTION_TYPE_PADDING, data);
        return end;
    }
    bool resident = bit_test(space->resident_pages, page);
    size_t next_used = bits_find(space->used_pages, page, space->extent / PAGE, true);
    char *end = space->start + bits_find(space->resident_pages, page, next_used, !resident) * PAGE;
    fn(start, end, resident ? GC_HEAP_SECTION_TYPE_FREE : GC_HEAP_SECTION_TYPE_UNMAPPED, data);
    return end;
}

void GC_foreach_heap_section_inner(GC_heap_section_proc fn, void *data) {
    const struct space *space = &gc_heap()->space;
    LOCK_SCOPE();
    char *end = space->start + space->extent;
    if (space->extent) fn(space->start, end, GC_HEAP_SECTION_TYPE_WHOLE_SECT, data);
    for (char *at = space->start; at < end;) at = report_part(space, at, fn, data);
}
