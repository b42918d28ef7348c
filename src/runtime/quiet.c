#include "runtime/heap.h"

#define LEAST_WAIT (1000 * MILLISECOND) /* a shorter lull is part of the program's work */
#define LEAST_WORTH (16 * MIB)          /* a smaller heap has little to give back */
#define BETWEEN_LOOKS                                                                              \
    (20 * MILLISECOND) /* so that a cycle which time has begun gets its slices                     \
                        */

enum {
    TAKES_BETWEEN_LOOKS = 512, /* a block's worth; reading the clock adds under 1% to their cost */
    WAIT_PER_COST = 100,       /* so these traces take at most 1% of the time */
    GOALS_BETWEEN_SLICES = 2,  /* so that a busy program hardly notices them */
    MOST_DOUBLINGS = 4,        /* of the wait: data that is dropped later still has to be found */
};

/* On a busy machine a stop lasts far longer than it costs. */
static void time_stop(struct observer *observer, enum phase phase, struct marker *marker) {
    loam_heap *heap = (loam_heap *)(void *)((char *)observer - offsetof(loam_heap, quiet.observer));
    (void)marker;
    if (phase == PHASE_START) heap->quiet.stop_began = os_thread_time();
    if (phase == PHASE_END && heap->collection.scope == WHOLE_HEAP)
        heap->quiet.stop_cost = os_thread_time() - heap->quiet.stop_began;
}

void quiet_init(loam_heap *heap) {
    heap->quiet.observer.notice = time_stop;
    SLIST_INSERT_HEAD(&heap->observers, &heap->quiet.observer, link);
}

static void look(loam_heap *heap, uint64_t now) {
    struct quiet *quiet = &heap->quiet;
    const loam_stats *stats = &heap->inspector.stats;
    uint64_t spent = stats->pause_ns + stats->background_ns;
    if (stats->full_collections != quiet->traces || !quiet->since) {
        bool was_futile = quiet->found && heap->space.used_bytes > quiet->found / 4 * 3;
        quiet->timed = was_futile ? quiet->timed + (quiet->timed < MOST_DOUBLINGS) : 0;
        quiet->cost = quiet->stop_cost ? quiet->stop_cost : spent - quiet->spent;
        quiet->stop_cost = 0;
        quiet->traces = stats->full_collections;
        quiet->since = now;
        quiet->allocated = heap->space.allocated_bytes;
    }
    if (!cycle_is_collecting(&heap->cycle)) {
        quiet->spent = spent;
        quiet->found = 0;
    }
}

bool quiet_is_worth_a_look(loam_thread *self) {
    uint64_t now = os_now();
    self->takes_left = TAKES_BETWEEN_LOOKS;
    if (now - self->looked < BETWEEN_LOOKS) return false;
    self->looked = now;
    return true;
}

bool quiet_has_work(loam_heap *heap) {
    const struct quiet *quiet = &heap->quiet;
    uint64_t now = os_now();
    look(heap, now);
    if (heap->config.cycles != CYCLES_AUTO) return false;
    if (cycle_has_work(&heap->cycle)) {
        if (now - quiet->worked < GOALS_BETWEEN_SLICES * pause_goal(heap)) return false;
        if (heap->sizing.giving.to_keep != SIZE_MAX) return true;
    }
    if (heap->space.resident_bytes < max_size(LEAST_WORTH, heap->config.min_heap)) return false;
    return now - quiet->since >= max_size(LEAST_WAIT, quiet->cost * WAIT_PER_COST) << quiet->timed;
}

/* The program will need no more free pages before the next than it has used since the last. */
void quiet_work(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    struct quiet *quiet = &heap->quiet;
    struct giving *giving = &heap->sizing.giving;
    if (giving->to_keep == SIZE_MAX)
        giving->to_keep = heap->space.allocated_bytes - quiet->allocated;
    quiet->worked = os_now();
    if (cycle_has_work(&heap->cycle)) {
        heap->collector->step(heap, self, deadline);
        return;
    }
    quiet->found = heap->space.used_bytes;
    quiet->since = quiet->worked; /* in case the world cannot be stopped */
    heap->collector->collect(heap, self, DEMAND_TRACE);
}
