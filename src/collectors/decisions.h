/* What the collectors with sticky mark bits decide. Each function here is pure: it sees only the
 * figures that it is given, and changes only the history. Sizes are in bytes, and times in
 * nanoseconds. */
#pragma once

#include "collectors/costs.h"

/* The heap as it is now. */
struct figures {
    uint64_t pause_goal;
    bool wants_short_pauses; /* by the option `pause`, or by the choice of collector */
    bool has_barriers;       /* some kind of the program's has */
    bool tracks_writes;      /* the kernel does */
    bool has_cycle_thread;
    bool in_cycle, is_marking;
    bool must_trace;     /* for an increment, the verifier, or a late cycle under `pause` */
    unsigned allocators; /* threads that can allocate at once */

    size_t size, live, garbage; /* as sizing has them */
    unsigned trigger;
    size_t used, old, young;                     /* of blocks, and of cells */
    size_t barriered, unbarriered, conservative; /* of the old cells that hold references */
    size_t sparse;                               /* holes in sparse blocks of movable kinds */
    size_t full_work;                            /* the marker's, for a full trace */

    size_t since_full;    /* allocated since the last full trace began */
    size_t last_promoted; /* during the last cycle */
    bool last_was_fruitful;
};

/* What has been learnt so far. */
struct history {
    struct costs costs;
    unsigned patience;    /* heaps' worth of allocation before a full trace comes anyway */
    uint64_t unbounded;   /* the stop that the last cycle could not do without; it fades */
    uint64_t ns_per_work; /* in the last full collection */
};

enum task {
    NO_TASK,
    COLLECT_MINOR,
    PROMOTE_NURSERY, /* without tracing it; a cycle that is marking is handed it */
    BEGIN_CYCLE,
    BEGIN_CYCLE_UNTRACED,
    ASSIST_CYCLE,
    EVACUATE_INCREMENT,
    COLLECT_FULL,
};

struct history first_history(uint64_t pause_goal);

void learn_from_full(struct history *history, uint64_t pause, size_t work);

/* How much to allocate between stops. It needs none of the figures that are summed over kinds. */
size_t nursery_for(const struct figures *now, const struct history *history);

/* Whether so much has no barrier that the kernel should be asked to record writes. */
bool needs_write_tracking(const struct figures *now);

/* Whether young cells should be collected alone. */
bool marks_should_stick(const struct figures *now, const struct history *history);

bool evacuation_pays(const struct figures *now);

/* What to do about a full nursery: for `incremental` and `concurrent`, and for `adaptive`. */
enum task decide_for_cycles(const struct figures *now, struct history *history);
enum task decide_adaptively(const struct figures *now, struct history *history);

/* What to do when a cycle's marker has run dry, and has been `handed` that many nurseries. */
enum task decide_for_remark(const struct figures *now, const struct history *history,
                            unsigned handed);
