/* Incremental marking (Dijkstra and others, 1978), over sticky mark bits. Young cells are collected
 * in short stops. Old ones are marked by a cycle, a slice at a time on the threads that allocate:
 * the further it is behind, the more often. The barrier's log tells it what has changed meanwhile.
 * It has no thread of its own, and nothing moves. */
#include "collectors/sticky.h"

static const struct tactics tactics = {
    .worker = ASSISTS_ONLY,
    .wants_short_pauses = true,
    .decide = decide_for_cycles,
    .perform = sticky_perform,
};

static bool start(loam_heap *heap) {
    return sticky_start(heap, &tactics);
}

const struct collector incremental_collector = COLLECTOR_WITH_STICKY_MARKS(start, sticky_stress);
