/* Tracing what has been condemned, and sweeping it. */
#include "collect/phases.h"

/* What the work between two looks at an allowance takes, where every cell misses the cache. */
#define SLOW_STRIDE (32 * MICROSECOND)

/* Looks that succeed however late they come: a machine that stalls must not make every small
 * collection give up. */
enum { MOST_GRANTED = 32 };

/* ---- Tracing ---- */

/* Whether some cells will be collected before the whole heap is. */
static bool needs_remembering(const struct space *space) {
    const struct increment *increment;
    TAILQ_FOREACH (increment, &space->increments, link)
        if (increment->bytes) return true;
    return false;
}

/* Uncollectable cells, and the young ones that are to be promoted whether or not they live. */
static void keep_rooted_cells(struct marker *marker) {
    const struct space *space = marker->space;
    for (size_t index = 0; index < space->young_count; index++) {
        const struct block *block = space->young[index];
        bool spared = !block->condemned && (block->kind->flags & LOAM_TENURED);
        if (!spared && !(block->kind->flags & KIND_ROOTED)) continue;
        FOR_EACH_CELL (granule, space->white, space, block)
            if (!block->annotated || !bit_test(space->freed, granule))
                marker_keep(marker, granule_address(space, granule));
    }
}

static struct allowance allowance_of(uint64_t limit) {
    if (!limit) return (struct allowance){NEVER, 0};
    return (struct allowance){os_now() + limit,
                              (int64_t)min_size(limit / SLOW_STRIDE, MOST_GRANTED)};
}

static bool is_allowed(struct marker *marker) {
    return allowance_lasts(marker->context);
}

static bool close_over_ephemerons(struct collection *c) {
    c->marker.proceed = is_allowed;
    c->marker.context = &c->allowance;
    bool closed = weak_close(&c->weak);
    c->marker.proceed = NULL;
    return closed;
}

static void visit_large_root(loam_tracer *tracer, struct extent range) {
    struct collection *c =
        (struct collection *)((char *)tracer - offsetof(struct collection, marker));
    watches_visit(&c->heap->roots.watches, tracer, range);
}

/* Ambiguous roots come first, since what they refer to is marked in place. */
static void visit_roots(struct collection *c, enum trace_mode mode) {
    loam_heap *heap = c->heap;
    struct marker *marker = &c->marker;
    bool whole = c->scope == WHOLE_HEAP;
    marker->view.mode = mode;
    marker->greying = cycle_is_marking(&heap->cycle) ? &heap->cycle.marker : NULL;
    uint64_t start = os_now();
    if (heap->roots.watches.wanted) marker->tracer.visit_large = visit_large_root;
    visit_ambiguous_roots(c);
    finalizers_visit(&heap->attachments, &marker->tracer, c->scope == NURSERY);
    keep_rooted_cells(marker);
    roots_visit_exact(&heap->roots, &marker->tracer, c->scope == NURSERY);
    marker->tracer.visit_large = NULL;
    watches_end(&heap->roots.watches);
    fibers_gather(&c->weak);
    double share = c->scope == NURSERY ? roots_changed_share(&heap->roots) : 0;
    uint64_t for_changes = (uint64_t)((double)(os_now() - start) * share);
    c->allowance = allowance_of(0);
    if (!whole) incoming_visit_untracked(c);
    c->roots_scanned = os_now() - for_changes;
}

/* The limit does not count what the next stop would have to do again. */
static bool trace_from_roots(struct collection *c, enum trace_mode mode, uint64_t limit) {
    loam_heap *heap = c->heap;
    struct marker *marker = &c->marker;
    bool whole = c->scope == WHOLE_HEAP;
    visit_roots(c, mode);
    c->allowance = allowance_of(whole ? 0 : limit);
    bool visited = whole || incoming_visit_written(c);
    observers_notify(&heap->observers, PHASE_ROOTS_SCANNED, NULL);
    return c->result.traced =
               visited && crew_drain(&c->crew, marker, &c->allowance) && close_over_ephemerons(c);
}

bool mark_from_roots(struct collection *c) {
    enum trace_mode mode = needs_remembering(&c->heap->space) ? MARK_AND_REMEMBER : MARK;
    if (trace_from_roots(c, mode, c->request->trace_limit)) return true;
    c->result.outcome = ABANDONED;
    observers_notify(&c->heap->observers, PHASE_GAVE_UP, NULL);
    return false;
}

/* Once a cell has moved there is no giving up. */
void evacuate_from_roots(struct collection *c) {
    bool remembers = needs_remembering(&c->heap->space);
    if (marker_plan_evacuation(&c->marker)) {
        pin_for_evacuation(c->heap);
        trace_from_roots(c, remembers ? EVACUATE_AND_REMEMBER : EVACUATE, 0);
    } else {
        trace_from_roots(c, remembers ? MARK_AND_REMEMBER : MARK, 0);
    }
}

void process_weak_references(struct collection *c) {
    uint64_t reached = c->marker.work;
    weak_finish(&c->weak);
    c->result.resurrection_work = c->marker.work - reached;
    weak_reset(&c->weak);
    marker_end_evacuation(&c->marker);
    uint64_t start = os_now();
    observers_notify(&c->heap->observers, PHASE_TRACED, &c->marker);
    c->result.time_in_hooks = os_now() - start;
}

/* A cycle has to see what this stop would have shown it. */
void promote_young(struct collection *c) {
    struct space *space = &c->heap->space;
    bool marking = cycle_is_marking(&c->heap->cycle);
    for (size_t index = 0; index < space->young_count; index++) {
        struct block *block = space->young[index];
        size_t first = block_first_granule(space, block), end = block_last_granule(space, block);
        bits_fill(space->white, first, end, false);
        block->overflowed &= (uint8_t)~MARKER_OF_STOP;
        if (marking && (block->kind->flags & KIND_SCANNED) &&
            bits_find(space->allocated, first, end, true) < end)
            cycle_scan_later(c->heap, block_extent(block));
    }
    if (marking) incoming_pass_on(c, false);
    weak_reset(&c->weak);
}

/* Only uncollectable cells stay in the stop's own white set, for visit_roots() to find. So the
 * stop takes all else for old, and greys what the roots refer to. Any other reference to a young
 * cell is in a young cell or in the log. */
void hand_over_young(struct collection *c, bool begins_cycle) {
    struct space *space = &c->heap->space;
    for (size_t index = 0; index < space->young_count; index++) {
        const struct block *block = space->young[index];
        uint64_t stays = block->kind->flags & KIND_ROOTED ? UINT64_MAX : 0;
        size_t end = (block_last_granule(space, block) + 63) / 64;
        for (size_t word = block_first_granule(space, block) / 64; word < end; word++) {
            POKE(space->cycle_white[word], space->cycle_white[word] | space->white[word]);
            space->white[word] &= stays;
        }
    }
    if (begins_cycle) begin_cycle(c);
    visit_roots(c, MARK);
    observers_notify(&c->heap->observers, PHASE_ROOTS_SCANNED, NULL);
    for (size_t index = 0; index < space->young_count; index++) {
        const struct block *block = space->young[index];
        if (block->kind->flags & KIND_ROOTED)
            bits_fill(space->white, block_first_granule(space, block),
                      block_last_granule(space, block), false);
    }
    if (!begins_cycle) incoming_pass_on(c, true);
    weak_reset(&c->weak);
    c->result.outcome = HANDED_OVER;
    observers_notify(&c->heap->observers, PHASE_GAVE_UP, NULL);
}

/* ---- Sweeping ---- */

static void free_condemned_increments(struct space *space) {
    for (struct increment *increment = TAILQ_FIRST(&space->increments), *next; increment;
         increment = next) {
        next = TAILQ_NEXT(increment, link);
        if (increment->condemned) increment_free(space, increment);
    }
}

static void sweep_bitmaps(struct marker *marker, size_t from, size_t to, void *upkeep) {
    for (size_t index = from; index < to; index++)
        block_sweep(marker->space, marker->space->young[index], *(struct upkeep *)upkeep);
}

void sweep_young_blocks(struct collection *c) {
    struct upkeep upkeep = heap_upkeep(c->heap);
    crew_for_each(&c->crew, &c->marker, c->heap->space.young_count, BITMAPS_AT_A_TIME,
                  sweep_bitmaps, &upkeep);
    blocks_file_swept(&c->heap->space);
}

void sweep(struct collection *c) {
    loam_heap *heap = c->heap;
    struct space *space = &heap->space;
    size_t untouched = space->old_bytes - c->result.condemned_bytes;
    heap->sticky_marks = c->request->sticky;
    sweep_young_blocks(c);
    c->result.survived_bytes = space->old_bytes - untouched;
    free_condemned_increments(space);
    RULE(12, !space->birthplace || !space->birthplace->nursery); /* so every survivor is tenured */
    /* Nobody has remembered the references of cells that were promoted unseen. */
    if (!c->result.traced && c->result.outcome != HANDED_OVER) increments_dissolve(space);
    incoming_forget(heap);
    if (heap->sticky_marks) settle_roots(heap);
    c->result.time_for_young = os_now() - max_size(c->roots_scanned, c->result.start);
    observers_notify(&heap->observers, PHASE_FREED, NULL);
}
