/* Semispace copying (Fenichel and Yochelson, 1969). When half the heap is full, copy all that can
 * be reached into the other half. The halves are sets of blocks rather than ranges, so a cell that
 * may not move is just marked, and its block stays. */
#include "collectors/copying.h"

struct result copy_everything(loam_heap *heap, loam_thread *self, const struct request *request) {
    struct collection *c = collection_begin(heap, self, request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    condemn_all(c);
    evacuate_from_roots(c);
    process_weak_references(c);
    sweep(c);
    return collection_end(c);
}

static bool schedule(loam_heap *heap) {
    heap->due = heap_clock(heap) + copying_room(heap, copying_nursery(heap, 100));
    return true;
}

static void collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    copying_after_full(heap, self, copy_everything(heap, self, FULL_REQUEST(false)), demand);
    schedule(heap);
}

const struct collector semispace_collector = {
    .copy_reserve = 1, .state_size = sizeof(struct copying), .start = schedule, .collect = collect};
