/* The collectors that keep pauses short: `incremental`, `concurrent` and `adaptive`.
 *
 * All three collect young cells in place and often, and trace the old ones in a cycle: in slices,
 * or on a thread. `adaptive` also measures, and drops what does not pay. It promotes without
 * tracing where nearly all survives, collects a small heap whole, and empties the sparsest blocks.
 *
 * Kinds with no barrier are scanned again in every minor collection. Where there is too much of
 * them the heap is collected whole, unless short pauses were asked for and the kernel can say which
 * pages were written. */
#include "collect/pacer.h"

#define FIRST_NURSERY (4 * MIB)
#define LEAST_NURSERY (64 * KIB)
#define BETWEEN_LOOKS (256 * KIB) /* at how a cycle is getting on */
#define MOST_NURSERY (24 * MIB)
#define MOST_TRACKED_NURSERY (12 * MIB)
#define FEW_SURVIVORS (16 * KIB) /* a pause that is long with these is long for another reason */
#define CHEAP_TO_RESCAN (1 * MIB)
#define BETWEEN_EVACUATIONS (512 * KIB)

enum {
    NS_PER_WORK_AT_BEST = 4,
    NS_PER_CELL_MOVED = 150,
    MOST_UNTRACED = 8,
    MOST_GIVEN_UP = 3,
    MOST_PATIENCE = 16,
};

struct adaptive {
    struct pacer pacer;
    bool adapts;
    bool slice_is_next;
    size_t nursery;
    uint64_t last_minor, last_minor_time; /* the clock and the time at its end */
    double survival;
    unsigned untraced_left, untraced_streak;
    uint64_t whole_due;   /* while the heap is not aging */
    uint64_t ns_per_work; /* in the last whole collection */
    unsigned given_up;    /* minor collections in a row */
    unsigned stressed;
    unsigned patience; /* heaps' worth of allocation before a full trace comes anyway */
};

static size_t allocated_since(const loam_heap *heap, uint64_t clock) {
    return heap_clock(heap) - min_size(clock, heap_clock(heap));
}

/* ---- Whether to collect young cells alone ---- */

static bool short_pauses_asked(const loam_heap *heap) {
    return heap->config.pause_ns || heap->config.collector != COLLECTOR_ADAPTIVE;
}

static bool start_tracking(loam_heap *heap) {
    struct trace *trace = &heap->trace;
    if (!trace->space->tracked && !heap->inspector.stats.write_tracking_refused) {
        trace->space->tracked =
            os_record_open(&trace->record, heap->space.start, heap->space.extent);
        heap->inspector.stats.write_tracking_refused = !trace->space->tracked;
    }
    return trace->space->tracked;
}

static bool has_barriered_kind(const struct space *space) {
    for (loam_kind id = BUILT_IN_KINDS; id < space->kinds.count; id++)
        if (space_kind(space, id) && (space_kind(space, id)->flags & LOAM_BARRIERED)) return true;
    return false;
}

static bool aging_pays(loam_heap *heap) {
    struct usage barriered = space_usage(&heap->space, KIND_SCANNED | LOAM_BARRIERED, 0);
    struct usage plain = space_usage(&heap->space, KIND_SCANNED, LOAM_BARRIERED);
    if (!short_pauses_asked(heap))
        return (barriered.block_bytes || has_barriered_kind(&heap->space)) &&
               plain.old_bytes <= max_size(CHEAP_TO_RESCAN, barriered.old_bytes / 16);
    return plain.old_bytes <= CHEAP_TO_RESCAN / 2 || start_tracking(heap) ||
           plain.old_bytes <= barriered.old_bytes / 16;
}

/* ---- The nursery ---- */

/* It is no larger than the rest of the heap. Where pages are tracked, each collection is followed
 * by faults that cost more than it does, so there are few; but during a cycle they cost double. */
static size_t nursery_size(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    if (heap->config.nursery) return heap->config.nursery;
    size_t size = heap->sizing.size;
    size_t wanted =
        heap->space.tracked
            ? min_size(max_size((size - min_size(heap->sizing.live, size)) / 4, FIRST_NURSERY),
                       MOST_TRACKED_NURSERY >> heap->space.marking)
            : min_size(state->nursery, max_size(size, FIRST_NURSERY));
    wanted = max_size(wanted, sizing_room_for_roots(heap));
    return min_size(wanted, max_size(heap->space.limit / 8, 4 * LEAST_NURSERY));
}

/* For a minor collection. An asked-for goal has to hold for nearly every pause, so it needs the
 * wider margin. */
static uint64_t pause_aim(const loam_heap *heap) {
    return pause_goal(heap) / 5 * (heap->config.pause_ns ? 2 : 3);
}

/* Giving up is more work for a cycle and cannot end it, so it must not go on for ever. */
static uint64_t tracing_limit(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    bool must_finish = (state->given_up && pacer_is_late(heap, &state->pacer)) ||
                       (state->given_up >= MOST_GIVEN_UP && cycle_needs_stop(&heap->trace.cycle));
    return must_finish ? 0 : pause_aim(heap) / 2 * 3;
}

/* A larger nursery gives cells time to die, until its survivors take too long to mark. */
static void learn_from_minor(loam_heap *heap, size_t young, uint64_t start) {
    struct adaptive *state = heap->state;
    uint64_t pause = os_now() - start, between = start - state->last_minor_time;
    uint64_t aim = pause_aim(heap);
    state->survival = (double)heap->trace.survived_bytes / (double)young;
    if (pause > aim && heap->trace.survived_bytes > FEW_SURVIVORS)
        state->nursery = max_size(min_size(state->nursery, young) / 3 * 2, LEAST_NURSERY);
    else if (pause < aim / 2 && pause * 48 > between && young >= state->nursery)
        state->nursery = min_size(state->nursery / 2 * 3, MOST_NURSERY);

    bool futile =
        state->adapts && state->survival > 0.85 && young >= FIRST_NURSERY && !heap->config.verify;
    state->untraced_streak =
        futile ? (unsigned)min_size(state->untraced_streak * 2 + 1, MOST_UNTRACED) : 0;
    state->untraced_left = state->untraced_streak / 2;
}

/* ---- Evacuating the sparsest blocks ----
 * They are put in increments before a cycle, which remembers the references into them. After it,
 * each of the next minor collections empties one increment. */

static bool evacuation_pays(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    const struct space *space = &heap->space;
    return state->adapts &&
           state->pacer.sparse_bytes > max_size(space->used_bytes / 4, FIRST_NURSERY) &&
           space_usage(space, LOAM_CONSERVATIVE, 0).old_bytes <= CHEAP_TO_RESCAN;
}

static size_t cells_moved_in_a_pause(const loam_heap *heap) {
    return pause_goal(heap) / 2 / NS_PER_CELL_MOVED + 1;
}

static void choose_sparse_blocks(loam_heap *heap) {
    struct space *space = &heap->space;
    struct increment *increment = NULL;
    size_t cells = 0;
    FOR_EACH_BLOCK (block, space) {
        if (!block_is_sparse(block) || !block->idle || !(block->kind->flags & LOAM_MOVABLE))
            continue;
        if (!increment || cells > cells_moved_in_a_pause(heap)) {
            increment = increment_new(space, increment ? increment->rank + 1 : 0);
            if (!increment) return;
            increment->closed = true;
            cells = 0;
        }
        block_withdraw(block);
        block_set_increment(block, increment);
        cells += block->live * (1 + block->cell_size / 512);
    }
}

/* Later increments rely on the earlier ones being emptied, so they are all given up together. */
static void give_up_evacuating(loam_heap *heap) {
    struct space *space = &heap->space;
    struct cycle *cycle = &heap->trace.cycle;
    if (TAILQ_EMPTY(&space->increments)) return;
    cycle_lock(cycle); /* its marker may be remembering */
    FOR_EACH_BLOCK (block, space) {
        if (!block->increment) continue;
        block_set_increment(block, NULL);
        block_recycle(space, block);
    }
    while (!TAILQ_EMPTY(&space->increments)) increment_free(space, TAILQ_FIRST(&space->increments));
    cycle_unlock(cycle);
}

static bool is_evacuating(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    return !state->pacer.in_cycle && !TAILQ_EMPTY(&heap->space.increments);
}

/* ---- Collections ---- */

static void set_due(loam_heap *heap, size_t most) {
    const struct adaptive *state = heap->state;
    uint64_t clock = heap_clock(heap);
    if (is_evacuating(heap)) most = min_size(most, BETWEEN_EVACUATIONS);
    uint64_t next = heap->space.aging ? state->last_minor + nursery_size(heap) : state->whole_due;
    heap->due = cycle_needs_stop(&heap->trace.cycle) ? 0 : min_size(next, clock + most);
}

static void begin_nursery(loam_heap *heap) {
    struct adaptive *state = heap->state;
    state->last_minor = heap_clock(heap);
    state->last_minor_time = os_now();
}

/* In the marker's units. The young cells that count are large ones, beyond the nursery's size. */
static size_t work_of_whole_trace(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    size_t young = allocated_since(heap, state->last_minor);
    size_t large = heap->space.aging ? young - min_size(young, nursery_size(heap)) : 0;
    struct usage scanned = space_usage(&heap->space, KIND_SCANNED, 0);
    return max_size(heap->space.old_cells,
                    min_size(scanned.old_bytes + large, scanned.block_bytes) / 128);
}

static void collect_whole(loam_heap *heap, loam_thread *self, struct plan plan,
                          loam_collection what) {
    struct adaptive *state = heap->state;
    struct increment *increment;
    size_t old_before = heap->space.old_bytes;
    uint64_t start = os_now(), collections = heap->inspector.stats.collections;
    TAILQ_FOREACH (increment, &heap->space.increments, link) increment->condemned = true;
    plan.aging = aging_pays(heap) && cycle_prepare(&heap->trace);
    plan.sliding = state->adapts && !plan.evacuating &&
                   (what == LOAM_RELEASE || evacuation_pays(heap)) &&
                   space_usage(&heap->space, LOAM_MOVABLE, 0).block_bytes;
    heap_collect_whole(heap, self, plan, what);
    state->whole_due = heap->due;
    state->ns_per_work = (os_now() - start) / (work_of_whole_trace(heap) + 50000);
    if (heap->inspector.stats.collections != collections)
        pacer_collected_whole(heap, &state->pacer, old_before);
    begin_nursery(heap);
}

static void collect_minor(loam_heap *heap, loam_thread *self, struct plan plan) {
    struct adaptive *state = heap->state;
    struct pacer *pacer = &state->pacer;
    size_t young = allocated_since(heap, state->last_minor), old_before = heap->space.old_bytes;
    uint64_t start = os_now();
    plan.name = plan.evacuating ? "evacuation" : "minor";
    plan.budget = pause_goal(heap) / 4;
    /* Giving up leaves the sparse blocks as they are, which only an asked-for goal is worth. */
    if (!TAILQ_EMPTY(&heap->space.increments) && !heap->config.pause_ns) plan.limit = 0;
    if (!heap_pause(heap, self, &plan)) {
        if (plan.begin_cycle) give_up_evacuating(heap); /* no cycle will remember for them */
        return;
    }
    const struct plan *done = &heap->trace.plan;
    bool gave_up = done->untraced != plan.untraced || done->evacuating != plan.evacuating;
    state->given_up = gave_up && !done->whole ? state->given_up + 1 : 0;
    if (done->untraced) give_up_evacuating(heap);
    if (done->whole) {
        sizing_update(heap, heap->space.old_bytes);
        pacer_collected_whole(heap, pacer, old_before);
    } else if (plan.begin_cycle) {
        pacer_cycle_began(heap, pacer);
    } else if (pacer->in_cycle) {
        pacer->promoted += heap->trace.survived_bytes;
    }
    if (!plan.untraced && !plan.evacuating && young >= nursery_size(heap) / 2 && young)
        learn_from_minor(heap, young, start);
    begin_nursery(heap);
    pacer_resume(heap, pacer);
}

static void begin_cycle(loam_heap *heap, loam_thread *self, uint64_t limit) {
    give_up_evacuating(heap);
    if (evacuation_pays(heap)) choose_sparse_blocks(heap);
    collect_minor(heap, self, (struct plan){.begin_cycle = true, .limit = limit});
}

static void evacuate_next(loam_heap *heap, loam_thread *self) {
    struct adaptive *state = heap->state;
    struct increment *next = TAILQ_FIRST(&heap->space.increments);
    state->pacer.sparse_bytes = 0;
    if (next->remembered.count > cells_moved_in_a_pause(heap) * 8) {
        give_up_evacuating(heap);
        return;
    }
    next->condemned = true;
    uint64_t limit = state->given_up ? 0 : tracing_limit(heap); /* it is not put off twice */
    collect_minor(heap, self, (struct plan){.evacuating = true, .limit = limit});
}

static bool cycle_pays(const loam_heap *heap) {
    const struct adaptive *state = heap->state;
    uint64_t estimate =
        work_of_whole_trace(heap) * max_size(state->ns_per_work, NS_PER_WORK_AT_BEST);
    return !state->adapts || estimate > pause_goal(heap) / 3 ||
           heap->space.used_bytes / (16 * KIB) * MICROSECOND > pause_goal(heap);
}

/* A cycle starts early by what the last one saw promoted. Old cells also die while the heap does
 * not grow, so one comes now and then regardless, and less often while that finds little. */
static bool full_trace_is_due(loam_heap *heap) {
    struct adaptive *state = heap->state;
    const struct pacer *pacer = &state->pacer;
    size_t size = heap->sizing.size, live = min_size(heap->sizing.live, size);
    size_t room = max_size(size - live, size / 16);
    size_t early = !cycle_pays(heap)     ? 0
                   : pacer->wants_thread ? min_size(max_size(pacer->promoted, room / 8), room / 2)
                                         : room / 2;
    size_t since = allocated_since(heap, pacer->last_full);
    if (heap->space.old_bytes + early >= live + room / 100 * heap->config.trigger ||
        (evacuation_pays(heap) && since > pacer->sparse_bytes / 8)) {
        state->patience = 1;
        return true;
    }
    if (since < state->patience * max_size(size, 4 * FIRST_NURSERY)) return false;
    state->patience = pacer->last_was_fruitful
                          ? 2
                          : (unsigned)min_size((size_t)state->patience * 4, MOST_PATIENCE);
    return true;
}

static void collect_nursery(loam_heap *heap, loam_thread *self, uint64_t limit) {
    struct adaptive *state = heap->state;
    if (!aging_pays(heap)) {
        collect_whole(heap, self, (struct plan){0}, LOAM_FULL);
    } else if (!state->pacer.in_cycle && full_trace_is_due(heap)) {
        if (cycle_pays(heap))
            begin_cycle(heap, self, limit);
        else
            collect_whole(heap, self, (struct plan){0}, LOAM_FULL);
    } else {
        bool untraced =
            state->untraced_left && !heap->space.marking && TAILQ_EMPTY(&heap->space.increments);
        state->untraced_left -= untraced;
        collect_minor(heap, self, (struct plan){.untraced = untraced, .limit = limit});
    }
}

static void advance(loam_heap *heap, loam_thread *self) {
    struct adaptive *state = heap->state;
    size_t young = allocated_since(heap, state->last_minor), most = SIZE_MAX / 2;
    if (!heap->space.aging) {
        most = FIRST_NURSERY; /* the program may come to use barriers, or ask for short pauses */
        if (heap_clock(heap) + heap->request >= state->whole_due || aging_pays(heap))
            collect_whole(heap, self, (struct plan){0}, LOAM_FULL);
    } else if (cycle_needs_stop(&heap->trace.cycle)) {
        collect_minor(heap, self, (struct plan){.limit = tracing_limit(heap)});
    } else if (is_evacuating(heap)) {
        evacuate_next(heap, self);
    } else if (young + heap->request >= nursery_size(heap) && !state->slice_is_next) {
        collect_nursery(heap, self, tracing_limit(heap));
        /* However small the nursery is, the cycle gets its turn halfway through. */
        state->slice_is_next = pacer_is_busy(&state->pacer);
        if (state->slice_is_next) most = nursery_size(heap) / 2;
    } else {
        state->slice_is_next = false;
        if (pacer_is_busy(&state->pacer))
            most = pacer_keep_up(heap, &state->pacer, (size_t)((double)young * state->survival));
    }
    /* A slice never follows a stop at once, which would make one pause of the two. */
    if (pacer_is_busy(&state->pacer)) most = min_size(most, BETWEEN_LOOKS);
    set_due(heap, most);
}

/* However often the program calls, it does not put off the slice or evacuation that was next. */
static void set_due_after_call(loam_heap *heap) {
    struct adaptive *state = heap->state;
    uint64_t next = heap->due;
    set_due(heap, BETWEEN_LOOKS);
    if (pacer_is_busy(&state->pacer) || is_evacuating(heap)) heap->due = min_size(heap->due, next);
}

/* A program that asks for many minors never fills the nursery, so a full trace may start here. */
static void collect(loam_heap *heap, loam_thread *self, loam_collection what) {
    struct adaptive *state = heap->state;
    state->untraced_left = 0;
    if (what == LOAM_MINOR && heap->space.aging)
        collect_nursery(heap, self, 0);
    else
        collect_whole(heap, self, (struct plan){0}, what);
    set_due_after_call(heap);
}

/* Idle time is free, so a cycle starts well before it is due. */
static bool step(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    struct adaptive *state = heap->state;
    struct pacer *pacer = &state->pacer;
    bool worth_starting = allocated_since(heap, pacer->last_full) > sizing_room(heap) / 8;
    if (!heap->space.aging) {
        if (worth_starting && aging_pays(heap))
            collect_whole(heap, self, (struct plan){0}, LOAM_FULL);
    } else if (cycle_needs_stop(&heap->trace.cycle)) {
        collect_minor(heap, self, (struct plan){.limit = tracing_limit(heap)});
    } else if (is_evacuating(heap)) {
        evacuate_next(heap, self);
    } else if (pacer_is_busy(pacer)) {
        pacer_work(heap, pacer, deadline);
    } else if (worth_starting) {
        begin_cycle(heap, self, tracing_limit(heap));
    }
    set_due_after_call(heap);
    return pacer_is_busy(pacer) || is_evacuating(heap);
}

/* Where nothing can move, cycles follow each other with no rest, and one minor collection in three
 * has no time to trace. */
static void stress(loam_heap *heap, loam_thread *self) {
    struct adaptive *state = heap->state;
    bool moves = state->adapts && space_usage(&heap->space, LOAM_MOVABLE, 0).block_bytes;
    bool whole = moves || !heap->space.aging || !short_pauses_asked(heap);
    uint64_t limit = !whole && ++state->stressed % 3 == 0;
    if (heap->space.aging && (whole || state->pacer.in_cycle))
        collect_minor(heap, self, (struct plan){.limit = limit});
    else if (!whole)
        begin_cycle(heap, self, limit);
    if (whole)
        collect_whole(heap, self, (struct plan){.evacuating = moves}, LOAM_FULL);
    else if (!cycle_needs_stop(&heap->trace.cycle))
        pacer_work(heap, &state->pacer, os_now() + 20 * MICROSECOND);
    set_due(heap, BETWEEN_LOOKS);
}

static bool start(loam_heap *heap) {
    struct adaptive *state = heap->state;
    state->adapts = heap->config.collector == COLLECTOR_ADAPTIVE;
    state->pacer.wants_thread = heap->config.collector != COLLECTOR_INCREMENTAL;
    state->nursery = min_size(FIRST_NURSERY, max_size(pause_goal(heap), LEAST_NURSERY));
    state->whole_due = heap->due;
    state->patience = 1;
    if (short_pauses_asked(heap))
        heap->space.aging = heap->space.cycling = cycle_prepare(&heap->trace);
    begin_nursery(heap);
    set_due(heap, nursery_size(heap));
    return true;
}

static void finish(loam_heap *heap) {
    pacer_dismiss(heap, heap->state);
}

static void after_fork(loam_heap *heap) {
    struct adaptive *state = heap->state;
    state->pacer.has_thread = false;
}

const struct collector adaptive_collector = {
    .barrier = true,
    .state_size = sizeof(struct adaptive),
    .start = start,
    .finish = finish,
    .after_fork = after_fork,
    .advance = advance,
    .collect = collect,
    .stress = stress,
    .step = step,
};
