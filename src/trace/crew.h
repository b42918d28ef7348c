/* Threads that help a marker during a stop.
 *
 * Each has a marker of its own. One that runs out of work says that it is hungry, and a busy one
 * puts the bottom of its stack in a pool. The trace is over when the pool is empty and nobody is
 * working. A helper that wakes late holds no work, so nobody waits for it. */
#pragma once

#include "trace/marker.h"

/* How long a trace may go on. Markers ask every few microseconds, and a first number of times the
 * answer is yes however slow the machine is. Once it is no, it stays no. */
struct allowance {
    uint64_t deadline; /* or NEVER */
    int64_t granted;
};

static inline bool allowance_lasts(struct allowance *allowance) {
    return allowance->deadline == NEVER ||
           __atomic_sub_fetch(&allowance->granted, 1, __ATOMIC_RELAXED) >= 0 || /* only a count */
           os_now() < allowance->deadline;
}

struct helper {
    struct marker marker;
    struct crew *crew;
    struct os_thread thread;
} __attribute__((aligned(128)));

/* Zeroed, it has no helpers. */
struct crew {
    struct helper *helpers; /* room for `most` */
    unsigned size;          /* how many are running */
    unsigned most;          /* markers, with the lead; 0 until that is known */
    bool dismissed;
    uint32_t rounds; /* futex: there is a trace to join */

    /* The lead sets these while nobody else is working. */
    struct allowance *allowance;
    uint64_t solo_until; /* its work */

    struct lock lock; /* guards the rest */
    struct vec pool;  /* uintptr_t */
    size_t offered;   /* the pool's count, for those who only look */
    unsigned working, hungry;
};

/* How many helpers the configuration and the system allow. */
unsigned crew_capacity(struct crew *crew, const struct config *config);

/* These two are not for a stop. The first starts as many as it can, up to `helpers` in all. */
void crew_start(struct crew *crew, struct space *space, unsigned helpers);
void crew_dismiss(struct crew *crew);

void crew_destroy(struct crew *crew);

/* In a forked child, where the helpers do not exist. */
void crew_after_fork(struct crew *crew);

/* Drains the lead's stack, with help if the work turns out to be worth it. If the
 * allowance runs out, it returns false and some of the work is lost. */
bool crew_drain(struct crew *crew, struct marker *lead, struct allowance *allowance);
