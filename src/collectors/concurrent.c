/* Mostly concurrent marking (Boehm, Demers and Shenker, 1991), over sticky mark bits. Young cells
 * are collected in short stops. Old ones are marked and swept by a cycle, on a thread of its own,
 * and one last stop shows it what has changed meanwhile. The threads that allocate assist only if
 * it falls behind. Nothing moves. */
#include "collectors/sticky.h"

static const struct tactics tactics = {
    .worker = THREAD_ALWAYS,
    .wants_short_pauses = true,
    .decide = decide_for_cycles,
    .perform = sticky_perform,
};

static bool start(loam_heap *heap) {
    return sticky_start(heap, &tactics);
}

const struct collector concurrent_collector = COLLECTOR_WITH_STICKY_MARKS(start, sticky_stress);
