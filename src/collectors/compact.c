/* Mark and compact. When the heap is full, mark all that can be reached and slide it together, in
 * order within each kind and size class. That leaves no holes, and needs no reserve. */
#include "collect/phases.h"

struct result mark_and_compact(loam_heap *heap, loam_thread *self, const struct request *request) {
    struct collection *c = collection_begin(heap, self, request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    condemn_all(c);
    mark_from_roots(c);
    process_weak_references(c);
    sweep(c);
    slide(c);
    return collection_end(c);
}

static void collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    sizing_after_full(heap, mark_and_compact(heap, self, FULL_REQUEST(false)), demand);
}

/* Sliding leaves a cell in place if none below it has died. Copying moves them all. */
static void stress(loam_heap *heap, loam_thread *self) {
    sizing_after_full(heap, copy_everything(heap, self, FULL_REQUEST(false)), DEMAND_FULL);
}

const struct collector compact_collector = {.collect = collect, .stress = stress};
