/* Mark and sweep: when the heap is full, condemn everything. Survivors stay where they are. */
#include "runtime/heap.h"

static void collect(loam_heap *heap, loam_thread *self, loam_collection what) {
    heap_collect_whole(heap, self, (struct plan){0}, what);
}

const struct collector marksweep_collector = {.collect = collect};
