/* Making and destroying heaps, and carrying them across fork(). */
#include "runtime/heap.h"

#include "os/error.h"

#include <stdlib.h>

static LIST_HEAD(, loam_heap) heaps; /* guarded by worlds_lock() */

static const struct collector *collector_for(enum collector_id id) {
    switch (id) {
    case COLLECTOR_MARKSWEEP:
        return &marksweep_collector;
    case COLLECTOR_COMPACT:
        return &compact_collector;
    case COLLECTOR_SEMISPACE:
    case COLLECTOR_APPEL:
    case COLLECTOR_GENERATIONAL:
    case COLLECTOR_BELTWAY:
        return &beltway_collector;
    case COLLECTOR_REFCOUNT:
        return &refcount_collector;
    default:
        return &adaptive_collector;
    }
}

/* ---- Fork: no collection is under way, and no heap is half changed ---- */

static void before_fork(void) {
    loam_heap *heap;
    worlds_lock();
    LIST_FOREACH (heap, &heaps, link) {
        /* Programs written for libgc take the lock themselves, to make a fork safe. */
        heap->locked_for_fork = !world_is_locked_by_caller(&heap->world);
        if (heap->locked_for_fork) world_lock(&heap->world, NULL);
        cycle_lock(&heap->trace.cycle);
    }
}

static void after_fork(void) {
    loam_heap *heap;
    LIST_FOREACH (heap, &heaps, link) {
        cycle_unlock(&heap->trace.cycle);
        if (heap->locked_for_fork) world_unlock(&heap->world);
    }
    worlds_unlock();
}

static void after_fork_in_child(void) {
    loam_heap *heap;
    LIST_FOREACH (heap, &heaps, link) {
        world_after_fork(&heap->world);
        prefault_after_fork(&heap->prefaulter);
        crew_after_fork(&heap->trace.crew);
        if (heap->space.tracked) os_record_after_fork(&heap->trace.record);
        inspector_after_fork(&heap->inspector);
        if (heap->collector->after_fork) heap->collector->after_fork(heap);
    }
    after_fork();
    LIST_FOREACH (heap, &heaps, link) snapshots_after_fork(heap);
}

static bool handles_fork;

static void register_fork_handlers(void) {
    handles_fork = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

/* ---- Exit: many programs never destroy their heap ---- */

static bool reports_at_exit; /* some heap has had `stats` or `trace` */

/* It runs after the program's own exit handlers. Other threads may go on using the heaps. */
__attribute__((destructor(101))) static void close_inspectors(void) {
    if (!PEEK(reports_at_exit)) return;
    loam_heap *heap;
    worlds_lock();
    LIST_FOREACH (heap, &heaps, link) {
        bool in_callback = world_is_locked_by_caller(&heap->world);
        if (!in_callback) world_lock(&heap->world, NULL);
        inspector_close(&heap->inspector);
        if (!in_callback) world_unlock(&heap->world);
    }
    worlds_unlock();
}

/* This is an exit handler, so as to run before the program has taken more of itself apart. */
static void end_snapshots(void) {
    loam_heap *heap;
    worlds_lock();
    LIST_FOREACH (heap, &heaps, link) snapshots_end(heap);
    worlds_unlock();
}

static void register_exit_handler(void) {
    atexit(end_snapshots);
}

/* ---- A heap's life ---- */

static size_t mapped_size(const struct collector *collector) {
    return sizeof(loam_heap) + collector->state_size;
}

static void free_heap(loam_heap *heap) {
    inspector_close(&heap->inspector);
    registry_free(&heap->snapshots.sites);
    prefault_dismiss(&heap->prefaulter);
    trace_destroy(&heap->trace);
    roots_destroy(&heap->roots);
    space_destroy(&heap->space);
    os_remove_leak_roots(heap, sizeof *heap);
    os_unmap(heap, mapped_size(heap->collector));
}

static void warn(loam_heap *heap, const char *message) {
    report_warning(&heap->inspector, message);
}

static bool start(loam_heap *heap) {
    if (!space_init(&heap->space, &heap->config)) return false;
    heap->world.space = &heap->space;
    heap->world.warn = warn;
    heap->world.barrier = heap->collector->barrier;
    if (roots_init(&heap->roots, &heap->world) && trace_init(&heap->trace, &heap->roots)) {
        inspector_init(&heap->inspector, &heap->trace, collector_names[heap->config.collector]);
        if (!inspector_open(&heap->inspector)) return false;
        if (heap->config.stats || *heap->config.trace) POKE(reports_at_exit, true);
        system_limits_init(&heap->sizing.system);
        sizing_update(heap, 0);
        heap->due = sizing_room(heap);
        if (!heap->collector->start || heap->collector->start(heap)) return true;
    }
    set_error("out of memory for a heap");
    return false;
}

loam_heap *heap_create(const struct config *config) {
    static pthread_once_t once = PTHREAD_ONCE_INIT, exit_once = PTHREAD_ONCE_INIT;
    const struct collector *collector = collector_for(config->collector);
    pthread_once(&once, register_fork_handlers);
    loam_heap *heap = handles_fork ? os_map(mapped_size(collector)) : NULL;
    if (!heap) {
        set_error("out of memory for a heap");
        return NULL;
    }
    os_add_leak_roots(heap, sizeof *heap);
    heap->config = *config;
    heap->collector = collector;
    heap->state = heap + 1;
    if (!start(heap)) {
        free_heap(heap);
        return NULL;
    }
    worlds_lock();
    LIST_INSERT_HEAD(&heaps, heap, link);
    worlds_unlock();
    if (!snapshots_start(heap)) {
        heap->snapshots.ended = true;
        heap_destroy(heap);
        return NULL;
    }
    if (*heap->snapshots.path) pthread_once(&exit_once, register_exit_handler);
    return heap;
}

void heap_destroy(loam_heap *heap) {
    snapshots_end(heap);
    if (heap->collector->finish) heap->collector->finish(heap);
    worlds_lock();
    LIST_REMOVE(heap, link);
    inspector_close(&heap->inspector);
    world_destroy(&heap->world);
    worlds_unlock();
    free_heap(heap);
}
