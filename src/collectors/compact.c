/* Mark and compact: when the heap is full, condemn everything. Movable survivors slide down, in
 * order within their kind and size class. */
#include "runtime/heap.h"

static void collect(loam_heap *heap, loam_thread *self, loam_collection what) {
    heap_collect_whole(heap, self, (struct plan){.sliding = true}, what);
}

const struct collector compact_collector = {.moves = true, .collect = collect};
