/* The random mutator: seeded threads change a heap and a plain model of it side by side.
 *
 * After a collection every object that the model can reach has to be intact. Where roots are exact,
 * a full collection has to leave just the objects that the model expects. With one thread and no
 * collector thread, a seed gives the same operations each time; otherwise it gives similar ones. */
#pragma once

#include <loam/loam.h>

enum mutator_encoding { PLAIN_REFERENCES, TAGGED_REFERENCES, BOXED_REFERENCES };

struct mutator_plan {
    char options[256]; /* for the heap; roots and encoding are added */
    uint64_t seed;
    size_t steps;          /* by each thread */
    size_t population;     /* live objects to aim for in each graph */
    size_t check_interval; /* least steps between checks, so that cycles overlap with mutation */
    unsigned calm;         /* asks for collections, and idles, 2 to this power times less often */
    unsigned burst;        /* the most operations in a burst, which repeats one at one place */
    unsigned threads;      /* several also share a graph */
    bool exact;            /* no stack or static data is scanned */
    bool barriered_only;   /* no kind that has references lacks a barrier */
    bool unprompted;       /* leave full collections to the collector, until the end */
    bool on_fibers;        /* each thread works on a small fiber, above a guard page */
    bool hooked;           /* a hook after marking keeps a table of some objects */
    enum mutator_encoding encoding;
};

/* Applies LOAM_TEST_SEED, LOAM_TEST_STEPS and LOAM_TEST_OPTIONS, which adds to the options. Returns
 * false, with a message on standard error, if one of them is unusable. */
bool mutator_read_environment(struct mutator_plan *plan);

/* Prints the settings of those variables that replay the plan, with no line end. */
void mutator_print_replay(const struct mutator_plan *plan);

/* What a run did. */
struct mutator_tally {
    uint64_t operations; /* that changed both heap and model; some steps find nothing to do */
    uint64_t in_bursts;  /* how many of those */
    uint64_t loads;      /* slots that steps read on their way, and compared with the model */
    uint64_t compared;   /* objects that checks compared whole */
};

struct mutator_result {
    struct mutator_tally tally;
    loam_stats stats; /* from before the final audit */
};

/* Where heap and model differ, it says how on standard error and aborts. */
struct mutator_result mutator_run(const struct mutator_plan *plan);
