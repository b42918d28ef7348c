/* How large the heap should be.
 *
 * Between full traces the program may allocate about as much as a trace costs, counted in bytes
 * scanned. That keeps the collector's share of the time steady, and spends no memory on data that
 * is cheap to keep. Where every trace stops the program, its cost in time adjusts that. A size that
 * the heap has reached is already paid for, so it is given up slowly, unless the live data has
 * collapsed. */
#include "runtime/heap.h"

#define LEAST_ROOM (4 * MIB)
#define CHEAP_ROOM (48 * MIB)
#define MOST_EXTRA_ROOM (8 * MIB)
#define REST_OF_PROCESS (8 * MIB)  /* a guess */
#define LEAST_SET_ROOM (256 * KIB) /* where the user has set the growth or a limit */
#define LEAST_RELEASE (256 * KIB)  /* smaller runs are not worth a broken huge page */

/* A fault costs several times what filling the page does. With so many bytes allocated for each
 * that is given back in vain, faults take about a hundredth of the time. */
enum { ALLOCATED_PER_REFAULT = 512 };

size_t sizing_root_bytes(const loam_heap *heap) {
    const struct roots *roots = &heap->roots;
    size_t bytes = roots->cost + roots_settled_cost(roots);
    VEC_FOREACH (struct segment, segment, &roots->segments.data)
        bytes += (size_t)(segment->end - segment->start);
    return bytes;
}

/* If a trace takes as long as allocating `pause_bytes`, then with room h it takes a share of
 * pause_bytes / h of the time. The room is set where one percent more memory would save a quarter
 * of a percent of time: h * h = 4 * pause_bytes * memory. */
static size_t room_for_time(size_t pause_bytes, size_t live, size_t cost) {
    size_t low = max_size(cost / 2, LEAST_ROOM), high = cost + MOST_EXTRA_ROOM;
    while (low + 64 * KIB < high) {
        size_t room = low + (high - low) / 2;
        double memory = (double)(live + room + REST_OF_PROCESS);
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
    } else if (sizing->last_time && allocated >= MIB) {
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

static size_t wanted_size(const loam_heap *heap, size_t live) {
    double growth = heap->config.growth;
    size_t factor = 1 + heap->collector->copy_reserve;
    if (growth > 0)
        return factor * (live + max_size((size_t)((double)live * (growth - 1)), LEAST_SET_ROOM));
    size_t scanned = min_size(space_usage(&heap->space, KIND_SCANNED, 0).old_bytes, live);
    size_t cost = scanned + (live - scanned) / 4 + sizing_root_bytes(heap) / 2;
    /* A cycle costs the program less than a pause, and garbage goes on growing while it runs. */
    if (heap_marks_in_cycles(heap)) cost = min_size(cost, CHEAP_ROOM + cost / 2);
    size_t pause_bytes = heap->sizing.pause_bytes;
    if (pause_bytes) {
        /* Garbage that awaits finalization grows with the room, so more room would not help. */
        const struct result *last = &heap->collection.result;
        double wasted = (double)last->resurrection_work / (double)(last->work + 1);
        cost -= (size_t)((double)cost * wasted);
        pause_bytes -= (size_t)((double)pause_bytes * wasted);
    }
    size_t room = pause_bytes ? room_for_time(pause_bytes, live, cost) : cost;
    size_t size = factor * (live + max_size(room, LEAST_ROOM));
    size_t previous = heap->sizing.size;
    return max_size(size, min_size(previous - previous / 32, size + 2 * live));
}

void sizing_update(loam_heap *heap, size_t live) {
    heap->sizing.size = wanted_size(heap, live);
    heap->sizing.live = live;
    sizing_apply_limits(heap);
}

/* Live data may exceed what is comfortable, and must not then be traced for every few objects. */
void sizing_apply_limits(loam_heap *heap) {
    struct sizing *sizing = &heap->sizing;
    size_t limit =
        min_size(heap->config.max_heap ? heap->config.max_heap : SIZE_MAX, heap->space.reserved);
    limit = min_size(limit, sizing->system.most);
    size_t frugal = sizing->live + (1 + heap->collector->copy_reserve) * (sizing->live / 8);
    size_t most = min_size(max_size(sizing->system.comfortable, frugal), limit - limit / 16);
    heap->space.limit = limit;
    sizing->size = min_size(max_size(sizing->size, heap->config.min_heap), most);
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
    if (system_limits_are_stale(&heap->sizing.system, &heap->space, large))
        read_limits(heap, large);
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

bool sizing_release(loam_heap *heap, uint64_t deadline) {
    struct space *space = &heap->space;
    size_t size = heap->sizing.size, resident = space->resident_bytes;
    size_t keep = size - min_size(space->old_bytes, size) + size / 8 + slack_wanted(heap);
    if (resident - space->used_bytes > keep) prefault_rest(&heap->prefaulter);
    bool done = pages_release(space, keep, LEAST_RELEASE, deadline);
    heap->sizing.giving.given += resident - space->resident_bytes;
    heap->sizing.giving.resident = space->resident_bytes;
    return done;
}

void sizing_release_all(loam_heap *heap) {
    struct space *space = &heap->space;
    prefault_rest(&heap->prefaulter);
    pages_release(space, 0, PAGE, NEVER);
    heap->sizing.giving = (struct giving){0};
    FOR_EACH_BLOCK (block, space)
        if (!block->owned && block->live < block->cells) block_trim(space, block);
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
        note_pauses(heap);
        if (demand == DEMAND_RELEASE) heap->sizing.size = 0;
        sizing_update(heap, heap->space.old_bytes);
        if (demand == DEMAND_RELEASE)
            sizing_release_all(heap);
        else
            sizing_release(heap, NEVER);
    }
    heap->due = heap_clock(heap) + sizing_room(heap);
}
