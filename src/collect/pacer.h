/* Gets a cycle done in time: on a thread of its own, and by mutator assists, which are slices of
 * the work that fall to the threads that allocate. Everything here is called with the heap lock
 * held, unless it says not. */
#pragma once

#include "collect/collection.h"

enum cycle_worker {
    ASSISTS_ONLY,
    THREAD_IF_IT_PAYS, /* that is, if there is a second processor */
    THREAD_ALWAYS,
};

struct pacer {
    enum cycle_worker worker;
    bool has_thread, dismissed;
    bool is_lent; /* the thread also does the prefaulter's work */
    struct os_thread thread;
    uint32_t calls;     /* futex: the thread has work */
    unsigned assisting; /* threads that are marking, or about to, without the heap lock */

    uint64_t start_time, start_clock;
    size_t start_bytes;      /* old when the cycle began */
    size_t start_external;   /* reported from outside the heap then */
    uint64_t assisted_clock; /* at the last look */
    size_t start_garbage;    /* of that, kept only for finalizers */
    size_t promoted;         /* during the cycle, or during the last one */
    size_t handed;           /* of that, what the cycle was left to judge */
    uint64_t expected_work;
    double work_per_byte;   /* of the heap's size, in the last cycle */
    uint64_t last_full;     /* the clock when the last full trace began */
    bool last_was_fruitful; /* it freed a quarter of the old cells */
};

/* The longest that a pause should be. */
uint64_t pause_goal(const loam_heap *heap);

/* Whether reading roots of this cost, as `struct roots` counts it, leaves no hope of keeping that.
 */
bool roots_exceed_goal(const loam_heap *heap, size_t cost);

/* Whether those that every stop reads do, and are most of a full collection too. Then short pauses
 * would be no shorter, and only more frequent. */
bool roots_defeat_goal(const loam_heap *heap);

/* One of these follows each collection. */
void pacer_after_full(loam_heap *heap, const struct result *result);
void pacer_after_minor(loam_heap *heap, const struct result *result, bool began_cycle);

/* Whether a cycle has outlasted the room that it had. */
bool pacer_is_late(const loam_heap *heap);

/* Assists the cycle if it is behind, given `young` bytes that are likely to be promoted. Returns
 * how much may be allocated before it is asked again. Unless `self` is NULL, it lets go of the heap
 * lock while it marks, and the thread may be stopped before it has that again. */
size_t pacer_assist(loam_heap *heap, loam_thread *self, size_t young);

/* Works until the deadline, until a stop is needed, or until all is done. */
void pacer_work(loam_heap *heap, uint64_t deadline);

/* With two processors, a second thread of Loam's would take the program's for milliseconds at a
 * time. So under an asked-for goal this has the cycle's thread touch pages too, and says so. */
bool pacer_lend_thread(loam_heap *heap);

/* Ends the thread, letting go of the heap lock meanwhile. A later cycle may start another. */
void pacer_dismiss(loam_heap *heap);
void pacer_after_fork(struct pacer *pacer);
