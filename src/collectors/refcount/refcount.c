/* Reference counting: a cell dies when nothing counts it, and survivors stay where they are.
 *
 * Where the program counts all its references that happens at once; otherwise at the next short
 * stop. What counting cannot free builds up, until the heap has grown as much as it would between
 * two collections of `marksweep`. Then a backup trace, which is just such a collection, takes it.
 * counts.h has the invariants. */
#include "collect/phases.h"
#include "collectors/refcount/counts.h"

#define SHORT_STOP_INTERVAL (4 * MIB) /* the cells that one looks at are still in the cache */

/* ---- What may change only in a stop ---- */

/* Without signals, a second thread could wait for ever for the first to notice it. */
static void choose_modes(loam_heap *heap) {
    refcount_of(heap)->solo = heap->config.signals && !world_has_threads(&heap->world, 2);
    POKE(refcount_of(heap)->uncounted,
         !heap->config.counted || registry_count(&heap->roots.ranges) ||
             registry_count(&heap->roots.callbacks) > 1 || heap->world.fibers.owned ||
             heap->observers_clear_links || heap->walks ||
             space_usage(&heap->space, KIND_UNCOUNTED, 0).block_bytes);
}

static void note_unbarriered(loam_heap *heap) {
    POKE(refcount_of(heap)->uncounted, true);
}

static void attach(loam_heap *heap) {
    if (!refcount_of(heap)->solo || !world_has_threads(&heap->world, 2)) return;
    stopper_begin(&heap->world, NULL);
    world_stop(&heap->world);
    refcount_of(heap)->solo = false;
    world_restart(&heap->world);
    stopper_end(&heap->world);
}

/* ---- The two sorts of stop ---- */

/* The backup trace. */
static struct result trace_and_recount(loam_heap *heap, loam_thread *self) {
    struct collection *c = collection_begin(heap, self, FULL_REQUEST(false));
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    if (heap->config.verify) check_counts(heap);
    condemn_all(c);
    mark_from_roots(c);
    process_weak_references(c);
    relink_weak_cells(heap);
    recount(heap);
    sweep(c);
    choose_modes(heap);
    return collection_end(c);
}

/* It traces nothing, so observers are not told of it. */
static void stop_shortly(loam_heap *heap, loam_thread *self) {
    struct result result = {DONE, .traced = true, .start = os_now(),
                            .old_bytes_before = heap->space.old_bytes};
    pause_begin(heap, self);
    bool stopped = roots_stop_world(&heap->roots);
    if (stopped) {
        if (heap->config.verify) {
            check_counts(heap);
            verifier_notice(&heap->inspector.verifier, PHASE_STOPPED, NULL);
        }
        sweep_suspects(heap);
        choose_modes(heap);
        world_restart(&heap->world);
    }
    pause_end(heap);
    /* Reports take the cells that were new for the ones that were condemned. */
    result.survived_bytes =
        heap->space.old_bytes - min_size(result.old_bytes_before, heap->space.old_bytes);
    if (!stopped) return;
    pressure_after_collection(heap, DEMAND_MINOR);
    inspector_note_stop(&heap->inspector, "counts", false, &result);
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
    return heap->observers_clear_links || heap->world.log_lost;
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

static void stop(loam_heap *heap, loam_thread *self, enum demand demand, bool requested) {
    bool whole = must_trace(heap) || (demand != DEMAND_MINOR && heap->config.cycles != CYCLES_OFF);
    /* To a trace, what a limited release has left is a root. */
    if (!must_trace(heap) && (!whole || heap->config.release_limit)) stop_shortly(heap, self);
    /* Each request puts off `due`, so a program that makes many would never get its trace. */
    whole |= requested && has_built_up(heap);
    whole |= demand != DEMAND_MINOR && heap->world.fibers.owned;
    if (whole) {
        sizing_after_full(heap, trace_and_recount(heap, self), demand);
        registry_trim(&refcount_of(heap)->weak_lists);
    } else if (heap->config.cycles != CYCLES_AUTO || heap->space.old_bytes <= heap->sizing.live) {
        sizing_update(heap, heap->space.old_bytes);
        sizing_release(heap, NEVER);
    }
    if (demand >= DEMAND_RELEASE) {
        if (!whole) sizing_release_all(heap);
        release_counts(heap);
    }
    schedule(heap);
}

static void collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    stop(heap, self, demand, true);
}

static void advance(loam_heap *heap, loam_thread *self) {
    stop(heap, self, traces_next(heap) ? DEMAND_FULL : DEMAND_MINOR, false);
}

static void stress(loam_heap *heap, loam_thread *self) {
    bool whole = heap->config.cycles == CYCLES_AUTO && heap->inspector.stats.collections % 2;
    collect(heap, self, whole ? DEMAND_FULL : DEMAND_MINOR);
}

/* Goes on with what a limited release has left. Finalizers may run, so the lock is let go. */
static bool step(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    (void)deadline;
    if (!self->dying.count) return false;
    world_unlock(&heap->world);
    thread_enter(self);
    reap_and_leave(self);
    world_lock(&heap->world, self);
    return self->dying.count && !self->reaping.word;
}

/* ---- The collector's life ---- */

static bool start(loam_heap *heap) {
    struct space *space = &heap->space;
    struct refcount *state = refcount_of(heap);
    if (!roots_add_callback(&heap->roots, report_retained, heap, AMBIGUOUS)) return false;
    state->counts = space_add_table(space, 8 * sizeof *state->counts);
    state->suspects = space_add_table(space, 1);
    state->held = space_add_table(space, 1);
    if (!state->counts || !state->suspects || !state->held) return false;
    state->plain = !space->encoded && !heap->config.verify;
    state->weak_lists.entry_size = sizeof(struct weak_list);
    choose_modes(heap);
    schedule(heap);
    return true;
}

static void finish(loam_heap *heap) {
    struct refcount *state = refcount_of(heap);
    registry_free(&state->weak_lists);
    vec_free(&state->held_cells);
    vec_free(&state->weak_holders);
    vec_free(&state->dying);
    vec_free(&state->attached);
}

static const struct operations operations = {
    .retain = refcount_retain,
    .release = refcount_release,
    .store = refcount_store,
    .compare_and_swap = refcount_compare_and_swap,
    .copy = refcount_copy,
    .free = refcount_free,
    .truncate = refcount_truncate,
    .adopt = refcount_adopt,
    .is_dying = refcount_is_released,
    .weak_size = sizeof(struct weak_link),
    .fill_weak = refcount_fill_weak,
    .read_weak = refcount_read_weak,
    .set_ephemeron = refcount_set_ephemeron,
    .hold_due = refcount_hold_due,
    .retain_weak = refcount_retain_weak,
    .set_finalizer = refcount_set_finalizer,
    .finalize = refcount_finalize,
};

const struct collector refcount_collector = {
    .operations = &operations,
    .note_unbarriered = note_unbarriered,
    .state_size = sizeof(struct refcount),
    .start = start,
    .finish = finish,
    .attach = attach,
    .advance = advance,
    .collect = collect,
    .stress = stress,
    .step = step,
};
