#include "collectors/copying.h"

#define LEAST_INCREMENT (64 * KIB) /* two blocks: below that, stopping costs more than copying */
#define LITTLE_LIVE (4 * MIB)      /* not worth looking at early, in case it has died */

enum {
    HOLES_DIVISOR = 16, /* of the heap: fewer are the ends of blocks, which sliding leaves too */
    LEAST_ROOM_DIVISOR = 32, /* of the heap's size: with less, it would collect all the time */
    /* Of the one heap's worth of allocation after which a full collection comes, while each finds
     * the live data unchanged. Eight make them cost little of the time. */
    MOST_DOUBLINGS = 3,
};

static bool marks_top(const loam_heap *heap) {
    return ((const struct copying *)heap->state)->marks_top;
}

static struct result copy(loam_heap *heap, loam_thread *self, const struct request *request,
                          const struct increment *last, destination_fn *destination, bool moves) {
    struct collection *c = collection_begin(heap, self, request);
    struct increment *increment;
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        increment->condemned = !last || increment->rank <= last->rank;
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        if (increment->condemned) increment->destination = destination(heap, increment);
    if (last)
        condemn_increments(c);
    else
        condemn_all(c);
    if (moves)
        evacuate_from_roots(c);
    else
        mark_from_roots(c);
    process_weak_references(c);
    sweep(c);
    return collection_end(c);
}

struct result copy_through(loam_heap *heap, loam_thread *self, const struct increment *last,
                           destination_fn *destination) {
    const char *name = !last ? "full" : last->nursery ? "minor" : "increment";
    const struct request request = {name, .sticky = heap->sticky_marks};
    return copy(heap, self, &request, last, destination, true);
}

struct result copy_when_full(loam_heap *heap, loam_thread *self, destination_fn *destination) {
    const struct request request = {"full", .sticky = heap->sticky_marks,
                                    .spares_dense = marks_top(heap)};
    return copy(heap, self, &request, NULL, destination, true);
}

struct result promote_in_place(loam_heap *heap, loam_thread *self, const struct increment *last,
                               destination_fn *destination) {
    const struct request request = {"minor", .sticky = heap->sticky_marks};
    return copy(heap, self, &request, last, destination, false);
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
    if (marks_top(heap)) rest = 0;
    return min_size(max_size(largest, rest), space_usage(&heap->space, LOAM_MOVABLE, 0).old_bytes);
}

size_t copying_share(const loam_heap *heap, unsigned percent, unsigned nursery_percent) {
    size_t size = heap->sizing.size;
    size_t usable = min_size(size - min_size(copy_reserve(heap), size / 2),
                             size / (100 + nursery_percent) * 100);
    return max_size(usable / 100 * percent, LEAST_INCREMENT);
}

size_t copying_nursery(const loam_heap *heap, unsigned percent) {
    return heap->config.nursery ? heap->config.nursery : copying_share(heap, percent, percent);
}

/* Holes among fixed cells are free, and those among movable ones are not, unless survivors will
 * fill them. An increment has few. */
static size_t occupied(const loam_heap *heap) {
    const struct space *space = &heap->space;
    if (marks_top(heap)) return space->old_bytes;
    return space_usage(space, LOAM_MOVABLE, 0).block_bytes +
           space_usage(space, 0, LOAM_MOVABLE).old_bytes;
}

/* Half of what is free, since what is allocated may have to be copied too. */
static size_t safe_room(const loam_heap *heap) {
    size_t size = heap->sizing.size / 100 * heap->config.trigger;
    size_t taken = occupied(heap) + copy_reserve(heap);
    return (size - min_size(taken, size)) / 2;
}

bool copying_is_full(const loam_heap *heap, size_t nursery) {
    return safe_room(heap) < min_size(nursery, heap->sizing.size / LEAST_ROOM_DIVISOR);
}

/* With more live data than the reserve allows for, what cannot be copied stays in place. */
size_t copying_room(const loam_heap *heap, size_t nursery) {
    size_t size = heap->sizing.size, free_bytes = size - min_size(heap->space.old_bytes, size);
    size_t room = copying_is_full(heap, nursery)
                      ? max_size(free_bytes / 4, size / LEAST_ROOM_DIVISOR)
                      : safe_room(heap);
    room = max_size(min_size(room, nursery), LEAST_INCREMENT);
    return max_size(room, sizing_room_for_roots(heap));
}

bool copying_full_is_overdue(const loam_heap *heap, uint64_t clock_at_last) {
    unsigned steady = heap->sizing.live < LITTLE_LIVE ? MOST_DOUBLINGS : heap->sizing.steady;
    size_t patience = heap->sizing.size << min_size(steady, MOST_DOUBLINGS);
    return heap_allocated_since(heap, clock_at_last) > patience;
}

/* Copying frees no block unless it has one to copy to. */
static bool has_left_holes(const loam_heap *heap) {
    struct usage movable = space_usage(&heap->space, LOAM_MOVABLE, 0);
    return movable.block_bytes > movable.old_bytes + heap->space.used_bytes / HOLES_DIVISOR;
}

/* Many kinds and sizes leave many part-filled blocks, which must not count as a full heap. */
void copying_after_full(loam_heap *heap, loam_thread *self, struct result result,
                        enum demand demand) {
    if (demand == DEMAND_LAST_RESORT && result.outcome != NOT_BEGUN && has_left_holes(heap)) {
        increments_dissolve(&heap->space);
        struct result slid = mark_and_compact(heap, self, FULL_REQUEST(heap->sticky_marks));
        if (slid.outcome != NOT_BEGUN) result = slid;
    }
    sizing_after_full(heap, result, demand);
    if (occupied(heap) > heap->space.old_bytes / 4 * 5) sizing_update(heap, occupied(heap));
}
