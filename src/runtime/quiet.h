/* Collecting because time has passed.
 *
 * Allocation is what brings collections, so a program that goes quiet after a burst would keep its
 * peak. There is no timer: the clock is read when a thread comes for a block, or offers idle time.
 * One that frees all that it allocates needs no block, so it reads the clock every so many cells.
 * All but that is called with the heap lock held. */
#pragma once

#include "collectors/collector.h"

struct quiet {
    struct observer observer;
    uint64_t stop_began,
        stop_cost;      /* processor time: the second, of a whole stop since the last look */
    uint64_t traces;    /* full ones, at the last look */
    uint64_t spent;     /* on collecting, at the last look outside a cycle */
    uint64_t cost;      /* of the last full trace */
    uint64_t since;     /* when that ended; 0 before the first look */
    uint64_t allocated; /* ever, by then */
    uint64_t worked;    /* the time of the last quiet_work() */
    unsigned timed;     /* traces in a row that time brought, and that freed little */
    size_t found;       /* bytes in use when time brought the trace under way, or 0 */
};

void quiet_init(loam_heap *heap);

/* Once a thread has no `takes_left`: whether it should take the lock to ask quiet_has_work(). */
bool quiet_is_worth_a_look(loam_thread *self);

/* Whether a trace is overdue, or one that was has still to be finished. */
bool quiet_has_work(loam_heap *heap);

/* Begins that trace, or goes on with it until the deadline. */
void quiet_work(loam_heap *heap, loam_thread *self, uint64_t deadline);
