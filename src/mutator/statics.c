/* The static data of the program and its libraries.
 *
 * The world is stopped while no library can be unloaded. Before that ends, the few words of the
 * libraries' data that point into the heap are copied, from the pages that the stop needs. The
 * program's own data cannot be unloaded, and is always read in place. */
#include "mutator/roots.h"

#include "os/os.h"

/* A table of more references than this is read by peeking, rather than held twice in memory. */
enum { MOST_COPIED = 1 << 18 };

struct hold {
    struct roots *roots;
    void (*fn)(void *);
    void *arg;
};

static void filter_and_run(void *arg) {
    const struct hold *hold = arg;
    struct roots *roots = hold->roots;
    VEC_FOREACH (struct segment, segment, &roots->segments.data)
        segment->ignored = roots->is_scanned && !roots->is_scanned(segment);
    roots->library_access = IN_PLACE;
    hold->fn(hold->arg);
}

bool roots_hold(struct roots *roots, void (*fn)(void *), void *arg) {
    if (roots->world->space->config->statics)
        return os_hold_segments(&roots->segments, &roots->world->loader_lent, filter_and_run,
                                &(struct hold){roots, fn, arg});
    fn(arg);
    return true;
}

static void visit_segments(const struct roots *roots, loam_tracer *tracer, bool of_libraries) {
    VEC_FOREACH (const struct segment, segment, &roots->segments.data) {
        if (segment->ignored || segment->of_library != of_libraries) continue;
        tracer->object = segment->object;
        roots_visit_range(roots, tracer, (struct extent){segment->start, segment->end});
    }
}

/* Stands between the libraries' data and whoever wants it. */
struct reader {
    loam_tracer tracer;
    struct roots *roots;
    loam_tracer *client;
};

static void copy_words(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct roots *roots = ((struct reader *)tracer)->roots;
    const struct space *space = roots->world->space;
    for (; slot < end && roots->library_access == FROM_COPY; slot++) {
        uintptr_t word = read_slot(slot);
        if (UNLIKELY(space_holds(space, decode_slot(space, word, AMBIGUOUS))) &&
            (roots->library_words.count == MOST_COPIED ||
             !VEC_PUSH(&roots->library_words, uintptr_t, word)))
            roots_drop_copy(roots);
    }
}

static void copy_large(loam_tracer *tracer, struct extent range) {
    watches_visit(&((struct reader *)tracer)->roots->watches, tracer, range);
}

struct attempt {
    struct roots *roots;
    bool stopped;
};

/* A library that came just before the stop cannot be listed in it, since a stopped thread may have
 * the loader's lock. */
static void stop_and_copy(void *arg) {
    struct attempt *attempt = arg;
    struct roots *roots = attempt->roots;
    bool statics = roots->world->space->config->statics;
    world_stop(roots->world);
    attempt->stopped = !statics || !os_segments_are_stale(&roots->segments);
    if (!attempt->stopped) {
        world_restart(roots->world);
        return;
    }
    roots->library_access = FROM_COPY;
    roots->library_words.count = 0;
    struct reader reader = {
        {.visit = copy_words, .strength = AMBIGUOUS, .root = ROOT_STATIC}, roots, NULL};
    if (roots->watches.wanted) reader.tracer.visit_large = copy_large;
    if (statics) visit_segments(roots, &reader.tracer, true);
}

bool roots_stop_world(struct roots *roots) {
    struct attempt attempt = {roots, false};
    while (!attempt.stopped && roots_hold(roots, stop_and_copy, &attempt)) continue;
    return attempt.stopped;
}

void roots_drop_copy(struct roots *roots) {
    roots->library_access = BY_PEEKING;
}

void roots_stop_skipping(struct roots *roots) {
    if (roots->watches.skipped) roots_drop_copy(roots);
    roots->watches.skipping = false;
}

/* What cannot be read has been unloaded. */
static void peek_words(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct reader *reader = (struct reader *)tracer;
    uintptr_t *peeked = reader->roots->peeked;
    const size_t most = sizeof reader->roots->peeked / sizeof *peeked;
    for (size_t count; (count = min_size((size_t)(end - slot), most)); slot += count)
        if (os_peek(peeked, slot, count * sizeof *peeked))
            tracer_visit(reader->client, peeked, peeked + count);
}

/* It is new in each stop, so it is not offered for watching. */
static void visit_copy(const struct vec *words, loam_tracer *tracer) {
    loam_word_ *first = words->items;
    tracer->reported += words->count * sizeof *first;
    if (words->count) tracer->visit(tracer, first, first + words->count);
}

void roots_visit_statics(struct roots *roots, loam_tracer *tracer) {
    visit_segments(roots, tracer, false);
    switch (roots->library_access) {
    case IN_PLACE:
        visit_segments(roots, tracer, true);
        break;
    case FROM_COPY:
        visit_copy(&roots->library_words, tracer);
        break;
    case BY_PEEKING:
        visit_segments(roots, &(struct reader){{.visit = peek_words}, roots, tracer}.tracer, true);
        break;
    }
}
