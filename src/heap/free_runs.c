#include "heap/free_runs.h"

enum { LEAF = 512 }; /* pages: one cache line of their bitmap */

/* Free pages at the start of a part, at its end, and in its longest run. */
struct summary {
    uint32_t head, tail, longest;
    bool is_known;
};

/* A part is `span` leaves from leaf `first`. Parts lie in order, so the tree grows in place. */
static struct summary *summary_at(const struct space *space, size_t first, size_t span) {
    size_t index = 2 * first + span - 1;
    return index < space->free_runs.count ? &VEC_AT(&space->free_runs, struct summary, index)
                                          : NULL;
}

void free_runs_change(struct space *space, size_t first, size_t end) {
    for (size_t span = 1; span <= space->free_runs.count; span *= 2) {
        for (size_t leaf = round_down(first / LEAF, span); leaf * LEAF < end; leaf += span) {
            struct summary *summary = summary_at(space, leaf, span);
            if (summary) summary->is_known = false;
        }
    }
}

/* The run that starts at or after `from`, cut off at `end`. Page 0 is no block's, and not free. */
static size_t next_run(const struct space *space, size_t from, size_t end, size_t *length) {
    size_t known = max_size(from, min_size(end, space->extent / PAGE));
    size_t start = bits_find(space->used_pages, max_size(from, 1), known, false);
    size_t stop = bits_find(space->used_pages, start, known, true);
    *length = (stop == known ? end : stop) - start;
    return start;
}

static struct summary summarise_leaf(const struct space *space, size_t leaf) {
    struct summary summary = {.is_known = true};
    for (size_t page = leaf * LEAF, end = page + LEAF, length; page < end; page += length) {
        page = next_run(space, page, end, &length);
        if (page == leaf * LEAF) summary.head = (uint32_t)length;
        if (page + length == end) summary.tail = (uint32_t)length;
        summary.longest = (uint32_t)max_size(summary.longest, length);
    }
    return summary;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, which is under 20 levels
static struct summary summarise(const struct space *space, size_t first, size_t span) {
    struct summary *kept = summary_at(space, first, span), summary;
    uint32_t half = (uint32_t)(span / 2 * LEAF), whole = (uint32_t)(span * LEAF);
    if (first * LEAF >= space->extent / PAGE) return (struct summary){whole, whole, whole, true};
    if (kept && kept->is_known) return *kept;
    if (span == 1) {
        summary = summarise_leaf(space, first);
    } else {
        struct summary low = summarise(space, first, span / 2);
        struct summary high = summarise(space, first + span / 2, span / 2);
        summary = (struct summary){.head = low.head + (low.head == half ? high.head : 0),
                                   .tail = high.tail + (high.tail == half ? low.tail : 0),
                                   .longest = (uint32_t)max_size(
                                       max_size(low.longest, high.longest), low.tail + high.head),
                                   .is_known = true};
    }
    if (kept) *kept = summary;
    return summary;
}

size_t free_runs_find(struct space *space, size_t count) {
    size_t first = 0, span = 1;
    while (span * LEAF < space->extent / PAGE) span *= 2;
    if (!vec_reserve(&space->free_runs, 2 * span * sizeof(struct summary))) return 0;
    space->free_runs.count = 2 * span - 1;
    struct summary all = summarise(space, 0, span);
    if (all.longest < count) return span * LEAF - all.tail;
    while ((span /= 2)) {
        struct summary low = summarise(space, first, span);
        if (low.longest >= count) continue;
        first += span;
        if (low.tail + summarise(space, first, span).head >= count) return first * LEAF - low.tail;
    }
    for (size_t page = first * LEAF, length;; page += length) {
        page = next_run(space, page, (first + 1) * LEAF, &length);
        if (length >= count) return page;
    }
}
