/* Threads that help a marker during a stop.
 *
 * Each has a marker of its own, and a shelf. While some are hungry, a busy one keeps the bottom of
 * its stack on its shelf, from which the others steal. It takes the rest back before it stops
 * working, so a round is over when nobody is working. A helper that wakes late holds no work, so
 * nobody waits for it. See model/crew.pml. */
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

enum { SHELF_ITEMS = 1024 }; /* copying more would keep it locked for microseconds */

struct shelf {
    struct lock lock;
    size_t count; /* anybody may look */
    uintptr_t items[SHELF_ITEMS];
} __attribute__((aligned(128)));

/* The last of `most` is the lead's, and only its shelf is used. */
struct helper {
    struct shelf shelf;
    struct marker marker;
    struct crew *crew;
    struct os_thread thread;
};

/* Work on the indices in [from, to). The marker is that of whoever does it. */
typedef void crew_job_fn(struct marker *marker, size_t from, size_t to, void *data);

/* Zeroed, it has no helpers. */
struct crew {
    struct helper *helpers; /* room for `most` */
    unsigned size;          /* how many are running */
    unsigned most;          /* markers, with the lead; 0 until that is known */
    bool dismissed;
    uint32_t rounds; /* futex: there is one to join */

    /* The lead sets these while nobody else is working. */
    struct allowance *allowance;
    uint64_t solo_until; /* its work */
    struct marker *lead;
    crew_job_fn *job; /* NULL for a trace */
    void *job_data;
    size_t job_size, job_grain;

    uint32_t working, hungry; /* the first is a futex */
    size_t job_left;
    struct lock blocks_lock;

    uint64_t round_ns, work_ns; /* ever: the length of its rounds, and the time spent working */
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

/* Has `job` done for each index below `size`, about `grain` at a time, and with help if there are
 * enough. Whatever the markers claim meanwhile ends up on the lead's stack. */
void crew_for_each(struct crew *crew, struct marker *lead, size_t size, size_t grain,
                   crew_job_fn *job, void *data);
