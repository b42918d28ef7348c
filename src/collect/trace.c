/* One collection in a stop, from condemning to sweeping. */
#include "collect/trace.h"

/* What the work between two looks at an allowance takes, where every cell misses the cache. */
#define SLOW_STRIDE (16 * MICROSECOND)

enum { MOST_GRANTED = 32 };

bool trace_init(struct trace *trace, struct roots *roots) {
    trace->roots = roots;
    trace->world = roots->world;
    trace->space = roots->world->space;
    trace->copier = (struct allocator){.space = trace->space, .copying = true};
    trace->marker.copier = &trace->copier;
    trace->finalizers.entry_size = sizeof(struct finalizer);
    trace->identities.entry_size = sizeof(struct identity);
    trace->initialising[0].entry_size = trace->initialising[1].entry_size = sizeof(struct entry);
    return marker_init(&trace->marker, trace->space, MARKER_OF_STOP);
}

void trace_destroy(struct trace *trace) {
    crew_destroy(&trace->crew);
    marker_destroy(&trace->marker);
    marker_destroy(&trace->cycle.marker);
    weak_destroy(&trace->weak);
    weak_destroy(&trace->cycle.weak);
    vec_free(&trace->copier.runs);
    vec_free(&trace->cycle.unseen);
    vec_free(&trace->due);
    vec_free(&trace->written);
    registry_free(&trace->finalizers);
    registry_free(&trace->identities);
    registry_free(&trace->initialising[0]);
    registry_free(&trace->initialising[1]);
    if (trace->space && trace->space->tracked) os_record_close(&trace->record);
}

/* ---- Condemning ---- */

static bool in_condemned_increment(const struct block *block) {
    return block->increment && block->increment->condemned;
}

/* Every block that a collection touches goes on the young list, which is what gets swept. */
static void condemn(struct trace *trace, struct block *block) {
    struct space *space = trace->space;
    block_catch_up(space, block);
    block->condemned = trace->plan.whole || in_condemned_increment(block);
    block->evacuating = block->condemned && trace->plan.evacuating && !block->owned &&
                        (block->kind->flags & LOAM_MOVABLE) && block->size_class != LARGE;
    block->pinned = block->owned;
    if (trace->plan.whole && block->idle < UINT8_MAX) block->idle++;
    if (block->condemned) trace->condemned_bytes += block->live * block->cell_size;
    if (in_condemned_increment(block)) block_set_increment(block, block->increment->destination);
    if (!trace->plan.untraced) block_whiten(space, block, block->condemned);
    trace->marker.evacuating |= block->evacuating;
}

static void condemn_blocks(struct trace *trace) {
    struct space *space = trace->space;
    if (!trace->nursery_only) {
        FOR_EACH_BLOCK (block, space) {
            if (!trace->plan.whole && !in_condemned_increment(block)) continue;
            block_withdraw(block);
            block_make_young(space, block);
        }
    }
    trace->condemned_bytes = 0;
    for (size_t index = 0; index < space->young_count; index++) condemn(trace, space->young[index]);
}

/* Whether some cells will be collected before the whole heap is. */
static bool needs_remembering(const struct space *space) {
    const struct increment *increment;
    TAILQ_FOREACH (increment, &space->increments, link)
        if (increment->bytes) return true;
    return false;
}

/* Uncollectable cells, and the young ones that are to be promoted whether or not they live. */
static void keep_rooted_cells(struct trace *trace) {
    const struct space *space = trace->space;
    for (size_t index = 0; index < space->young_count; index++) {
        const struct block *block = space->young[index];
        bool spared = !block->condemned && ((block->kind->flags & LOAM_TENURED) ||
                                            (block->increment && block->increment->nursery));
        if (!spared && !(block->kind->flags & KIND_ROOTED)) continue;
        FOR_EACH_CELL (granule, space->white, space, block)
            if (!block->annotated || !bit_test(space->freed, granule))
                marker_keep(&trace->marker, granule_address(space, granule));
    }
}

static void settle_plan(struct trace *trace, const struct plan *wanted) {
    struct plan *plan = &trace->plan;
    struct increment *increment;
    *plan = *wanted;
    if (!trace->space->aging || trace->world->log_lost || trace->marker.forgot ||
        trace->cycle.marker.forgot) {
        plan->aging |= !plan->whole && trace->space->aging;
        plan->whole = true;
    }
    if (plan->whole) {
        plan->untraced = plan->begin_cycle = false;
        trace->world->log_lost = trace->marker.forgot = trace->cycle.marker.forgot = false;
        cycle_abandon(trace);
    }
    /* Once a cell has moved, there is no giving up. */
    bool postponed = plan->limit && plan->evacuating && !plan->whole && incoming_is_much(trace);
    plan->evacuating &= !postponed;
    trace->nursery_only = !plan->whole;
    TAILQ_FOREACH (increment, &trace->space->increments, link) {
        increment->condemned &= !postponed;
        if (increment->condemned && !increment->nursery) trace->nursery_only = false;
        if (plan->whole) vec_clear(&increment->remembered);
    }
}

void trace_begin(struct trace *trace, const struct plan *plan) {
    struct marker *marker = &trace->marker;
    trace_notify(trace, PHASE_STOPPED, NULL);
    settle_plan(trace, plan);
    plan = &trace->plan;
    incoming_prepare(trace);
    marker->evacuating = false;
    condemn_blocks(trace);
    if (plan->begin_cycle) cycle_begin(trace);
    if (plan->untraced) return;

    marker->remembering = needs_remembering(trace->space);
    marker->pinning = plan->sliding;
    marker->greying = trace->space->marking && !trace->space->marked ? &trace->cycle.marker : NULL;
    marker_configure(marker);
    bool skip_tenured = trace->nursery_only && !plan->begin_cycle;
    roots_visit_ambiguous(trace->roots, &marker->tracer, skip_tenured);
    finalizers_visit(trace, &marker->tracer, trace->nursery_only);
}

/* ---- Tracing and sweeping ---- */

static struct allowance allowance_for(const struct plan *plan) {
    if (!plan->limit || plan->whole || plan->evacuating) return (struct allowance){NEVER, 0};
    return (struct allowance){os_now() + plan->limit,
                              (int64_t)min_size(plan->limit / SLOW_STRIDE, MOST_GRANTED)};
}

static bool is_allowed(struct marker *marker) {
    return allowance_lasts(marker->context);
}

static bool close_over_ephemerons(struct trace *trace) {
    trace->marker.proceed = is_allowed;
    trace->marker.context = &trace->allowance;
    bool closed = weak_close(&trace->marker, &trace->weak);
    trace->marker.proceed = NULL;
    return closed;
}

/* Returns false if it took too long. What the next stop would have to do again is not counted. */
static bool mark_reachable(struct trace *trace) {
    struct marker *marker = &trace->marker;
    keep_rooted_cells(trace);
    incoming_pin(trace);
    roots_visit_exact(trace->roots, &marker->tracer);
    trace->allowance = (struct allowance){NEVER, 0};
    if (!trace->plan.whole) incoming_visit_untracked(trace);
    trace->allowance = allowance_for(&trace->plan);
    bool visited = trace->plan.whole || incoming_visit_written(trace);
    trace_notify(trace, PHASE_ROOTS_SCANNED, NULL);
    return visited && crew_drain(&trace->crew, marker, &trace->allowance) &&
           close_over_ephemerons(trace);
}

/* Promotes all the young cells. A cycle has to see what this stop would have shown it. */
static void give_up_tracing(struct trace *trace) {
    struct space *space = trace->space;
    trace->plan.untraced = true;
    trace_notify(trace, PHASE_GAVE_UP, NULL);
    for (size_t index = 0; index < space->young_count; index++) {
        struct block *block = space->young[index];
        size_t first = block_first_granule(space, block), end = block_last_granule(space, block);
        bits_fill(space->white, first, end, false);
        block->overflowed &= (uint8_t)~MARKER_OF_STOP;
        if (trace->marker.greying && (block->kind->flags & KIND_SCANNED) &&
            bits_find(space->allocated, first, end, true) < end)
            cycle_scan_later(trace, block_extent(block));
    }
    if (trace->marker.greying) incoming_pass_on(trace);
}

static void trace_from_roots(struct trace *trace) {
    struct marker *marker = &trace->marker;
    if (mark_reachable(trace)) {
        uint64_t reached = marker->work;
        weak_finish(trace, marker, &trace->weak);
        trace->resurrection_work = marker->work - reached;
    } else {
        give_up_tracing(trace);
    }
    weak_reset(&trace->weak);
    marker_reset(marker);
}

static void sweep(struct trace *trace) {
    struct space *space = trace->space;
    struct increment *increment, *next;
    size_t untouched = space->old_bytes - trace->condemned_bytes;
    if (trace->plan.whole) {
        space->aging = trace->plan.aging;
        space->cycling |= space->aging && trace->cycle.marker.space;
    }
    blocks_sweep_young(space);
    trace->survived_bytes = space->old_bytes - untouched;
    for (increment = TAILQ_FIRST(&space->increments); increment; increment = next) {
        next = TAILQ_NEXT(increment, link);
        if (increment->condemned) increment_free(space, increment);
    }
}

static void retire_copiers(struct trace *trace) {
    struct increment *increment;
    allocator_suspend(&trace->copier);
    TAILQ_FOREACH (increment, &trace->space->increments, link)
        allocator_suspend(&increment->copier);
}

void trace_complete(struct trace *trace) {
    if (!trace->plan.untraced) trace_from_roots(trace);
    if (!trace->plan.untraced) {
        retire_copiers(trace);
        trace_notify(trace, PHASE_TRACED, &trace->marker);
    }
    sweep(trace);
    trace_notify(trace, PHASE_FREED, NULL);
    if (trace->plan.sliding) slide(trace);
    incoming_forget(trace);
    attachments_settle(trace);
    if (cycle_needs_stop(&trace->cycle)) cycle_try_to_end_marking(trace, trace->plan.budget);
    trace_notify(trace, PHASE_SWEPT, NULL);
}
