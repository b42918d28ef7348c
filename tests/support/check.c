/* Compares a heap with its model, breadth first from the roots, and collects the model.
 *
 * The queue is an exact root, so other threads may collect in the middle of a check. An object that
 * only a pending finalizer leads to has no known address: its record is kept and counted, and it
 * is compared once the finalizer has handed it back. */
#include "model.h"

#include <stdlib.h>

enum { SWEEP_AHEAD = 8 }; /* records, which is about the time that one takes to fetch */

struct check {
    struct graph *graph;
    struct actor *actor;
    enum reason reason; /* for what is reached now */
    size_t scanned;
    struct records waiting; /* weak references whose keys have not been looked at */
};

static inline void reach(struct check *check, struct ref object) {
    struct graph *graph = check->graph;
    struct record *record = object.record;
    if (!record) return;
    if (record->reason == UNREACHED) {
        record_prefetch(record);
        __builtin_prefetch(record->edges);
        __builtin_prefetch(object.address);
        record->reason = check->reason;
        record->place = graph->queued;
        graph->queue[graph->queued] = object;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        graph->queued++;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    } else {
        char *first = graph->queue[record->place].address;
        if (first && object.address && first != object.address)
            diverged(check->actor, record, "one object is at both %p and %p", (void *)first,
                     (void *)object.address);
    }
    loam_keep_alive(object.address);
}

static void reach_unseen(struct check *check, struct record *record) {
    reach(check, (struct ref){record, NULL});
}

static char *address_of(const struct check *check, const struct record *record) {
    return check->graph->queue[record->place].address;
}

static void compare(struct check *check, struct ref object) {
    struct actor *actor = check->actor;
    struct record *record = object.record;
    if (loam_base(actor->heap, object.address) != object.address)
        diverged(actor, record, "the heap has no object at %p", (void *)object.address);
    actor->tally.compared++;
    if (record->role == ORDINARY) pattern_check(actor, object, record->size);
    if (record->watched_at && *record->watched_at != object.address)
        diverged(actor, record, "the hook was told %p of %p", (void *)*record->watched_at,
                 (void *)object.address);
    if (record->hash && loam_hash(actor->self, object.address) != record->hash)
        diverged(actor, record, "the hash of %p has changed", (void *)object.address);
}

static void scan(struct check *check, struct ref object) {
    struct record *record = object.record;
    if (object.address) compare(check, object);
    if (record->role != ORDINARY) records_add(&check->waiting, record);
    const struct edge *edge = record->edges, *end = edge + record->slot_count;
    if (!object.address) {
        for (; edge < end; edge++) reach_unseen(check, edge->target);
        return;
    }
    size_t stride = record->generator ? 1 : record->sort->stride;
    for (void **slot = slot_of(object, 0); edge < end; edge++, slot += stride)
        if (edge->target || edge->bits != (uintptr_t)*slot)
            reach(check, follow(check->actor, record, slot, *edge));
}

static void scan_queue(struct check *check) {
    while (check->scanned < check->graph->queued) {
        scan(check, check->graph->queue[check->scanned++]);
        loam_poll(check->actor->self);
    }
}

/* Reaches the key and value of a weak reference, and returns false if the heap has cleared it. */
static bool look_through(struct check *check, struct record *weak) {
    void *address = address_of(check, weak), *key = NULL, *value = NULL;
    if (address) key = read_weak(check->actor, (struct ref){weak, address}, &value);
    bool gone = !weak->key || weak->key->freed;
    if (gone && key) diverged(check->actor, weak, "a cleared weak reference gives %p", key);
    if (gone || (address && !key)) {
        weak->key = weak->value = NULL;
        return false;
    }
    if (address && !value != !weak->value)
        diverged(check->actor, weak, "the value of a weak reference is %p", value);
    reach(check, (struct ref){weak->key, key});
    reach(check, (struct ref){weak->value, value});
    return true;
}

static bool has_reached_key(const struct record *weak) {
    return weak->key && !weak->key->freed && weak->key->reason != UNREACHED;
}

/* Reaches everything that follows from the queue, through ephemerons too. */
static void close_over(struct check *check) {
    struct records *waiting = &check->waiting;
    do {
        scan_queue(check);
        size_t left = 0;
        for (size_t i = 0; i < waiting->count; i++) {
            struct record *weak = waiting->at[i];
            if (weak->role != EPHEMERON || !has_reached_key(weak))
                waiting->at[left++] = weak;
            else if (!look_through(check, weak))
                diverged(check->actor, weak, "an ephemeron was cleared while its key lives");
        }
        waiting->count = left;
    } while (check->scanned < check->graph->queued);
}

static void reach_roots(struct check *check) {
    struct graph *graph = check->graph;
    check->reason = STRONG;
    for (size_t i = 0; i < ROOTS; i++)
        reach(check, follow(check->actor, NULL, graph->root_slots[i], graph->roots[i]));
    for (size_t i = 0; i < graph->anchors.count; i++)
        reach(check, (struct ref){graph->anchors.at[i], (char *)graph->anchors.at[i]->fixed_at});
    close_over(check);
}

/* Takes what finalizers have handed back, and returns one of those records or NULL. */
static struct record *reach_finalized(struct check *check) {
    struct graph *graph = check->graph;
    struct record *last = NULL;
    check->reason = FINALIZABLE;
    pthread_mutex_lock(&graph->finalized_lock);
    while (graph->finalized) {
        last = graph->finalized;
        if (last->finalizer == NO_FINALIZER)
            diverged(check->actor, last, "a cancelled finalizer ran");
        if (last->reason == STRONG && !last->doubted)
            diverged(check->actor, last, "a reachable object was finalized");
        reach(check, (struct ref){last, last->finalized_at});
        graph->finalized = last->next_finalized;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        last->finalizer = NO_FINALIZER;
        last->finalized_at = NULL;
    }
    pthread_mutex_unlock(&graph->finalized_lock);
    close_over(check);
    return last;
}

static void reach_finalizable(struct check *check, enum rigour rigour) {
    struct records *all = &check->graph->all;
    check->reason = BEHIND_ORDERED;
    for (size_t i = 0; i < all->count; i++)
        if (all->at[i]->finalizer == ORDERED_FINALIZER && all->at[i]->reason == UNREACHED)
            for (size_t slot = 0; slot < all->at[i]->slot_count; slot++)
                reach_unseen(check, all->at[i]->edges[slot].target);
    close_over(check);

    check->reason = FINALIZABLE;
    for (size_t i = 0; i < all->count; i++) {
        if (all->at[i]->finalizer == NO_FINALIZER || all->at[i]->reason != UNREACHED) continue;
        if (rigour == SETTLED) diverged(check->actor, all->at[i], "a dead object is not finalized");
        reach_unseen(check, all->at[i]);
    }
    close_over(check);
}

/* Whatever a weak reference still gives has to be intact, even if the model says that it is dead.
 */
static void reach_weakly(struct check *check, enum rigour rigour) {
    check->reason = WEAKLY;
    while (check->waiting.count > 0) {
        struct record *weak = check->waiting.at[--check->waiting.count], *key = weak->key;
        bool strong = has_reached_key(weak) && key->reason == STRONG;
        bool set = look_through(check, weak);
        if (!set && strong && !key->doubted)
            diverged(check->actor, key, "a weak reference to a reachable object was cleared");
        if (set && !strong && rigour == SETTLED && address_of(check, weak))
            diverged(check->actor, key, "a weak reference to a dead object was not cleared");
        scan_queue(check);
    }
}

static void stop_watching(const struct check *check, struct record *dead, enum rigour rigour) {
    if (rigour == SETTLED && *dead->watched_at)
        diverged(check->actor, dead, "the hook was told that a dead object lives");
    *dead->watched_at = NULL;
    check->graph->watching[dead->watched_at - check->graph->watched] = false;
}

static void sweep(const struct check *check, enum rigour rigour) {
    struct graph *graph = check->graph;
    size_t kept = 0;
    for (size_t i = 0; i < graph->all.count; i++) {
        struct record *record = graph->all.at[i];
        if (i + SWEEP_AHEAD < graph->all.count) record_prefetch(graph->all.at[i + SWEEP_AHEAD]);
        if (record->reason == UNREACHED) {
            if (record->watched_at) stop_watching(check, record, rigour);
            record_delete(graph, record);
            continue;
        }
        record->doubted |= record->reason != STRONG;
        record->reason = UNREACHED;
        graph->all.at[kept++] = record;
    }
    graph->all.count = kept;
}

size_t graph_check(struct graph *graph, struct actor *actor, enum rigour rigour) {
    struct check check = {.graph = graph, .actor = actor};
    graph->queue = must(reallocarray(graph->queue, graph->all.count + 1, sizeof *graph->queue));
    reach_roots(&check);
    graph->population = graph->queued;
    struct record *finalized = reach_finalized(&check);
    reach_finalizable(&check, rigour);
    size_t kept = graph->queued;
    reach_weakly(&check, rigour);
    if (finalized && by_chance(actor, 2))
        graph_set_root(graph, actor, graph->queue[finalized->place]);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    graph->queued = 0;
    sweep(&check, rigour);
    free(check.waiting.at);
    graph->steps_since_check = 0;
    return kept;
}
