/* A cycle marks all old cells in steps, while the program runs and minor collections go on.
 *
 * Its white set is `cycle_white`, so it never enters a young cell. It begins in a minor collection.
 * Every minor collection during it greys the old cells that roots, survivors and logged stores
 * refer to, and what it promotes is black. So at the end of any of them, no root and no scanned
 * cell refers to a white one, and if the marker can then be drained the marking is complete.
 * A minor collection that runs out of time leaves that scanning to the cycle, and cannot end it. */
#pragma once

#include "collect/team.h"
#include "weak/weak.h"

/* In order. Those that wait for a stop go back to the one before if the stop's budget runs out. */
enum cycle_state {
    CYCLE_UNUSED, /* the heap has never had cycles, and does not keep `cycle_white` */
    CYCLE_IDLE,
    CYCLE_ROOTS, /* greys the roots that are too many for a stop */
    CYCLE_MARKING,
    CYCLE_REMARK,   /* the marker has run dry, and waits for a stop to show it the last stores */
    CYCLE_CLEARING, /* clears weak references, and marks what finalizers keep */
    CYCLE_RESURRECTING, /* that has come to a callback, and waits for a stop */
    CYCLE_SWEEPING,
    CYCLE_TIDYING, /* the collection is over, and free memory goes back to the system */
};

struct cycle {
    /* Guards the rest, and is only ever acquired under the heap lock. Marking needs no other. */
    struct lock lock;
    bool wanted;            /* somebody waits for that lock */
    enum cycle_state state; /* anybody may read it with cycle_state() */
    uint64_t deadline;
    size_t block_cursor;
    unsigned root_sort; /* in CYCLE_ROOTS: which it has come to, and how many of those are left */
    size_t roots_left;
    struct marker marker;
    struct team team;  /* has a lock of its own */
    struct vec unseen; /* struct extent, each in one block: black cells that are to be scanned */
    struct weak_pass weak;
    size_t plain_readers; /* threads that read LOAM_WEAK_LOADS slots with plain loads just now */
    size_t sparse_bytes;  /* free in the sparse blocks of movable kinds, as tidying last counted */
};

/* Pairs with the store in cycle.c, so that loam_weak_get() can trust a weak cell with no lock. */
static inline enum cycle_state cycle_state(const struct cycle *cycle) {
    return __atomic_load_n(&cycle->state, __ATOMIC_ACQUIRE);
}

static inline bool cycle_is_in(const struct cycle *cycle, enum cycle_state first,
                               enum cycle_state last) {
    enum cycle_state state = cycle_state(cycle);
    return state >= first && state <= last;
}

/* It has yet to find all that the program can reach. */
static inline bool cycle_is_marking(const struct cycle *cycle) {
    return cycle_is_in(cycle, CYCLE_ROOTS, CYCLE_REMARK);
}

/* It has found all that, but some weak cells still lead to the dead. */
static inline bool cycle_is_clearing(const struct cycle *cycle) {
    return cycle_is_in(cycle, CYCLE_CLEARING, CYCLE_RESURRECTING);
}

/* Either of those: its marker may hold any old cell. */
static inline bool cycle_is_tracing(const struct cycle *cycle) {
    return cycle_is_in(cycle, CYCLE_ROOTS, CYCLE_RESURRECTING);
}

static inline bool cycle_is_collecting(const struct cycle *cycle) {
    return cycle_is_in(cycle, CYCLE_ROOTS, CYCLE_SWEEPING);
}

static inline bool cycle_has_work(const struct cycle *cycle) {
    return cycle_state(cycle) > CYCLE_IDLE;
}

static inline bool cycle_needs_stop(const struct cycle *cycle) {
    enum cycle_state state = cycle_state(cycle);
    return state == CYCLE_REMARK || state == CYCLE_RESURRECTING;
}

/* Whether the cell has been found dead, though it is not yet swept. */
static inline bool cycle_found_dead(const struct cycle *cycle, const char *cell) {
    const struct space *space = cycle->marker.space;
    return cycle_state(cycle) != CYCLE_UNUSED &&
           bit_test(space->cycle_white, granule_of(space, cell)) &&
           (cycle_is_clearing(cycle) || block_of(space, cell)->epoch != space->epoch);
}

/* ---- collect/cycle.c ---- */

/* Lets the heap have cycles, once a full collection has swept it. False for want of memory. */
bool cycle_prepare(loam_heap *heap);
void cycle_destroy(struct cycle *cycle);

/* Takes the cycle from a thread that is marking with no heap lock. */
void cycle_lock(struct cycle *cycle);
void cycle_unlock(struct cycle *cycle);

/* Beside the program, with the cycle locked: works in its state until that ends or the deadline
 * passes. In any state but CYCLE_MARKING it needs the heap lock too. */
void cycle_step(loam_heap *heap, uint64_t deadline);

/* With the heap lock held: goes on until it is known which keys finalizers keep. */
void cycle_finish_resurrecting(loam_heap *heap);

/* With no lock held. Between the two calls no weak slot refers to a cell that is known to be dead.
 */
void cycle_begin_plain_reads(loam_heap *heap);
void cycle_end_plain_reads(loam_heap *heap);

/* In a stop. */
void cycle_scan_later(loam_heap *heap, struct extent part); /* of a block that will stay */
void cycle_abandon(loam_heap *heap);

/* ---- collect/settled.c: the roots that minor collections skip ---- */

/* After a sweep that leaves marks sticky: settles what now refers only to tenured cells. */
void settle_roots(loam_heap *heap);

/* A cycle greys them, with the heap lock held. The second returns whether it has finished. */
void settled_roots_begin(loam_heap *heap);
bool settled_roots_grey(loam_heap *heap);

/* ---- collect/tidy.c: with the heap lock held, after a full trace ---- */

bool block_is_worth_emptying(const struct block *block);

void tidy_begin(loam_heap *heap);

/* Returns whether it has finished. */
bool tidy(loam_heap *heap, uint64_t deadline);
