#include "collectors/belts.h"

#define MOST_SURVIVE 0.75 /* copying would then free a third of what it copies, at most */
#define FADING 0.96       /* where all survives, one nursery in ten is still collected alone */

enum {
    LEAST_BYPASS = 16, /* nurseries: several times as many as it takes to judge a belt again */
    MOST_BYPASS = 256,
    BELT_SHIFT = 48, /* a rank is the belt, then a serial number */
    /* Of the heap's size: a larger remembered set costs more than it saves. */
    REMEMBERED_DIVISOR = 16,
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
    if (belts->bypassing) return NULL;
    return youngest_with_room(heap, (unsigned)min_size(belt_of(condemned) + 1, belts->count - 1));
}

/* Where time to die has been seen not to pay, a smaller nursery copies little more in all, and
 * shortens the pause. One that stays in place is quick anyway. */
static void begin_nursery(loam_heap *heap) {
    const struct belts *belts = heap->state;
    size_t size = increment_size(heap, 0);
    if (belts->bypassing && belts->survival <= MOST_SURVIVE && !heap->config.nursery) size /= 2;
    if (!heap->space.birthplace) heap->space.birthplace = youngest_with_room(heap, 0);
    heap->due = heap_clock(heap) + copying_room(heap, size);
}

/* ---- What is collected ---- */

/* A belt copies its survivors once more, which costs several times what marking them on top would.
 * If few die on it, it is left out, and for twice as long each time. */
static void judge_belt(struct belts *belts, bool has_paid) {
    size_t longer = min_size(max_size(2 * (size_t)belts->last_bypass, LEAST_BYPASS), MOST_BYPASS);
    belts->bypassing = belts->last_bypass = has_paid ? 0 : (unsigned)longer;
    belts->has_paid = has_paid;
}

static struct increment *to_the_top(loam_heap *heap, const struct increment *condemned) {
    (void)heap, (void)condemned;
    return NULL;
}

/* A trace of the top belt shows what lives, so the belts below have no more to tell. */
static destination_fn *after_whole_trace(const loam_heap *heap) {
    return ((const struct belts *)heap->state)->copying.marks_top ? to_the_top : next_belt;
}

static void after_full(loam_heap *heap, loam_thread *self, struct result result,
                       enum demand demand) {
    struct belts *belts = heap->state;
    copying_after_full(heap, self, result, demand);
    belts->last_full = heap_clock(heap);
}

/* A belt that the heap has no room to run does not pay either. */
static void collect_when_full(loam_heap *heap, loam_thread *self) {
    struct belts *belts = heap->state;
    if (belts->copying.marks_top && !belts->bypassing && !belts->has_paid) judge_belt(belts, false);
    belts->has_paid = false;
    after_full(heap, self, copy_when_full(heap, self, after_whole_trace(heap)), DEMAND_FULL);
}

/* Copying a nursery that nearly all survives frees little, unless it fills holes on top. */
static bool nursery_may_stay(const loam_heap *heap, const struct increment *nursery) {
    const struct belts *belts = heap->state;
    size_t filled = heap->space.old_bytes + nursery->bytes;
    return belts->bypassing && belts->survival > MOST_SURVIVE &&
           heap->space.used_bytes < filled + heap->sizing.size / 8;
}

/* What the program asks for is always copied. */
static bool collect_through(loam_heap *heap, loam_thread *self, const struct increment *last,
                            bool is_asked) {
    struct belts *belts = heap->state;
    unsigned belt = belt_of(last);
    size_t bytes = last->bytes;
    bool is_nursery = last->nursery;
    size_t young = heap->space.birthplace ? heap->space.birthplace->bytes : 0;
    bool stays = is_nursery && !is_asked && nursery_may_stay(heap, last);
    struct result result = (stays ? promote_in_place : copy_through)(heap, self, last, next_belt);
    if (result.outcome == NOT_BEGUN) return false;
    if (is_nursery) belts->survival = (double)result.survived_bytes / (double)(bytes + 1);
    if (belts->bypassing) {
        belts->bypassing--;
    } else if (belts->copying.marks_top && !is_nursery) {
        size_t from_nursery =
            min_size((size_t)((double)young * belts->survival), result.survived_bytes);
        judge_belt(belts, result.survived_bytes - from_nursery <= result.condemned_bytes / 3);
    }
    if (belts->resize) belts->resize(belts, belt, bytes, result.survived_bytes);
    return true;
}

/* Below a top that is marked, a belt has one increment that is filling, and one whose cells are
 * getting their time. With more, they would all have to be copied at once when the heap is full. */
static bool has_had_its_time(const struct increment *increment) {
    const struct increment *next = TAILQ_NEXT(increment, link);
    const struct increment *third = next ? TAILQ_NEXT(next, link) : NULL;
    return third && belt_of(third) == belt_of(increment);
}

static bool is_overfull(const loam_heap *heap, const struct increment *increment) {
    const struct belts *belts = heap->state;
    if (belts->bypassing || (belts->copying.marks_top && has_had_its_time(increment))) return true;
    return increment->remembered.count * sizeof(char *) > heap->sizing.size / REMEMBERED_DIVISOR ||
           (belts->resize && increment->bytes >= increment_size(heap, belt_of(increment)));
}

/* The newest increment that has to go now. */
static struct increment *due_increment(loam_heap *heap) {
    struct increment *increment, *due = NULL;
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        if (increment->nursery || is_overfull(heap, increment)) due = increment;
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
        if (!oldest || belts->copying.marks_top || !collect_through(heap, self, oldest, false)) {
            collect_when_full(heap, self);
            return;
        }
    }
}

/* A minor collection that copies a share s of the room makes room for 1 - s. A full one copies the
 * live data, and makes all the room again. What was measured fades, so that it is measured anew. */
static bool minor_is_futile(loam_heap *heap) {
    struct belts *belts = heap->state;
    if (belts->count != 2 || belts->percent[0] < 100 || heap->config.nursery ||
        !is_unbounded_top(belts, 1))
        return false;
    double live = (double)heap->sizing.live, share = belts->survival;
    size_t half = heap->sizing.size / 2;
    double room = (double)(half - min_size(heap->sizing.live, half));
    belts->survival *= FADING;
    return share * room > (1 - share) * (live + share * room);
}

/* With no increment to go, or with a full collection overdue, it collects all. */
static void collect(loam_heap *heap, loam_thread *self, const struct increment *last,
                    bool is_asked) {
    const struct belts *belts = heap->state;
    if (last && !copying_full_is_overdue(heap, belts->last_full)) {
        collect_through(heap, self, last, is_asked);
        make_room(heap, self);
    } else {
        collect_when_full(heap, self);
    }
}

void belts_advance(loam_heap *heap, loam_thread *self) {
    const struct belts *belts = heap->state;
    struct increment *due = due_increment(heap);
    if (!due && belts->count == 1) due = TAILQ_FIRST(&heap->space.increments);
    collect(heap, self, minor_is_futile(heap) ? NULL : due, false);
    begin_nursery(heap);
}

/* A program that asks often never fills the nursery, so older belts get their turn here too. */
void belts_collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct increment *due = due_increment(heap);
    if (!due) due = TAILQ_FIRST(&heap->space.increments);
    if (demand == DEMAND_MINOR && due)
        collect(heap, self, due, true);
    else
        after_full(heap, self, copy_through(heap, self, NULL, after_whole_trace(heap)), demand);
    begin_nursery(heap);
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
