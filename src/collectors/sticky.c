#include "collectors/sticky.h"

/* Of allocation. Each is the least that keeps looking from costing a noticeable share of the time.
 */
#define BETWEEN_LOOKS_AT_CYCLE (256 * KIB)
#define BETWEEN_LOOKS_AT_KINDS (4 * MIB)
#define BETWEEN_EVACUATIONS (512 * KIB) /* leaves the program about as long as one takes */

#define LEAST_LIMITED_NURSERY (256 * KIB) /* however small the heap has to be */
#define STRESS_SLICE (20 * MICROSECOND)   /* short, so that the program runs in every state */

/* In a row, while a cycle waits for one that is not. */
enum { MOST_ABANDONED = 3 };

/* ---- Measuring ---- */

static size_t young_bytes(const loam_heap *heap) {
    return heap_allocated_since(heap, ((const struct sticky *)heap->state)->last_minor);
}

static unsigned count_allocators(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    unsigned count = 1;
    while (count < state->processors && world_has_threads(&heap->world, 2 * count)) count *= 2;
    return count;
}

static bool wants_short_pauses(const loam_heap *heap) {
    return heap->config.pause_ns ||
           ((const struct sticky *)heap->state)->tactics->wants_short_pauses;
}

/* All but the sums over kinds. */
static struct figures quick_figures(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    const struct space *space = &heap->space;
    bool is_marking = cycle_is_marking(&heap->cycle);
    return (struct figures){
        .pause_goal = pause_goal(heap),
        .wants_short_pauses = wants_short_pauses(heap),
        .tracks_writes = space->tracked,
        .has_cycle_thread = heap->pacer.worker != ASSISTS_ONLY,
        .in_cycle = cycle_is_collecting(&heap->cycle),
        .is_marking = is_marking,
        .must_trace = (!is_marking && !TAILQ_EMPTY(&space->increments)) || heap->config.verify ||
                      (heap->config.pause_ns && pacer_is_late(heap)),
        .allocators = count_allocators(heap),
        .size = heap->sizing.size,
        .live = heap->sizing.live,
        .garbage = heap->sizing.garbage,
        .trigger = heap->config.trigger,
        .used = space->used_bytes,
        .old = space->old_bytes,
        .young = young_bytes(heap),
        .sparse = heap->cycle.sparse_bytes,
        .full_work = max_size(space->old_cells, state->full_work),
        .since_full = heap_allocated_since(heap, heap->pacer.last_full),
        .last_promoted = heap->pacer.promoted,
        .last_was_fruitful = heap->pacer.last_was_fruitful,
    };
}

static size_t nursery_size(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    if (heap->config.nursery) return heap->config.nursery;
    struct figures now = quick_figures(heap);
    size_t wanted = max_size(nursery_for(&now, &state->history), sizing_room_for_roots(heap));
    size_t bound = sizing_bound(heap), most = bound / 8;
    /* It fits in what the old cells leave, but a cycle may take those past the bound. The floor
     * keeps minor collections from becoming more than eight times as frequent. */
    if (!now.in_cycle)
        most = min_size(most, max_size(bound - min_size(now.old, bound), bound / 64));
    return min_size(wanted, max_size(most, LEAST_LIMITED_NURSERY));
}

/* The young cells that count are those beyond a nursery that would be traced. They are taken to be
 * like the old ones. */
static size_t work_of_full_trace(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    const struct space *space = &heap->space;
    size_t young = young_bytes(heap);
    size_t usual = heap->config.nursery ? heap->config.nursery : state->history.costs.nursery;
    size_t beyond = heap->sticky_marks ? young - min_size(young, usual) : 0;
    size_t cells = space->old_cells;
    if (state->history.costs.untraced) cells += young / (space->old_bytes / (cells + 1) + 1);
    struct usage scanned = space_usage(space, KIND_SCANNED, 0);
    return max_size(cells,
                    min_size(scanned.old_bytes + beyond, scanned.block_bytes) / BYTES_OF_WORK);
}

static void measure_kinds(const struct space *space, struct figures *now) {
    for (loam_kind id = 1; id < space->kinds.count; id++) {
        const struct kind *kind = space_kind(space, id);
        bool barriered = kind->flags & LOAM_BARRIERED;
        now->has_barriers |= barriered && (id >= BUILT_IN_KINDS || kind->block_bytes);
        if (kind->flags & KIND_SCANNED)
            *(barriered ? &now->barriered : &now->unbarriered) += kind->old_bytes;
        if (kind->flags & LOAM_CONSERVATIVE) now->conservative += kind->old_bytes;
    }
}

/* A collector that was chosen for its cycles goes on with them. */
static void allow_for_roots(loam_heap *heap, struct figures *now) {
    enum { ROOT_BYTES_OF_WORK = 16 };
    now->full_work += roots_settled_cost(&heap->roots) / ROOT_BYTES_OF_WORK;
    if (!now->wants_short_pauses ||
        ((const struct sticky *)heap->state)->tactics->wants_short_pauses ||
        !roots_defeat_goal(heap))
        return;
    now->wants_short_pauses = false;
    if (heap->space.tracked) os_record_close(&heap->incoming.record);
    heap->space.tracked = false;
}

static void track_writes(loam_heap *heap) {
    struct space *space = &heap->space;
    if (space->tracked || heap->inspector.stats.write_tracking_refused) return;
    space->tracked = os_record_open(&heap->incoming.record, space->start, space->extent);
    heap->inspector.stats.write_tracking_refused = !space->tracked;
}

struct figures sticky_figures(loam_heap *heap) {
    struct sticky *state = heap->state;
    const struct space *space = &heap->space;
    state->full_work = work_of_full_trace(heap);
    struct figures now = quick_figures(heap);
    measure_kinds(space, &now);
    allow_for_roots(heap, &now);
    if (needs_write_tracking(&now)) track_writes(heap);
    now.tracks_writes = space->tracked;
    return now;
}

static bool sticky_marks_pay(loam_heap *heap) {
    struct figures now = sticky_figures(heap);
    return marks_should_stick(&now, &((const struct sticky *)heap->state)->history);
}

/* For a minor collection. An asked-for goal has to hold for nearly every pause, so it needs the
 * wider margin. The default one is not worth paying for where every cycle breaks it. */
static uint64_t pause_aim(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    if (heap->config.pause_ns) return pause_goal(heap) / 3;
    bool is_broken = !wants_short_pauses(heap) && state->history.unbounded > pause_goal(heap);
    return is_broken ? state->history.unbounded / 3 * 2 : pause_goal(heap) / 5 * 3;
}

/* Abandoning a collection is more work for a cycle and cannot end it, so it must not go on for
 * ever. */
static uint64_t trace_limit(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    bool must_finish = (state->abandoned && pacer_is_late(heap)) ||
                       (state->abandoned >= MOST_ABANDONED && cycle_needs_stop(&heap->cycle));
    return must_finish ? 0 : pause_aim(heap) / 2 * 3;
}

/* ---- Collecting ---- */

static struct result mark_young(loam_heap *heap, loam_thread *self, const struct request *request,
                                bool begins_cycle) {
    struct collection *c = collection_begin(heap, self, request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    condemn_young(c);
    if (begins_cycle) begin_cycle(c);
    if (mark_from_roots(c))
        process_weak_references(c);
    else
        promote_young(c);
    sweep(c);
    advance_cycle(c, pause_goal(heap) / 4);
    return collection_end(c);
}

/* A cycle that is marking takes the young cells for old ones that it has yet to reach. */
static struct result skip_young(loam_heap *heap, loam_thread *self, bool begins_cycle) {
    static const struct request request = {"minor", .sticky = true, .is_minor = true};
    struct collection *c = collection_begin(heap, self, &request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    condemn_young(c);
    if (c->result.outcome == PROMOTED_TO_FULL) {
        mark_from_roots(c);
        process_weak_references(c);
    } else if (begins_cycle || cycle_is_marking(&heap->cycle)) {
        hand_over_young(c, begins_cycle);
    } else {
        promote_young(c);
    }
    sweep(c);
    advance_cycle(c, pause_goal(heap) / 4);
    return collection_end(c);
}

/* A program that has sized the nursery means it to be collected. */
static bool is_left_to_choose(const loam_heap *heap) {
    return ((const struct sticky *)heap->state)->tactics->weighs_tracing && !heap->config.nursery;
}

static size_t room_for_promotion(const loam_heap *heap) {
    size_t size = heap->sizing.size;
    return max_size(size - min_size(heap->sizing.live, size), size / 16);
}

static void begin_nursery(loam_heap *heap) {
    struct sticky *state = heap->state;
    state->last_minor = heap_clock(heap);
    state->last_minor_time = os_now();
    state->last_paused = heap->inspector.stats.pause_ns;
}

static struct totals totals_now(const loam_heap *heap) {
    const struct sticky *state = heap->state;
    const loam_stats *stats = &heap->inspector.stats;
    return (struct totals){.allocated = heap->space.allocated_bytes,
                           .time = os_now(),
                           .paused = stats->pause_ns,
                           .background = stats->background_ns,
                           .work = state->work + PEEK(heap->cycle.marker.work),
                           .logged = state->logged};
}

/* Only the default goal gives way to speed. */
static void account_for_period(loam_heap *heap, const struct result *result) {
    struct sticky *state = heap->state;
    state->work += result->work;
    state->logged += result->logged;
    size_t live = heap->sizing.live, room = room_for_promotion(heap);
    size_t allocated = heap->space.allocated_bytes - state->period_start.allocated;
    if (allocated < max_size(room, 2 * USUAL_NURSERY)) return;
    struct totals start = state->period_start, end = state->period_start = totals_now(heap);
    double live_share = (double)live / (double)max_size(heap->space.old_bytes, live + 1);
    struct period period = {.allocated = (double)allocated,
                            .elapsed = (double)(end.time - start.time),
                            .paused = (double)(end.paused - start.paused),
                            .background = (double)(end.background - start.background),
                            .work = (double)(end.work - start.work),
                            .logged = (double)(end.logged - start.logged),
                            .whole_work = (double)state->full_work * live_share *
                                          (double)allocated / (double)room,
                            .is_growing = heap->sizing.is_growing};
    if (is_left_to_choose(heap) && !heap->config.pause_ns &&
        (heap->sticky_marks || state->history.costs.whole))
        weigh_whole_collections(&state->history.costs, period);
}

void sticky_after_minor(loam_heap *heap, struct result result, bool began_cycle) {
    struct sticky *state = heap->state;
    if (result.outcome == NOT_BEGUN) return;
    state->handed = began_cycle ? 0 : state->handed + (result.outcome == HANDED_OVER);
    if (result.ended_marking) state->history.unbounded = result.unbounded;
    bool fell_short = result.outcome == ABANDONED || result.outcome == EVACUATION_POSTPONED;
    state->abandoned = fell_short ? state->abandoned + 1 : 0;
    if (result.outcome == PROMOTED_TO_FULL) {
        sizing_update(heap, heap->space.old_bytes);
        pacer_after_full(heap, &result);
    } else {
        pacer_after_minor(heap, &result, began_cycle);
    }
    account_for_period(heap, &result);
    begin_nursery(heap);
}

/* Every pause that was not for the young cells was for a full trace. */
static void account_for_traces(loam_heap *heap) {
    struct sticky *state = heap->state;
    const loam_stats *stats = &heap->inspector.stats;
    if (stats->full_collections == state->full_traces) return;
    uint64_t spent = stats->pause_ns + stats->background_ns / BACKGROUND_DIVISOR;
    learn_from_trace(&state->history.costs,
                     (spent - state->accounted) / (stats->full_collections - state->full_traces),
                     room_for_promotion(heap));
    state->accounted = spent;
    state->full_traces = stats->full_collections;
}

/* `stop` has what was known before it. */
static void account_for_stop(loam_heap *heap, struct stop_figures stop) {
    struct sticky *state = heap->state;
    uint64_t elapsed = os_now() - state->last_minor_time;
    stop.program = elapsed - min_size(heap->inspector.stats.pause_ns - state->last_paused, elapsed);
    stop.aim = pause_aim(heap);
    stop.heap = heap->sizing.size;
    stop.allocators = count_allocators(heap);
    state->accounted += stop.pause;
    account_for_traces(heap);
    learn_from_stop(&state->history.costs, stop);
    if (is_left_to_choose(heap)) weigh_tracing(&state->history.costs);
}

static void collect_minor(loam_heap *heap, loam_thread *self, struct job job) {
    bool begins_cycle = job.task == BEGIN_CYCLE || job.task == BEGIN_CYCLE_UNTRACED;
    struct stop_figures stop = {.young = young_bytes(heap),
                                .traced = job.task == COLLECT_MINOR || job.task == BEGIN_CYCLE};
    uint64_t paused = heap->inspector.stats.pause_ns;
    struct sticky *state = heap->state;
    if (begins_cycle) state->work += heap->cycle.marker.work;
    stop.is_full = stop.young && stop.young >= nursery_size(heap) / 2;
    /* Abandoning it would dissolve the increments, which only an asked-for goal is worth. */
    bool keeps_increments = !TAILQ_EMPTY(&heap->space.increments) && !heap->config.pause_ns;
    const struct request request = {"minor", .sticky = true, .is_minor = true,
                                    .trace_limit = keeps_increments ? 0 : job.trace_limit};
    struct result result = stop.traced ? mark_young(heap, self, &request, begins_cycle)
                                       : skip_young(heap, self, begins_cycle);
    if (result.outcome != NOT_BEGUN && result.outcome != PROMOTED_TO_FULL) {
        stop.survived = min_size(result.survived_bytes, stop.young);
        stop.pause = heap->inspector.stats.pause_ns - paused;
        stop.fixed = stop.pause - min_size(result.time_for_young, stop.pause);
        stop.hooks = result.time_in_hooks;
        account_for_stop(heap, stop);
    }
    sticky_after_minor(heap, result, begins_cycle);
}

void sticky_collect_full(loam_heap *heap, loam_thread *self, full_collection *collect,
                         enum demand demand) {
    struct sticky *state = heap->state;
    size_t young = young_bytes(heap);
    if (state->history.costs.untraced)
        account_for_stop(heap, (struct stop_figures){.young = young, .survived = young});
    struct result result =
        collect(heap, self, FULL_REQUEST(sticky_marks_pay(heap) && cycle_prepare(heap)));
    sizing_after_full(heap, result, demand);
    state->full_due = heap->due;
    uint64_t pause = os_now() - result.start;
    if (result.outcome != NOT_BEGUN) pacer_after_full(heap, &result);
    begin_nursery(heap);
    state->full_work = work_of_full_trace(heap);
    if (result.outcome == NOT_BEGUN) return;
    learn_from_full(&state->history, pause, state->full_work);
    account_for_period(heap, &result);
}

void sticky_perform(loam_heap *heap, loam_thread *self, struct job job) {
    if (job.task == COLLECT_FULL)
        sticky_collect_full(heap, self, mark_and_sweep, job.demand);
    else
        collect_minor(heap, self, job);
}

/* ---- What comes next ---- */

/* A cycle has remembered the references into some increments, which can now be emptied. */
static bool waits_to_evacuate(const loam_heap *heap) {
    return !cycle_is_collecting(&heap->cycle) && !TAILQ_EMPTY(&heap->space.increments);
}

/* What has been begun comes before anything new, whoever has the time for it. */
static enum task unfinished_task(const loam_heap *heap) {
    if (cycle_needs_stop(&heap->cycle)) {
        const struct sticky *state = heap->state;
        struct figures now = quick_figures(heap);
        return decide_for_remark(&now, &state->history, state->handed);
    }
    if (waits_to_evacuate(heap)) return EVACUATE_INCREMENT;
    return cycle_has_work(&heap->cycle) ? ASSIST_CYCLE : NO_TASK;
}

static enum task task_for_nursery(loam_heap *heap) {
    struct sticky *state = heap->state;
    struct figures now = sticky_figures(heap);
    return state->tactics->decide(&now, &state->history);
}

static void perform(loam_heap *heap, loam_thread *self, enum task task, uint64_t limit) {
    const struct sticky *state = heap->state;
    if (task != NO_TASK)
        state->tactics->perform(heap, self, (struct job){task, limit, DEMAND_FULL});
}

static void schedule_within(loam_heap *heap, size_t most) {
    const struct sticky *state = heap->state;
    if (waits_to_evacuate(heap)) most = min_size(most, BETWEEN_EVACUATIONS);
    if (cycle_has_work(&heap->cycle)) most = min_size(most, BETWEEN_LOOKS_AT_CYCLE);
    /* The program may come to use barriers, or ask for short pauses. */
    if (!heap->sticky_marks) most = min_size(most, BETWEEN_LOOKS_AT_KINDS);
    uint64_t next = heap->sticky_marks ? state->last_minor + nursery_size(heap) : state->full_due;
    heap->due = cycle_needs_stop(&heap->cycle) ? 0 : min_size(next, heap_clock(heap) + most);
}

/* However often the program calls, it does not put off the assist or evacuation that was next. */
void sticky_schedule(loam_heap *heap) {
    uint64_t next = heap->due;
    schedule_within(heap, BETWEEN_LOOKS_AT_CYCLE);
    if (unfinished_task(heap) != NO_TASK) heap->due = min_size(heap->due, next);
}

static size_t likely_survivors(const struct sticky *state, size_t young) {
    const struct costs *costs = &state->history.costs;
    return costs->untraced ? young : (size_t)((double)young * costs->survival);
}

/* An assist never follows a stop at once, which would make one pause of the two. */
void sticky_advance(loam_heap *heap, loam_thread *self) {
    struct sticky *state = heap->state;
    size_t young = young_bytes(heap), most = SIZE_MAX / 2;
    enum task task = unfinished_task(heap);
    if (!heap->sticky_marks) {
        if (heap_clock(heap) + heap->request >= state->full_due || sticky_marks_pay(heap))
            perform(heap, self, COLLECT_FULL, 0);
    } else if (task != NO_TASK && task != ASSIST_CYCLE) {
        perform(heap, self, task, trace_limit(heap));
    } else if (young + heap->request >= nursery_size(heap) && !state->assist_is_next) {
        perform(heap, self, task_for_nursery(heap), trace_limit(heap));
        /* However small the nursery is, the cycle gets its turn halfway through. */
        state->assist_is_next = cycle_has_work(&heap->cycle);
        if (state->assist_is_next) most = nursery_size(heap) / 2;
    } else {
        state->assist_is_next = false;
        if (task == ASSIST_CYCLE) most = pacer_assist(heap, self, likely_survivors(state, young));
    }
    schedule_within(heap, most);
}

/* A program that asks for many minors never fills the nursery, so a full trace may start here. */
void sticky_collect(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct sticky *state = heap->state;
    if (demand == DEMAND_MINOR) state->history.costs.untraced = state->history.costs.whole = false;
    if (demand == DEMAND_MINOR && heap->sticky_marks)
        perform(heap, self, task_for_nursery(heap), 0);
    else if (demand == DEMAND_TRACE && heap->sticky_marks)
        perform(heap, self, cycle_is_collecting(&heap->cycle) ? NO_TASK : BEGIN_CYCLE,
                trace_limit(heap));
    else
        state->tactics->perform(heap, self, (struct job){COLLECT_FULL, .demand = demand});
    sticky_schedule(heap);
}

/* Idle time is free, so a cycle starts well before it is due. */
bool sticky_step(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    enum task task = unfinished_task(heap);
    if (task == NO_TASK &&
        heap_allocated_since(heap, heap->pacer.last_full) > sizing_room(heap) / 8)
        task = heap->sticky_marks ? BEGIN_CYCLE : sticky_marks_pay(heap) ? COLLECT_FULL : NO_TASK;
    if (task == ASSIST_CYCLE)
        pacer_work(heap, deadline);
    else
        perform(heap, self, task, trace_limit(heap));
    sticky_schedule(heap);
    return unfinished_task(heap) != NO_TASK;
}

/* Cycles follow each other with no rest. Of five minor collections, one has no time to trace, and
 * one does not try. */
void sticky_stress(loam_heap *heap, loam_thread *self) {
    struct sticky *state = heap->state;
    if (heap->sticky_marks) {
        unsigned turn = ++state->stressed % 5;
        bool begins = !cycle_is_collecting(&heap->cycle);
        if (turn == 0)
            perform(heap, self, begins ? BEGIN_CYCLE_UNTRACED : PROMOTE_NURSERY, 0);
        else
            perform(heap, self, begins ? BEGIN_CYCLE : COLLECT_MINOR, turn == 3);
        pacer_work(heap, os_now() + STRESS_SLICE);
    } else {
        perform(heap, self, COLLECT_FULL, 0);
    }
    sticky_schedule(heap);
}

void sticky_retune(loam_heap *heap) {
    struct sticky *state = heap->state;
    state->history = first_history(pause_goal(heap));
    state->full_due = state->last_minor + sizing_room(heap);
    heap->roots.watches.wanted = wants_short_pauses(heap);
    sticky_schedule(heap);
}

bool sticky_start(loam_heap *heap, const struct tactics *tactics) {
    struct sticky *state = heap->state;
    *state = (struct sticky){tactics, first_history(pause_goal(heap)), .full_due = heap->due,
                             .processors = os_processor_count()};
    state->period_start = totals_now(heap);
    heap->pacer.worker = tactics->worker;
    heap->roots.watches.wanted = wants_short_pauses(heap);
    heap->sticky_marks = wants_short_pauses(heap) && cycle_prepare(heap);
    begin_nursery(heap);
    schedule_within(heap, nursery_size(heap));
    return true;
}
