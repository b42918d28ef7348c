/* Mark and sweep (McCarthy, 1960). When the heap is full, mark all that can be reached and free the
 * rest. Survivors stay where they are, and new cells fill the holes between them. */
#include "collect/phases.h"

struct result mark_and_sweep(loam_heap *heap, loam_thread *self, const struct request *request) {
    struct collection *c = collection_begin(heap, self, request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    condemn_all(c);
    mark_from_roots(c);
    process_weak_references(c);
    sweep(c);
    return collection_end(c);
}

static void collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    sizing_after_full(heap, mark_and_sweep(heap, self, FULL_REQUEST(false)), demand);
}

const struct collector marksweep_collector = {.collect = collect};
