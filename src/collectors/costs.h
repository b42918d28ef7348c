/* The cost model of the collectors with sticky mark bits: how large the nursery should be,
 * whether it is worth tracing, and whether to have one at all.
 *
 * A cost is nanoseconds for each byte allocated. It counts the program's own time too, since the
 * barrier and cold memory show only there. A step that promises a saving is a trial: the cost is
 * measured before and after, and a step that did not pay is undone, and not tried again for a
 * while. Each function here is pure. Sizes are in bytes, and times in nanoseconds. */
#pragma once

#include "base/common.h"

/* The cycle's thread costs the program only what it takes of the caches, or of a processor that the
 * program could have used. Much of that shows in the program's own time. */
enum { BACKGROUND_DIVISOR = 4 };

#define USUAL_NURSERY (4 * MIB) /* stays in the cache, and makes the cost of a stop small */

/* A stop that dealt with the young cells, and the program's run before it. */
struct stop_figures {
    size_t young, survived;
    bool traced;         /* or tried to */
    uint64_t program;    /* its time since the last such stop, without pauses */
    uint64_t pause, aim; /* its length, and what that should be */
    uint64_t fixed;      /* the part of the pause that a smaller nursery would not shorten */
    uint64_t hooks;      /* the part after the trace, which may be of either sort */
    size_t heap;         /* its size */
    unsigned allocators; /* threads that can allocate at once */
    bool is_full;        /* the nursery was */
};

/* A sum over a stretch in which at least as much was allocated as a full trace makes room for. Work
 * is the marker's. */
struct period {
    double allocated, elapsed, paused, background;
    double work, logged; /* what was done, and what scanning the barrier's logs comes to */
    double whole_work;   /* what full collections alone would have done */
    bool is_growing;     /* the live data, as far as the last full trace shows */
};

/* A sum over some stops. */
struct tally {
    double young, survived, program, pause;
    unsigned stops;
};

/* How long to leave a step alone, in stops or periods. It doubles each time that the step fails. */
struct backoff {
    unsigned left, failures;
};

struct costs {
    size_t nursery;       /* when it is traced */
    double survival;      /* in the last nursery */
    double old_cost;      /* of full traces, for each byte that is promoted */
    uint64_t fixed_pause; /* the least of the last few, since a busy machine stalls in runs */
    uint64_t last_fixed[3];
    struct tally recent; /* fading, while nurseries are traced */

    struct {
        double young, time; /* of the last stop */
        double fixed_share; /* of that time */
    } hooks;

    struct {
        size_t from; /* 0 unless a larger nursery is on trial */
        double cost_before;
        struct tally tally;
        struct backoff backoff;
    } growth;

    /* Nurseries go untraced for a stretch. Then some are traced, to see what that costs now. */
    bool untraced;
    struct {
        size_t nursery, stretch;
        double cost_before;
        uint64_t pause_before;
        struct tally tally;
        struct backoff backoff;
    } skipping;

    /* Likewise, there are only full collections for a stretch, and so the barrier logs nothing. */
    bool whole;
    struct {
        unsigned stretch,
            periods; /* the length of the last, and how many since it began or ended */
        struct period last, trial;
        double cost_before;
        struct backoff backoff;
    } stopping;
};

struct costs first_costs(uint64_t pause_goal);

void learn_from_stop(struct costs *costs, struct stop_figures stop);

/* A full trace has cost the program this much, and the next comes after `room` is promoted. */
void learn_from_trace(struct costs *costs, uint64_t spent, size_t room);

/* After learn_from_stop(), for a collector that may leave nurseries untraced: sets `untraced`. */
void weigh_tracing(struct costs *costs);

/* For a collector whose pause goal may give way: sets `whole`. */
void weigh_whole_collections(struct costs *costs, struct period period);
