/* Several markers in a cycle, beside the program.
 *
 * Whoever has the cycle's lock leads, with the cycle's marker. While it has the team open, any
 * other thread may help: it says that it is hungry, and a busy marker puts the bottom of its stack
 * in a pool. The leader closes the team and takes all work back before it gives up the lock, so a
 * stop meets one marker, as if there had been no others. */
#pragma once

#include "trace/marker.h"

enum { TEAM_SEATS = 16 }; /* helpers at once: memory cannot feed more */

/* Zeroed, it is closed. */
struct team {
    struct lock
        lock; /* guards all but the threads. Others only look at what is written with POKE */
    bool open;
    bool cluttered;  /* a helper has met much that only the leader can deal with */
    struct vec pool; /* uintptr_t: items */
    size_t offered;  /* the pool's count */
    unsigned hungry;
    uint32_t taken, used; /* a bit for each seat: a helper is in it; it has work for the leader */
    struct marker *seats[TEAM_SEATS];
    uint64_t work; /* of helpers, which the leader has yet to count */

    struct marker *leader;
    bool (*leader_proceeds)(struct marker *marker);
    void *leader_context;

    /* Threads that do nothing but help. The heap lock guards them. */
    struct os_thread threads[TEAM_SEATS];
    unsigned thread_count;
    uint32_t openings; /* futex */
    bool dismissed;
};

/* marker_drain() for a cycle's marker beside the program, with whatever help comes. It may leave
 * work that is for one marker alone, though it returns true. */
bool team_drain(struct team *team, struct marker *leader);

/* With no lock held: helps until the deadline, or until the team closes or has no work to spare.
 * Returns whether it did any. */
bool team_help(struct team *team, uint64_t deadline);

/* With the heap lock held, outside a stop. The first starts as many as it can, up to `count`. */
void team_start_threads(struct team *team, unsigned count);
void team_dismiss_threads(struct team *team);

void team_after_fork(struct team *team);
void team_destroy(struct team *team);
