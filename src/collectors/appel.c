/* Appel's generational collector (1989). The nursery takes all the room that the old cells and the
 * copy reserve leave, and its survivors are copied to the old generation. When that leaves too
 * little room, everything is copied. As belts, it is 100.100. */
#include "collectors/belts.h"

static bool start(loam_heap *heap) {
    *(struct belts *)heap->state = (struct belts){.count = 2, .percent = {100, 100}};
    return belts_start(heap);
}

const struct collector appel_collector = COLLECTOR_OF_BELTS(start);
