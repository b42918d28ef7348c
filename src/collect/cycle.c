/* A cycle traces all old cells in steps, while the program runs and minor collections go on.
 *
 * Its white set is `cycle_white`, so it never enters a young cell. It begins in a minor collection.
 * Every minor collection during it greys the old cells that roots, survivors and logged stores
 * refer to, and what it promotes is black. So at the end of any of them, no root and no scanned
 * cell refers to a white one, and if the marker can then be drained the marking is complete.
 * A minor collection that runs out of time leaves that scanning to the cycle, and cannot end it.
 *
 * After that, weak references are cleared and blocks are swept, again in steps. */
#include "collect/trace.h"

enum { BLOCKS_BETWEEN_CHECKS = 16, ENTRIES_BETWEEN_CHECKS = 256, PARTS_BETWEEN_CHECKS = 4 };

#define HAND_OVER (100 * MICROSECOND) /* a marker that is running answers well within this */

static bool has_time(struct marker *marker) {
    const struct cycle *cycle = marker->context;
    return !PEEK(cycle->wanted) && (cycle->deadline == NEVER || os_now() < cycle->deadline);
}

bool cycle_prepare(struct trace *trace) {
    struct marker *marker = &trace->cycle.marker;
    if (marker->space) return true;
    *marker = (struct marker){.proceed = has_time, .context = &trace->cycle};
    if (marker_init(marker, trace->space, MARKER_OF_CYCLE)) return true;
    marker->space = NULL;
    return false;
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

void cycle_begin(struct trace *trace) {
    struct cycle *cycle = &trace->cycle;
    cycle->stage = CYCLE_ROOTS;
    cycle->block_cursor = trace->space->block_count;
    cycle->finalizer_cursor = SIZE_MAX;
    POKE(cycle->drained, false);
    cycle->marker.work = 0;
    /* Growing the table later would rehash it all, and a stop would have to wait for that. */
    size_t ephemerons = space_kind(trace->space, KIND_EPHEMERON)->old_bytes / sizeof(loam_weak);
    if (ephemerons) registry_reserve(&cycle->marker.waiting, ephemerons);
    cycle->marker.remembering = !TAILQ_EMPTY(&trace->space->increments);
    marker_configure(&cycle->marker);
    trace->space->marking = true;
}

/* The roots that are too many to visit in a stop: uncollectable cells and finalizers' data. */
static bool keep_tenured_roots(struct trace *trace) {
    const struct space *space = trace->space;
    struct cycle *cycle = &trace->cycle;
    while (cycle->block_cursor > 1) {
        const struct block *block = &space->blocks[--cycle->block_cursor];
        bool rooted = block->kind && (block->kind->flags & KIND_ROOTED);
        if (rooted) {
            FOR_EACH_CELL (granule, space->cycle_white, space, block)
                if (!bit_test(space->freed, granule))
                    marker_keep(&cycle->marker, granule_address(space, granule));
        }
        if ((rooted || cycle->block_cursor % ENTRIES_BETWEEN_CHECKS == 0) &&
            !has_time(&cycle->marker))
            return false;
    }
    cycle->finalizer_cursor = min_size(cycle->finalizer_cursor, trace->finalizers.settled);
    while (cycle->finalizer_cursor > 0) {
        struct finalizer *finalizer = registry_at(&trace->finalizers, --cycle->finalizer_cursor);
        marker_visit(&cycle->marker, &finalizer->data, ON_STACK);
        if (cycle->finalizer_cursor % ENTRIES_BETWEEN_CHECKS == 0 && !has_time(&cycle->marker))
            return false;
    }
    return true;
}

/* Without memory the next collection is whole, and that abandons the cycle. */
void cycle_scan_later(struct trace *trace, struct extent part) {
    if (!VEC_PUSH(&trace->cycle.unseen, struct extent, part.low, part.high))
        trace->world->log_lost = true;
}

/* Greys the black cells of the last unseen part again, or scans a page of a large one. */
static void see_some(struct cycle *cycle) {
    struct marker *marker = &cycle->marker;
    const struct space *space = marker->space;
    struct extent part = VEC_AT(&cycle->unseen, struct extent, --cycle->unseen.count);
    const struct block *block = block_of(space, part.low);
    bool in_pieces = block->size_class == LARGE && !block->kind->trace;
    size_t first, end;
    granules_around(space, block, part, &first, &end);
    FOR_EACH_BIT (granule, space->old, first, end) {
        char *cell = granule_address(space, granule);
        if (bit_test(space->cycle_white, granule)) continue;
        if (!in_pieces) {
            marker_push(marker,
                        item_for((uintptr_t)cell, page_at(space->pages, granule * GRANULE)));
            continue;
        }
        if (part.high - part.low > PAGE) {
            part.high = part.low + PAGE;
            VEC_AT(&cycle->unseen, struct extent, cycle->unseen.count++).low = part.high;
        }
        if (space->checker) os_mute_checker(); /* the program may have freed it */
        marker_scan(marker, block, cell, (size_t)(part.low - cell), (size_t)(part.high - cell));
        if (space->checker) os_unmute_checker();
        POKE(marker->work, marker->work + (size_t)(part.high - part.low) / 128);
    }
}

static bool mark_all(struct cycle *cycle) {
    while (cycle->unseen.count) {
        for (int i = 0; i < PARTS_BETWEEN_CHECKS && cycle->unseen.count; i++) see_some(cycle);
        if (!marker_drain(&cycle->marker) || !has_time(&cycle->marker)) return false;
    }
    return weak_close(&cycle->marker, &cycle->weak);
}

static void mark_until(struct cycle *cycle, uint64_t deadline) {
    cycle->deadline = deadline;
    cycle->marker.defers_callbacks = true;
    POKE(cycle->drained, mark_all(cycle));
    cycle->marker.defers_callbacks = false;
}

void cycle_mark(struct trace *trace) {
    mark_until(&trace->cycle, NEVER);
}

static void end_tracing(struct trace *trace) {
    struct cycle *cycle = &trace->cycle;
    weak_reset(&cycle->weak);
    marker_reset(&cycle->marker);
    vec_clear(&cycle->unseen);
    trace->space->marking = false;
    /* Pairs with loam_weak_get(), which then trusts a weak cell without the lock. */
    __atomic_store_n(&trace->space->marked, false, __ATOMIC_RELEASE);
}

/* Callbacks run here with the world going, but only on cells that the program cannot reach. */
static bool clear_weak_references(struct trace *trace) {
    struct cycle *cycle = &trace->cycle;
    if (!weak_finish(trace, &cycle->marker, &cycle->weak)) return false;
    trace_notify(trace, PHASE_TRACED, &cycle->marker);
    trace->space->epoch++;
    end_tracing(trace);
    cycle->stage = CYCLE_SWEEPING;
    cycle->block_cursor = trace->space->block_count;
    return true;
}

/* Young blocks may be in use, and catch up in the next stop. */
static bool sweep_blocks(struct trace *trace) {
    struct space *space = trace->space;
    struct cycle *cycle = &trace->cycle;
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

void cycle_step(struct trace *trace, uint64_t deadline) {
    struct cycle *cycle = &trace->cycle;
    cycle->deadline = deadline;
    switch (cycle->stage) {
    case CYCLE_ROOTS:
        if (keep_tenured_roots(trace)) cycle->stage = CYCLE_MARKING;
        break;
    case CYCLE_MARKING:
        mark_until(cycle, deadline);
        break;
    case CYCLE_CLEARING:
        clear_weak_references(trace);
        break;
    case CYCLE_SWEEPING:
        if (sweep_blocks(trace)) cycle->stage = CYCLE_IDLE;
        break;
    case CYCLE_IDLE:
        break;
    }
}

void cycle_try_to_end_marking(struct trace *trace, uint64_t budget) {
    struct cycle *cycle = &trace->cycle;
    struct marker *marker = &cycle->marker;
    if (trace->plan.untraced) {
        POKE(cycle->drained, false);
        return;
    }
    cycle->deadline = budget == NEVER ? NEVER : os_now() + budget;
    bool drained = weak_close(marker, &cycle->weak);
    while (drained && marker->deferred.count) {
        for (int i = 0; i < ENTRIES_BETWEEN_CHECKS && marker->deferred.count; i++)
            marker_push(marker, VEC_AT(&marker->deferred, uintptr_t, --marker->deferred.count));
        drained = weak_close(marker, &cycle->weak) && (!marker->deferred.count || has_time(marker));
    }
    POKE(cycle->drained, drained);
    if (!drained) return;

    cycle->stage = CYCLE_CLEARING;
    POKE(trace->space->marked, true); /* the end of the stop publishes it */
    trace_notify(trace, PHASE_CYCLE_MARKED, marker);
    if (trace->weak_in_stop) cycle_step(trace, NEVER);
}

/* A whole collection sweeps every block, and renews `cycle_white`. */
void cycle_abandon(struct trace *trace) {
    struct cycle *cycle = &trace->cycle;
    if (cycle->stage == CYCLE_CLEARING) cycle_step(trace, NEVER);
    if (cycle->stage == CYCLE_ROOTS || cycle->stage == CYCLE_MARKING) end_tracing(trace);
    cycle->stage = CYCLE_IDLE;
}
