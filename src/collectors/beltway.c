/* Beltway (Blackburn, Jones, McKinley and Moss, PLDI 2002), with semispace, Appel's collector and
 * classic generations as its presets.
 *
 * A belt is a first-in-first-out queue of increments, each a percentage of usable memory. Cells are
 * born on belt 0. A collection takes the oldest increment of the lowest belt that has one; its
 * survivors go to the youngest increment of the next belt, and the top belt copies onto itself.
 * A top belt of 100% is the blocks that are in no increment, so nothing is remembered for it. */
#include "runtime/heap.h"

enum {
    BELT_SHIFT = 48,         /* a rank is the belt, then a serial number */
    GRACE_DIVISOR = 8,       /* the newest eighth of the nursery gets time to die */
    REMEMBERED_DIVISOR = 16, /* of the heap's size: a remembered set that forces a collection */
    PATIENCE = 8,            /* heaps' worth of allocation before a full collection comes anyway */
    LEAST_PERCENT = 4,
};

#define LEAST_NURSERY (64 * KIB)

struct belts {
    unsigned count, percent[MAX_BELTS];
    bool generations; /* each belt is one increment, collected when full and resized by survival */
    bool gives_grace;
    uint64_t serial;
    uint64_t nursery_full; /* the clock at which it is */
    uint64_t last_whole;
};

static unsigned belt_of(const struct increment *increment) {
    return (unsigned)(increment->rank >> BELT_SHIFT);
}

static bool is_unbounded_top(const struct belts *belts, unsigned belt) {
    return belt == belts->count - 1 && belts->percent[belt] >= 100;
}

/* ---- Sizes ---- */

/* Room for the largest increment to survive whole. Fixed and large cells need none. */
static size_t copy_reserve(const loam_heap *heap) {
    const struct increment *increment;
    size_t largest = 0, rest = heap->space.used_bytes;
    TAILQ_FOREACH (increment, &heap->space.increments, link) {
        largest = max_size(largest, increment->bytes);
        rest -= increment->bytes;
    }
    return min_size(max_size(largest, rest), space_usage(&heap->space, LOAM_MOVABLE, 0).old_bytes);
}

static size_t increment_size(const loam_heap *heap, unsigned belt) {
    const struct belts *belts = heap->state;
    if (belt == 0 && heap->config.nursery) return heap->config.nursery;
    size_t size = heap->sizing.size, percent = belts->percent[belt];
    size_t usable = min_size(size - min_size(copy_reserve(heap), size / 2),
                             size / (100 + belts->percent[0]) * 100);
    return max_size(usable / 100 * percent, LEAST_NURSERY);
}

/* Holes among fixed cells are free, and those among movable ones are not. */
static size_t occupied(const struct space *space) {
    return space_usage(space, LOAM_MOVABLE, 0).block_bytes +
           space_usage(space, 0, LOAM_MOVABLE).old_bytes;
}

/* What can be allocated: half of what is free, since that too may have to be copied. */
static size_t room(const loam_heap *heap) {
    size_t size = heap->sizing.size / 100 * heap->config.trigger;
    size_t taken = occupied(&heap->space) + copy_reserve(heap);
    return (size - min_size(taken, size)) / 2;
}

static bool is_full(const loam_heap *heap) {
    return room(heap) < min_size(increment_size(heap, 0), heap->sizing.size / 32);
}

/* ---- Increments ---- */

/* Without memory it returns NULL, which only sends cells to the top early. */
static struct increment *open_increment(loam_heap *heap, unsigned belt) {
    struct belts *belts = heap->state;
    if (is_unbounded_top(belts, belt)) return NULL;
    struct increment *increment =
        increment_new(&heap->space, (uint64_t)belt << BELT_SHIFT | ++belts->serial);
    if (increment) increment->nursery = belt == 0 && belts->count > 1;
    return increment;
}

static struct increment *youngest_with_room(loam_heap *heap, unsigned belt) {
    const struct belts *belts = heap->state;
    struct increment *increment;
    TAILQ_FOREACH_REVERSE(increment, &heap->space.increments, increment_list, link)
    if (belt_of(increment) == belt) break;
    bool fits = increment && !increment->condemned &&
                (belts->generations || increment->bytes < increment_size(heap, belt));
    return fits ? increment : open_increment(heap, belt);
}

/* Condemns every increment up to a rank, and says where the survivors of each go. */
static void condemn_through(loam_heap *heap, uint64_t rank) {
    const struct belts *belts = heap->state;
    struct increment *increment;
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        increment->condemned = increment->rank <= rank;
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        if (increment->condemned)
            increment->destination = youngest_with_room(
                heap, (unsigned)min_size(belt_of(increment) + 1, belts->count - 1));
}

/* ---- Collections ---- */

static void begin_nursery(loam_heap *heap) {
    struct belts *belts = heap->state;
    struct space *space = &heap->space;
    if (!space->birthplace) space->birthplace = youngest_with_room(heap, 0);
    /* With more live data than the reserve allows for, what cannot be copied stays in place. */
    size_t free_bytes = heap->sizing.size - min_size(space->old_bytes, heap->sizing.size);
    size_t size = is_full(heap) ? max_size(free_bytes / 4, heap->sizing.size / 32) : room(heap);
    size = max_size(min_size(size, increment_size(heap, 0)), LEAST_NURSERY);
    size = max_size(size, sizing_room_for_roots(heap));
    belts->nursery_full = heap_clock(heap) + size;
    heap->due = belts->nursery_full - (belts->gives_grace ? size / GRACE_DIVISOR : 0);
}

static void collect_whole(loam_heap *heap, loam_thread *self, loam_collection what) {
    struct belts *belts = heap->state;
    condemn_through(heap, UINT64_MAX);
    heap_collect_whole(heap, self, (struct plan){.evacuating = true, .aging = heap->space.aging},
                       what);
    /* Many kinds and sizes leave many part-filled blocks, which must not count as a full heap. */
    if (occupied(&heap->space) > heap->space.old_bytes / 4 * 5)
        sizing_update(heap, occupied(&heap->space));
    belts->last_whole = heap_clock(heap);
}

/* A generation in which much survives is too small for its cells to die in. */
static void resize_generation(struct belts *belts, unsigned belt, size_t before, size_t survived) {
    unsigned *percent = &belts->percent[belt];
    if (survived > before / 8)
        *percent = (unsigned)min_size((size_t)*percent * 3 / 2 + 1, belt ? 50 : 100);
    else if (survived < before / 64)
        *percent = (unsigned)max_size((size_t)*percent * 7 / 8, LEAST_PERCENT);
}

static void collect_through(loam_heap *heap, loam_thread *self, const struct increment *last) {
    struct belts *belts = heap->state;
    unsigned belt = belt_of(last);
    size_t before = last->bytes;
    struct plan plan = {.name = last->nursery ? "minor" : "increment", .evacuating = true};
    condemn_through(heap, last->rank);
    if (heap_pause(heap, self, &plan) && belts->generations)
        resize_generation(belts, belt, before, heap->trace.survived_bytes);
}

/* The newest increment that has to go now: the nursery, a full generation, or one that too much
 * refers into. With `grace`, the youngest of the nursery is left. */
static struct increment *due_increment(loam_heap *heap, bool grace) {
    const struct belts *belts = heap->state;
    struct increment *increment, *due = NULL;
    TAILQ_FOREACH (increment, &heap->space.increments, link) {
        bool is_newest = increment == heap->space.birthplace && due;
        if (increment->nursery ? !(grace && is_newest)
                               : increment->remembered.count * sizeof(char *) >
                                         heap->sizing.size / REMEMBERED_DIVISOR ||
                                     (belts->generations &&
                                      increment->bytes >= increment_size(heap, belt_of(increment))))
            due = increment;
    }
    return due;
}

/* Goes on to older increments while the heap is full. One pass over all that there were at first
 * leaves only garbage in cycles that span increments, and that takes a whole collection. */
static void make_room(loam_heap *heap, loam_thread *self) {
    const struct belts *belts = heap->state;
    uint64_t newest = belts->serial;
    while (is_full(heap)) {
        struct increment *oldest = TAILQ_FIRST(&heap->space.increments);
        while (oldest && (oldest->nursery || (oldest->rank & ~(UINT64_MAX << BELT_SHIFT)) > newest))
            oldest = TAILQ_NEXT(oldest, link);
        uint64_t collections = heap->inspector.stats.collections;
        if (oldest) collect_through(heap, self, oldest);
        if (collections == heap->inspector.stats.collections) {
            collect_whole(heap, self, LOAM_FULL);
            return;
        }
    }
}

static bool whole_is_overdue(const loam_heap *heap) {
    const struct belts *belts = heap->state;
    return heap_clock(heap) - belts->last_whole > PATIENCE * heap->sizing.size;
}

static void advance(loam_heap *heap, loam_thread *self) {
    struct belts *belts = heap->state;
    if (heap->due < belts->nursery_full) {
        heap->space.birthplace = open_increment(heap, 0);
        heap->due = belts->nursery_full;
        if (heap_clock(heap) + heap->request < heap->due) return;
    }
    struct increment *due = due_increment(heap, belts->gives_grace);
    if (!due && belts->count == 1) due = TAILQ_FIRST(&heap->space.increments);
    if (!due || whole_is_overdue(heap)) {
        collect_whole(heap, self, LOAM_FULL);
    } else {
        collect_through(heap, self, due);
        make_room(heap, self);
    }
    begin_nursery(heap);
}

static void collect(loam_heap *heap, loam_thread *self, loam_collection what) {
    struct increment *last = TAILQ_FIRST(&heap->space.increments);
    while (last && last->nursery && TAILQ_NEXT(last, link) && TAILQ_NEXT(last, link)->nursery)
        last = TAILQ_NEXT(last, link);
    if (what == LOAM_MINOR && last && !whole_is_overdue(heap)) {
        /* A program that asks often never fills the nursery, so older belts get their turn here. */
        const struct increment *due = due_increment(heap, false);
        collect_through(heap, self, due ? due : last);
        make_room(heap, self);
    } else {
        collect_whole(heap, self, what);
    }
    begin_nursery(heap);
}

/* The minor collection tests the barrier, and the whole one moves the rest. */
static void stress(loam_heap *heap, loam_thread *self) {
    if (heap->space.aging) collect(heap, self, LOAM_MINOR);
    collect(heap, self, LOAM_FULL);
}

static bool start(loam_heap *heap) {
    struct belts *belts = heap->state;
    const struct config *config = &heap->config;
    switch (config->collector) {
    case COLLECTOR_SEMISPACE:
        *belts = (struct belts){.count = 1, .percent = {100}};
        break;
    case COLLECTOR_APPEL:
        *belts = (struct belts){.count = 2, .percent = {100, 100}};
        break;
    case COLLECTOR_GENERATIONAL:
        *belts = (struct belts){.count = config->generations, .generations = true};
        for (unsigned belt = 0; belt < belts->count; belt++)
            belts->percent[belt] = belt + 1 < belts->count ? 25 : 100;
        break;
    default:
        *belts = (struct belts){.count = config->belt_count, .gives_grace = config->belt_count > 1};
        memcpy(belts->percent, config->belts, sizeof belts->percent);
    }
    heap->space.aging = heap->world.barrier = !is_unbounded_top(belts, 0);
    heap->space.fresh_nursery = true;
    begin_nursery(heap);
    return true;
}

const struct collector beltway_collector = {
    .barrier = true,
    .moves = true,
    .reserve = 1,
    .state_size = sizeof(struct belts),
    .start = start,
    .advance = advance,
    .collect = collect,
    .stress = stress,
};
