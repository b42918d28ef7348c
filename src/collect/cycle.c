/* The work of each of a cycle's states, and the one function that takes it from each to the next.
 */
#include "collect/phases.h"

/* Between looks at the clock. Each takes a few microseconds. */
enum { BLOCKS_BETWEEN_CHECKS = 16, BYTES_BETWEEN_CHECKS = 4 * PAGE };

/* In small cells scanned: however short it is, it misses the cache with no prefetching. */
enum { WORK_OF_A_PART = 4 };

/* Short enough that a thread which only needs an ephemeron does little more than that takes. */
#define RESURRECTING_SLICE (20 * MICROSECOND)
#define RELEASED_AT_A_TIME (256 * KIB) /* takes about as long */
#define HAND_OVER (100 * MICROSECOND)  /* a marker that is running answers well within this */

static bool has_time(struct marker *marker) {
    const struct cycle *cycle = marker->context;
    return !PEEK(cycle->wanted) && (cycle->deadline == NEVER || os_now() < cycle->deadline);
}

static void set_state(struct cycle *cycle, enum cycle_state state) {
    __atomic_store_n(&cycle->state, state, __ATOMIC_RELEASE); /* pairs with cycle_state() */
}

bool cycle_prepare(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    if (cycle_state(cycle) != CYCLE_UNUSED) return true;
    cycle->marker.proceed = has_time;
    cycle->marker.context = cycle;
    cycle->weak = (struct weak_pass){.marker = &cycle->marker,
                                     .attachments = &heap->attachments,
                                     .roots = &heap->roots,
                                     .observers = &heap->observers};
    if (!marker_init(&cycle->marker, &heap->space, MARKER_OF_CYCLE)) return false;
    set_state(cycle, CYCLE_IDLE);
    return true;
}

void cycle_destroy(struct cycle *cycle) {
    marker_destroy(&cycle->marker);
    team_destroy(&cycle->team);
    weak_destroy(&cycle->weak);
    vec_free(&cycle->unseen);
}

void cycle_lock(struct cycle *cycle) {
    if (lock_try(&cycle->lock)) return;
    POKE(cycle->wanted, true);
    bool locked = false;
    /* A thread that slept here could lose its processor for a whole time slice. */
    for (uint64_t end = os_now() + HAND_OVER; !locked && os_now() < end;)
        locked = lock_try_briefly(&cycle->lock);
    if (!locked) lock_acquire(&cycle->lock);
    POKE(cycle->wanted, false);
}

void cycle_unlock(struct cycle *cycle) {
    lock_release(&cycle->lock);
}

/* ---- Marking ---- */

/* Without memory the next collection is whole, and that abandons the cycle. */
void cycle_scan_later(loam_heap *heap, struct extent part) {
    if (!VEC_PUSH(&heap->cycle.unseen, struct extent, part.low, part.high))
        heap->world.log_lost = true;
}

/* Greys the black cells of the last unseen part again. Of one that it only overlaps it scans that
 * much, and of a large one a page at a time. Returns
 * how many bytes would take as long to scan. */
static size_t see_some(struct cycle *cycle) {
    struct marker *marker = &cycle->marker;
    const struct space *space = marker->space;
    struct extent part = VEC_AT(&cycle->unseen, struct extent, --cycle->unseen.count);
    const struct block *block = block_of(space, part.low);
    bool in_pieces = block->cell_size > BYTES_OF_WORK && !block->kind->trace &&
                     !marker_must_defer(marker, block->kind);
    size_t first, end;
    granules_around(space, block, part, &first, &end);
    POKE(marker->work, marker->work + WORK_OF_A_PART);
    FOR_EACH_BIT (granule, space->old, first, end) {
        char *cell = granule_address(space, granule);
        if (bit_test(space->cycle_white, granule)) continue;
        bool is_inside = cell >= part.low && cell + block->cell_size <= part.high;
        if (!in_pieces || (is_inside && block->size_class != LARGE)) {
            marker_push(marker,
                        item_for((uintptr_t)cell, page_at(space->pages, granule * GRANULE)));
            continue;
        }
        if (block->size_class == LARGE && part.high - part.low > PAGE) {
            part.high = part.low + PAGE;
            VEC_AT(&cycle->unseen, struct extent, cycle->unseen.count++).low = part.high;
        }
        if (space->checker) os_mute_checker(); /* the program may have freed it */
        marker_scan(marker, block, cell, cell < part.low ? (size_t)(part.low - cell) : 0,
                    (size_t)(part.high - cell));
        if (space->checker) os_unmute_checker();
        POKE(marker->work, marker->work + (size_t)(part.high - part.low) / BYTES_OF_WORK);
    }
    return max_size((size_t)(part.high - part.low), BYTES_OF_WORK);
}

static bool mark_all(struct cycle *cycle) {
    while (cycle->unseen.count) {
        for (size_t bytes = 0; bytes < BYTES_BETWEEN_CHECKS && cycle->unseen.count;)
            bytes += see_some(cycle);
        if (!marker_drain(&cycle->marker) || !has_time(&cycle->marker)) return false;
    }
    return team_drain(&cycle->team, &cycle->marker) && weak_close(&cycle->weak);
}

/* The program may resume or free a fiber, so none that is active stays listed beyond the stop. */
static bool remark(struct cycle *cycle) {
    fibers_gather(&cycle->weak);
    if (weak_close(&cycle->weak)) return true;
    cycle->weak.fibers.count = 0;
    return false;
}

/* ---- Clearing and sweeping ---- */

static void end_tracing(struct cycle *cycle) {
    weak_reset(&cycle->weak);
    vec_clear(&cycle->unseen);
    fibers_end_waiting(&cycle->weak.roots->world->fibers);
}

/* Unmapping the lists of a million weak cells would take milliseconds, so their pages go first, a
 * piece of each at a time. Nothing reads them any more. Returns whether it has finished. */
static bool release_lists(struct cycle *cycle) {
    const struct marker *marker = &cycle->marker;
    const struct vec *lists[] = {&marker->discovered,      &marker->waiters,
                                 &marker->waiting.entries, &marker->waiting.buckets,
                                 &marker->holders.parts,   &cycle->weak.references,
                                 &cycle->weak.ephemerons,  &cycle->weak.candidates};
    for (;;) {
        size_t from = MIB + cycle->block_cursor * RELEASED_AT_A_TIME;
        bool any = false;
        for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
            if (lists[i]->mapped <= from) continue;
            os_release((char *)lists[i]->items + from,
                       min_size(lists[i]->mapped - from, RELEASED_AT_A_TIME));
            any = true;
        }
        if (!any) return true;
        cycle->block_cursor++;
        if (!has_time(&cycle->marker)) return false;
    }
}

static enum cycle_state clear_weak_references(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    enum weak_progress progress = cycle->block_cursor ? WEAK_DONE : weak_finish(&cycle->weak);
    if (progress != WEAK_DONE) return progress == WEAK_PAUSED ? CYCLE_CLEARING : CYCLE_RESURRECTING;
    if (!release_lists(cycle)) return CYCLE_CLEARING;
    observers_notify(&heap->observers, PHASE_TRACED, &cycle->marker);
    heap->space.epoch++;
    end_tracing(cycle);
    cycle->block_cursor = heap->space.block_count;
    return CYCLE_SWEEPING;
}

/* Young blocks may be in use, and catch up in the next stop. */
static bool sweep_blocks(loam_heap *heap) {
    struct space *space = &heap->space;
    struct cycle *cycle = &heap->cycle;
    while (cycle->block_cursor > 1) {
        struct block *block = &space->blocks[--cycle->block_cursor];
        if (block->kind && !block->young_index) {
            if (block->idle < UINT8_MAX) block->idle++;
            block_catch_up(space, block);
            block_recycle(space, block);
        }
        if (cycle->block_cursor % BLOCKS_BETWEEN_CHECKS == 0 && !has_time(&cycle->marker))
            return false;
    }
    return true;
}

/* ---- The state machine ---- */

static enum cycle_state next_state(loam_heap *heap, enum cycle_state state) {
    struct cycle *cycle = &heap->cycle;
    bool stopped = !cycle->marker.beside_program;
    switch (state) {
    case CYCLE_ROOTS:
        return settled_roots_grey(heap) ? CYCLE_MARKING : state;
    case CYCLE_MARKING:
        return mark_all(cycle) ? CYCLE_REMARK : state;
    case CYCLE_REMARK:
        if (!stopped) return state;
        return heap->collection.result.traced && remark(cycle) ? CYCLE_CLEARING : CYCLE_MARKING;
    case CYCLE_CLEARING:
        return clear_weak_references(heap);
    case CYCLE_RESURRECTING:
        return stopped ? clear_weak_references(heap) : state;
    case CYCLE_SWEEPING:
        if (!sweep_blocks(heap)) return state;
        tidy_begin(heap);
        return CYCLE_TIDYING;
    case CYCLE_TIDYING:
        return tidy(heap, cycle->deadline) ? CYCLE_IDLE : state;
    case CYCLE_UNUSED:
    case CYCLE_IDLE:
        break;
    }
    return state;
}

static void step(loam_heap *heap, uint64_t deadline, bool beside_program) {
    struct cycle *cycle = &heap->cycle;
    cycle->deadline = deadline;
    cycle->marker.beside_program = beside_program;
    set_state(cycle, next_state(heap, cycle_state(cycle)));
}

void cycle_step(loam_heap *heap, uint64_t deadline) {
    step(heap, deadline, true);
}

static void step_in_stop(loam_heap *heap, uint64_t deadline) {
    step(heap, deadline, false);
}

/* The minor collection visits the roots for both, but for the settled ones. */
void begin_cycle(struct collection *c) {
    loam_heap *heap = c->heap;
    struct cycle *cycle = &heap->cycle;
    struct marker *marker = &cycle->marker;
    if (c->scope == WHOLE_HEAP) return;
    cycle->block_cursor = 0; /* until the sweep, it counts the pieces that have been released */
    marker->work = 0;
    marker->view.mode = TAILQ_EMPTY(&heap->space.increments) ? MARK : MARK_AND_REMEMBER;
    settled_roots_begin(heap);
    set_state(cycle, CYCLE_ROOTS);
}

void advance_cycle(struct collection *c, uint64_t budget) {
    loam_heap *heap = c->heap;
    struct cycle *cycle = &heap->cycle;
    if (!cycle_needs_stop(cycle)) return;
    bool was_marking = cycle_is_marking(cycle);
    step_in_stop(heap, os_now() + budget);
    if (was_marking && !cycle_is_marking(cycle)) {
        RULE(6, c->result.traced && !cycle->unseen.count && !cycle->marker.stack.count);
        observers_notify(&heap->observers, PHASE_CYCLE_MARKED, &cycle->marker);
        uint64_t start = os_now();
        if (heap->observers_clear_links || cycle->plain_readers ||
            weak_needs_one_stop(&cycle->weak))
            step_in_stop(heap, NEVER);
        c->result.ended_marking = true;
        c->result.unbounded = cycle_state(cycle) == CYCLE_CLEARING ? 0 : os_now() - start;
    }
    observers_notify(&heap->observers, PHASE_REMARKED, NULL);
}

/* A full collection sweeps every block, and renews `cycle_white`. */
void cycle_abandon(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    if (cycle_is_clearing(cycle)) step_in_stop(heap, NEVER);
    if (cycle_is_marking(cycle)) end_tracing(cycle);
    if (cycle_has_work(cycle)) set_state(cycle, CYCLE_IDLE);
}

/* The caller is at no collection point, so this stop collects nothing. */
static void resurrect_in_stop(loam_heap *heap) {
    uint64_t start = os_now();
    pause_begin(heap, NULL);
    world_stop(&heap->world);
    step_in_stop(heap, start + pause_goal(heap) / 2);
    world_restart(&heap->world);
    pause_end(heap);
    inspector_note_pause(&heap->inspector, "slice", start);
}

static void clear_some(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    if (cycle_needs_stop(cycle)) {
        resurrect_in_stop(heap);
    } else {
        cycle_lock(cycle);
        cycle_step(heap, os_now() + RESURRECTING_SLICE);
        cycle_unlock(cycle);
    }
}

/* What has been resurrected may have weak slots that the program reads with plain loads. */
void cycle_finish_resurrecting(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    while (cycle_is_clearing(cycle) &&
           (weak_is_resurrecting(&cycle->weak) || cycle->marker.holders.read_plainly))
        clear_some(heap);
}

void cycle_begin_plain_reads(loam_heap *heap) {
    world_lock(&heap->world, NULL);
    heap->cycle.plain_readers++;
    while (cycle_is_clearing(&heap->cycle)) clear_some(heap);
    world_unlock(&heap->world);
}

void cycle_end_plain_reads(loam_heap *heap) {
    world_lock(&heap->world, NULL);
    heap->cycle.plain_readers--;
    world_unlock(&heap->world);
}
