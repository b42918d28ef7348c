/* Older-first (Stefanovic, McKinley and Moss, 1999). A minor collection always takes the youngest
 * cells, which have had the least time to die. This collector keeps increments in a queue, and
 * takes the oldest. Its window sweeps towards the young end, and then starts again from the
 * survivors.
 *
 * As belts it is two that change places: cells are born on one, and survivors go to the other.
 * A rank is the lap, which counts those changes, and then a serial number. */
#include "collectors/copying.h"

enum {
    LAP_SHIFT = 32,
    WINDOW_PERCENT = 20, /* of usable memory: a cell gets four windows of time to die in */
};

struct queue {
    struct copying copying;
    uint32_t serial;
    uint64_t full_at, last_full; /* values of the clock */
};

static uint64_t lap_of(const struct increment *increment) {
    return increment->rank >> LAP_SHIFT;
}

static size_t window(const loam_heap *heap) {
    return copying_nursery(heap, WINDOW_PERCENT);
}

/* Without memory it returns NULL, and its cells wait for a full collection. */
static struct increment *open_increment(loam_heap *heap, uint64_t lap) {
    struct queue *queue = heap->state;
    return increment_new(&heap->space, lap << LAP_SHIFT | ++queue->serial);
}

static struct increment *next_lap(loam_heap *heap, const struct increment *condemned) {
    struct increment *last = TAILQ_LAST(&heap->space.increments, increment_list);
    bool fits = !last->condemned && lap_of(last) > lap_of(condemned) && last->bytes < window(heap);
    return fits ? last : open_increment(heap, lap_of(condemned) + 1);
}

/* New cells go behind all that the window has yet to pass. */
static void begin_increment(loam_heap *heap) {
    const struct increment *oldest = TAILQ_FIRST(&heap->space.increments);
    const struct queue *queue = heap->state;
    const struct increment *birthplace = heap->space.birthplace;
    if (!birthplace || birthplace->bytes >= window(heap) / 2)
        heap->space.birthplace = open_increment(heap, oldest ? lap_of(oldest) : 0);
    heap->due = min_size(heap_clock(heap) + window(heap), queue->full_at);
}

static void schedule(loam_heap *heap) {
    struct queue *queue = heap->state;
    queue->full_at = heap_clock(heap) +
                     copying_room(heap, heap->config.nursery ? heap->config.nursery : SIZE_MAX);
    begin_increment(heap);
}

/* Returns false if the whole heap has to be collected instead. */
static bool collect_oldest(loam_heap *heap, loam_thread *self) {
    const struct queue *queue = heap->state;
    const struct increment *oldest = TAILQ_FIRST(&heap->space.increments);
    return oldest && !copying_full_is_overdue(heap, queue->last_full) &&
           copy_through(heap, self, oldest, next_lap).outcome != NOT_BEGUN;
}

static void collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct queue *queue = heap->state;
    if (demand != DEMAND_MINOR || !collect_oldest(heap, self)) {
        copying_after_full(heap, self, copy_through(heap, self, NULL, next_lap), demand);
        queue->last_full = heap_clock(heap);
    }
    schedule(heap);
}

/* If the window has passed every increment and the heap is still full, its garbage spans them. */
static void advance(loam_heap *heap, loam_thread *self) {
    const struct queue *queue = heap->state;
    uint32_t newest = queue->serial;
    if (heap_clock(heap) + heap->request < queue->full_at) {
        begin_increment(heap);
        return;
    }
    do {
        const struct increment *oldest = TAILQ_FIRST(&heap->space.increments);
        if (!oldest || (uint32_t)oldest->rank > newest || !collect_oldest(heap, self)) {
            collect(heap, self, DEMAND_FULL);
            return;
        }
    } while (copying_is_full(heap, window(heap)));
    schedule(heap);
}

static void stress(loam_heap *heap, loam_thread *self) {
    collect(heap, self, DEMAND_MINOR);
    collect(heap, self, DEMAND_FULL);
}

static bool start(loam_heap *heap) {
    heap->sticky_marks = true;
    schedule(heap);
    return true;
}

const struct collector older_first_collector = {
    .barrier = true,
    .copy_reserve = 1,
    .state_size = sizeof(struct queue),
    .start = start,
    .advance = advance,
    .collect = collect,
    .stress = stress,
};
