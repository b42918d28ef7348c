#include "runtime/heap.h"

#include "os/os.h"

/* Unnoticed in a frame or a request, yet long enough that stopping is a small part of it. */
#define DEFAULT_GOAL (5 * MILLISECOND)
#define LOCKED_SLICE (50 * MICROSECOND) /* how long the thread keeps allocators waiting */
#define QUANTUM (256 * KIB) /* of allocation between looks: about as long as an assist takes */

enum {
    /* Once the room is gone, an assist does some work however slow the machine is: what a slow
     * one does in a quarter of the goal, within these bounds. */
    LEAST_CATCH_UP = 2048,
    MOST_CATCH_UP = 16384,
    SLOW_WORK_NS = 128,
    MARKERS_FOR_A_THREAD = 3, /* of those that a stop has: a cycle leaves the rest to the program */
    ASSISTS_IN_GOAL = 6,      /* so that a request which meets several still keeps the goal */
    MOST_RESTS = 200,         /* of a slice each: longer than a scheduler leaves a thread waiting */
};

uint64_t pause_goal(const loam_heap *heap) {
    return heap->config.pause_ns ? heap->config.pause_ns : DEFAULT_GOAL;
}

/* About two bytes are read in a nanosecond, and a stop has more to do. */
bool roots_exceed_goal(const loam_heap *heap, size_t cost) {
    return cost > pause_goal(heap);
}

bool roots_defeat_goal(const loam_heap *heap) {
    return roots_exceed_goal(heap, heap->roots.cost) &&
           heap->roots.cost > space_usage(&heap->space, KIND_SCANNED, 0).old_bytes;
}

/* Under a short goal assists do little, and a slow marker lets the heap grow far. Where the growth
 * was asked for too, that comes first. */
static bool growth_outranks_goal(const loam_heap *heap) {
    return heap->config.pause_ns && heap->config.growth > 0;
}

/* ---- The work ---- */

static void note_fruit(struct pacer *pacer, size_t old_before, size_t live) {
    pacer->last_was_fruitful = live < old_before - old_before / 4;
}

/* What was promoted black during the cycle was not traced, and most of it will prove dead. So will
 * some of what was handed over and marked. A slow marker leaves more of both, which raises the size
 * and so the next cycle's share. To keep a growth, only cells that were old before may raise it.
 */
static size_t likely_live(const loam_heap *heap, size_t traced, size_t promoted) {
    if (!growth_outranks_goal(heap)) return traced + promoted / 2;
    size_t last = heap->sizing.live, sure = traced - min_size(heap->pacer.handed, traced);
    return sure > last ? sure + min_size(promoted / 2, sure - last) : min_size(traced, last);
}

static void conclude(loam_heap *heap) {
    struct pacer *pacer = &heap->pacer;
    size_t old = heap->space.old_bytes, promoted = min_size(pacer->promoted - pacer->handed, old);
    pacer->work_per_byte = (double)heap->cycle.marker.work / (double)heap->sizing.size;
    /* The finalizers that were due were roots, but what they kept is dead if they have run. */
    size_t finalized =
        pacer->start_garbage - min_size(heap->attachments.due_bytes, pacer->start_garbage);
    size_t traced = old - promoted, live = traced - min_size(finalized, traced);
    /* As much of what was promoted is taken to be for finalizers as of what was traced. */
    size_t garbage = min_size(heap->attachments.resurrected_bytes, live);
    double share = (double)(live - garbage + 1) / (double)(traced + 1);
    sizing_update(heap, likely_live(heap, live, (size_t)((double)promoted * share)));
    note_fruit(pacer, pacer->start_bytes, old - promoted);
    pressure_after_collection(heap, DEMAND_TRACE);
    inspector_note_collection(&heap->inspector, "cycle", true, pacer->start_time);
}

/* A caller that can mark without the heap lock has it stop short of that. */
static void work_under_lock(loam_heap *heap, uint64_t deadline, bool marks) {
    struct cycle *cycle = &heap->cycle;
    do {
        bool was_collecting = cycle_is_collecting(cycle);
        cycle_lock(cycle);
        cycle_step(heap, deadline);
        cycle_unlock(cycle);
        if (was_collecting && !cycle_is_collecting(cycle)) conclude(heap);
    } while (cycle_has_work(cycle) && !cycle_needs_stop(cycle) && os_now() < deadline &&
             (marks || cycle_state(cycle) != CYCLE_MARKING));
}

void pacer_work(loam_heap *heap, uint64_t deadline) {
    work_under_lock(heap, deadline, true);
}

/* With no heap lock. A caller that leads has locked the cycle. Returns whether it has marked. */
static bool mark_unlocked(loam_heap *heap, bool leads, uint64_t deadline) {
    if (!leads) return team_help(&heap->cycle.team, deadline);
    if (cycle_state(&heap->cycle) == CYCLE_MARKING) cycle_step(heap, deadline);
    cycle_unlock(&heap->cycle);
    return true;
}

/* ---- The thread ---- */

/* Work that ended without the heap lock, and so is noted the next time that it is held. */
struct stint {
    uint64_t start, duration;
};

/* The heap lock is not fair, and a thread that sleeps for it may take longer than a slice to wake.
 * So this waits until one has had it since `turn`, but not for ever: a waiter may be suspended. */
static void give_way(loam_heap *heap, uint64_t turn) {
    const struct world *world = &heap->world;
    for (int rests = 0; rests < MOST_RESTS; rests++) {
        if (!PEEK(world->waiters) || PEEK(world->acquisitions) != turn) return;
        os_wait(&heap->pacer.calls, PEEK(heap->pacer.calls), LOCKED_SLICE);
    }
}

/* Takes the heap lock and gives it up again. Returns whether there may be more to do. */
static bool work_in_background(loam_heap *heap, struct stint *last) {
    struct cycle *cycle = &heap->cycle;
    uint64_t start = os_now(), turn = heap->world.acquisitions;
    bool idle = !cycle_has_work(cycle) || cycle_needs_stop(cycle);
    inspector_note_background(&heap->inspector, last->start, last->duration);
    if (cycle_needs_stop(cycle)) heap->due = 0;
    if (cycle_state(cycle) == CYCLE_MARKING) {
        bool leads = lock_try(&cycle->lock); /* or an assist does, which will call this thread */
        world_unlock(&heap->world);
        idle = !mark_unlocked(heap, leads, NEVER);
    } else {
        if (!idle) work_under_lock(heap, start + LOCKED_SLICE, false);
        world_unlock(&heap->world);
    }
    *last = (struct stint){start, idle ? 0 : os_now() - start};
    if (!idle) give_way(heap, turn);
    return !idle;
}

static void run_thread(void *arg) {
    loam_heap *heap = arg;
    struct pacer *pacer = &heap->pacer;
    on_marking_thread = true;
    for (struct stint last = {0};;) {
        world_lock(&heap->world, NULL);
        uint32_t seen = pacer->calls;
        if (pacer->dismissed) break;
        bool is_lent = pacer->is_lent, is_busy = work_in_background(heap, &last);
        if (is_lent) is_busy |= prefault_touch_next(&heap->prefaulter);
        if (!is_busy) os_wait(&pacer->calls, seen, NEVER);
    }
    world_unlock(&heap->world);
}

static void call_thread(struct pacer *pacer) {
    POKE(pacer->calls, pacer->calls + 1);
    os_wake(&pacer->calls, 1);
}

/* Without a thread, assists do all the work. */
static void resume(loam_heap *heap) {
    struct pacer *pacer = &heap->pacer;
    if (pacer->worker != ASSISTS_ONLY && !pacer->has_thread && heap_may_keep_threads(heap) &&
        heap_locks_for_fork()) {
        pacer->has_thread = (pacer->worker == THREAD_ALWAYS || os_processor_count() > 1) &&
                            os_start_thread(&pacer->thread, "loam collector", run_thread, heap);
        if (!pacer->has_thread && !pacer->thread.declined) pacer->worker = ASSISTS_ONLY;
    }
    if (!pacer->has_thread || pacer->dismissed) return;
    unsigned markers = crew_capacity(&heap->collection.crew, &heap->config) + 1;
    team_start_threads(&heap->cycle.team, (markers - 1) / MARKERS_FOR_A_THREAD);
    call_thread(pacer);
}

bool pacer_lend_thread(loam_heap *heap) {
    struct pacer *pacer = &heap->pacer;
    pacer->is_lent = pacer->has_thread && !pacer->dismissed && heap->config.pause_ns &&
                     crew_capacity(&heap->collection.crew, &heap->config) <= 1;
    if (pacer->is_lent) call_thread(pacer);
    return pacer->is_lent;
}

void pacer_dismiss(loam_heap *heap) {
    struct pacer *pacer = &heap->pacer;
    if (!pacer->has_thread || pacer->dismissed) return;
    cycle_lock(&heap->cycle); /* which breaks off its marking */
    team_dismiss_threads(&heap->cycle.team);
    pacer->dismissed = true;
    call_thread(pacer);
    cycle_unlock(&heap->cycle);
    world_unlock(&heap->world);
    os_join_thread(&pacer->thread);
    world_lock(&heap->world, NULL);
    pacer->has_thread = pacer->dismissed = false;
}

void pacer_after_fork(struct pacer *pacer) {
    pacer->has_thread = pacer->dismissed = false;
    pacer->assisting = 0;
}

/* ---- The pace ---- */

void pacer_after_full(loam_heap *heap, const struct result *result) {
    heap->pacer.last_full = heap_clock(heap);
    note_fruit(&heap->pacer, result->old_bytes_before, heap->space.old_bytes);
    tidy_begin(heap);
    tidy(heap, NEVER);
}

void pacer_after_minor(loam_heap *heap, const struct result *result, bool began_cycle) {
    struct pacer *pacer = &heap->pacer;
    const struct space *space = &heap->space;
    if (began_cycle) {
        size_t scanned = space_usage(space, KIND_SCANNED, 0).old_bytes;
        pacer->start_time = os_now();
        pacer->start_clock = pacer->last_full = heap_clock(heap);
        pacer->start_bytes = space->old_bytes;
        pacer->start_garbage = heap->attachments.due_bytes;
        pacer->start_external = heap->pressure.external;
        pacer->promoted = pacer->handed = 0;
        pacer->expected_work =
            min_size(space->old_cells, scanned / GRANULE) + scanned / BYTES_OF_WORK;
        /* Much of that may be garbage, and the live data grows no faster than the size. */
        if (pacer->work_per_byte > 0)
            pacer->expected_work = min_size(
                pacer->expected_work, (size_t)(pacer->work_per_byte * (double)heap->sizing.size));
    } else if (cycle_is_collecting(&heap->cycle)) {
        pacer->promoted += result->survived_bytes;
        if (result->outcome == HANDED_OVER) pacer->handed += result->survived_bytes;
    }
    /* This look was no assist, and what is usual between two must not count as outrunning. */
    pacer->assisted_clock = min_size(pacer->assisted_clock + 2 * QUANTUM, heap_clock(heap));
    if (cycle_has_work(&heap->cycle)) resume(heap);
}

/* The holes that wait for it to end are no room. */
static size_t room_of_cycle(const loam_heap *heap) {
    size_t size = heap->sizing.size;
    size_t holes = TAILQ_EMPTY(&heap->space.increments) ? 0 : heap->cycle.sparse_bytes;
    return max_size(size - min_size(heap->pacer.start_bytes + holes, size), size / 8);
}

/* How much of the room that the cycle had is gone. Cells that die young count an eighth, so that it
 * ends even if nothing is promoted. */
static double room_spent(const loam_heap *heap, size_t young) {
    const struct pacer *pacer = &heap->pacer;
    size_t room = room_of_cycle(heap);
    size_t external =
        heap->pressure.external - min_size(pacer->start_external, heap->pressure.external);
    size_t taken = max_size(pacer->promoted + young + external,
                            heap_allocated_since(heap, pacer->start_clock) / 8);
    return cycle_is_collecting(&heap->cycle) ? (double)taken / (double)room : 0;
}

bool pacer_is_late(const loam_heap *heap) {
    return room_spent(heap, 0) > 1;
}

/* A thread that is suspended must not keep the cycle, so it defers any stop. Returns whether it has
 * marked, and adds to `*waited` what it took to get the heap lock back. */
static bool assist_unlocked(loam_thread *self, bool leads, uint64_t deadline, uint64_t *waited) {
    loam_heap *heap = self->heap;
    heap->pacer.assisting++;
    heap->due = heap_clock(heap) + QUANTUM / 2;
    thread_enter(self);
    world_unlock(&heap->world);
    on_marking_thread = true;
    bool marked = mark_unlocked(heap, leads, deadline);
    on_marking_thread = false;
    uint64_t end = os_now();
    thread_leave_late(self);
    thread_yield(self);
    world_lock(&heap->world, self);
    heap->pacer.assisting--;
    *waited += os_now() - end;
    return marked;
}

/* It joins whoever is marking. If that has nothing to share it takes over, which at least holds
 * allocation back; but from another assist only once the room is gone. */
static void assist(loam_heap *heap, loam_thread *self, bool is_late, uint64_t *waited) {
    struct cycle *cycle = &heap->cycle;
    uint64_t deadline = os_now() + pause_goal(heap) / ASSISTS_IN_GOAL;
    if (!self || cycle_state(cycle) != CYCLE_MARKING) {
        work_under_lock(heap, deadline, !self);
    } else if (!assist_unlocked(self, lock_try(&cycle->lock), deadline, waited) &&
               (is_late || !heap->pacer.assisting)) {
        cycle_lock(cycle);
        assist_unlocked(self, true, deadline, waited);
    }
}

/* The leader may be descheduled, and so slow to count what its helpers have done. */
static uint64_t work_done(const struct cycle *cycle) {
    return PEEK(cycle->marker.work) + PEEK(cycle->team.work);
}

/* The bound of a heap comes before a goal that was asked for, once a cycle has let it grow a
 * quarter beyond its size, or halfway to its limit. */
static bool goal_comes_first(const loam_heap *heap, double spent) {
    size_t size = heap->sizing.size, limit = max_size(heap->space.limit, size);
    double beyond = (spent - 1) * (double)room_of_cycle(heap);
    return heap->config.pause_ns && !growth_outranks_goal(heap) &&
           beyond < (double)min_size(size / 4, (limit - size) / 2);
}

/* The work that an assist does however long it takes, once the room is gone. Large objects come
 * with few looks between them, so each look does their share: all the marking within a further
 * quarter of the heap's size. */
static uint64_t catch_up_for(const loam_heap *heap, double spent, size_t outrun_by) {
    uint64_t work =
        min_size(max_size(pause_goal(heap) / 4 / SLOW_WORK_NS, LEAST_CATCH_UP), MOST_CATCH_UP);
    if (spent > 1.25 && !goal_comes_first(heap, spent)) work = MOST_CATCH_UP;
    return work + (uint64_t)((double)heap->pacer.expected_work * (double)outrun_by * 4 /
                             (double)heap->sizing.size);
}

size_t pacer_assist(loam_heap *heap, loam_thread *self, size_t young) {
    struct pacer *pacer = &heap->pacer;
    const struct cycle *cycle = &heap->cycle;
    double spent = room_spent(heap, young);
    double done = (double)work_done(cycle) / (double)(pacer->expected_work + 1);
    bool marking = cycle_state(cycle) == CYCLE_MARKING;
    /* The thread has the first third of the room to itself. Assists alone aim to finish marking in
     * two thirds, which leaves the rest for clearing and sweeping. */
    bool behind = pacer->has_thread ? spent > 1 || (marking && done < spent * 1.5 - 0.5)
                                    : spent > 0.75 || !marking || done < spent * 1.5;
    size_t taken = heap_allocated_since(heap, max_size(pacer->assisted_clock, pacer->start_clock));
    pacer->assisted_clock = heap_clock(heap);
    if (!behind || cycle_needs_stop(cycle)) return QUANTUM;
    bool is_outrun = taken > 2 * QUANTUM; /* then the other states are done at once */
    uint64_t catch_up = catch_up_for(heap, spent, is_outrun ? taken : 0);
    uint64_t start = os_now(), work = work_done(cycle), waited = 0;
    do assist(heap, self, spent > 1, &waited);
    while (spent > 1 &&
           (cycle_state(cycle) == CYCLE_MARKING
                ? work_done(cycle) - work < catch_up
                : is_outrun && cycle_is_collecting(cycle) && !cycle_needs_stop(cycle)));
    /* Time that another thread's pause has been noted for is not counted again. */
    inspector_note_pause(&heap->inspector, "slice",
                         max_size(start + waited, heap->inspector.pause_ended));
    if (pacer->has_thread) call_thread(pacer);
    /* The further behind, the less is allocated for each assist: that bounds the heap. */
    return spent > 1.25 ? PAGE : spent > 1 ? QUANTUM / 4 : QUANTUM / 2;
}
