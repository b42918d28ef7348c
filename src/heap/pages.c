#include "heap/pages.h"

#include "heap/free_runs.h"

#define MAX_RELEASE (4 * MIB) /* in one system call, to keep to deadlines */

/* Looking at this many runs, or words of the bitmap, takes about as long as asking the tree. */
enum { MOST_RUNS_TRIED = 16, MOST_PAGES_PASSED = 256 * 64 };

static void refresh_hints(struct space *space) {
    if (space->lowest_freed == SIZE_MAX) return;
    /* The freed pages may have joined a shorter run just below them. */
    for (size_t count = 1; count < PAGE_HINTS; count++)
        space->hints[count] = min_size(
            space->hints[count], space->lowest_freed > count ? space->lowest_freed - count : 1);
    space->lowest_freed = SIZE_MAX;
}

/* The first page in [first, end) that is used or not, or `end`. Those past the extent are free. */
static size_t find_page(const struct space *space, size_t first, size_t end, bool used) {
    size_t known = max_size(first, min_size(end, space->extent / PAGE));
    size_t found = bits_find(space->used_pages, first, known, used);
    return used && found == known ? end : found;
}

/* Returns 0 if there is no such run. */
static size_t find_run(struct space *space, size_t count, size_t alignment) {
    size_t total = space->reserved / PAGE, *hint = &space->hints[min_size(count, PAGE_HINTS - 1)];
    refresh_hints(space);
    for (size_t first = *hint, tried = 0;; tried++) {
        size_t near = min_size(first + MOST_PAGES_PASSED, total);
        first = find_page(space, first, near, false);
        if (first == near || tried == MOST_RUNS_TRIED) {
            size_t slack = alignment > PAGE ? alignment / PAGE - 1 : 0;
            size_t found = free_runs_find(space, count + slack);
            if (found + count + slack <= total || !slack) first = max_size(first, found);
        }
        if (alignment > PAGE)
            first = offset_of(space,
                              (void *)round_up((uintptr_t)space->start + first * PAGE, alignment)) /
                    PAGE;
        if (first > total || count > total - first) return 0;
        size_t obstacle = find_page(space, first, first + count, true);
        if (obstacle == first + count) {
            if (count < PAGE_HINTS && alignment <= PAGE) *hint = first;
            return first;
        }
        first = obstacle;
        space->runs_tried++;
    }
}

static void make_resident(struct space *space, size_t first, size_t end) {
    space->resident_bytes += (end - first - bits_count(space->resident_pages, first, end)) * PAGE;
    bits_fill(space->resident_pages, first, end, true);
}

char *pages_anticipate(struct space *space, char *start, size_t size) {
    size_t first = offset_of(space, start) / PAGE;
    size = min_size(size, space->limit - min_size(space->resident_bytes, space->limit));
    size_t end = min_size(first + size / PAGE, space->reserved / PAGE);
    end = round_down(find_page(space, first, end, true), HUGE_PAGE / PAGE);
    if (end <= first || !space_extend(space, end * PAGE)) return start;
    make_resident(space, first, end);
    return space->start + end * PAGE;
}

bool pages_take(struct space *space, size_t count, size_t alignment, struct page_run *taken) {
    if (space->used_bytes + count * PAGE > space->limit) return false;
    size_t first = find_run(space, count, alignment), end = first + count;
    if (!first || !space_extend(space, end * PAGE)) return false;

    size_t dirty = bits_find(space->resident_pages, first, end, true), dirty_end = end;
    while (dirty_end > dirty && !bit_test(space->resident_pages, dirty_end - 1)) dirty_end--;
    *taken = (struct page_run){first, space->start + dirty * PAGE, space->start + dirty_end * PAGE};

    bits_fill(space->used_pages, first, end, true);
    free_runs_change(space, first, end);
    space->used_bytes += count * PAGE;
    make_resident(space, first, end);
    if (space->resident_bytes > space->limit)
        pages_release(space, space->limit - space->used_bytes, PAGE, NEVER);
    space->peak_resident_bytes = max_size(space->peak_resident_bytes, space->resident_bytes);
    return true;
}

void pages_return(struct space *space, size_t first, size_t count) {
    bits_fill(space->used_pages, first, first + count, false);
    free_runs_change(space, first, first + count);
    space->used_bytes -= count * PAGE;
    space->lowest_freed = min_size(space->lowest_freed, first);
}

/* The end of the highest run below `page` whose pages are free and resident, or are not. */
static size_t skip_down(const struct space *space, size_t page, size_t floor, bool releasable) {
    while (page > floor) {
        size_t word = (page - 1) / 64;
        uint64_t bits = space->resident_pages[word] & ~space->used_pages[word];
        bits = (releasable ? ~bits : bits) & bits_within(word, 0, page);
        if (bits) return max_size(word * 64 + 64 - (size_t)__builtin_clzll(bits), floor);
        page = word * 64;
    }
    return floor;
}

static bool release_run(struct space *space, size_t first, size_t end) {
    size_t system_page = max_size(os_page_size() / PAGE, 1);
    first = round_up(first, system_page);
    end = round_down(end, system_page);
    if (first >= end || !os_release(space->start + first * PAGE, (end - first) * PAGE))
        return false;
    bits_fill(space->resident_pages, first, end, false);
    space->resident_bytes -= (end - first) * PAGE;
    space_release_tables(space, first, end - first);
    return true;
}

bool pages_release(struct space *space, size_t keep, size_t least, uint64_t deadline) {
    size_t page = space->extent / PAGE;
    while (page && space->resident_bytes - space->used_bytes > keep) {
        size_t excess = (space->resident_bytes - space->used_bytes - keep) / PAGE;
        size_t end = skip_down(space, page, 0, false);
        size_t most = deadline == NEVER ? excess : min_size(excess, MAX_RELEASE / PAGE);
        /* Ending on a boundary spares the huge page below. */
        page = skip_down(space, end, round_down(end - min_size(end, most + 1), HUGE_PAGE / PAGE),
                         true);
        if ((end - page) * PAGE < least) continue;
        /* The next call starts from the top again, so a refusal must not use up this one. */
        if (release_run(space, page, end) && deadline != NEVER && os_now() > deadline) return false;
    }
    return true;
}
