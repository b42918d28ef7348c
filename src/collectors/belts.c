#include "collectors/belts.h"

enum {
    BELT_SHIFT = 48, /* a rank is the belt, then a serial number */
    REMEMBERED_DIVISOR =
        16, /* of the heap's size: a larger remembered set costs more than it saves */
};

static unsigned belt_of(const struct increment *increment) {
    return (unsigned)(increment->rank >> BELT_SHIFT);
}

static bool is_unbounded_top(const struct belts *belts, unsigned belt) {
    return belt == belts->count - 1 && belts->percent[belt] >= 100;
}

static size_t increment_size(const loam_heap *heap, unsigned belt) {
    const struct belts *belts = heap->state;
    return belt ? copying_share(heap, belts->percent[belt], belts->percent[0])
                : copying_nursery(heap, belts->percent[0]);
}

/* ---- Where cells go ---- */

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
    struct increment *increment = TAILQ_LAST(&heap->space.increments, increment_list);
    while (increment && belt_of(increment) != belt)
        increment = TAILQ_PREV(increment, increment_list, link);
    bool fits = increment && !increment->condemned &&
                (belts->resize || increment->bytes < increment_size(heap, belt));
    return fits ? increment : open_increment(heap, belt);
}

static struct increment *next_belt(loam_heap *heap, const struct increment *condemned) {
    const struct belts *belts = heap->state;
    return youngest_with_room(heap, (unsigned)min_size(belt_of(condemned) + 1, belts->count - 1));
}

static void begin_nursery(loam_heap *heap) {
    struct belts *belts = heap->state;
    if (!heap->space.birthplace) heap->space.birthplace = youngest_with_room(heap, 0);
    size_t size = copying_room(heap, increment_size(heap, 0));
    belts->nursery_full = heap_clock(heap) + size;
    heap->due = belts->nursery_full - (belts->grace_divisor ? size / belts->grace_divisor : 0);
}

/* ---- What is collected ---- */

static void collect_all(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct belts *belts = heap->state;
    copying_after_full(heap, copy_through(heap, self, NULL, next_belt), demand);
    belts->last_full = heap_clock(heap);
}

static bool collect_through(loam_heap *heap, loam_thread *self, const struct increment *last) {
    struct belts *belts = heap->state;
    unsigned belt = belt_of(last);
    size_t bytes = last->bytes;
    struct result result = copy_through(heap, self, last, next_belt);
    if (result.outcome == NOT_BEGUN) return false;
    if (belts->resize) belts->resize(belts, belt, bytes, result.survived_bytes);
    return true;
}

static bool is_overfull(const loam_heap *heap, const struct increment *increment) {
    const struct belts *belts = heap->state;
    return increment->remembered.count * sizeof(char *) > heap->sizing.size / REMEMBERED_DIVISOR ||
           (belts->resize && increment->bytes >= increment_size(heap, belt_of(increment)));
}

/* The newest increment that has to go now. With `grace`, the youngest of the nursery is left. */
static struct increment *due_increment(loam_heap *heap, bool grace) {
    struct increment *increment, *due = NULL;
    TAILQ_FOREACH (increment, &heap->space.increments, link) {
        bool is_newest = increment == heap->space.birthplace && due;
        if (increment->nursery ? !(grace && is_newest) : is_overfull(heap, increment))
            due = increment;
    }
    return due;
}

/* Goes on to older increments while the heap is full. One pass over all that there were at first
 * leaves only garbage in cycles that span increments, and that takes a full collection. */
static void make_room(loam_heap *heap, loam_thread *self) {
    const struct belts *belts = heap->state;
    uint64_t newest = belts->serial;
    while (copying_is_full(heap, increment_size(heap, 0))) {
        struct increment *oldest = TAILQ_FIRST(&heap->space.increments);
        while (oldest && (oldest->nursery || (oldest->rank & ~(UINT64_MAX << BELT_SHIFT)) > newest))
            oldest = TAILQ_NEXT(oldest, link);
        if (!oldest || !collect_through(heap, self, oldest)) {
            collect_all(heap, self, DEMAND_FULL);
            return;
        }
    }
}

/* With no increment to go, or with a full collection overdue, it collects all. */
static void collect(loam_heap *heap, loam_thread *self, const struct increment *last,
                    enum demand demand) {
    const struct belts *belts = heap->state;
    if (last && !copying_full_is_overdue(heap, belts->last_full)) {
        collect_through(heap, self, last);
        make_room(heap, self);
    } else {
        collect_all(heap, self, demand);
    }
    begin_nursery(heap);
}

void belts_advance(loam_heap *heap, loam_thread *self) {
    struct belts *belts = heap->state;
    if (heap->due < belts->nursery_full) { /* what is born from now on gets time to die */
        heap->space.birthplace = open_increment(heap, 0);
        heap->due = belts->nursery_full;
        if (heap_clock(heap) + heap->request < heap->due) return;
    }
    struct increment *due = due_increment(heap, belts->grace_divisor != 0);
    if (!due && belts->count == 1) due = TAILQ_FIRST(&heap->space.increments);
    collect(heap, self, due, DEMAND_FULL);
}

/* A program that asks often never fills the nursery, so older belts get their turn here too. */
void belts_collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct increment *due = due_increment(heap, false);
    if (!due) due = TAILQ_FIRST(&heap->space.increments);
    collect(heap, self, demand == DEMAND_MINOR ? due : NULL, demand);
}

/* The minor collection tests the barrier, and the full one moves the rest. */
void belts_stress(loam_heap *heap, loam_thread *self) {
    if (heap->sticky_marks) belts_collect(heap, self, DEMAND_MINOR);
    belts_collect(heap, self, DEMAND_FULL);
}

bool belts_start(loam_heap *heap) {
    heap->sticky_marks = heap->world.barrier = !is_unbounded_top(heap->state, 0);
    begin_nursery(heap);
    return true;
}
