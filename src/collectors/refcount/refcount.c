/* Reference counting: a cell dies when nothing counts it, and survivors stay where they are.
 *
 * Where the program counts all its references that happens at once; otherwise at the next short
 * stop. What counting cannot free builds up, until the heap has grown as much as it would between
 * two collections of `marksweep`. Then a backup trace, which is just such a collection, takes it.
 * counts.h has the invariants. */
#include "collectors/refcount/counts.h"

#define SHORT_STOP_INTERVAL (4 * MIB)

/* ---- What may change only in a stop ---- */

static size_t attached_threads(const struct world *world) {
    size_t count = 0;
    loam_thread *thread;
    LIST_FOREACH (thread, &world->threads, link) count += !thread->gone;
    return count;
}

/* Without signals, a second thread could wait for ever for the first to notice it. */
static void choose_modes(loam_heap *heap) {
    refcount_of(heap)->solo = heap->config.signals && attached_threads(&heap->world) <= 1;
    POKE(heap->space.uncounted, !heap->config.counted || registry_count(&heap->roots.ranges) ||
                                    heap->roots.callbacks.count > 1 ||
                                    space_usage(&heap->space, KIND_UNCOUNTED, 0).block_bytes);
}

static void attach(loam_heap *heap) {
    if (!refcount_of(heap)->solo || attached_threads(&heap->world) <= 1) return;
    stopper_begin(&heap->world, NULL);
    world_stop(&heap->world);
    refcount_of(heap)->solo = false;
    world_restart(&heap->world);
    stopper_end(&heap->world);
}

/* ---- The two sorts of stop ---- */

static void notice(struct observer *observer, enum phase phase, struct marker *marker) {
    loam_heap *heap = (loam_heap *)((char *)observer - offsetof(struct refcount, observer)) - 1;
    (void)marker;
    if (phase == PHASE_STOPPED && heap->config.verify) check_counts(heap);
    if (phase == PHASE_SWEPT) choose_modes(heap);
    if (phase != PHASE_TRACED) return;
    relink_weak_cells(heap);
    recount(heap);
}

static void in_short_stop(void *arg) {
    loam_heap *heap = arg;
    if (heap->config.verify) {
        check_counts(heap);
        verifier_notice(&heap->inspector.verifier, PHASE_STOPPED, NULL);
    }
    sweep_suspects(heap);
    choose_modes(heap);
}

static void stop_shortly(loam_heap *heap, loam_thread *self) {
    uint64_t start = os_now();
    if (!heap_inspect(heap, self, in_short_stop, heap)) return;
    inspector_note_survivors(&heap->inspector);
    inspector_note_pause(&heap->inspector, "counts", start);
    inspector_note_collection(&heap->inspector, "counts", false, start);
}

/* Words are zero wherever there is no block. */
static void release_counts(const loam_heap *heap) {
    const struct space *space = &heap->space;
    size_t end = space->extent / PAGE, per_page = PAGE / GRANULE;
    for (size_t from = 0, to; (from = bits_find(space->used_pages, from, end, false)) < end;
         from = to) {
        to = bits_find(space->used_pages, from, end, true);
        os_release(refcount_of(heap)->counts + from * per_page,
                   (to - from) * per_page * sizeof(uint32_t));
    }
}

/* ---- When ---- */

/* The links that observers keep are cleared only by a trace. And in a forked child, a new cell of a
 * thread that is gone may hold words that were never counted, which a short stop would drop. */
static bool must_trace(const loam_heap *heap) {
    return heap->trace.weak_in_stop || heap->may_collect || heap->world.log_lost;
}

/* Cycles are suspected once the heap has used most of the room that the last trace gave it. */
static bool has_built_up(const loam_heap *heap) {
    size_t grown = heap->space.old_bytes - min_size(heap->space.old_bytes, heap->sizing.live);
    return heap->config.cycles == CYCLES_AUTO && grown >= sizing_room(heap) / 2 * 3;
}

static size_t uncounted_bytes(const loam_heap *heap) {
    return space_usage(&heap->space, KIND_UNCOUNTED, 0).old_bytes;
}

/* Each short stop reads the uncounted kinds, so it gives way where they are most of the heap. */
static bool traces_next(const loam_heap *heap) {
    return must_trace(heap) || has_built_up(heap) ||
           (heap->config.cycles == CYCLES_AUTO &&
            uncounted_bytes(heap) > heap->space.old_bytes / 2);
}

static void schedule(loam_heap *heap) {
    size_t least = heap->config.nursery ? heap->config.nursery : SHORT_STOP_INTERVAL;
    size_t room = max_size(least, 2 * uncounted_bytes(heap));
    if (traces_next(heap))
        room = sizing_room(heap);
    else if (heap->config.cycles == CYCLES_AUTO)
        room = min_size(room, sizing_room(heap));
    room = max_size(room, sizing_room_for_roots(heap));
    heap->due = heap_clock(heap) + room;
}

static void stop(loam_heap *heap, loam_thread *self, loam_collection what, bool requested) {
    bool whole = must_trace(heap) || (what != LOAM_MINOR && heap->config.cycles != CYCLES_OFF);
    /* To a trace, what a limited release has left is a root. */
    if (!must_trace(heap) && (!whole || heap->config.release_limit)) stop_shortly(heap, self);
    /* Each request puts off `due`, so a program that makes many would never get its trace. */
    whole |= requested && has_built_up(heap);
    if (whole) {
        heap_collect_whole(heap, self, (struct plan){0}, what);
    } else if (heap->config.cycles != CYCLES_AUTO || heap->space.old_bytes <= heap->sizing.live) {
        sizing_update(heap, heap->space.old_bytes);
        sizing_release(heap, NEVER);
    }
    if (what == LOAM_RELEASE) {
        if (!whole) sizing_release_all(heap);
        release_counts(heap);
    }
    schedule(heap);
}

static void collect(loam_heap *heap, loam_thread *self, loam_collection what) {
    stop(heap, self, what, true);
}

static void advance(loam_heap *heap, loam_thread *self) {
    stop(heap, self, traces_next(heap) ? LOAM_FULL : LOAM_MINOR, false);
}

static void stress(loam_heap *heap, loam_thread *self) {
    bool whole = heap->config.cycles == CYCLES_AUTO && heap->inspector.stats.collections % 2;
    collect(heap, self, whole ? LOAM_FULL : LOAM_MINOR);
}

/* Goes on with what a limited release has left. Finalizers may run, so the lock is let go. */
static bool step(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    (void)deadline;
    if (!self->dying.count) return false;
    world_unlock(&heap->world);
    thread_enter(self);
    reap_and_leave(self);
    world_lock(&heap->world, self);
    return self->dying.count && !self->reaping;
}

/* ---- The collector's life ---- */

static bool start(loam_heap *heap) {
    struct space *space = &heap->space;
    struct refcount *state = refcount_of(heap);
    if (!VEC_PUSH(&heap->roots.callbacks, struct root_callback, report_retained, heap, AMBIGUOUS))
        return false;
    state->counts = space_add_table(space, 8 * sizeof *state->counts);
    state->suspects = space_add_table(space, 1);
    state->held = space_add_table(space, 1);
    if (!state->counts || !state->suspects || !state->held) return false;
    state->plain = !space->encoded && !heap->config.verify;
    state->weak_lists.entry_size = sizeof(struct weak_list);
    state->observer = (struct observer){notice, heap->trace.observers};
    heap->trace.observers = &state->observer;
    heap->world.diverted = true;
    choose_modes(heap);
    schedule(heap);
    return true;
}

static void finish(loam_heap *heap) {
    struct refcount *state = refcount_of(heap);
    registry_free(&state->weak_lists);
    vec_free(&state->held_cells);
    vec_free(&state->dying);
    vec_free(&state->attached);
}

const struct collector refcount_collector = {
    .state_size = sizeof(struct refcount),
    .start = start,
    .finish = finish,
    .attach = attach,
    .advance = advance,
    .collect = collect,
    .stress = stress,
    .step = step,
};
