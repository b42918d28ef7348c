#include "collect/pacer.h"

#include "os/limits.h"

#define DEFAULT_GOAL (5 * MILLISECOND)
#define LOCKED_SLICE (50 * MICROSECOND) /* how long the thread keeps allocators waiting */
#define QUANTUM (256 * KIB)             /* of allocation between looks at a cycle's progress */

enum {
    CATCH_UP = 16384, /* work in each slice once the room is gone, however slow the machine is */
    SPARSE_DIVISOR = 4,
    IDLE_BEFORE_TRIM = 3, /* full traces */
    BLOCKS_BETWEEN_CHECKS = 64,
};

uint64_t pause_goal(const loam_heap *heap) {
    return heap->config.pause_ns ? heap->config.pause_ns : DEFAULT_GOAL;
}

bool block_is_sparse(const struct block *block) {
    return block->available && block->live <= block->cells / SPARSE_DIVISOR;
}

/* ---- The work ---- */

static void begin_tidying(loam_heap *heap, struct pacer *pacer, size_t old_before, size_t live) {
    pacer->last_was_fruitful = live < old_before - old_before / 4;
    pacer->in_cycle = false;
    pacer->tidying = true;
    pacer->tidy_cursor = heap->space.block_count;
    pacer->sparse_bytes = 0;
}

/* Counts what evacuation would free, and gives back what nobody has wanted for a while. */
static void tidy(loam_heap *heap, struct pacer *pacer, uint64_t deadline) {
    struct space *space = &heap->space;
    while (pacer->tidy_cursor > 1) {
        struct block *block = &space->blocks[--pacer->tidy_cursor];
        bool sparse = block->kind && block_is_sparse(block);
        bool trims = sparse && block->idle == IDLE_BEFORE_TRIM;
        if (sparse && (block->kind->flags & LOAM_MOVABLE))
            pacer->sparse_bytes += (block->cells - block->live) * block->cell_size;
        if (trims) block_trim(space, block);
        if ((trims || pacer->tidy_cursor % BLOCKS_BETWEEN_CHECKS == 0) && deadline != NEVER &&
            os_now() > deadline)
            return;
    }
    pacer->tidying = !sizing_release(heap, deadline);
}

/* What was promoted during the cycle was not traced, and most of it will prove dead. */
static void conclude(loam_heap *heap, struct pacer *pacer) {
    size_t old = heap->space.old_bytes, live = old - min_size(pacer->promoted, old) / 2;
    sizing_update(heap, live);
    begin_tidying(heap, pacer, pacer->start_bytes, old - min_size(pacer->promoted, old));
    inspector_note_collection(&heap->inspector, "cycle", true, pacer->start_time);
}

void pacer_work(loam_heap *heap, struct pacer *pacer, uint64_t deadline) {
    struct cycle *cycle = &heap->trace.cycle;
    do {
        if (pacer->in_cycle) {
            cycle_lock(cycle);
            cycle_step(&heap->trace, deadline);
            cycle_unlock(cycle);
            if (cycle->stage == CYCLE_IDLE) conclude(heap, pacer);
        } else if (pacer->tidying) {
            tidy(heap, pacer, deadline);
        }
    } while (pacer_is_busy(pacer) && !cycle_needs_stop(cycle) && os_now() < deadline &&
             !(pacer->has_thread && cycle->stage == CYCLE_MARKING &&
               pthread_equal(pthread_self(), pacer->thread)));
}

void pacer_collected_whole(loam_heap *heap, struct pacer *pacer, size_t old_before) {
    pacer->last_full = heap_clock(heap);
    begin_tidying(heap, pacer, old_before, heap->space.old_bytes);
    tidy(heap, pacer, NEVER);
}

/* ---- The thread ---- */

/* Work that ended without the heap lock, and so is noted the next time that it is held. */
struct stint {
    uint64_t start, duration;
};

/* Takes the heap lock and gives it up again. Returns whether there may be more to do. */
static bool work_in_background(loam_heap *heap, struct pacer *pacer, struct stint *last) {
    struct cycle *cycle = &heap->trace.cycle;
    uint64_t start = os_now();
    bool idle = !pacer_is_busy(pacer) || cycle_needs_stop(cycle);
    inspector_note_background(&heap->inspector, last->start, last->duration);
    if (cycle_needs_stop(cycle)) heap->due = 0;
    if (!idle && cycle->stage == CYCLE_MARKING) {
        cycle_lock(cycle);
        world_unlock(&heap->world);
        cycle_mark(&heap->trace);
        cycle_unlock(cycle);
    } else {
        POKE(heap->world.wanted, false);
        if (!idle) pacer_work(heap, pacer, start + LOCKED_SLICE);
        world_unlock(&heap->world);
        /* The lock is not fair, so let whoever waits for it have a turn. */
        if (!idle && PEEK(heap->world.wanted))
            os_wait(&pacer->calls, PEEK(pacer->calls), LOCKED_SLICE);
    }
    *last = (struct stint){start, idle ? 0 : os_now() - start};
    return !idle;
}

static void *run_thread(void *arg) {
    loam_heap *heap = arg;
    struct pacer *pacer = heap->state;
    on_marking_thread = true;
    for (struct stint last = {0};;) {
        world_lock(&heap->world, NULL);
        uint32_t seen = pacer->calls;
        if (pacer->dismissed) break;
        if (!work_in_background(heap, pacer, &last)) os_wait(&pacer->calls, seen, NEVER);
    }
    world_unlock(&heap->world);
    return NULL;
}

static void call_thread(struct pacer *pacer) {
    POKE(pacer->calls, pacer->calls + 1);
    os_wake(&pacer->calls, 1);
}

/* Without a thread, slices do all the work. */
void pacer_resume(loam_heap *heap, struct pacer *pacer) {
    if (!pacer_is_busy(pacer)) return;
    if (pacer->wants_thread && !pacer->has_thread) {
        bool pays = heap->config.collector == COLLECTOR_CONCURRENT || os_processor_count() > 1;
        pacer->wants_thread = pacer->has_thread =
            pays && os_start_thread(&pacer->thread, "loam collector", run_thread, heap);
    }
    if (pacer->has_thread) call_thread(pacer);
}

void pacer_dismiss(loam_heap *heap, struct pacer *pacer) {
    if (!pacer->has_thread) return;
    world_lock(&heap->world, NULL);
    cycle_lock(&heap->trace.cycle);
    pacer->dismissed = true;
    call_thread(pacer);
    cycle_unlock(&heap->trace.cycle);
    world_unlock(&heap->world);
    os_join_thread(pacer->thread);
}

/* ---- The pace ---- */

void pacer_cycle_began(loam_heap *heap, struct pacer *pacer) {
    const struct space *space = &heap->space;
    size_t scanned = space_usage(space, KIND_SCANNED, 0).old_bytes;
    pacer->in_cycle = true;
    pacer->tidying = false;
    pacer->start_time = os_now();
    pacer->start_clock = pacer->last_full = heap_clock(heap);
    pacer->start_bytes = space->old_bytes;
    pacer->promoted = 0;
    pacer->expected_work = min_size(space->old_cells, scanned / GRANULE) + scanned / 128;
}

/* How much of the room that the cycle had is gone. Cells that die young count a little, so that it
 * ends even if nothing is promoted. */
static double room_spent(const loam_heap *heap, const struct pacer *pacer, size_t young) {
    size_t size = heap->sizing.size;
    size_t room = max_size(size - min_size(pacer->start_bytes, size), size / 8);
    uint64_t clock = heap_clock(heap), allocated = clock - min_size(pacer->start_clock, clock);
    return (double)max_size(pacer->promoted + young, allocated / 8) / (double)room;
}

bool pacer_is_late(const loam_heap *heap, const struct pacer *pacer) {
    return pacer->in_cycle && room_spent(heap, pacer, 0) > 1;
}

size_t pacer_keep_up(loam_heap *heap, struct pacer *pacer, size_t young) {
    const struct cycle *cycle = &heap->trace.cycle;
    double spent = pacer->in_cycle ? room_spent(heap, pacer, young) : 0;
    double done = (double)PEEK(cycle->marker.work) / (double)(pacer->expected_work + 1);
    bool marking = cycle->stage == CYCLE_MARKING;
    /* The thread gets a head start; slices aim to finish early. */
    bool behind = pacer->has_thread ? spent > 1 || (marking && done < spent * 1.5 - 0.5)
                                    : spent > 0.75 || !marking || done < spent * 1.5;
    if (!behind || cycle_needs_stop(cycle)) return QUANTUM;
    uint64_t start = os_now(), enough = PEEK(cycle->marker.work) + (spent > 1 ? CATCH_UP : 0);
    do pacer_work(heap, pacer, os_now() + pause_goal(heap) / 6);
    while (cycle->stage == CYCLE_MARKING && !cycle_needs_stop(cycle) &&
           PEEK(cycle->marker.work) < enough);
    inspector_note_pause(&heap->inspector, "slice", start);
    if (pacer->has_thread) call_thread(pacer);
    /* The further behind, the less is allocated for each slice: that bounds the heap. */
    return spent > 1.25 ? PAGE : spent > 1 ? QUANTUM / 4 : QUANTUM / 2;
}
