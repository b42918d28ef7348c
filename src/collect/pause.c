/* Stopping the world around a collection. */
#include "runtime/heap.h"

/* Marking fewer cells than this is over too soon to repay atomic marking, or what a second thread
 * costs the rest of a single-threaded program in locks. */
enum { WORK_FOR_A_CREW = 30000 };

#define BYTES_FOR_A_CREW (64 * MIB)

struct pause {
    loam_heap *heap;
    const struct plan *plan;
    void (*inspect)(void *);
    void *arg;
};

static void inspect_in_place(void *arg) {
    struct pause *pause = arg;
    world_stop(&pause->heap->world);
    pause->inspect(pause->arg);
}

static bool stop_for(struct pause *pause, loam_thread *self) {
    loam_heap *heap = pause->heap;
    cycle_lock(&heap->trace.cycle);
    os_mute_checker(); /* stacks have gaps that Memcheck allows nobody to read */
    stopper_begin(&heap->world, self);
    if (pause->plan) trace_notify(&heap->trace, PHASE_START, NULL);
    bool stopped = pause->plan ? roots_stop_world(&heap->roots)
                               : roots_hold(&heap->roots, inspect_in_place, pause);
    if (stopped && pause->plan) {
        trace_begin(&heap->trace, pause->plan);
        trace_complete(&heap->trace);
    }
    if (stopped) world_restart(&heap->world);
    if (pause->plan) trace_notify(&heap->trace, stopped ? PHASE_END : PHASE_CANCELLED, NULL);
    stopper_end(&heap->world);
    os_unmute_checker();
    cycle_unlock(&heap->trace.cycle);
    return stopped;
}

bool heap_pause(loam_heap *heap, loam_thread *self, const struct plan *plan) {
    struct trace *trace = &heap->trace;
    uint64_t start = os_now(), work = trace->marker.work;
    if (!plan->evacuating &&
        (heap->last_work > WORK_FOR_A_CREW || (plan->whole && !heap->inspector.stats.collections &&
                                               heap->space.used_bytes > BYTES_FOR_A_CREW)))
        crew_start(&trace->crew, &heap->space);
    if (!stop_for(&(struct pause){.heap = heap, .plan = plan}, self)) {
        struct increment *increment;
        TAILQ_FOREACH (increment, &heap->space.increments, link) increment->condemned = false;
        return false;
    }
    heap->last_work = trace->marker.work - work;
    inspector_note_survivors(&heap->inspector);
    const char *name = trace->plan.whole != plan->whole             ? "full"
                       : trace->plan.evacuating != plan->evacuating ? "minor"
                                                                    : plan->name;
    inspector_note_pause(&heap->inspector, name, start);
    inspector_note_collection(&heap->inspector, name, trace->plan.whole, start);
    return true;
}

bool heap_inspect(loam_heap *heap, loam_thread *self, void (*fn)(void *), void *arg) {
    return stop_for(&(struct pause){.heap = heap, .inspect = fn, .arg = arg}, self);
}

void heap_collect_whole(loam_heap *heap, loam_thread *self, struct plan plan,
                        loam_collection what) {
    plan.name = "full";
    plan.whole = true;
    if (heap_pause(heap, self, &plan)) {
        sizing_note_pauses(heap);
        bool all = what == LOAM_RELEASE && !heap->space.frugal;
        if (all) heap->sizing.size = 0;
        sizing_update(heap, heap->space.old_bytes);
        if (all)
            sizing_release_all(heap);
        else
            sizing_release(heap, NEVER);
    }
    heap->due = heap_clock(heap) + sizing_room(heap);
}
