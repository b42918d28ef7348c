/* How large the heap should be.
 *
 * Between full traces the program may allocate about as much as a trace costs, counted in bytes
 * scanned. That keeps the collector's share of the time steady, and spends no memory on data that
 * is cheap to keep. Where every trace stops the program, its cost in time adjusts that. A size that
 * the heap has reached is already paid for, so it is given up slowly, unless the live data has
 * collapsed. */
#include "heap/mixed.h"
#include "runtime/heap.h"

#include <errno.h>

#define USUAL_ROOM (4 * MIB)    /* the least, where the time that traces take does not set it */
#define LEAST_ROOM (1536 * KIB) /* where it does: a block for each of the commoner sizes */
#define CHEAP_ROOM (48 * MIB)
#define MOST_EXTRA_ROOM (5 * MIB)          /* beyond the cost: a small process notices more */
#define LEAST_REST (2 * MIB)               /* of a process: the C library and a stack */
#define REST_SHELF_LIFE (20 * MILLISECOND) /* a thousand times what reading it takes */
#define LEAST_SET_ROOM (256 * KIB)         /* where the user has set the growth or a limit */
#define THREAD_IN_WHOLE_BLOCKS (512 * KIB) /* one for each of sixteen sizes */
#define LEAST_RELEASE (256 * KIB)          /* smaller runs are not worth a broken huge page */

/* A fault costs several times what filling the page does. With so many bytes allocated for each
 * that is given back in vain, faults take about a hundredth of the time. */
enum { ALLOCATED_PER_REFAULT = 512 };

/* A very small process takes no more extra room than this part of itself. */
enum { EXTRA_ROOM_DIVISOR = 3 };

/* Room is each worker's own, while what they inherit is shared. So that counts for a third. */
enum { INHERITED_DIVISOR = 3 };

/* The demand for each size wavers, so this part of the heap's size is often in holes for no fault.
 */
enum { USUAL_HOLES_DIVISOR = 16 };

void sizing_init(struct sizing *sizing) {
    *sizing = (struct sizing){.process = os_process_id(), .giving.to_keep = SIZE_MAX};
    system_limits_init(&sizing->system);
}

void sizing_after_fork(struct sizing *sizing) {
    sizing->parent = sizing->process;
    sizing->process = os_process_id();
    sizing->has_forked = true;
}

/* A daemon's parent soon ends, and leaves it the heap. */
static void look_at_process(loam_heap *heap) {
    struct sizing *sizing = &heap->sizing;
    uint64_t now = os_now();
    if (now - sizing->rest_time < REST_SHELF_LIFE) return;
    int saved_errno = errno;
    size_t memory = os_process_memory();
    sizing->rest = memory - min_size(heap->space.resident_bytes, memory);
    sizing->rest_time = now;
    if (sizing->parent && os_parent_id() != sizing->parent) {
        sizing->parent = 0;
        blocks_set_inherited(&heap->space, false);
    }
    errno = saved_errno;
}

size_t sizing_root_bytes(const loam_heap *heap) {
    const struct roots *roots = &heap->roots;
    size_t bytes = roots->cost + roots_settled_cost(roots) - roots->watches.static_bytes;
    VEC_FOREACH (struct segment, segment, &roots->segments.data)
        bytes += (size_t)(segment->end - segment->start);
    return bytes;
}

/* If a trace takes as long as allocating `pause_bytes`, then with room h it takes a share of
 * pause_bytes / h of the time. The room is set where one percent more memory would save a quarter
 * of a percent of time: h * h = 4 * pause_bytes * memory. */
static size_t room_for_time(size_t pause_bytes, size_t taken, size_t cost) {
    size_t low = max_size(cost / 2, LEAST_ROOM);
    size_t high = cost + min_size(taken / EXTRA_ROOM_DIVISOR, MOST_EXTRA_ROOM);
    while (low + 64 * KIB < high) {
        size_t room = low + (high - low) / 2;
        double memory = (double)(taken + room);
        *((double)room * (double)room < 4 * (double)pause_bytes * memory ? &low : &high) = room;
    }
    return low;
}

/* Where minor collections keep the pauses short, the time is not the size's doing. */
static void note_pauses(loam_heap *heap) {
    struct sizing *sizing = &heap->sizing;
    uint64_t now = os_now(), allocated = heap->space.allocated_bytes - sizing->last_allocated;
    uint64_t paused = heap->inspector.stats.pause_ns - sizing->last_paused;
    if (heap_marks_in_cycles(heap)) {
        sizing->pause_bytes = 0;
    } else if (sizing->last_time && allocated >= LEAST_ROOM / 2) {
        uint64_t elapsed = now - sizing->last_time;
        double share =
            (double)paused / (double)max_size(elapsed - min_size(paused, elapsed), paused / 4 + 1);
        size_t bytes = (size_t)((double)min_size(allocated, sizing->size) * share);
        sizing->pause_bytes = (sizing->pause_bytes ? sizing->pause_bytes + bytes : 2 * bytes) / 2;
    }
    sizing->last_time = now;
    sizing->last_allocated = heap->space.allocated_bytes;
    sizing->last_paused += paused;
}

/* Garbage that awaits finalization grows with the room, so if it counted in full, each size would
 * call for a larger one. It has to count a little, for the finalizers may never run. */
enum { GARBAGE_DIVISOR = 8 };

/* What a trace costs, in bytes scanned. */
static size_t trace_cost(const loam_heap *heap, size_t live) {
    const struct space *space = &heap->space;
    size_t scanned = min_size(space_usage(space, KIND_SCANNED, 0).old_bytes, live);
    size_t garbage = heap->attachments.resurrected_bytes;
    size_t uncounted = garbage - garbage / GARBAGE_DIVISOR + space->inherited_bytes -
                       space->inherited_bytes / INHERITED_DIVISOR;
    double counted =
        1 - (double)min_size(uncounted, live - live / GARBAGE_DIVISOR) / (double)(live + 1);
    size_t cost = scanned + (live - scanned) / 4;
    return (size_t)((double)cost * counted) + sizing_root_bytes(heap) / 2;
}

static size_t wanted_room(const loam_heap *heap, size_t live) {
    const struct sizing *sizing = &heap->sizing;
    size_t cost = trace_cost(heap, live);
    /* A cycle costs the program less than a pause, and garbage goes on growing while it runs. */
    if (heap_marks_in_cycles(heap)) cost = min_size(cost, CHEAP_ROOM + cost / 2);
    size_t least = heap->sticky_marks || heap->collector->copy_reserve ? USUAL_ROOM : 0;
    if (!sizing->pause_bytes) return max_size(cost, least ? least : LEAST_ROOM);
    const struct result *last = &heap->collection.result;
    double wasted = (double)last->resurrection_work / (double)(last->work + 1);
    size_t pause_bytes = sizing->pause_bytes - (size_t)((double)sizing->pause_bytes * wasted);
    size_t taken = live + max_size(sizing->rest, LEAST_REST);
    return max_size(room_for_time(pause_bytes, taken, cost), least);
}

static size_t wanted_size(const loam_heap *heap, size_t live) {
    double growth = heap->config.growth;
    size_t factor = 1 + heap->collector->copy_reserve;
    if (growth > 0) {
        size_t garbage = min_size(heap->attachments.resurrected_bytes, live);
        size_t room = (size_t)((double)(live - garbage) * (growth - 1)) + garbage / GARBAGE_DIVISOR;
        return factor * (live + max_size(room, LEAST_SET_ROOM));
    }
    /* More garbage than a round makes is left from a long one, and must not set a higher peak. */
    size_t room = wanted_room(heap, live), garbage = heap->attachments.resurrected_bytes;
    if (garbage > room && room > USUAL_ROOM) room -= min_size(garbage - room, room / 2);
    size_t size = factor * (live + room);
    size_t previous = heap->sizing.size;
    return max_size(size, min_size(previous - previous / 32, size + 2 * live));
}

static size_t soft_limit(const loam_heap *heap) {
    return heap->config.soft_max_heap ? heap->config.soft_max_heap
                                      : heap->sizing.system.comfortable;
}

/* Young cells that die are no reason for a full trace. */
static uint64_t growth_clock(const loam_heap *heap) {
    return heap->sticky_marks ? heap->space.old_bytes : heap_clock(heap);
}

/* Counting, sampling and checkers know cells only by their class. */
static size_t crowded_size(const loam_heap *heap) {
    const struct config *config = &heap->config;
    if (heap->collector->operations || config->stress || config->sites || heap->space.checker)
        return 0;
    size_t size = heap->sizing.size;
    return min_size(size + size / USUAL_HOLES_DIVISOR, soft_limit(heap));
}

void sizing_note_threads(loam_heap *heap) {
    size_t many = 2 + heap->sizing.size / THREAD_IN_WHOLE_BLOCKS;
    heap->sizing.has_many_threads = world_has_threads(&heap->world, many);
}

void sizing_update(loam_heap *heap, size_t live) {
    struct sizing *sizing = &heap->sizing;
    if (sizing->parent) look_at_process(heap);
    sizing->size = wanted_size(heap, live);
    sizing->is_growing = live > sizing->live + sizing->live / 4;
    sizing->live = live;
    sizing->garbage = min_size(heap->attachments.resurrected_bytes, live);
    sizing->grown_from = growth_clock(heap);
    sizing_apply_limits(heap);
    sizing_note_threads(heap);
    mixing_begin_round(&heap->space, sizing_room(heap));
}

/* Live data may exceed the soft limit, and must not then be traced for every few objects. So no
 * more than four bytes are scanned for each that is allocated. */
static size_t frugal_size(const loam_heap *heap) {
    const struct sizing *sizing = &heap->sizing;
    size_t scanned = min_size(space_usage(&heap->space, KIND_SCANNED, 0).old_bytes, sizing->live);
    size_t room = max_size(sizing->live / 8, scanned / 4);
    room = max_size(room + sizing_root_bytes(heap) / 8, LEAST_SET_ROOM);
    return sizing->live + (1 + heap->collector->copy_reserve) * room;
}

void sizing_apply_limits(loam_heap *heap) {
    struct sizing *sizing = &heap->sizing;
    size_t limit =
        min_size(heap->config.max_heap ? heap->config.max_heap : SIZE_MAX, heap->space.reserved);
    limit = min_size(limit, sizing->system.most);
    size_t size = min_size(max_size(sizing->size, heap->config.min_heap), limit - limit / 16);
    size_t soft = soft_limit(heap);
    heap->space.limit = limit;
    sizing->least_room = frugal_size(heap) - sizing->live;
    sizing->size = min_size(size, max_size(soft, sizing->live + sizing->least_room));
    heap->space.round.crowded = crowded_size(heap);
}

size_t sizing_bound(const loam_heap *heap) {
    return min_size(heap->space.limit, max_size(soft_limit(heap), heap->sizing.size));
}

/* The size counts cells, but the soft limit counts holes too. Copying leaves none. A nursery, of up
 * to an eighth of the limit, is not to be taken for them. */
static void keep_to_soft_limit(loam_heap *heap, size_t large) {
    struct sizing *sizing = &heap->sizing;
    const struct space *space = &heap->space;
    size_t bound = sizing_bound(heap);
    if (LIKELY(space->used_bytes + large <= bound) || bound == space->limit ||
        heap->collector->copy_reserve || cycle_has_work(&heap->cycle) ||
        (heap->sticky_marks && space->used_bytes - space->old_bytes < bound / 4) ||
        growth_clock(heap) < sizing->grown_from + sizing->least_room)
        return;
    sizing->grown_from = growth_clock(heap);
    pressure_want(heap, NULL, DEMAND_TRACE);
}

/* A heap that has to shrink collects soon. */
static void read_limits(loam_heap *heap, size_t more) {
    size_t size = heap->sizing.size;
    system_limits_read(&heap->sizing.system, &heap->space, more);
    sizing_apply_limits(heap);
    if (heap->sizing.size >= size) return;
    size_t room = heap->sizing.size - min_size(heap->space.used_bytes, heap->sizing.size);
    heap->due = min_size(heap->due, heap_clock(heap) + max_size(room, heap->sizing.size / 16));
}

void sizing_follow_limits(loam_heap *heap, size_t large) {
    if (UNLIKELY(heap->sizing.has_forked)) {
        heap->sizing.has_forked = false;
        blocks_set_inherited(&heap->space, true);
        heap_retune(heap, &heap->config);
    }
    if (system_limits_are_stale(&heap->sizing.system, &heap->space, large))
        read_limits(heap, large);
    keep_to_soft_limit(heap, large);
}

bool sizing_limit_has_risen(loam_heap *heap) {
    size_t limit = heap->space.limit;
    if (limit == heap->config.max_heap && heap->space.extent >= limit) return false;
    read_limits(heap, 0);
    if (heap->space.limit <= limit + limit / 16) return false; /* it wavers with malloc's use */
    heap->sizing.futile = 0;
    return true;
}

size_t sizing_room(const loam_heap *heap) {
    size_t size = heap->sizing.size, taken = min_size(heap->space.old_bytes, size);
    size_t trigger = size / 100 * heap->config.trigger;
    /* Live data above the trigger, or above the size, must not cause one collection after another.
     * Near the limit, running out of pages is what starts the next. */
    size_t least = max_size((size - taken) / 200 * heap->config.trigger, size / 16);
    return max_size(trigger > taken ? trigger - taken : 0, least);
}

/* The size leaves out a nursery, a cycle's overrun and the gaps between large cells, and it wavers
 * with the live data. All of these show as pages that are given back and soon taken again. */
static size_t slack_wanted(loam_heap *heap) {
    struct giving *giving = &heap->sizing.giving;
    const struct space *space = &heap->space;
    size_t grown = space->resident_bytes - min_size(giving->resident, space->resident_bytes);
    size_t retaken = min_size(grown, giving->given);
    size_t forgotten = (space->allocated_bytes - giving->allocated) / ALLOCATED_PER_REFAULT;
    giving->given -= min_size(retaken + forgotten, giving->given);
    giving->slack -= min_size(forgotten, giving->slack);
    giving->slack = min_size(giving->slack + retaken, heap->sizing.size);
    giving->allocated = space->allocated_bytes;
    return giving->slack;
}

static void trim_tables(loam_heap *heap) {
    shards_trim(&heap->attachments.finalizers);
    shards_trim(&heap->attachments.identities);
    shards_trim(heap->attachments.pins);
    registry_trim(&heap->roots.ranges);
}

bool sizing_release(loam_heap *heap, uint64_t deadline) {
    struct giving *giving = &heap->sizing.giving;
    struct space *space = &heap->space;
    size_t size = heap->sizing.size, resident = space->resident_bytes;
    size_t keep = size - min_size(space->old_bytes, size) + size / 8 + slack_wanted(heap);
    size_t most = max_size(soft_limit(heap), size);
    keep = min_size(min_size(keep, giving->to_keep), most - min_size(space->used_bytes, most));
    if (resident - space->used_bytes > keep) prefault_rest(&heap->prefaulter);
    bool done = pages_release(space, keep, resident > most ? PAGE : LEAST_RELEASE, deadline);
    giving->given += resident - space->resident_bytes;
    giving->resident = space->resident_bytes;
    if (!done) return false;
    giving->to_keep = SIZE_MAX;
    if (giving->trimmed != heap->inspector.stats.collections) trim_tables(heap);
    giving->trimmed = heap->inspector.stats.collections;
    return true;
}

void sizing_release_all(loam_heap *heap) {
    struct space *space = &heap->space;
    prefault_rest(&heap->prefaulter);
    pages_release(space, 0, PAGE, NEVER);
    heap->sizing.giving = (struct giving){.to_keep = SIZE_MAX};
    /* The second time, they keep nothing for what they held before the first. */
    trim_tables(heap);
    trim_tables(heap);
    FOR_EACH_BLOCK (block, space)
        if (!block->owned && block_room(block)) block_trim(space, block);
}

bool sizing_is_overgrown(const loam_heap *heap) {
    size_t size = heap->sizing.size;
    return heap->space.used_bytes > min_size(size, soft_limit(heap));
}

size_t sizing_growth_ahead(const loam_heap *heap) {
    size_t size = heap->sizing.size, used = heap->space.used_bytes;
    return max_size(size - min_size(used, size), used / 48); /* a cycle may overrun the size */
}

size_t sizing_room_for_roots(const loam_heap *heap) {
    size_t cost = heap->roots.cost + (heap->sticky_marks ? 0 : roots_settled_cost(&heap->roots));
    return heap->config.nursery ? 0 : min_size(cost / 2, heap->space.limit / 8);
}

void sizing_after_full(loam_heap *heap, struct result result, enum demand demand) {
    if (result.outcome != NOT_BEGUN) {
        size_t live = heap->space.old_bytes, before = heap->sizing.live;
        bool steady = live >= before - before / 4 && live <= before + before / 4;
        heap->sizing.steady = steady ? heap->sizing.steady + 1 : 0;
        note_pauses(heap);
        look_at_process(heap);
        if (demand == DEMAND_RELEASE) heap->sizing.size = 0;
        sizing_update(heap, live);
        if (demand == DEMAND_RELEASE)
            sizing_release_all(heap);
        else
            sizing_release(heap, NEVER);
    }
    heap->due = heap_clock(heap) + sizing_room(heap);
}
