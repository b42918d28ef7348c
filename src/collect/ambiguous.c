/* The ambiguous roots, of which the crew shares the stacks and the static data. Those are gathered
 * first, since finding them is for one thread. */
#include "collect/phases.h"

enum {
    LEAST_WORDS = 32,  /* a shorter range is scanned in the time that it takes to note it */
    MOST_WORDS = 4096, /* some microseconds of work */
    RANGES_AT_A_TIME = 16,
};

struct range {
    loam_word_ *start, *end;
    enum strength strength;
};

struct gathering {
    struct vec *ranges;
    void (*visit)(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end);
};

/* What a callback reports may be gone when it returns, and thread data may be a passing copy. */
static bool lasts(enum root_type root) {
    return root == ROOT_STACK || root == ROOT_FIBER || root == ROOT_STATIC || root == ROOT_RANGE;
}

static void gather(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct gathering *gathering = ((struct marker *)tracer)->context;
    while (lasts(tracer->root) && end - slot >= LEAST_WORDS) {
        loam_word_ *next = slot + min_size((size_t)(end - slot), MOST_WORDS);
        if (!VEC_PUSH(gathering->ranges, struct range, slot, next, tracer->strength)) break;
        slot = next;
    }
    if (slot < end) gathering->visit(tracer, slot, end);
}

static void scan_ranges(struct marker *marker, size_t from, size_t to, void *ranges) {
    for (size_t index = from; index < to; index++) {
        struct range range = VEC_AT((struct vec *)ranges, struct range, index);
        marker->tracer.strength = range.strength;
        marker->tracer.visit(&marker->tracer, range.start, range.end);
    }
}

/* Only one marker can grey cells for a cycle, a checker is muted on one thread, and what is peeked
 * at passes through one buffer. */
void visit_ambiguous_roots(struct collection *c) {
    struct marker *marker = &c->marker;
    struct gathering gathering = {&c->ranges, marker->tracer.visit};
    if (c->crew.size && !marker->greying && !marker->space->checker &&
        c->heap->roots.library_access != BY_PEEKING) {
        marker->context = &gathering;
        marker->tracer.visit = gather;
    }
    roots_visit_ambiguous(&c->heap->roots, &marker->tracer, c->scope == NURSERY);
    marker->tracer.visit = gathering.visit;
    marker->context = NULL;
    crew_for_each(&c->crew, marker, c->ranges.count, RANGES_AT_A_TIME, scan_ranges, &c->ranges);
    vec_clear(&c->ranges);
}
