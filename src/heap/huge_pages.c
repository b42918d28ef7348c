#include "heap/pages.h"

/* A processor's TLB reaches this far with small pages, and beyond it a half-used huge page is a
 * small part of the heap. */
#define SMALL_HEAP (8 * MIB)

/* Up to here it is still a few percent, so the heap has to be meant to fill it. */
#define MODEST_HEAP (32 * MIB)

/* Each change of advice along the heap takes one of the 65,530 mappings that a process may have.
 * So the advice gets coarser as the heap grows, and allows this many in each doubling. */
enum { CHANGES_PER_DOUBLING = 2048 };

void huge_pages_init(struct huge_pages *huge, bool wanted) {
    *huge = (struct huge_pages){.from = wanted ? SMALL_HEAP : SIZE_MAX};
}

static size_t unit_at(size_t offset) {
    size_t unit = HUGE_PAGE;
    while (offset / unit >= 2 * (size_t)CHANGES_PER_DOUBLING) unit *= 2;
    return unit;
}

void huge_pages_advise(const struct space *space, size_t from, size_t to, bool wanted) {
    if (from >= to) return;
    from = max_size(round_down(from, unit_at(from)), space->huge.from);
    to = min_size(round_up(to, unit_at(to)), space->extent);
    if (from < to) os_set_huge_pages(space->start + from, to - from, wanted);
}

/* Whether the huge page at an offset holds anything older than the pages just taken. */
static bool is_begun(const struct space *space, size_t offset, struct extent block,
                     const struct page_run *taken) {
    char *low = space->start + offset, *high = low + HUGE_PAGE;
    if (taken->dirty != taken->dirty_end && taken->dirty < high && taken->dirty_end > low)
        return true;
    size_t own =
        (size_t)((block.high < high ? block.high : high) - (block.low > low ? block.low : low));
    return bits_count(space->resident_pages, offset / PAGE, (offset + HUGE_PAGE) / PAGE) >
           own / PAGE;
}

/* The credit is half of what has proved dense, which bounds the waste if the program changes. */
static void weigh_sample(struct space *space, const struct block *untouched) {
    struct huge_pages *huge = &space->huge;
    char *low = huge->sample.low, *high = huge->sample.high;
    if (untouched->start > low && untouched->start < high) high = untouched->start;
    if (low == high) return;
    size_t used =
        bits_count(space->used_pages, offset_of(space, low) / PAGE, offset_of(space, high) / PAGE);
    if (os_touched_bytes(low, (size_t)(high - low)) <= used * PAGE / 4 * 3) huge->proven = 0;
    huge->credit = huge->proven / 2;
    huge->sample = (struct extent){0};
}

static void choose_for_large(struct space *space, const struct block *block, size_t from,
                             size_t to) {
    struct huge_pages *huge = &space->huge;
    weigh_sample(space, block);
    huge->proven += to - from;
    bool trusted = to - from <= huge->credit;
    huge_pages_advise(space, from, to, trusted);
    if (trusted) {
        huge->credit -= to - from;
        return;
    }
    size_t start = offset_of(space, block->start), stop = start + block->cell_size;
    huge->sample =
        (struct extent){space->start + max_size(from, to - 2 * HUGE_PAGE), space->start + to};
    /* Every trace reads a table of references through. Only its ends are left in doubt. */
    if ((block->kind->flags & KIND_SCANNED) && block->cell_size > SMALL_HEAP) {
        size_t inner = round_down(stop - HUGE_PAGE, HUGE_PAGE);
        huge_pages_advise(space, round_up(start + HUGE_PAGE, HUGE_PAGE), inner, true);
    }
}

/* A heap that is well past its size is not being collected, and may go on growing. */
static bool is_likely_to_stay_part_empty(const struct space *space, size_t end) {
    size_t meant = space->round.crowded;
    return end <= MODEST_HEAP && end > meant && end < meant + 2 * HUGE_PAGE;
}

void huge_pages_choose(struct space *space, const struct block *block,
                       const struct page_run *taken) {
    struct extent extent = block_extent(block);
    size_t from = max_size(round_down(offset_of(space, extent.low), HUGE_PAGE), space->huge.from);
    size_t to = round_up(offset_of(space, extent.high), HUGE_PAGE);
    if (from < to && is_begun(space, from, extent, taken)) from += HUGE_PAGE;
    if (from < to && is_begun(space, to - HUGE_PAGE, extent, taken)) to -= HUGE_PAGE;
    if (from >= to) return;
    if (block->size_class == LARGE)
        choose_for_large(space, block, from, to);
    else if (!is_likely_to_stay_part_empty(space, to))
        huge_pages_advise(space, from, to, true);
}
