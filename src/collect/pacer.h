/* Gets a cycle done in time, on a thread of its own or in slices on the threads that allocate, and
 * tidies up after it. Everything here is called with the heap lock held, unless it says not. */
#pragma once

#include "runtime/heap.h"

/* It comes first in the collector's state. */
struct pacer {
    bool wants_thread;
    bool has_thread;
    bool dismissed;
    pthread_t thread;
    uint32_t calls; /* futex: the thread has work */

    bool in_cycle;
    uint64_t start_time, start_clock;
    size_t start_bytes; /* old when the cycle began */
    size_t promoted;    /* during the cycle, or during the last one */
    uint64_t expected_work;
    uint64_t last_full; /* the clock when the last full trace began */
    bool last_was_fruitful;

    bool tidying;
    size_t tidy_cursor;
    size_t sparse_bytes; /* free in sparse blocks of movable kinds, after the last full trace */
};

/* The longest that a pause should be. */
uint64_t pause_goal(const loam_heap *heap);

bool block_is_sparse(const struct block *block);

void pacer_cycle_began(loam_heap *heap, struct pacer *pacer);

/* After a whole collection, which also ends any cycle. */
void pacer_collected_whole(loam_heap *heap, struct pacer *pacer, size_t old_before);

/* After any stop. */
void pacer_resume(loam_heap *heap, struct pacer *pacer);

static inline bool pacer_is_busy(const struct pacer *pacer) {
    return pacer->in_cycle || pacer->tidying;
}

/* Whether a cycle has outlasted the room that it had. */
bool pacer_is_late(const loam_heap *heap, const struct pacer *pacer);

/* Does a slice of work if the cycle is behind, given `young` bytes that are likely to be promoted.
 * Returns how much may be allocated before it is asked again. */
size_t pacer_keep_up(loam_heap *heap, struct pacer *pacer, size_t young);

/* Works until the deadline, until a stop is needed, or until all is done. */
void pacer_work(loam_heap *heap, struct pacer *pacer, uint64_t deadline);

/* With no lock held. */
void pacer_dismiss(loam_heap *heap, struct pacer *pacer);
